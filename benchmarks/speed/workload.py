"""What every contender runs. Peers import this too, so it needs NumPy alone."""

import json
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

PIXELS, HIDDEN, LATENTS, BATCH = 784, 200, 50, 100
REPEATS = 5  # timed, after one run that compiles
SCORED_ROWS, DRAWS = 40, 5000
SAMPLES = 10_000
CONV_ROWS = 6000

_DECODER = LATENTS * HIDDEN + HIDDEN * HIDDEN + HIDDEN * PIXELS
_ENCODER = PIXELS * HIDDEN + HIDDEN * HIDDEN + HIDDEN * 2 * LATENTS
DECODER_FLOP = 2 * _DECODER
# Forwards, and backwards to weights and to inputs. The first layer needs no gradient to its input.
EPOCH_FLOP = 60_000 * 2 * (3 * (_ENCODER + _DECODER) - PIXELS * HIDDEN)


def digits() -> np.ndarray:
    """MNIST's training images, binarised once, [60000, 784] in float32."""
    grey = np.load(Path(__file__).parents[2] / "examples" / "data" / "mnist.npz")["x_train"]
    flat = grey.reshape(-1, PIXELS)
    return (np.random.default_rng(0).integers(255, size=flat.shape, dtype="uint8") < flat).astype(
        "f"
    )


def timed(work: Callable[[], Any], repeats: int = REPEATS) -> dict[str, Any]:
    """The seconds of a first run and of `repeats` more, and the last run's ELBO if it gives one."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return {"seconds": seconds, "elbo": result if isinstance(result, float) else None}


def serve(jobs: Mapping[str, Callable[[], dict[str, Any]]]) -> None:
    """Runs the job that the command line names, and prints its result as the last line."""
    print("\n" + json.dumps(jobs[sys.argv[1]]()))
