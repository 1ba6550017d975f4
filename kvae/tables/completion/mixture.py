"""A mixture of Gaussians for filling gaps, which knows what a network trained on few rows does not.

It takes standardised numbers [rows, D] with NaN for a gap, and keeps only means of many rows.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from kvae.base.mixtures import complete
from kvae.tables.anomalies.clusters import CHUNK_VALUES, clusters


class TiedMixture(NamedTuple):
    """A mixture of Gaussians that share one covariance, for filling gaps."""

    centres: np.ndarray
    log_sizes: np.ndarray
    covariance: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, subjects: np.ndarray) -> Self:
        """One Gaussian by expectation-maximisation, whose filled rows are clustered a few ways."""
        size = x.shape[1]
        x = x[: min(5000, 2 * CHUNK_VALUES // size**2)]
        mean = np.zeros(size)
        covariance = np.eye(size)
        for _ in range(10):
            centred, conditional = complete(x - mean, covariance)
            filled = centred + mean
            mean = filled.mean(0)
            scatter = np.cov(filled.T, bias=True) + conditional
            covariance = (len(x) * scatter + 2 * np.eye(size)) / (len(x) + 2)
        unexplained = 1.03 * covariance - np.cov(filled.T, bias=True)
        for again in (True, False) if np.isnan(x).any() else (False,):
            ways = [clusters(filled, subjects[: len(x)], seed, 10, 128) for seed in range(4)]
            sizes = [np.bincount(labels, minlength=len(centres)) for centres, labels in ways]
            within = [np.cov((filled - centres[labels]).T, bias=True) for centres, labels in ways]
            centres = np.concatenate([centres for centres, _ in ways])
            log_sizes = np.log(np.concatenate(sizes) + 0.5)
            mixture = cls(centres, log_sizes, np.mean(within, 0) + unexplained)
            filled = mixture.filled(x) if again else filled
        return mixture

    def filled(self, x: np.ndarray) -> np.ndarray:
        """`x` with each gap at its mean given the rest of its row."""
        size = max(1, CHUNK_VALUES // (x.shape[1] * (x.shape[1] + len(self.centres))))
        return np.concatenate(list(map(self._filled, np.split(x, range(size, len(x), size)))))

    def _filled(self, x: np.ndarray) -> np.ndarray:
        seen, pattern = np.unique(~np.isnan(x), axis=0, return_inverse=True)
        both = seen[:, :, None] & seen[:, None, :]
        # [patterns, D, D]: that of the known numbers, with zeros for the others.
        precisions = np.linalg.inv(np.where(both, self.covariance, np.eye(x.shape[1]))) * both
        apart = np.nan_to_num(x)[:, None] - self.centres
        pulls = apart @ precisions[pattern]
        shares = special.softmax(self.log_sizes - (pulls * apart).sum(-1) / 2, 1)
        means = shares @ self.centres + (shares[:, None] @ pulls)[:, 0] @ self.covariance
        return np.where(np.isnan(x), means, x)
