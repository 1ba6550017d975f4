"""Times every feature through every interface, and prints the table of docs/speed.md."""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import workload as w
from PIL import Image
from rows import EARLIER, GROUPS, Job, Row

OF_PEERS = "jax", "pretrained", "pythae", "sklearn", "torch"
TURNS = 3


class Limits(NamedTuple):
    """A job is repeated until it reaches either."""

    calls: int
    seconds: float


ONCE = Limits(1, 0)
WARM_UP = Limits(12, 1.2)
TURN = Limits(100, 0.3)


class Workers(contextlib.ExitStack):
    """A process for each contender. They stay alive, so that they can take turns."""

    def __init__(self, peers: str, baseline: Path | None, folder: str) -> None:
        super().__init__()
        self._peers = peers
        self._baseline = baseline
        self._folder = folder
        self._processes: dict[tuple[str, str], subprocess.Popen] = {}

    def seconds(self, name: str, job: Job, size: int, limits: Limits) -> float:
        if (name, job.module) not in self._processes:
            self._processes[name, job.module] = self._start(name, job.module)
        process = self._processes[name, job.module]
        request = json.dumps([job.function, size, job.options]), *limits
        print(json.dumps(request), file=process.stdin, flush=True)
        reply = process.stdout.readline()
        if not reply:
            sys.exit(f"{job} failed:\n{Path(self._folder, 'log').read_text()[-3000:]}")
        return float(reply)

    def _start(self, name: str, module: str) -> subprocess.Popen:
        python = self._peers if module in OF_PEERS else sys.executable
        script = Path(__file__).resolve().with_name(f"with_{module}.py")
        settings = {"BENCHMARK_FOLDER": self._folder, "TF_CPP_MIN_LOG_LEVEL": "3"}
        settings |= {"PYTHONPATH": str(self._baseline.resolve())} if name == EARLIER else {}
        log = self.enter_context(Path(self._folder, "log").open("a"))  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        process = subprocess.Popen([python, script], text=True, env=os.environ | settings, **pipes)
        return self.enter_context(process)


class Times(NamedTuple):
    first: float | None  # of kvae's first call, if later ones are what counts
    medians: dict[str, float]


def measure(workers: Workers, row: Row, size: int) -> Times:
    """The contenders take turns, so that a slow minute does not fall on one."""
    jobs = row.others | {"kvae": row.ours}

    def turn(limits: Limits) -> dict[str, float]:
        return {name: workers.seconds(name, job, size, limits) for name, job in jobs.items()}

    first = None
    if not row.cold_turns:
        first = turn(ONCE)["kvae"]
        turn(WARM_UP)
    turns = [turn(ONCE if row.cold_turns else TURN) for _ in range(row.cold_turns or TURNS)]
    return Times(first, {name: statistics.median(each[name] for each in turns) for name in jobs})


def in_figures(number: float) -> str:
    return np.format_float_positional(number, 2 if number < 1 else 3, False, False, "-")


def duration(seconds: float) -> str:
    return f"{in_figures(seconds)} s" if seconds >= 1 else f"{in_figures(1000 * seconds)} ms"


def lines(row: Row, sizes: list[Times]) -> list[str]:
    def each(values: Iterable[str]) -> str:
        return "; ".join(values)

    own = [
        row.work,
        row.through,
        each(f"{size:,}" for size in row.sizes),
        duration(sizes[0].first) if sizes[0].first and not row.is_epoch else "",
        each(duration(times.medians["kvae"]) for times in sizes),
    ]
    found = []
    for name in row.others:
        theirs = each(duration(times.medians[name]) for times in sizes)
        ratios = each(in_figures(times.medians[name] / times.medians["kvae"]) for times in sizes)
        found.append("| " + " | ".join([*own, name, theirs, ratios]) + " |")
        own = [""] * len(own)
    return found


def lay_out(table: Path, photographs: Path, folder: str) -> None:
    shutil.copy(table, Path(folder, w.TABLE.name))
    files = sorted(photographs.glob("*.png"))
    pixels = [Image.open(path).convert("RGB").resize((768, 512)) for path in files]
    np.save(Path(folder, w.PHOTOGRAPHS.name), np.stack(pixels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a CSV of 25,000 rows or more, as Adult is")
    parser.add_argument(
        "photographs", type=Path, help="a folder of large PNG files, as Kodak's are"
    )
    parser.add_argument("--peers", required=True, help="a Python with peers.txt installed")
    parser.add_argument("--baseline", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--match", default="", help="run the rows whose work holds this text")
    args = parser.parse_args()
    print("| Work | Through | Size | First call | kvae | Beside | Its time | Times as fast |")
    print("|---" * 8 + "|")
    for group in args.only:
        with (
            tempfile.TemporaryDirectory() as folder,
            Workers(args.peers, args.baseline, folder) as workers,
        ):
            lay_out(args.table, args.photographs, folder)
            for row in GROUPS[group]():
                others = {n: job for n, job in row.others.items() if args.baseline or n != EARLIER}
                row = row._replace(others=others)
                if others and args.match in row.work:
                    times = [measure(workers, row, size) for size in row.sizes]
                    print(*lines(row, times), sep="\n", flush=True)


if __name__ == "__main__":
    main()
