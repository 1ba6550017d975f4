"""Looking at the data before the steps."""

import functools
import itertools
import math
import zlib

import numpy as np

from kvae.base.summary import Summary
from kvae.data.adapter import Feed, InputAdapter
from kvae.data.rows import Rows
from kvae.training import distribute


def summarise(
    feed: Feed, adapter: InputAdapter, strategy: distribute.Strategy
) -> tuple[Summary, Summary]:
    """The summaries of the examples and of their conditions, over all workers."""
    condition = adapter.condition

    def numbers(rows: Rows) -> np.ndarray:
        _require_one_shape(rows.x.shape, shape)
        x = adapter.targets(rows).reshape(len(rows.x), math.prod(shape))
        x = x if condition is None else np.column_stack([x, condition.rows(rows.y, len(x))])
        return x if rows.weight is None else x[rows.weight > 0]

    def vocabulary() -> list[str]:
        return [] if condition is None else condition.vocabulary()

    while True:  # a text label that comes late renumbers the others, so those are read again
        batches = feed.survey()
        first = next(batches)
        shape = first.x.shape[1:]
        summary = Summary(numbers(first).shape[1:], distribute.worker_id(strategy))
        at_first = vocabulary()
        for rows in itertools.chain([first], batches):
            summary.add(numbers(rows))
        if vocabulary() == at_first:
            break
    summary.finish(functools.partial(distribute.gather, strategy))
    if condition is not None:
        checksum = zlib.crc32(repr(vocabulary()).encode())
        if np.ptp(distribute.gather(strategy, np.array([[checksum]]))):
            raise ValueError("The workers see different labels. Name all with Label(classes=...).")
    if np.isnan(summary.sample).all():
        raise ValueError("Nothing to learn from: every row is missing or has a weight of zero.")
    return summary.split(shape)


def widen(feed: Feed, adapter: InputAdapter, strategy: distribute.Strategy) -> None:
    """Lets a likelihood that has learned from other data take new features and values."""
    likelihood = adapter.likelihood
    if not (likelihood.unseen or likelihood.has_bounds()):
        return
    low = np.full(likelihood.size, np.inf)
    high = np.full(likelihood.size, -np.inf)
    for rows in feed.survey():
        x = adapter.targets(rows).reshape(-1, len(low))
        x = x if rows.weight is None else x[rows.weight > 0]
        if len(x):
            low = np.fmin(low, np.fmin.reduce(x))
            high = np.fmax(high, np.fmax.reduce(x))
    lows, highs = (distribute.gather(strategy, end[None]) for end in (low, high))
    low = lows.min(0)
    high = highs.max(0)
    likelihood.unseen = tuple(d for d in likelihood.unseen if low[d] > high[d])
    likelihood.widen_bounds(low, high)


def _require_one_shape(batch: tuple[int, ...], first: tuple[int, ...]) -> None:
    """Refuses a `batch` whose examples differ in shape from the `first` ones."""
    if batch[1:] == first:
        return
    remedy = "Resize or reshape them all alike."
    if batch[2:] == first[1:] and len(first) < 3:
        shapes = ", ".join(["length", *map(str, first[1:])])
        remedy = (
            "Pad every batch to one length with NaN, as with "
            f"padded_batch(size, padded_shapes=[{shapes}], padding_values=np.nan)."
        )
    raise ValueError(
        f"All examples must have one shape, and the first have {first}. Received: a batch of "
        f"shape {batch}. {remedy}"
    )
