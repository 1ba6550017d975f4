"""Whether each latent means one thing."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import mutual_info_score

BINS = 20  # as in Locatello et al. (2019)
MIN_ROWS = 2 * BINS
MAX_ROWS = 10_000


class Encodes(Protocol):
    def encode(self, x: Any, **options: Any) -> np.ndarray: ...


class Disentanglement(NamedTuple):
    """Each is 1 at best.

    Attributes:
        mig: The mutual information gap (Chen et al. 2018): how much more the best latent tells of
            a factor than the second best, as a share of the factor's entropy.
        dci: The D of DCI (Eastwood and Williams 2018): whether each latent serves one factor.
        completeness: Its C: whether each factor needs one latent.
        informativeness: Its I, as the R^2 with which the latents predict held-out factors.
    """

    mig: float
    dci: float
    completeness: float
    informativeness: float


def disentanglement(
    model: Encodes, x: Any, factors: ArrayLike, *, condition: Any = None
) -> Disentanglement:
    """Compares `model.encode(x)` with the true `factors` [N, F] behind `x`, which are numbers.

    Latents and factors are cut into 20 bins of equal width for the MIG. DCI's importances are those
    of a random forest for each factor. Of more than 10,000 rows, a random 10,000 are used.
    """
    truth = np.asarray(factors)
    if truth.ndim != 2 or truth.shape[1] < 2 or truth.dtype.kind not in "biuf":
        raise ValueError(
            "`factors` must be numbers of shape (rows, factors), with two factors or more. "
            f"Received: {truth.dtype} {truth.shape}. Number any classes."
        )
    codes = model.encode(x) if condition is None else model.encode(x, condition=condition)
    if not len(codes) == len(truth) >= MIN_ROWS:
        raise ValueError(
            f"`x` and `factors` need the same rows, at least {MIN_ROWS}. Received: "
            f"{len(codes)} and {len(truth)}"
        )
    rows = np.random.default_rng(0).permutation(len(truth))[:MAX_ROWS]
    codes = np.asarray(codes, "float64")[rows]
    truth = truth[rows].astype("float64")
    fine = np.isfinite(truth).all(0) & (np.ptp(truth, 0) > 0)
    if not fine.all():
        raise ValueError(f"Each factor must be finite, and vary. Column {fine.argmin()} is not so.")
    return Disentanglement(_mig(codes, truth), *_dci(codes, truth))


def _binned(columns: np.ndarray) -> list[np.ndarray]:
    return [np.digitize(c, np.histogram_bin_edges(c, BINS)[1:-1]) for c in columns.T]


def _mig(codes: np.ndarray, factors: np.ndarray) -> float:
    latents = _binned(codes)
    gaps = []
    for factor in _binned(factors):
        *_, second, best = sorted([0, *(mutual_info_score(factor, z) for z in latents)])
        gaps.append((best - second) / mutual_info_score(factor, factor))
    return float(np.mean(gaps))


def _dci(codes: np.ndarray, factors: np.ndarray) -> tuple[float, float, float]:
    cut = len(codes) * 4 // 5
    importances = []
    scores = []
    for factor in factors.T:
        forest = RandomForestRegressor(20, min_samples_leaf=5, n_jobs=-1, random_state=0)
        importances.append(forest.fit(codes[:cut], factor[:cut]).feature_importances_)
        scores.append(forest.score(codes[cut:], factor[cut:]))
    by_factor = np.array(importances)
    return _focus(by_factor.T), _focus(by_factor), float(np.mean(scores))


def _focus(importances: np.ndarray) -> float:
    """One less each row's normalised entropy, weighted by the row's sum."""
    used = importances[importances.sum(1) > 0]
    if not len(used):
        return 0.0
    entropy = stats.entropy(used, axis=1, base=max(2, used.shape[1]))
    return float(np.average(1 - entropy, weights=used.sum(1)))
