"""Examples whose size is free, such as pictures of any height and width.

Their shape begins with a None for each free axis, as in (None, None, 3). Each *place* along those
axes has the same D features, so a batch is [B, *places, D], and statistics [D] broadcast over it.
Latents [B, *places, J] are alike. An example of fixed size has no such axes, and is [B, D].
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

Shape: TypeAlias = tuple[Any, ...]  # whole numbers, after a None for each free axis


def freed(shape: Sequence[int], free_axes: int) -> Shape:
    return (None,) * free_axes + tuple(shape[free_axes:])


def num_features(shape: Shape) -> int:
    return math.prod(side for side in shape if side is not None)


def sides(x: tf.Tensor) -> list[Any]:
    """The shape of `x`: a number where it is known while tracing, and else a tensor."""
    dynamic = tf.shape(x)
    return [dynamic[axis] if side is None else side for axis, side in enumerate(x.shape)]


def fits(given: Sequence[int | None], shape: Shape) -> bool:
    """Whether examples of the `given` shape will do. Where size is free, grey does for colour."""
    free_axes = shape.count(None)
    if not free_axes:
        return tf.TensorShape(given).is_compatible_with(shape)
    channels = (), (1,), (None,), shape[free_axes:]
    return len(given) >= free_axes and tuple(given[free_axes:]) in channels


def to_features(x: tf.Tensor, shape: Shape) -> tf.Tensor:
    """Examples that fit `shape`, as [B, *places, D]."""
    leading = 1 + shape.count(None)
    features = tf.reshape(x, [*sides(x)[:leading], x.shape[leading:].num_elements()])
    if features.shape[-1] == num_features(shape):
        return features
    return tf.repeat(features, num_features(shape), -1)


def to_examples(features: tf.Tensor, shape: Shape) -> tf.Tensor:
    """[B, *places, D] as examples of `shape`."""
    return tf.reshape(features, [*sides(features)[:-1], *shape[shape.count(None) :]])


def like(examples: tf.Tensor, given: tf.Tensor) -> tf.Tensor:
    """`examples` in the shape of the `given` ones, which may be grey where they have colours."""
    if examples.shape[1:].is_compatible_with(given.shape[1:]):
        return examples
    grey = tf.reduce_mean(tf.reshape(examples, [*sides(examples)[:3], -1]), -1)
    return tf.reshape(grey, sides(given))


def as_rows(x: np.ndarray, shape: Shape) -> np.ndarray:
    """Examples that fit `shape`, with one row [D] for each place. It need not be a copy."""
    leading = 1 + shape.count(None)
    rows = x.reshape(math.prod(x.shape[:leading]), math.prod(x.shape[leading:]))
    return np.broadcast_to(rows, (len(rows), num_features(shape)))


def totals(values: tf.Tensor, leading: int) -> tf.Tensor:
    """`values`, summed over every axis but the `leading` ones."""
    rank = len(values.shape)
    return values if rank == leading else tf.reduce_sum(values, list(range(leading, rank)))


class AtEachPlace(tfd.Independent):
    """One distribution for each place, as that of a whole example: batch shape [B]."""


def joined(distribution: tfd.Distribution) -> tfd.Distribution:
    """`distribution`, with the places of its batch shape [B, *places] moved into its event."""
    free_axes = distribution.batch_shape.rank - 1
    return AtEachPlace(distribution, free_axes) if free_axes else distribution


def repeated(distribution: tfd.Distribution, places: Sequence[Any]) -> tfd.Distribution:
    """An independent copy of `distribution` at each of the `places`."""
    return tfd.Sample(distribution, places) if len(places) else distribution


@tfd.RegisterKL(AtEachPlace, tfd.Sample)
def _kl(q: AtEachPlace, prior: tfd.Sample, name: str | None = None) -> tf.Tensor:
    return totals(tfd.kl_divergence(q.distribution, prior.distribution), 1)
