"""How real synthetic rows look, and whether they are copies."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import StratifiedKFold

from kvae.tables.evaluation import margins
from kvae.tables.evaluation.margins import Estimate

CHUNK_PAIRS = 2**21
FOLDS = 5
RESAMPLES = 40


def detector(real: np.ndarray, synthetic: np.ndarray, seed: int = 0) -> Estimate:
    """The five-fold AUROC of gradient boosting at telling the two apart.

    Each fold is a stretch of rows, so that it is not helped by a subject's rows in the others.
    """
    labels = np.repeat([False, True], [len(real), len(synthetic)])
    rows = usable(np.concatenate([real, synthetic]))
    folds = []
    for train, test in StratifiedKFold(FOLDS).split(rows, labels):
        model = HistGradientBoostingClassifier(random_state=seed).fit(rows[train], labels[train])
        scores = model.decision_function(rows[test])
        folds.append(margins.auroc(scores[labels[test]], scores[~labels[test]]))
    value, margin = np.mean(folds, 0)
    # Any two folds have learned from each other, which about doubles the variance of their mean.
    return Estimate(float(value), float(margin * np.sqrt(2 / FOLDS)))


def usable(rows: np.ndarray) -> np.ndarray:
    """Boosting refuses a column that is empty in one of its folds."""
    return np.where((~np.isnan(rows)).sum(0) < 20, np.nan_to_num(rows, nan=-1), rows)


def distances(real: np.ndarray, synthetic: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """For each column, the total variation of a category or Kolmogorov's distance of a number."""
    each = []
    for *sides, is_category in zip(real.T, synthetic.T, categorical, strict=True):
        values, index = np.unique(np.concatenate(sides), return_inverse=True)
        halves = np.split(index, [len(real)])
        a, b = (np.bincount(half, minlength=len(values)) / len(half) for half in halves)
        each.append(abs(a - b).sum() / 2 if is_category else abs(np.cumsum(a - b)).max())
    return np.array(each)


def chance_distances(
    count: int, synthetic: np.ndarray, categorical: np.ndarray, seed: int
) -> np.ndarray:
    """The `distances` that `count` real rows exceed once in 20 times, if the model is right."""
    random = np.random.default_rng(seed)
    draws = (random.choice(synthetic, count + len(synthetic)) for _ in range(RESAMPLES))
    found = [distances(rows[:count], rows[count:], categorical) for rows in draws]
    return np.quantile(found, 0.95, 0, method="weibull")


def nearest_is_training(
    synthetic: np.ndarray, train: np.ndarray, unseen: np.ndarray, categorical: np.ndarray
) -> Estimate:
    """The share of synthetic rows whose nearest real row is from `train`. A tie counts half.

    The larger of the two real sets is cut to the size of the smaller, so that chance gives 0.5.
    """
    size = min(len(train), len(unseen))
    real = np.concatenate([train[:size], unseen[:size]])
    nearest = []
    neighbours = []
    for squares in _squared_distances(synthetic, real, categorical):
        nearest.append(squares.reshape(-1, 2, size).min(-1))
        neighbours.append(squares.argmin(1))
    to_train, to_unseen = np.sqrt(np.concatenate(nearest)).T
    is_tie = np.isclose(to_train, to_unseen, atol=1e-6)
    # The rows that share a neighbour lean one way together, and chance decided which.
    followers = np.bincount(np.concatenate(neighbours), ~is_tie, len(real))
    margin = margins.Z * np.linalg.norm(followers - followers.mean()) / (2 * len(synthetic))
    return Estimate(float(np.where(is_tie, 0.5, to_train < to_unseen).mean()), float(margin))


def membership(
    synthetic: np.ndarray, train: np.ndarray, unseen: np.ndarray, categorical: np.ndarray
) -> Estimate:
    """The AUROC at telling `train` rows from `unseen` ones, by how near a synthetic row lies."""
    chunks = _squared_distances(np.concatenate([train, unseen]), synthetic, categorical)
    nearest = np.concatenate([squares.min(1) for squares in chunks]).round(9)
    return margins.auroc(nearest[len(train) :], nearest[: len(train)])


def _squared_distances(
    rows: np.ndarray, others: np.ndarray, categorical: np.ndarray
) -> Iterator[np.ndarray]:
    """[some of the rows, others], a chunk at a time."""
    both = np.concatenate([rows, others]).astype("float64")
    parts = [_standardised(both[:, ~categorical]), _one_hot(both[:, categorical])]
    count = len(rows)
    step = max(1, CHUNK_PAIRS // len(others))
    for start in range(0, count, step):
        span = slice(start, min(start + step, count))
        each = [euclidean_distances(part[span], part[count:], squared=True) for part in parts]
        yield np.add(*each)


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
