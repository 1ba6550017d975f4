"""The SavedModel of a table model."""

from typing import Any

import numpy as np
import tensorflow as tf

from kvae import export
from kvae.evaluation import generate
from kvae.model import VAE
from kvae.tables.columns import Column, Number
from kvae.tables.schema import Schema


def endpoints(vae: VAE, schema: Schema) -> dict[str, export.Endpoint]:
    def sample(n: tf.Tensor, seed: Any = -1) -> dict[str, tf.Tensor]:
        n = export.within("n", n, 0, generate.most_samples(vae))
        codes = generate.sample(vae, n, None, export.seed_or_fresh(seed), mean=False)
        return {str(c.name): _decode(c, codes[:, i]) for i, c in enumerate(schema.features)}

    specs = {"n": export.INTEGER, "seed": export.INTEGER}
    return {"sample": export.Endpoint(vae, sample, specs, None)}


def _decode(column: Column, codes: tf.Tensor) -> tf.Tensor:
    if isinstance(column, Number):
        values = column.levels.decode(codes)
        return tf.cast(values, tf.int64) if "int" in column.dtype.lower() else values
    labels = column.labels  # type: ignore[attr-defined]
    one_type = len(set(map(type, labels))) == 1 and not isinstance(labels[0], str)
    return tf.gather(
        np.array(labels) if one_type else list(map(str, labels)), tf.cast(codes, tf.int32)
    )
