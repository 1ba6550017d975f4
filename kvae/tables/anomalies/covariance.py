"""Two coarse pictures of a table's numbers, which know what a network trained on few rows does not.

Both take standardised numbers [rows, D] with NaN for a gap, and keep only means of many rows.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy import special
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import euclidean_distances

from kvae.base.mixtures import complete

LEAST_CLUSTER, MOST_CLUSTERS = 5, 128
MOST_AXES = 64
MOST_GUIDED = 100  # columns, since each pattern of gaps takes the cube of their number
CHUNK_VALUES = 2**22
CONTAMINATION = 0.1  # at least, unless it is none. Twice this share is kept out of the bulk
FINE = 7, 512  # for clean rows: the rows to a cluster, and the most clusters
REACH = 0.1  # the share of the rows that a cluster must have near it, not to count as remote


def _clusters(
    x: np.ndarray, seed: int, rows: int = 10, most: int = MOST_CLUSTERS
) -> tuple[np.ndarray, np.ndarray]:
    """The centres of clusters of five rows or more, and each row's nearest."""
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct rows than clusters
        found = KMeans(int(np.clip(len(x) // rows, 1, most)), n_init=1, random_state=seed).fit(x)
    large = np.flatnonzero(np.bincount(found.labels_) >= min(LEAST_CLUSTER, len(x)))
    centres = found.cluster_centers_[large]
    return centres, euclidean_distances(x, centres).argmin(1)


def _chunks(x: np.ndarray, row_values: int) -> Iterator[np.ndarray]:
    size = max(1, CHUNK_VALUES // row_values)
    return (x[start : start + size] for start in range(0, max(len(x), 1), size))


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
        centres, nearest = _clusters(x, 0, *(FINE if clean else ()))
        squares = euclidean_distances(x, centres, squared=True)
        order = np.argsort(squares, 1)
        shares = np.cumsum(np.bincount(nearest, minlength=len(centres))[order], 1) / len(x)
        weights = np.diff(np.minimum(shares, REACH), axis=1, prepend=0)
        remoteness = (np.take_along_axis(squares, order, 1) * weights).sum(1)
        own = np.array([np.median(remoteness[nearest == k]) for k in range(len(centres))])
        centres = centres[own <= max(np.quantile(remoteness, share), own.min())]
        floors = np.array([np.median(squares.min(1)) + 1e-3, x.shape[1]]) / 4
        if clean:
            return cls(centres, x.mean(0), np.zeros((1, x.shape[1])), np.full(2, np.inf), floors)
        kept = x
        for _ in range(6):
            with np.errstate(invalid="ignore"):  # of a constant table's shares of variance
                axes = PCA(min(MOST_AXES, *kept.shape), random_state=0).fit(kept)
            variances = np.append(axes.explained_variance_, axes.noise_variance_) + 0.05
            bulk = cls(centres, axes.mean_, axes.components_, variances, floors)
            distances = bulk.distances(tf.constant(x))[:, 1].numpy()
            kept = x[distances <= np.quantile(distances, share)]
        return bulk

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


class TiedMixture(NamedTuple):
    """A mixture of Gaussians that share one covariance, for filling gaps."""

    centres: np.ndarray
    log_sizes: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        """One Gaussian by expectation-maximisation, whose filled rows are clustered a few ways."""
        size = x.shape[1]
        x = x[: min(5000, 2 * CHUNK_VALUES // size**2)]
        mean, covariance = np.zeros(size), np.eye(size)
        for _ in range(10):
            centred, conditional = complete(x - mean, covariance)
            filled = centred + mean
            mean, scatter = filled.mean(0), np.cov(filled.T, bias=True) + conditional
            covariance = (len(x) * scatter + 2 * np.eye(size)) / (len(x) + 2)
        unexplained = 1.03 * covariance - np.cov(filled.T, bias=True)
        for again in (True, False) if np.isnan(x).any() else (False,):
            ways = [_clusters(filled, seed) for seed in range(4)]
            sizes = [np.bincount(own, minlength=len(centres)) for centres, own in ways]
            within = np.mean(
                [np.cov((filled - centres[own]).T, bias=True) for centres, own in ways], 0
            )
            centres = np.concatenate([centres for centres, _ in ways])
            guide = cls(centres, np.log(np.concatenate(sizes) + 0.5), within + unexplained)
            filled = guide.filled(x) if again else filled
        return guide

    def filled(self, x: np.ndarray) -> np.ndarray:
        """`x` with each gap at its mean given the rest of its row."""
        chunks = _chunks(x, x.shape[1] * (x.shape[1] + len(self.centres)))
        return np.concatenate([self._filled(rows, self._precisions(rows)) for rows in chunks])

    def _precisions(self, x: np.ndarray) -> np.ndarray:
        """[rows, D, D]: that of each row's known numbers, with zeros for the others."""
        seen, pattern = np.unique(~np.isnan(x), axis=0, return_inverse=True)
        both = seen[:, :, None] & seen[:, None, :]
        return (np.linalg.inv(np.where(both, self.covariance, np.eye(x.shape[1]))) * both)[pattern]

    def _filled(self, x: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        apart = np.nan_to_num(x)[:, None] - self.centres
        pulls = apart @ precisions
        shares = special.softmax(self.log_sizes - (pulls * apart).sum(-1) / 2, 1)
        means = shares @ self.centres + (shares[:, None] @ pulls)[:, 0] @ self.covariance
        return np.where(np.isnan(x), means, x)
