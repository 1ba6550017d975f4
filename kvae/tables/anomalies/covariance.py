"""A robust covariance of a table's numbers, which knows what a network with few rows does not.

It takes standardised numbers [rows, D] with NaN for a gap, and keeps only means of many rows.
"""

import warnings
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import euclidean_distances

LEAST_CLUSTER, MOST_CLUSTERS = 5, 128
MOST_AXES = 64
CHUNK_VALUES = 2**22
CONTAMINATION = 0.1  # at least, unless it is none. Twice this share is kept out of the estimate
FINE = 7, 512  # for clean rows: the rows to a cluster, and the most clusters
REACH = 0.1  # the share of the rows that a cluster must have near it, not to count as remote
Clusters = tuple[np.ndarray, np.ndarray]


def clusters(x: np.ndarray, seed: int, rows: int = 10, most: int = MOST_CLUSTERS) -> Clusters:
    """The centres of clusters of five rows or more, and each row's nearest."""
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct rows than clusters
        kmeans = KMeans(int(np.clip(len(x) // rows, 1, most)), n_init=1, random_state=seed).fit(x)
    large = np.flatnonzero(np.bincount(kmeans.labels_) >= min(LEAST_CLUSTER, len(x)))
    centres = kmeans.cluster_centers_[large]
    return centres, euclidean_distances(x, centres).argmin(1)


class MinCovDet(NamedTuple):
    """Where most rows lie. A clump of anomalies among the training rows is no part of it.

    Attributes:
        centres: Of the clusters that are not remote.
        mean, axes: Of an ellipsoid around the nearest rows. The axes are its principal ones.
        variances: Along each axis, and then in every other direction.
        floors: What is added to each squared distance before its logarithm is taken.
    """

    centres: np.ndarray
    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    floors: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, contamination: float | None) -> Self:
        """With a `contamination` of 0, finer clusters cover all rows, and there is no ellipsoid."""
        x = np.nan_to_num(x[: min(4000, CHUNK_VALUES // x.shape[1])])
        clean = contamination == 0
        share = 1 if clean else 1 - 2 * max(contamination or 0, CONTAMINATION)
        centres, nearest = clusters(x, 0, *(FINE if clean else ()))
        squares = euclidean_distances(x, centres, squared=True)
        order = np.argsort(squares, 1)
        shares = np.cumsum(np.bincount(nearest, minlength=len(centres))[order], 1) / len(x)
        weights = np.diff(np.minimum(shares, REACH), axis=1, prepend=0)
        remoteness = (np.take_along_axis(squares, order, 1) * weights).sum(1)
        medians = np.array([np.median(remoteness[nearest == k]) for k in range(len(centres))])
        centres = centres[medians <= max(np.quantile(remoteness, share), medians.min())]
        floors = np.array([np.median(squares.min(1)) + 1e-3, x.shape[1]]) / 4
        if clean:
            return cls(centres, x.mean(0), np.zeros((1, x.shape[1])), np.full(2, np.inf), floors)
        kept = x
        for _ in range(6):
            with np.errstate(invalid="ignore"):  # of a constant table's shares of variance
                axes = PCA(min(MOST_AXES, *kept.shape), random_state=0).fit(kept)
            variances = np.append(axes.explained_variance_, axes.noise_variance_) + 0.05
            estimate = cls(centres, axes.mean_, axes.components_, variances, floors)
            distances = estimate.distances(tf.constant(x))[:, 1].numpy()
            kept = x[distances <= np.quantile(distances, share)]
        return estimate

    def distances(self, x: tf.Tensor) -> tf.Tensor:
        """[rows, 2]: the log squared distance to the nearest centre, and in the ellipsoid."""
        seen = ~tf.math.is_nan(x)
        counted, zeroed = tf.cast(seen, x.dtype), tf.where(seen, x, tf.zeros_like(x))
        closeness = 2 * zeroed @ self.centres.T - counted @ self.centres.T**2
        nearest = tf.gather(self.centres, tf.argmax(closeness, 1))
        x = tf.where(seen, x, nearest)
        along = tf.square((x - self.mean) @ self.axes.T)
        across = tf.nn.relu(tf.reduce_sum(tf.square(x - self.mean), 1) - tf.reduce_sum(along, 1))
        share = tf.maximum(tf.reduce_sum(counted, 1), 1) / len(self.mean)
        to_centre = tf.reduce_sum(tf.square(x - nearest), 1) / share
        inside = tf.reduce_sum(along / self.variances[:-1], 1) + across / self.variances[-1]
        return tf.math.log(tf.stack([to_centre, inside], 1) + self.floors)
