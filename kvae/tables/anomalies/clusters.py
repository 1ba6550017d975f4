"""Where a table's numbers lie, which finds a clump of anomalies that a network learns as normal.

It takes standardised numbers [rows, D] with NaN for a gap, and keeps only means of five subjects.
"""

import warnings
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics.pairwise import euclidean_distances

from kvae.base.limits import MIN_SUBJECTS
from kvae.columns.sharing import holders

CHUNK_VALUES = 2**22
CONTAMINATION = 0.1  # at least, unless it is none. Twice this share of the rows gets no centre


def clusters(
    x: np.ndarray, subjects: np.ndarray, seed: int, size: int, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The centres of up to `most` clusters of about `size` subjects, and each row's nearest."""
    count = int(np.clip(len(np.unique(subjects)) // size, 1, most))
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct rows than clusters
        kmeans = KMeans(count, n_init=1, random_state=seed).fit(x)
    is_shared = holders(kmeans.labels_, subjects, count) >= MIN_SUBJECTS
    centres = kmeans.cluster_centers_[is_shared] if is_shared.any() else x.mean(0, keepdims=True)
    return centres, euclidean_distances(x, centres).argmin(1)


class Centres(NamedTuple):
    """Of small clusters of normal rows. `floor` is added to a squared distance from them."""

    centres: np.ndarray
    floor: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, subjects: np.ndarray, contamination: float | None) -> Self:
        """Of the rows that an isolation forest (Liu et al. 2008) is slowest to isolate."""
        x = np.nan_to_num(x[: min(4000, CHUNK_VALUES // x.shape[1])])
        subjects = subjects[: len(x)]
        if contamination != 0:
            normality = IsolationForest(random_state=0).fit(x).score_samples(x)
            kept = normality >= np.quantile(normality, 2 * max(contamination or 0, CONTAMINATION))
            if len(np.unique(subjects[kept])) >= MIN_SUBJECTS:
                x = x[kept]
                subjects = subjects[kept]
        centres, nearest = clusters(x, subjects, 0, size=7, most=512)
        return cls(centres, (np.median(np.square(x - centres[nearest]).sum(1)) + 1e-3) / 4)

    def offsets(self, x: tf.Tensor) -> tf.Tensor:
        """From the nearest centre, and zero in a gap."""
        return tf.where(tf.math.is_nan(x), np.float64(0), x - self.nearest(x))

    def nearest(self, x: tf.Tensor) -> tf.Tensor:
        seen = ~tf.math.is_nan(x)
        counted = tf.cast(seen, x.dtype)
        zeroed = tf.where(seen, x, tf.zeros_like(x))
        closeness = 2 * zeroed @ self.centres.T - counted @ self.centres.T**2
        return tf.gather(self.centres, tf.argmax(closeness, 1))

    def distances(self, x: tf.Tensor) -> tf.Tensor:
        """[rows, 1]: the log squared distance to the nearest. A gap is as far as other cells."""
        counted = tf.reduce_sum(tf.cast(~tf.math.is_nan(x), x.dtype), 1, keepdims=True)
        squares = tf.reduce_sum(tf.square(self.offsets(x)), 1, keepdims=True)
        return tf.math.log(squares * x.shape[1] / tf.maximum(counted, 1) + self.floor)
