"""What each row of a log shows by itself: its costs, errors, readings and repeats."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base import spans
from kvae.series.alarms.detector import MEDIAN_LAGS, Detector
from kvae.series.forecasts import innovations
from kvae.series.forecasts.dynamics import Dynamics, chunk_rows
from kvae.series.forecasts.innovations import DEGREES_OF_FREEDOM
from kvae.series.log import scaling
from kvae.series.log.layout import Log


class Evidence(NamedTuple):
    """What the score takes from each row. A gap is NaN."""

    ticks: tf.Tensor  # [rows]
    costs: tf.Tensor  # [rows, columns], in nats
    errors: tf.Tensor  # [rows, 2 x regressions, columns]: each one's error, and then its square
    readings: tf.Tensor  # [rows, columns], in standard units. A category has none
    runs: tf.Tensor  # [rows, columns], the equal readings before each
    overloads: tf.Tensor  # [rows], how many of its readings are overloads


def gather_evidence(
    dynamics: Dynamics, detector: Detector | None, log: Log, rows: tf.Tensor
) -> Evidence:
    """The evidence of the `rows` of `log`.

    There is no `detector` for a log without numbers, nor in a file of format 1.
    """
    profile = dynamics.profile
    regressions = dynamics.regressions
    is_overload = tf.math.is_inf(log.cells)
    overloads = tf.gather(tf.math.count_nonzero(is_overload, 1, dtype=tf.float64), rows)
    log = log._replace(cells=tf.where(is_overload, np.float64("nan"), log.cells))
    deviations = profile.deviations(log)
    count = profile.scaling.number_count
    deviations = detector.screen(profile, deviations) if detector else deviations
    columns = deviations.cells.shape[1]

    def chunk(rows: tf.Tensor) -> tf.Tensor:
        window = profile.window(deviations, rows)
        linear = {name: regression(window) for name, regression in regressions.items()}
        errors = tf.stack([each.errors(window[:, 0])[:, :count] for each in linear.values()], 1)
        costs = tf.zeros_like(errors[:, 0])
        nats = errors[:, 0, :0]
        if detector:
            costs = tf.reduce_sum(detector.shares[:, None] * error_costs(errors), 1)
            costs += detector.weight * detector.costs(profile, deviations, rows, window)
        if count < columns:
            data = innovations.examples(profile, deviations, rows, window, dynamics.ahead(window))
            nats = dynamics.innovations.costs(data)[:, : columns - count]
        # A category has only the first square, which is twice its cost.
        doubled = nats[:, None] * 2 * np.eye(len(linear))[:, :1]
        of_numbers = tf.concat([costs[:, None], errors, errors**2], 1)
        of_categories = tf.concat([nats[:, None], 0 * doubled, doubled], 1)
        return tf.concat([of_numbers, of_categories], 2)

    spec = tf.TensorSpec((None, 1 + 2 * len(regressions), columns), tf.float64)
    chunk_size = chunk_rows(len(profile.scaling.owners))
    found = spans.over_rows(chunk, chunk_size, spec, rows)
    runs = tf.gather(_runs(log.ticks, log.cells), rows)
    numbers = tf.gather(deviations.values + deviations.seasonal, rows)[:, :count]
    readings = tf.pad(numbers, [[0, 0], [0, columns - count]], constant_values=np.nan)
    ticks = tf.gather(log.ticks, rows)
    return Evidence(ticks, found[:, 0], found[:, 1:], readings, runs, overloads)


def error_costs(errors: tf.Tensor) -> tf.Tensor:
    """In nats under Student's t, but for a constant. A gap costs what a usual error does."""
    squares = scaling.fill_gaps(errors**2, 1.0)
    return (DEGREES_OF_FREEDOM + 1) / 2 * tf.math.log1p(squares / DEGREES_OF_FREEDOM)


def lookback(dynamics: Dynamics, detector: Detector | None) -> int:
    """The steps before a lag on which its value depends."""
    totals = scaling.REACH * dynamics.profile.scaling.is_total.any()
    drifts = detector is not None and detector.screen.drifting.any()
    return int(totals + drifts * (MEDIAN_LAGS[-1] + 1))


def _runs(ticks: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    """[N, columns]: how many readings before each were the very same. Gaps are passed over."""
    before, steps = scaling.previous(ticks, cells)
    seen = ~tf.math.is_nan(cells)
    same = cells == before
    repeats = tf.cumsum(tf.cast(same & (steps > 0), tf.float64))
    last_change = scaling.latest(seen & ~same)
    return tf.where(seen, repeats - scaling.from_rows(repeats, last_change), 0)
