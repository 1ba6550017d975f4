"""The SavedModel of a series model."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from kvae.export import saved_model as export
from kvae.series.log.clock import MAX_STEPS, TICKS, Times
from kvae.series.log.layout import APART, Log
from kvae.series.storage import FittedSeries
from kvae.tables.export import inputs

OFFSET = "utc_offset"


def endpoints(fitted: FittedSeries) -> dict[str, export.Scoring]:
    """The one function of the SavedModel, which reads named columns as `Layout.read` does."""
    layout, dynamics, scorer, *_ = fitted
    clock = layout.clock
    group = layout.group
    named = [column for column in (clock.column, group, *layout.schema.columns) if column]
    specs = {str(column.name): inputs.spec(column) for column in named}
    is_zoned = bool(getattr(clock.column, "zone", None))
    if is_zoned:
        specs[OFFSET] = tf.TensorSpec((None,), tf.float64)

    def score(columns: Mapping[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        readings = [columns[str(column.name)] for column in layout.schema.numbers]
        labels = [inputs.numbers(c, columns[str(c.name)]) for c in layout.schema.categories]
        cells = tf.stack(readings + labels, 1)
        cells = tf.where(abs(cells) > layout.limits, np.float64("inf"), cells)
        machines = tf.zeros_like(cells[:, 0], tf.int32)
        streams = machines
        if group is not None:
            names = columns[str(group.name)]
            codes = inputs.numbers(group, names)
            codes = export.checked(codes, tf.reduce_all(codes >= 0), "A row names no machine.")
            machines = tf.cast(codes, tf.int32)
            streams = tf.unique(names).idx
        if clock.column is None:
            instants = tf.cast(tf.range(tf.shape(cells)[0]), tf.float64)
        else:
            instants = columns[str(clock.name)]
        order = tf.argsort(instants, stable=True)
        order = tf.gather(order, tf.argsort(tf.gather(streams, order), stable=True))
        wall = instants + columns[OFFSET] if is_zoned else instants
        fields = (tf.gather(t, order) for t in (machines, streams, instants, wall, cells))
        machines, streams, instants, wall, cells = fields
        steps, ahead = clock.steps(Times(instants, wall))
        steps = export.checked(steps, tf.reduce_all(abs(steps) <= MAX_STEPS), "A time is amiss.")
        ticks = tf.cast(tf.round(steps * TICKS), tf.int64)
        shifts = tf.cast(tf.round(ahead * TICKS), tf.int64)
        gaps = tf.maximum(ticks - _before(ticks), 0)
        gaps = tf.ones_like(gaps) * TICKS if clock.column is None else gaps
        gaps = tf.where(streams == _before(streams), gaps, np.int64(APART))
        ticks = tf.cumsum(gaps)
        log = Log(order, machines, streams, instants, wall, ticks, shifts, cells)
        rows = tf.range(tf.size(order))
        back = tf.math.invert_permutation(order)
        places = [layout.columns.index(column) for column in layout.schema.columns]
        blame = tf.gather(scorer.graph_of_blame(log, rows), places, axis=1)
        scores = scorer.graph_of_score(log, rows)
        return tf.gather(scores, back), tf.gather(blame, back)

    names = [column.name for column in layout.schema.columns]
    detector = scorer.detector
    variables = dynamics.innovations.vae.variables + (detector.vae.variables if detector else [])
    return {"anomaly_score": export.Scoring(variables, score, specs, names)}


def _before(values: tf.Tensor) -> tf.Tensor:
    return tf.concat([values[:1], values[:-1]], 0)
