"""How good drawn photographs are. See docs/samples.md.

Each file is a .npz with `x_train` and `x_test`, from 0 to 255.
"""

import argparse
import contextlib
import time
from pathlib import Path
from unittest import mock

import numpy as np
from judging import KID_DRAWS, kid, without_a_network

import kvae
from kvae.core import assembly

PLAIN = mock.patch.object(assembly, "_convolves_photographs", return_value=False)
# Each model's bodies, and what is changed while it is fitted.
MODELS = {
    "defaults": (None, contextlib.nullcontext()),
    "mlp": ("mlp", contextlib.nullcontext()),
    "conv": ("conv", contextlib.nullcontext()),
    "plain-conv": ("conv", PLAIN),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", type=Path, nargs="+")
parser.add_argument("--models", nargs="*", choices=[*MODELS, "pca"], default=["defaults", "pca"])
parser.add_argument("--pictures", type=Path, help="a folder for each model's draws")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()


def measure(name: str, x: np.ndarray, x_test: np.ndarray, body: str | None) -> None:
    model = kvae.VAE(encoder_body=body, decoder_body=body, seed=args.seed)
    start = time.perf_counter()
    model.fit(x, epochs=10, verbose=0)
    seconds = time.perf_counter() - start
    drawn = model.sample(KID_DRAWS, 0)
    error = np.square((model.reconstruct(x_test) - x_test) / 255).mean()
    print(
        f"{name}: KID {kid(x_test, drawn):.1f}, "
        f"of the means {kid(x_test, model.sample_mean(KID_DRAWS, 0)):.1f}, "
        f"PSNR {-10 * np.log10(error):.1f} dB, fit {seconds:.0f} s",
        flush=True,
    )
    if args.pictures:
        figure = kvae.plots.image_grid(drawn[:36], 12, value_range=(0, 255))
        figure.savefig(args.pictures / f"{name}.png")


for path in args.files:
    data = np.load(path)
    x = data["x_train"][:3000]
    x_test = data["x_test"]
    for name in args.models:
        if name == "pca":
            for method, drawn in without_a_network(x, 16).items():
                print(f"{path.stem}, {method}: KID {kid(x_test, drawn):.1f}", flush=True)
            continue
        body, change = MODELS[name]
        with change:
            measure(f"{path.stem}, {name}", x, x_test, body)
