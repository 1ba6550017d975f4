"""Running a function over any number of rows, in chunks of one shape."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from kvae.base.batch import map_arrays
from kvae.base.threads import in_threads
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource, Source

THREADS = 2  # one chunk's elementwise work overlaps the next one's matrix products
PROGRESS_AFTER = 3.0  # seconds
SMALL_JOB = 8  # chunks, for which an optimised graph would not repay its making


def map_rows(
    function: Callable[[Rows, int], Any],
    source: Source,
    size: int,
    progress: str | None = None,
    is_heavy: bool = False,
    any_rows: bool = False,
) -> Any:
    """Joins `function(chunk, index)` over `source`, cut into chunks of `size` rows.

    The last chunk is padded. So nothing is compiled anew for a new number of rows, and a row's
    result does not depend on how the source is batched. A lone chunk runs in the caller's thread.

    Args:
        progress: The label of a progress bar, which shows only if the work takes a while.
        is_heavy: Whether a row is so much work that none is padded, and chunks run in turn.
        any_rows: Whether `function` takes fewer rows at no cost, and gives them the same noise. The
            last chunk is then padded only to a power of two, so that one row takes one row's time.
    """
    total = len(source.rows.x) if isinstance(source, ArraySource) else None
    chunks: Iterator[tuple[int, Rows]] = enumerate(_rebatch(source.epoch(source.batches()), size))

    def run(numbered: tuple[int, Rows]) -> tuple[int, Any]:
        index, rows = numbered
        count = len(rows.x)
        padded = min(size, 2 ** (count - 1).bit_length()) if any_rows else size
        if count < padded and not is_heavy:
            rows = rows.take(np.minimum(np.arange(padded), count - 1))
        return count, map_arrays(lambda out: out.numpy()[:count], function(rows, index))

    first = list(itertools.islice(chunks, 2))
    chunks = itertools.chain(first, chunks)
    in_turn = is_heavy or len(first) < 2
    results = []
    with tqdm(
        total=total, desc=progress, unit="rows", delay=PROGRESS_AFTER, disable=not progress
    ) as bar:
        for count, result in map(run, chunks) if in_turn else in_threads(run, chunks, THREADS):
            results.append(result)
            bar.update(count)
    return map_arrays(lambda *parts: np.concatenate(parts), *results)


def _rebatch(batches: Iterable[Rows], size: int) -> Iterator[Rows]:
    held: list[Rows] = []
    count = 0
    shape = None
    for rows in batches:
        shape = shape or rows.x.shape[1:]
        if rows.x.shape[1:] != shape:
            raise ValueError(
                f"One call gives one array, so its examples must have one size. Received: shapes "
                f"{shape} and {rows.x.shape[1:]}. Resize them, or call it once for each size."
            )
        while len(rows.x):
            held.append(rows.take(slice(size - count)))
            rows = rows.take(slice(size - count, None))
            count += len(held[-1].x)
            if count == size:
                yield Rows.join(held)
                held = []
                count = 0
    if held:
        yield Rows.join(held)
