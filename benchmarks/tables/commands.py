"""Times `kvae fit` on a table, and compares `sample` and `score` with ten times the rows."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KVAE = Path(sys.executable).with_name("kvae")


def cost(*arguments: object) -> tuple[float, int]:
    """The seconds and the peak memory of one command."""
    start = time.perf_counter()
    process = subprocess.Popen([KVAE, *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"kvae {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, default=100_000, help="of the smaller run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model, rows, scores = (Path(folder, name) for name in ("m.kvae", "rows.csv", "scores.csv"))
        print(f"fit: {cost('fit', args.table, '-o', model)[0]:.0f} s")
        small, large = (
            {
                "sample": cost("sample", model, "-n", n, "-o", rows),
                "score": cost("score", model, rows, "-o", scores),
            }
            for n in (args.rows, 10 * args.rows)
        )
    for name in small:
        seconds, memory = (b / a for a, b in zip(small[name], large[name], strict=True))
        print(f"{name}, ten times the rows: {seconds:.1f}x the time, {memory:.2f}x the memory")


if __name__ == "__main__":
    main()
