"""What every contender runs. Peers import this too, so it needs NumPy alone."""

import functools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

PIXELS, HIDDEN, LATENTS, BATCH = 784, 200, 50, 100
DRAWS = 1000
DATA = Path(__file__).parents[2] / "examples" / "data"
FOLDER = Path(os.environ.get("BENCHMARK_FOLDER", "."))  # for files that the contenders share
TABLE = FOLDER / "table.csv"
PHOTOGRAPHS = FOLDER / "photographs.npy"

Work = Callable[[], Any]  # A job is a function that gets ready for a size, and returns its work.


class Seconds(float):
    """What work returns if it has timed the part that counts by itself."""


def digits(rows: int | None = None, part: str = "x_train") -> np.ndarray:
    """MNIST's images, binarised once, [rows, 784] in float32."""
    grey = np.load(DATA / "mnist.npz")[part][:rows].reshape(-1, PIXELS)
    levels = np.random.default_rng(0).integers(255, size=grey.shape, dtype="uint8")
    return (levels < grey).astype("float32")


def squares(count: int, side: int) -> np.ndarray:
    """Random crops of the photographs, [count, side, side, 3] in uint8."""
    photographs = np.load(PHOTOGRAPHS)
    limits = len(photographs), *(size - side + 1 for size in photographs.shape[1:3])
    corners = np.random.default_rng(0).integers(limits, size=(count, 3))
    return np.stack([photographs[i, y : y + side, x : x + side] for i, y, x in corners])


def process(*arguments: object) -> Work:
    """The work of a new Python process, from its start to its end."""
    command = [sys.executable, *map(str, arguments)]
    return functools.partial(subprocess.run, command, check=True, capture_output=True, cwd=FOLDER)


def command(*arguments: object) -> Work:
    """That of `kvae`, from whichever release this process imports."""
    return process("-c", "import _kvae_launcher; _kvae_launcher.main()", *arguments)


def seconds(work: Work) -> float:
    start = time.perf_counter()
    result = work()
    return float(result) if isinstance(result, Seconds) else time.perf_counter() - start


def median_seconds(work: Work, most_calls: int, enough_seconds: float) -> float:
    end = time.perf_counter() + enough_seconds
    times = [seconds(work)]
    while len(times) < most_calls and time.perf_counter() < end:
        times.append(seconds(work))
    return statistics.median(times)


def serve(jobs: Mapping[str, Any]) -> None:
    """Does the job on the command line, or else times each that comes on standard input."""

    @functools.lru_cache(1)
    def ready(job: str) -> Work:
        name, size, options = json.loads(job)
        if options.pop("as_script", False):
            return process(Path(sys.argv[0]).resolve(), json.dumps([name, size, options]))
        return jobs[name](size, **options)

    if sys.argv[1:]:
        ready(sys.argv[1])()
        return
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # for whatever a contender prints
    for line in sys.stdin:
        job, *limits = json.loads(line)
        print(median_seconds(ready(job), *limits), file=replies, flush=True)
