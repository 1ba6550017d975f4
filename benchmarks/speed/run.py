"""Runs kvae and its peers in turn, each in a process of its own, and prints Markdown tables."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import workload as w

# Each group: the floating-point operations of one run, then name -> (script, job). kvae is first.
GROUPS: dict[str, tuple[float | None, dict[str, tuple[str, str]]]] = {
    "train": (
        w.EPOCH_FLOP,
        {
            "kvae": ("keras", "train"),
            "JAX scan": ("jax", "train"),
            "kvae, from tf.data": ("keras", "train_dataset"),
            "kvae, one step at a time": ("keras", "train_single_steps"),
            "plain Keras": ("keras", "train_plain"),
            "pythae": ("torch", "train_pythae"),
            "PyTorch, fused Adam": ("torch", "train"),
        },
    ),
    "log_prob": (
        w.DECODER_FLOP * w.SCORED_ROWS * w.DRAWS,
        {"kvae": ("keras", "log_prob"), "pythae": ("torch", "log_prob_pythae")},
    ),
    "conv": (
        None,
        {
            "kvae": ("keras", "conv"),
            "plain Keras": ("keras", "conv_plain"),
            "plain Keras with XLA": ("keras", "conv_plain_xla"),
        },
    ),
    "dropout": (
        None,
        {
            "kvae with XLA": ("keras", "dropout"),
            "the same with Keras's Dropout": ("keras", "dropout_keras"),
            "kvae by default": ("keras", "dropout_auto"),
            "by default, with Keras's Dropout": ("keras", "dropout_keras_auto"),
        },
    ),
    "sample": (
        w.DECODER_FLOP * w.SAMPLES,
        {"kvae SavedModel": ("keras", "sample"), "PyTorch": ("torch", "sample")},
    ),
}
SCALING = ("stream", "log_prob")


def measure(script: str, job: str, peers: str) -> dict[str, Any]:
    python = sys.executable if script == "keras" else peers
    path = Path(__file__).with_name(f"with_{script}.py")
    done = subprocess.run([python, path, job], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{path.name} {job} failed:\n{done.stderr}")
    result = json.loads(done.stdout.splitlines()[-1])
    return {**result, "median": statistics.median(result["seconds"][1:])}


def matrix_speed() -> float:
    """The FLOP/s of NumPy's best product of two large float32 matrices."""
    a = np.ones((2000, 2000), "float32")
    return 2 * 2000**3 / min(w.timed(lambda: a @ a, 10)["seconds"])


def compare(groups: list[str], peers: str, rounds: int) -> None:
    """The contenders take turns `rounds` times, so that a slow minute does not fall on one."""
    speed = matrix_speed()
    print(f"Matrix speed: {speed / 1e9:.0f} GFLOP/s\n")
    print(
        "| Work | With | Median s | Range | Start-up s | ELBO | Of matrix speed | Time / kvae's |"
    )
    print("|---" * 8 + "|")
    for group in groups:
        flop, contenders = GROUPS[group]
        ours = None
        turns = [[measure(*each, peers) for each in contenders.values()] for _ in range(rounds)]
        for name, *results in zip(contenders, *turns, strict=True):
            steady = [seconds for result in results for seconds in result["seconds"][1:]]
            first = statistics.median(result["seconds"][0] for result in results)
            median, elbo = statistics.median(steady), results[0]["elbo"]
            ours = ours or median
            cells = [
                f"{median:.3f}",
                f"{min(steady):.3f} to {max(steady):.3f}",
                f"{max(first - median, 0):.1f}",
                f"{elbo:.1f}" if elbo else "",
                f"{flop / median / speed:.0%}" if flop else "",
                f"{median / ours:.2f}",
            ]
            print("|", " | ".join([group, name, *cells]), "|", flush=True)


def scale(peers: str, rounds: int) -> None:
    print("\n| Ten times the work | Time | Range | Peak memory |\n|---|---|---|---|")
    for job in SCALING:
        names = (job, f"{job}_10x")
        turns = [[measure("keras", name, peers) for name in names] for _ in range(rounds)]
        times, memories = (
            [large[key] / small[key] for small, large in turns] for key in ("median", "memory")
        )
        cells = [
            f"{statistics.median(times):.1f}x",
            f"{min(times):.1f} to {max(times):.1f}",
            f"{statistics.median(memories):.2f}x",
        ]
        print("|", " | ".join([job, *cells]), "|", flush=True)


if __name__ == "__main__":
    everything = [*GROUPS, "scaling"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python with peers.txt installed")
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    compare([group for group in args.only if group in GROUPS], args.peers, args.rounds)
    if "scaling" in args.only:
        scale(args.peers, args.rounds)
