"""How real synthetic rows look, and whether they are copies."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.model_selection import StratifiedKFold, cross_val_score


def detector_auroc(real: np.ndarray, synthetic: np.ndarray, seed: int = 0) -> float:
    """The five-fold AUROC of gradient boosting at telling the two apart."""
    labels = np.repeat([0, 1], [len(real), len(synthetic)])
    detector = HistGradientBoostingClassifier(random_state=seed)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    rows = np.concatenate([real, synthetic])
    return float(cross_val_score(detector, rows, labels, cv=folds, scoring="roc_auc").mean())


def nearest_is_training(
    synthetic: np.ndarray, train: np.ndarray, unseen: np.ndarray, categorical: np.ndarray
) -> float:
    """The share of synthetic rows whose nearest real row is from `train`. A tie counts half.

    The larger of the two real sets is cut to the size of the smaller, so that chance gives 0.5.
    """
    size = min(len(train), len(unseen))
    rows = np.concatenate([synthetic, train[:size], unseen[:size]]).astype("float64")
    parts = []
    for column, is_category in zip(rows.T, categorical, strict=True):
        if is_category:
            parts.append((column[:, None] == np.unique(column)).astype("float32") / 2**0.5)
        elif np.isfinite(column).any():
            parts.append(np.nan_to_num((column - np.nanmean(column)) / (np.nanstd(column) or 1)))
    points, *real = np.split(np.column_stack(parts), [len(synthetic), len(synthetic) + size])
    to_train, to_unseen = (pairwise_distances_argmin_min(points, each)[1] for each in real)
    return float(
        np.where(np.isclose(to_train, to_unseen, atol=1e-6), 0.5, to_train < to_unseen).mean()
    )
