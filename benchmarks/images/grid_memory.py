"""The peak memory of `kvae fit --latents grid`, with ten times the pictures."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

COUNTS = 1000, 10_000
SIDE = 64
OPTIONS = "--latents", "grid", "--epochs", 1, "--max-steps", 400


def peak(*arguments: object) -> float:
    """In MB, without the pages of files, which the system takes back when it needs them."""
    command = [Path(sys.executable).with_name("kvae"), *arguments]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), **quiet)
    most = 0
    while process.poll() is None:
        _, _, rest = Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")
        most = max(most, int((rest or "0").split()[0]))
        time.sleep(0.02)
    assert not process.returncode, command
    return most / 1024


photo = Image.fromarray(load_sample_image("china.jpg"))
corners = np.random.default_rng(0).integers(min(photo.size) - SIDE, size=(max(COUNTS), 2))
for count in COUNTS:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "photos")
        folder.mkdir()
        for index, (left, top) in enumerate(corners[:count].tolist()):
            photo.crop((left, top, left + SIDE, top + SIDE)).save(folder / f"{index}.png")
        used = peak("fit", folder, *OPTIONS, "-o", Path(scratch, "model.keras"))
        codes = count * SIDE**2 / 2**20  # 16 latents of 4 bytes for each 64 pixels
        print(f"{count} pictures: {used:.0f} MB, and their codes have {codes:.0f} MB", flush=True)
