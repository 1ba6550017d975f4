"""The peak memory of `kvae fit --defects` and `score --maps`, with ten times the photographs."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

COUNTS = 100, 1000


def peak(*arguments: object) -> float:
    """In MB."""
    command = [Path(sys.executable).with_name("kvae"), *arguments]
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, command
    return usage.ru_maxrss / 1024


photo = load_sample_image("china.jpg")
for count in COUNTS:
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = Path(scratch, "photos"), Path(scratch, "model.kvae")
        folder.mkdir()
        for index in range(count):
            Image.fromarray(np.roll(photo, index, 1)).save(folder / f"{index}.jpg")
        fit = peak("fit", folder, "--defects", "-o", model)
        score = peak("score", model, folder, "-o", f"{scratch}/s.csv", "--maps", f"{scratch}/maps")
        print(f"{count} photographs: {fit:.0f} MB to fit, and {score:.0f} MB to score", flush=True)
