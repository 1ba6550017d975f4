"""Judging a table model on rows that it has not seen."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kvae.columns import Category, Column, Schema
from kvae.tables.evaluation import margins, outcomes, quality
from kvae.tables.evaluation.copying import Copying
from kvae.tables.evaluation.margins import Estimate
from kvae.tables.evaluation.report import MEANINGS, SAFE, Evaluation

SHOWN_COLUMNS = 3


class Rows(NamedTuple):
    """Codes, with each subject's rows together. A model from a file has no `train` rows."""

    unseen: np.ndarray
    synthetic: np.ndarray
    train: np.ndarray | None

    def take(self, places: list[int]) -> "Rows":
        train = None if self.train is None else self.train[:, places]
        return Rows(self.unseen[:, places], self.synthetic[:, places], train)


def evaluate(
    schema: Schema,
    rows: Rows,
    log_likelihoods: Callable[[np.ndarray], np.ndarray],
    copying: Copying | None,
    target: Any,
    seed: int,
) -> Evaluation:
    """Without a `target`, it is the last column with a few classes, where a label usually is."""
    of_unseen = log_likelihoods(rows.unseen)
    found = {"log_likelihood": margins.mean(of_unseen)}
    found["nearest_is_training"] = Estimate(math.nan, math.nan)
    if rows.train is not None:
        found["membership_from_model"] = margins.auroc(log_likelihoods(rows.train), of_unseen)
        if copying is not None:
            count = len(rows.train)  # which chance matches among real rows are judged from
            found["copied_rows"] = margins.share(copying.rows, count)
            found["copied_fields"] = margins.share(copying.fields, count)

    places = [place for place, name in enumerate(schema.by_name) if not isinstance(name, tuple)]
    columns = [schema.features[place] for place in places]
    categorical = np.array([isinstance(column, Category) for column in columns])
    unseen, synthetic, train = rows = rows.take(places)
    found["detector_auroc"] = quality.detector(unseen, synthetic[: len(unseen)], seed)
    if train is not None:
        found["nearest_is_training"] = quality.nearest_is_training(
            synthetic, train, unseen, categorical
        )
        found["membership_from_rows"] = quality.membership(synthetic, train, unseen, categorical)
    is_asked = target is not None
    if not is_asked:
        target = next((c.name for c in schema.columns[::-1] if outcomes.classes_of(c)), None)
    if target is not None and len(columns) > 1:
        place = [column.name for column in columns].index(target)
        found |= _usefulness(rows, place, columns[place], seed)
    if is_asked and "trained_on_real" not in found:
        raise ValueError(
            f"Predicting {target!r} takes another column, and unseen rows with two of its values. "
            "Pass more of those as `table`."
        )

    distances = quality.distances(unseen, synthetic, categorical)
    by_chance = quality.chance_distances(len(unseen), synthetic, categorical, seed)
    worst = np.argsort(by_chance - distances)[:SHOWN_COLUMNS]
    found = {name: found[name] for name in MEANINGS if name in found}
    return Evaluation(
        {name: figure.value for name, figure in found.items()},
        target,
        {columns[place].name: float(distances[place]) for place in worst},
        copying.columns if copying else (),
        {name: figure.margin for name, figure in found.items()},
        {columns[place].name: float(by_chance[place]) for place in worst},
        outcomes.rare_rates(columns, synthetic, target),
    )


def _usefulness(rows: Rows, place: int, column: Column, seed: int) -> dict[str, Estimate]:
    """Without training rows, half of the unseen ones stand in for them."""
    train, test = (
        np.array_split(rows.unseen, 2) if rows.train is None else (rows.train, rows.unseen)
    )
    sources = {"trained_on_synthetic": rows.synthetic[: len(train)], "trained_on_real": train}
    found = {
        name: outcomes.usefulness(own, test, place, column, seed) for name, own in sources.items()
    }
    return {name: figure for name, figure in found.items() if figure}


def with_saved_privacy(new: Evaluation, saved: Evaluation) -> Evaluation:
    """`new` with the figures that need the training rows, from before the model was saved."""
    figures = new | {name: saved[name] for name in SAFE if name in saved}
    known = {name: new.margins[name] for name in new if name not in SAFE}
    known |= {name: saved.margins[name] for name in SAFE if name in saved.margins}
    return Evaluation(
        {name: figures[name] for name in MEANINGS if name in figures},
        new.target,
        new.worst_columns,
        saved.copied_columns,
        known,
        new.column_margins,
        new.rare_outcomes,
    )
