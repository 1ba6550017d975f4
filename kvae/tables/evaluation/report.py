"""Judging a table model on rows that it has not seen."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kvae.base.text import printable
from kvae.columns import Category, Schema
from kvae.tables.evaluation import quality

MEANINGS = {
    "log_likelihood": "The mean log-probability of a real row, in nats. Higher is better, among "
    "models of one table. It is not the anomaly score, which is a rank of strangeness.",
    "detector_auroc": "How well a classifier tells real rows from synthetic ones. At 0.5 it "
    "cannot, and at 1 it always does.",
    "nearest_is_training": "The share of synthetic rows that are nearer to a training row than "
    "to an unseen one. It is 0.5 if the model has learned no row by heart.",
    "copied_rows": "The share of synthetic rows that equal a row of fewer than five subjects, "
    "beyond the share of real rows that do. It should be near 0.",
    "copied_fields": "The same for the one, two or three columns for which it is highest{group}.",
    "trained_on_synthetic": "The AUROC on real rows of a classifier of {target} that learned from "
    "synthetic rows.",
    "trained_on_real": "The same for one that learned from as many real rows.",
}
SHOWN_COLUMNS = 3


class Evaluation(dict[str, float]):
    """Figures by name. Printed, it says what each means.

    Attributes:
        target: The column that the classifiers predict.
        worst_columns: Those whose synthetic values are furthest from the real ones, each with
            the largest share of rows by which the two differ.
        copied_columns: Those that `copied_fields` is for.
    """

    def __init__(
        self, figures: Mapping[str, float], target: Any, worst_columns: Any, copied: Any = ()
    ) -> None:
        super().__init__(figures)
        self.target = target
        self.worst_columns = dict(worst_columns)
        self.copied_columns = list(copied)

    def __str__(self) -> str:
        group = f": {', '.join(map(str, self.copied_columns))}" * bool(self.get("copied_fields"))
        words = {"target": repr(self.target), "group": group}
        lines = [
            f"{name}: {value:.3f}\n    {MEANINGS[name].format(**words)}"
            for name, value in self.items()
        ]
        worst = ", ".join(f"{name} ({share:.0%})" for name, share in self.worst_columns.items())
        lines.append(f"Worst columns, and the share of rows that is off: {worst}")
        return printable("\n".join(lines), keep="\n")

    def to_json(self) -> list[Any]:
        return [dict(self), self.target, list(self.worst_columns.items()), self.copied_columns]


def evaluate(
    schema: Schema,
    unseen: np.ndarray,
    synthetic: np.ndarray,
    train: np.ndarray | None,
    known: Mapping[str, float],
    copied: list[Any],
    target: Any,
    seed: int,
) -> Evaluation:
    """Takes codes. The `known` figures stand, unless there are `train` rows to take them from."""
    places = [place for place, name in enumerate(schema.by_name) if not isinstance(name, tuple)]
    columns = [schema.features[place] for place in places]
    categorical = np.array([isinstance(column, Category) for column in columns])
    unseen = unseen[:, places]
    synthetic = synthetic[:, places]
    figures = {**known, "detector_auroc": quality.detector_auroc(unseen, synthetic, seed)}
    if train is not None:
        nearest = quality.nearest_is_training(synthetic, train[:, places], unseen, categorical)
        figures["nearest_is_training"] = nearest
    if target is None:  # the last column with a few classes, where a label usually stands
        categories = [column for column in schema.columns if isinstance(column, Category)]
        target = next((c.name for c in categories[::-1] if 1 < len(c.labels) <= 10), None)
    if target is not None and len(places) > 1:
        place = [column.name for column in columns].index(target)
        figures |= quality.usefulness(unseen, synthetic, place, seed)
    distances = quality.distances(unseen, synthetic, categorical)
    worst = [(columns[i].name, float(distances[i])) for i in np.argsort(-distances)[:SHOWN_COLUMNS]]
    figures = {name: figures[name] for name in MEANINGS if name in figures}
    return Evaluation(figures, target, worst, copied)
