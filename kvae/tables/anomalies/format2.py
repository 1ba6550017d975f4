"""The anomaly score of a file of format 2, which gives the numbers that it always gave."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.export import archive
from kvae.tables.anomalies.clusters import Centres
from kvae.tables.anomalies.score import Scorer
from kvae.tables.levels import or_zero


class Ellipsoid(NamedTuple):
    """Around the central rows. `variances` are along each axis, and then across them all."""

    centres: np.ndarray
    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    floors: np.ndarray

    def distances(self, x: tf.Tensor) -> tf.Tensor:
        """[rows, 2]: the log squared distance to the nearest centre, and Mahalanobis's."""
        centres = Centres(self.centres, self.floors[0])
        centred = tf.where(tf.math.is_nan(x), centres.nearest(x), x) - self.mean
        along = tf.square(centred @ self.axes.T)
        across = tf.nn.relu(tf.reduce_sum(tf.square(centred), 1) - tf.reduce_sum(along, 1))
        inside = tf.reduce_sum(along / self.variances[:-1], 1) + across / self.variances[-1]
        return tf.concat([centres.distances(x), tf.math.log(inside + self.floors[1])[:, None]], 1)


class Forest(NamedTuple):
    """The nodes of an isolation forest's trees, of depth 8. A leaf is its own child."""

    roots: np.ndarray
    features: np.ndarray
    cuts: np.ndarray
    children: np.ndarray
    lengths: np.ndarray

    def distances(self, x: tf.Tensor) -> tf.Tensor:
        """[rows, 1]: minus the mean number of cuts that isolate each row."""
        x, nodes = or_zero(x), tf.tile(self.roots[None], [tf.shape(x)[0], 1])
        for _ in range(8):
            values = tf.gather(x, tf.gather(self.features, nodes), batch_dims=1)
            side = tf.cast(values > tf.gather(self.cuts, nodes), nodes.dtype)
            nodes = tf.gather(self.children.ravel(), 2 * nodes + side)
        return -tf.reduce_mean(tf.gather(self.lengths, nodes), 1, keepdims=True)


class Remoteness(NamedTuple):
    """Stands in for `Centres`."""

    bulk: Ellipsoid
    forest: Forest | None

    @classmethod
    def read(cls, arrays: archive.Arrays) -> Self | None:
        bulk = archive.group(arrays, "bulk", Ellipsoid)
        return bulk and cls(bulk, archive.group(arrays, "forest", Forest))

    def offsets(self, x: tf.Tensor) -> tf.Tensor:
        return or_zero(x - self.bulk.mean)

    def distances(self, x: tf.Tensor) -> tf.Tensor:
        return tf.concat([part.distances(x) for part in self if part is not None], 1)


@dataclasses.dataclass
class Format2Scorer(Scorer):
    centres: Remoteness | None  # type: ignore[assignment]

    def to_arrays(self) -> archive.Arrays:
        parts = self.centres._asdict() if self.centres else {}
        return archive.flattened({"usual": self.scaler, **parts})

    def _category_costs(self, costs: tf.Tensor, rarity: tf.Tensor) -> tf.Tensor:
        return costs + 3 * tf.nn.relu(or_zero(costs) - rarity - 3) - 0.9 * rarity

    def _surprise(self, excess: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(excess, 1)

    def _weighted(self, measures: tf.Tensor, share: float) -> tuple[tf.Tensor, tf.Tensor]:
        first, *rest = (
            (0.25, 0.25, 0.25, 1.5) if self.centres and self.centres.forest else (1, 1, 1)
        )
        surprise = tf.math.softplus(4 * tf.asinh(measures[:, 0] / 2)) / 2
        remote = tf.reduce_sum(measures[:, 1:] * np.array(rest, "float64"), 1)
        return (1 + share**2 * (first - 1)) * surprise, share**2 * remote
