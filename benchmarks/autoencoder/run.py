"""Stable Diffusion's autoencoder in kvae and in diffusers, in turn. See docs/grid.md."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photographs", type=Path, help="a folder of large ones, as Kodak's are")
parser.add_argument("--peers", required=True, help="a Python that has diffusers")
parser.add_argument("--only", default="", help="run the rows whose names hold this text")
parser.add_argument("--repeats", type=int, default=2, help="timed, after the first call")
parser.add_argument("--channels-first", action="store_true", help="slower, and more exact")
args = parser.parse_args()
peer = "diffusers, channels first" if args.channels_first else "diffusers"
photos = [Image.open(path).convert("RGB") for path in sorted(args.photographs.glob("*.png"))]
square = np.asarray(photos[0].resize((512, 512)))
# Each job is a list of batches, and how often it is repeated.
JOBS = {
    "512 x 512": ([square[None]], args.repeats),
    "64 of 64 x 64": ([np.concatenate([np.hsplit(row, 8) for row in np.vsplit(square, 8)])], 1),
    "the photographs": ([np.asarray(photo)[None] for photo in photos], 0),
    "1024 x 1024": ([np.asarray(photos[0].resize((1024, 1024)))[None]], 0),
}


def measure(python: str, library: str, folder: Path, repeats: int) -> dict[str, float]:
    script = Path(__file__).with_name("reconstruct.py")
    start = time.time()
    command = [python, script, library, folder, str(repeats)]
    figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return figures | {"first": figures["first"] - start}


print("| Work | With | Seconds | To the first result | MB above the imports | Largest difference |")
print("|---|---|---|---|---|---|")
for name, (batches, repeats) in JOBS.items():
    if args.only not in name:
        continue
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.savez(folder / "pictures.npz", *batches)
        theirs = measure(args.peers, peer, folder, repeats)
        ours = measure(sys.executable, "kvae", folder, repeats)
        expected = np.load(folder / f"{peer}.npz")
        found = np.load(folder / "kvae.npz")
        difference = max(abs(found[key] - expected[key]).max() for key in expected)
    for library, each, last in (peer, theirs, ""), ("kvae", ours, f"{difference:.1e}"):
        seconds = f"{each['seconds']:.1f} ({theirs['seconds'] / each['seconds']:.2f}x)"
        cells = name, library, seconds, f"{each['first']:.1f}", f"{each['memory']:,.0f}", last
        print("|", " | ".join(cells), "|", flush=True)
