"""Makes a mixture's weights depend on a condition, as in a mixture of experts.

Each function takes the points' `shares` [N, M] in the components, times their weights. It returns
slopes [C + 1, M]: a condition's C features and a 1, times these, are added to the log-weights.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special

PSEUDOCOUNTS = 4.0 ** np.arange(11)  # rows that pull the slopes to zero; held-out rows pick one


def for_labels(
    shares: np.ndarray, labels: np.ndarray, classes: int, held: np.ndarray
) -> np.ndarray:
    """A class's weights are the shares of its own points, shrunk to those of all points."""
    overall = shares.sum(0) / shares.sum()

    def fit(rows: np.ndarray, pseudocount: float) -> np.ndarray:
        counts = one_hot[rows].T @ shares[rows] + pseudocount * overall
        return np.vstack([np.log(counts / overall / counts.sum(1, keepdims=True)), 0 * overall])

    places = np.arange(len(labels)), labels
    one_hot = sparse.csr_array((np.ones(len(labels)), places), (len(labels), classes))
    return _best(fit, shares, one_hot[held], held)


def for_vectors(shares: np.ndarray, vectors: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Linear discriminant analysis of the components, on standardised `vectors` [N, C]."""

    def fit(rows: np.ndarray, pseudocount: float) -> np.ndarray:
        members = shares[rows]
        given = vectors[rows].astype("float64")
        sums = members.T @ given
        weights = members.sum(1)
        means = sums / (members.sum(0)[:, None] + 1)
        scatter = (weights * given.T) @ given - means.T @ sums
        within = (scatter + pseudocount * np.eye(len(scatter))) / weights.sum()
        slopes = np.linalg.solve(within, means.T)
        return np.vstack([slopes, -0.5 * (means.T * slopes).sum(0)])

    return _best(fit, shares, vectors[held], held)


def _best(
    fit: Callable[[np.ndarray, float], np.ndarray],
    shares: np.ndarray,
    held_features: np.ndarray | sparse.csr_array,
    held: np.ndarray,
) -> np.ndarray:
    log_weights = np.log(shares.sum(0) / shares.sum())
    weights = shares[held].sum(1)

    def gain(pseudocount: float) -> float:
        """The held points' log p(z|y) - log p(z), but for a constant."""
        slopes = fit(~held, pseudocount)
        logits = log_weights + held_features @ slopes[:-1] + slopes[-1]
        ratios = special.softmax(logits, 1) / np.exp(log_weights)
        return float(weights @ np.log((shares[held] * ratios).sum(1)))

    return fit(np.ones_like(held), max(PSEUDOCOUNTS, key=gain))
