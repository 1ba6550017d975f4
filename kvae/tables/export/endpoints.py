"""The SavedModel of a table model."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from kvae.base import noise, spans
from kvae.base.limits import MAX_SAMPLED_VALUES
from kvae.columns import Column, Number, integers
from kvae.columns.levels import IntegerLevels
from kvae.export import saved_model as export
from kvae.tables.anomalies.score import Scorer
from kvae.tables.completion.sampling import Sampler
from kvae.tables.export import inputs
from kvae.tables.levels import NAN, OPS

SPECS = {"n": export.INTEGER, "seed": export.INTEGER}


def sampling(sampler: Sampler) -> export.Endpoint:
    schema = sampler.schema
    size = sampler.vae.row.size

    def sample(n: tf.Tensor, seed: int = -1) -> dict[str, tf.Tensor]:
        n = export.within("n", n, 0, MAX_SAMPLED_VALUES // size)
        key = export.seed_or_fresh(seed)

        def chunk(index: tf.Tensor, span: slice) -> tf.Tensor:
            start = tf.fill([tf.minimum(span.stop, n) - span.start, size], NAN)
            rows, failed = sampler.sample(start, noise.fold(key, index))
            return export.checked(rows, tf.size(failed) == 0, "No row could keep the rules.")

        spec = tf.TensorSpec((None, size), tf.float64)
        rows = spans.in_chunks(chunk, n, sampler.chunk_rows, spec)
        cells = dict(zip(schema.by_name, tf.unstack(rows, size, 1), strict=True))
        return {str(column.name): served(column, cells[column.name]) for column in schema.columns}

    return export.Endpoint(sampler.vae.variables, sample, SPECS, None)


def scoring(scorer: Scorer) -> export.Scoring:
    schema = scorer.schema

    def score(columns: Mapping[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        cells = inputs.cells(schema, columns)
        x = scorer.without_gap_flags(inputs.codes(schema, cells))
        given = cells, x, scorer.costs.in_graph(x)
        return scorer.score_from(*given), tf.stack(list(scorer.blame_from(*given).values()), 1)

    specs = {str(column.name): inputs.spec(column) for column in schema.columns}
    return export.Scoring(scorer.vae.variables, score, specs, list(specs))


def served(column: Column, codes: tf.Tensor) -> tf.Tensor:
    """The tensor for cells as `Schema.cells` gives them."""
    if isinstance(column, Number):
        return _numbers(column, codes)
    labels = column.labels  # type: ignore[attr-defined]
    types = set(map(type, labels))
    index = tf.cast(codes, tf.int32)
    if types == {int} and (dtype := integers.dtype_for(labels)):
        return tf.gather(np.array(labels, dtype), index)
    known = np.array(labels) if types in ({bool}, {float}) else list(map(str, labels))
    return tf.gather(known, index)


def _numbers(column: Number, codes: tf.Tensor) -> tf.Tensor:
    """Integers in 64 bits, times as seconds, and all else as float64."""
    levels = column.levels
    if isinstance(levels, IntegerLevels):
        if column.is_time:
            return inputs.shifted(column, levels.decode(codes, OPS) / 1e9, back=True)
        dtype = integers.dtype_for(levels.values)
        return tf.bitcast(levels.bits(codes, OPS), dtype) if dtype else levels.decode(codes, OPS)
    if not column.is_integer:
        return inputs.shifted(column, codes, back=True)
    unsigned = min(levels.values[-1], column.greatest_float) >= 2**63
    values = tf.minimum(codes, column.greatest_float)
    return tf.cast(values, tf.uint64 if unsigned else tf.int64)
