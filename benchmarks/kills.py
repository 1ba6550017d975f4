"""Kills training with SIGKILL, resumes it, and compares the weights with an unbroken run's.

Every second kill waits for a checkpoint to be under way. The others come at random moments.
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np

import kvae

EPOCHS = 40


def train(folder: Path) -> None:
    x = np.random.default_rng(0).normal(size=(330, 2000)).astype("float32")
    model = kvae.VAE(
        4,
        objective=kvae.objectives.ELBO(warmup_steps=100),
        encoder_body=kvae.networks.MLP(32, 1, dropout=0.1),
        decoder_body=kvae.networks.MLP(32, 0),
        seed=0,
    )
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(1e-3, 400)))
    history = model.fit(x, batch_size=30, epochs=EPOCHS, checkpoint=folder, verbose=0)
    np.savez(folder / "result.npz", *model.get_weights(), history.history["loss"])


def start(folder: Path) -> multiprocessing.process.BaseProcess:
    """Starts `train`, and returns once it has begun a checkpoint."""
    process = multiprocessing.Process(target=train, args=(folder,))
    process.start()
    while process.is_alive() and not folder.exists():
        time.sleep(0.01)
    return process


def drafts(folder: Path) -> Iterator[Path]:
    return folder.glob(".*.draft")


def result(folder: Path) -> list[bytes]:
    with np.load(folder / "result.npz") as arrays:
        return [array.tobytes() for array in arrays.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills, chance = parser.parse_args().kills, random.Random(0)
    multiprocessing.set_start_method("forkserver")  # which imports TensorFlow only once
    multiprocessing.set_forkserver_preload(["kvae"])
    with tempfile.TemporaryDirectory() as scratch:
        unbroken = start(Path(scratch, "unbroken"))
        began = time.perf_counter()
        unbroken.join()
        duration, expected = time.perf_counter() - began, result(Path(scratch, "unbroken"))
        done = in_writes = identical = 0
        while done < kills:
            folder = Path(tempfile.mkdtemp(dir=scratch), "run")
            process = start(folder)
            time.sleep(chance.uniform(0, 0.8 * duration))
            while done % 2 == 0 and process.is_alive() and not any(drafts(folder)):
                time.sleep(0.001)
            process.kill()
            process.join()
            if (folder / "result.npz").exists():  # too late to count
                duration *= 0.8
                continue
            done, in_writes = done + 1, in_writes + any(drafts(folder))
            start(folder).join()
            identical += result(folder) == expected
    print(f"{identical} of {kills} kills resumed to identical weights; {in_writes} cut a write")
    sys.exit(identical < kills)


if __name__ == "__main__":
    main()
