"""Looking at the data before the steps."""

import functools
import itertools
import math
import warnings
import zlib

import numpy as np

from kvae.base.summary import Summary
from kvae.conditions import Condition, Label
from kvae.data.adapter import Feed
from kvae.data.rows import Rows, check_values
from kvae.likelihoods import Likelihood
from kvae.training import distribute


def summarise(
    feed: Feed, condition: Condition | None, strategy: distribute.Strategy
) -> tuple[Summary, Summary]:
    """The summaries of the examples and of their conditions, over all workers."""

    def numbers(rows: Rows) -> np.ndarray:
        check_values(rows.x[:0], shape)
        x = rows.x.reshape(len(rows.x), math.prod(shape))
        x = x if condition is None else np.column_stack([x, condition.rows(rows.y, len(x))])
        return x if rows.weight is None else x[rows.weight > 0]

    def named() -> int:
        return len(condition.names) if isinstance(condition, Label) else 0

    while True:  # a text label that comes late renumbers the others, so those are read again
        batches = feed.survey()
        shape = (first := next(batches)).x.shape[1:]
        summary = Summary(numbers(first).shape[1:], distribute.worker_id(strategy))
        at_first = named()
        for rows in itertools.chain([first], batches):
            summary.add(numbers(rows))
        if named() == at_first:
            break
    summary.finish(functools.partial(distribute.gather, strategy))
    if isinstance(condition, Label):
        names = distribute.gather(strategy, np.array([[zlib.crc32(condition.names.tobytes())]]))
        if np.ptp(names):
            raise ValueError("The workers see different labels. Name all with Label(classes=...).")
    if np.isnan(summary.sample).all():
        raise ValueError("Nothing to learn from: every row is missing or has a weight of zero.")
    return summary.split(shape)


def widen(feed: Feed, likelihood: Likelihood, strategy: distribute.Strategy) -> None:
    """Lets a likelihood that has learned from other data take new features and values."""
    if not (likelihood.unseen or likelihood.has_bounds()):
        return
    low, high = np.full(likelihood.size, np.inf), np.full(likelihood.size, -np.inf)
    for rows in feed.survey():
        x = (rows.x if rows.weight is None else rows.x[rows.weight > 0]).reshape(-1, len(low))
        if len(x):
            low, high = np.fmin(low, np.fmin.reduce(x)), np.fmax(high, np.fmax.reduce(x))
    lows, highs = (distribute.gather(strategy, end[None]) for end in (low, high))
    low, high = lows.min(0), highs.max(0)
    likelihood.unseen = tuple(d for d in likelihood.unseen if low[d] > high[d])
    likelihood.widen_bounds(low, high)


def warn_of_other_units(x: np.ndarray, likelihood: Likelihood) -> None:
    """Warns if the batch `x` lies far outside what `likelihood` learned, or in a speck of it."""
    location, unit = likelihood.location.numpy(), likelihood.unit.numpy()
    standard = np.ma.masked_invalid((x.reshape(len(x), len(unit)) - location) / unit)
    if not standard.count():
        return
    far = np.ma.median(np.square(standard, dtype="float64").mean(1)) > 10**2
    if far or (len(x) >= 8 and 0 < (standard.max(0) - standard.min(0)).max() < 0.05):
        warnings.warn(
            f"This data runs from {np.nanmin(x):.4g} to {np.nanmax(x):.4g}, on another scale "
            "than the model learned, and training on it undoes that learning. Convert it to the "
            "earlier units, or call `adapt` on it first.",
            stacklevel=2,
        )
