"""One process of run.py: it encodes and decodes the pictures in a folder with one library."""

import importlib
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

NAME = "stabilityai/sd-vae-ft-mse"
# From pixels of 0 to 255, to their latents and to pixels of -1 to 1.
Autoencode = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def with_kvae() -> Autoencode:
    import kvae

    model = kvae.from_pretrained(NAME)

    def autoencode(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = model.encode(x)
        return z, model.decode(z) / 127.5 - 1

    return autoencode


def with_diffusers(is_channels_last: bool) -> Autoencode:
    import torch
    from diffusers import AutoencoderKL

    layout = torch.channels_last if is_channels_last else torch.contiguous_format
    model = AutoencoderKL.from_pretrained(NAME).to(memory_format=layout)

    @torch.inference_mode()
    def autoencode(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        given = torch.from_numpy(x).permute(0, 3, 1, 2) / 127.5 - 1
        z = model.encode(given.contiguous(memory_format=layout)).latent_dist.mean
        pixels = model.decode(z.contiguous(memory_format=layout)).sample.clamp(-1, 1)
        return z.permute(0, 2, 3, 1).numpy(), pixels.permute(0, 2, 3, 1).numpy()

    return autoencode


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


library = sys.argv[1]
folder = Path(sys.argv[2])
repeats = int(sys.argv[3])
importlib.import_module("kvae" if library == "kvae" else "diffusers.models.autoencoders")
of_imports = peak_megabytes()
autoencode = with_kvae() if library == "kvae" else with_diffusers(library == "diffusers")
batches = list(np.load(folder / "pictures.npz").values())
seconds = []
ends = []
for _ in range(1 + repeats):
    start = time.perf_counter()
    results = []
    for batch in batches:
        results += autoencode(batch)
        ends.append(time.time())
    seconds.append(time.perf_counter() - start)
memory = peak_megabytes() - of_imports
np.savez(folder / f"{library}.npz", *results)
print(
    json.dumps({"seconds": np.median(seconds[1:] or seconds), "first": ends[0], "memory": memory})
)
