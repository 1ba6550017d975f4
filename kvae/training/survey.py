"""Looking at the data before the steps."""

import functools
import itertools
import zlib

import numpy as np

from kvae.base import places
from kvae.base.summary import Summary
from kvae.data.adapter import Feed, InputAdapter
from kvae.data.rows import Rows
from kvae.training import distribute


def summarise(
    feed: Feed, adapter: InputAdapter, strategy: distribute.Strategy
) -> tuple[Summary, Summary]:
    """The summaries of the examples and of their conditions, over all workers."""
    condition = adapter.condition
    free_axes = adapter.likelihood.free_axes

    def numbers(rows: Rows) -> np.ndarray:
        _require_one_shape(rows.x.shape, shape)
        x = _weighted_rows(rows, adapter, shape)
        if condition is None:
            return x
        y = condition.rows(rows.y, len(rows.x))
        return np.column_stack([x, y if rows.weight is None else y[rows.weight > 0]])

    def vocabulary() -> list[str]:
        return [] if condition is None else condition.vocabulary()

    while True:  # a text label that comes late renumbers the others, so those are read again
        batches = feed.survey()
        first = next(batches)
        if first.x.ndim <= free_axes:
            raise ValueError(
                "This model takes pictures of shape (H, W) or (H, W, C). Received: a batch of "
                f"shape {first.x.shape}. For other data, use latents='single'."
            )
        shape = adapter.shape or places.freed(first.x.shape[1:], free_axes)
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
    data, conditions = summary.split(tuple(side or 1 for side in shape))
    data.example_shape = first.x.shape[1:]
    return data, conditions


def _weighted_rows(rows: Rows, adapter: InputAdapter, shape: places.Shape) -> np.ndarray:
    """The features of the examples that have any weight, with a row for each place."""
    x = adapter.targets(rows)
    return places.as_rows(x if rows.weight is None else x[rows.weight > 0], shape)


def widen(feed: Feed, adapter: InputAdapter, strategy: distribute.Strategy) -> None:
    """Lets a likelihood that has learned from other data take new features and values."""
    likelihood = adapter.likelihood
    if not (likelihood.unseen or likelihood.has_bounds()):
        return
    low = np.full(likelihood.size, np.inf)
    high = np.full(likelihood.size, -np.inf)
    for rows in feed.survey():
        x = _weighted_rows(rows, adapter, likelihood.data_shape)
        if len(x):
            low = np.fmin(low, np.fmin.reduce(x))
            high = np.fmax(high, np.fmax.reduce(x))
    lows, highs = (distribute.gather(strategy, end[None]) for end in (low, high))
    low = lows.min(0)
    high = highs.max(0)
    likelihood.unseen = tuple(d for d in likelihood.unseen if low[d] > high[d])
    likelihood.widen_bounds(low, high)


def _require_one_shape(batch: tuple[int, ...], first: places.Shape) -> None:
    """Refuses a `batch` whose examples differ in shape from the `first` ones."""
    if places.fits(batch[1:], first):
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
