"""Whether an outcome survives in synthetic rows: its rate, and what predicts it."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from kvae.columns import Category, Column, Number
from kvae.tables.evaluation import margins
from kvae.tables.evaluation.margins import Estimate
from kvae.tables.evaluation.quality import usable
from kvae.tables.rules.lookups import is_categorical

MAX_CLASSES = 10  # of a column that may be an outcome
RARE = 0.05
MAX_SHOWN = 10


class Rate(NamedTuple):
    """The share of the rows in one class, and the margin of the difference between the two."""

    column: Any
    value: Any
    real: float
    synthetic: float
    margin: float


def classes_of(column: Column) -> list[tuple[Any, int]]:
    """Each class with its training rows, if the column may be an outcome."""
    classes = []
    if isinstance(column, Category):
        classes = list(zip(column.labels, column.counts, strict=False))
    elif isinstance(column, Number) and is_categorical(column):
        classes = list(enumerate(column.levels.counts))
    return classes if 1 < len(classes) <= MAX_CLASSES else []


def rare_rates(columns: list[Column], synthetic: np.ndarray, target: Any) -> list[Rate]:
    """The rare classes: first those of the `target`, then of the columns with fewest classes."""
    rates = []
    ordered = sorted(columns, key=lambda column: (column.name != target, len(classes_of(column))))
    for column in ordered:
        classes = classes_of(column)
        total = sum(count for _, count in classes)
        codes = synthetic[:, columns.index(column)]
        codes = codes[~np.isnan(codes)]
        for code, (value, count) in enumerate(classes):
            if count < RARE * total and len(codes):
                real = margins.share(count / total, total)
                made = margins.share(float(np.mean(codes == code)), len(codes))
                margin = float(np.hypot(real.margin, made.margin))
                rates.append(Rate(column.name, value, real.value, made.value, margin))
    return rates[:MAX_SHOWN]


def usefulness(
    train: np.ndarray, test: np.ndarray, target: int, column: Column, seed: int
) -> Estimate | None:
    """How well boosting predicts the `target` column of `test`: an AUROC, or for a number R².

    It is None if the `test` rows have under two values there.
    """
    train, test = (rows[~np.isnan(rows[:, target])] for rows in (train, test))
    if len(np.unique(test[:, target])) < 2 or not len(train):
        return None
    inputs = usable(np.delete(train, target, 1))
    test_inputs = np.delete(test, target, 1)
    leaf = int(np.clip(len(train) // 10, 1, 20))
    settings = {"max_iter": 50, "min_samples_leaf": leaf, "random_state": seed}
    if isinstance(column, Number) and not is_categorical(column):
        values = column.levels.standardised()
        known, truth = (
            np.interp(rows[:, target], range(len(values)), values) for rows in (train, test)
        )
        regressor = HistGradientBoostingRegressor(**settings).fit(inputs, known)
        return margins.r_squared(truth, regressor.predict(test_inputs))
    # Without the penalty, the steps for a rare class are far too long.
    classifier = HistGradientBoostingClassifier(**settings, l2_regularization=1.0)
    classifier.fit(inputs, train[:, target])
    shares = dict(zip(classifier.classes_, classifier.predict_proba(test_inputs).T, strict=False))
    each = []
    for code in np.unique(test[:, target]):
        scores = shares.get(code, np.zeros(len(test)))
        is_member = test[:, target] == code
        each.append(margins.auroc(scores[is_member], scores[~is_member]))
    return Estimate(*np.mean(each, 0).tolist())
