"""How real synthetic rows look, and whether they are copies."""

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import cross_val_score

CHUNK_PAIRS = 2**21


def detector_auroc(real: np.ndarray, synthetic: np.ndarray, seed: int = 0) -> float:
    """The five-fold AUROC of gradient boosting at telling the two apart.

    Each fold is a stretch of rows, so that it is not helped by a subject's rows in the others.
    """
    labels = np.repeat([0, 1], [len(real), len(synthetic)])
    detector = HistGradientBoostingClassifier(random_state=seed)
    rows = _usable(np.concatenate([real, synthetic]))
    return float(cross_val_score(detector, rows, labels, cv=5, scoring="roc_auc").mean())


def _usable(rows: np.ndarray) -> np.ndarray:
    """Boosting refuses a column that is empty in one of its folds."""
    return np.where((~np.isnan(rows)).sum(0) < 20, np.nan_to_num(rows, nan=-1), rows)


def usefulness(real: np.ndarray, synthetic: np.ndarray, target: int, seed: int) -> dict[str, float]:
    """The AUROC on half of `real` of boosting trained on the other half, or on synthetic rows."""
    real, synthetic = (rows[~np.isnan(rows[:, target])] for rows in (real, synthetic))
    train, test = np.array_split(real, 2)
    inputs = np.delete(test, target, 1)
    labels = test[:, target]
    classes = np.unique(labels)
    if len(classes) < 2 or not len(synthetic):
        return {}

    def auroc(rows: np.ndarray) -> float:
        model = HistGradientBoostingClassifier(max_iter=50, random_state=seed)
        model.set_params(min_samples_leaf=int(np.clip(len(rows) // 10, 1, 20)))
        model.fit(_usable(np.delete(rows, target, 1)), rows[:, target])
        shares = dict(zip(model.classes_, model.predict_proba(inputs).T, strict=False))
        each = [roc_auc_score(labels == c, shares.get(c, np.zeros(len(test)))) for c in classes]
        return float(np.mean(each))

    return {"trained_on_synthetic": auroc(synthetic[: len(train)]), "trained_on_real": auroc(train)}


def distances(real: np.ndarray, synthetic: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """For each column, the total variation of a category or Kolmogorov's distance of a number."""
    each = []
    for *sides, is_category in zip(real.T, synthetic.T, categorical, strict=True):
        values, index = np.unique(np.concatenate(sides), return_inverse=True)
        halves = np.split(index, [len(real)])
        a, b = (np.bincount(half, minlength=len(values)) / len(half) for half in halves)
        each.append(abs(a - b).sum() / 2 if is_category else abs(np.cumsum(a - b)).max())
    return np.array(each)


def nearest_is_training(
    synthetic: np.ndarray, train: np.ndarray, unseen: np.ndarray, categorical: np.ndarray
) -> float:
    """The share of synthetic rows whose nearest real row is from `train`. A tie counts half.

    The larger of the two real sets is cut to the size of the smaller, so that chance gives 0.5.
    """
    size = min(len(train), len(unseen))
    rows = np.concatenate([synthetic, train[:size], unseen[:size]]).astype("float64")
    parts = [_standardised(rows[:, ~categorical]), _one_hot(rows[:, categorical])]
    count = len(synthetic)
    step = max(1, CHUNK_PAIRS // (2 * size))
    nearest = []
    for start in range(0, count, step):
        span = slice(start, min(start + step, count))
        squares = sum(euclidean_distances(part[span], part[count:], squared=True) for part in parts)
        nearest.append(np.reshape(squares, (-1, 2, size)).min(-1))
    to_train, to_unseen = np.sqrt(np.concatenate(nearest)).T
    is_tie = np.isclose(to_train, to_unseen, atol=1e-6)
    return float(np.where(is_tie, 0.5, to_train < to_unseen).mean())


def _standardised(numbers: np.ndarray) -> np.ndarray:
    """With zero for a gap, and one more column of zeros so that there is always one."""
    scaled = np.zeros((len(numbers), numbers.shape[1] + 1))
    for index, column in enumerate(numbers.T):
        if np.isfinite(column).any():
            centred = column - np.nanmean(column)
            scaled[:, index] = np.nan_to_num(centred / (np.nanstd(column) or 1))
    return scaled


def _one_hot(codes: np.ndarray) -> sparse.csr_array:
    """Sparse, since a column may have thousands of categories. Two of them are 1 apart."""
    rows, columns = np.nonzero(~np.isnan(codes))
    places = codes[rows, columns].astype(int) * codes.shape[1] + columns
    shape = len(codes), places.max(initial=0) + 1
    return sparse.csr_array((np.full(len(rows), 0.5**0.5), (rows, places)), shape)
