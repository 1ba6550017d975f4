"""The figures of a table model, and what they mean."""

import math
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from kvae.base.text import plain, printable
from kvae.tables.evaluation.outcomes import Rate

MEANINGS = {
    "log_likelihood": "The mean log-probability of a real row, in nats. Higher is better, among "
    "models of one table. It is not the anomaly score, which is a rank of strangeness.",
    "detector_auroc": "How well a classifier tells real rows from synthetic ones. At 0.5 it "
    "cannot, and at 1 it always does.",
    "nearest_is_training": "The share of synthetic rows that are nearer to a training row than "
    "to an unseen one. It is 0.5 if the model has learned no row by heart.",
    "membership_from_rows": "How well someone with the synthetic rows tells who was in training, "
    "by the distance to the nearest. It is an AUROC, so 0.5 is guessing.",
    "membership_from_model": "The same for someone with the model's file, by a row's likelihood.",
    "copied_rows": "The share of synthetic rows that equal a row of fewer than five subjects, "
    "beyond the share of real rows that do. It should be near 0.",
    "copied_fields": "The same for the one, two or three columns for which it is highest{group}.",
    "trained_on_synthetic": "How well a classifier of {target} does on real rows, if it learned "
    "from synthetic ones. It is the AUROC or, for a number, the R² of a regression.",
    "trained_on_real": "The same for one that learned from as many real rows.",
}
_SHORTER_FIT = "Check the subject in summary(), and fit with fewer `max_steps` or more rows."
_FEWER_COLUMNS = "Name the subject with `subject=`, or give those columns the type 'ignore'."
# For each figure of privacy, its value if nothing leaks, and what to do if it is higher.
SAFE = {
    "nearest_is_training": (0.5, _SHORTER_FIT),
    "membership_from_rows": (0.5, _SHORTER_FIT),
    "membership_from_model": (
        0.5,
        "Share synthetic rows, and keep the model as you keep the table.",
    ),
    "copied_rows": (0.0, _FEWER_COLUMNS),
    "copied_fields": (0.0, _FEWER_COLUMNS),
}


class Evaluation(dict[str, float]):
    """Figures by name. Printed, it says what each means, and which call for action.

    Attributes:
        target: The column that is predicted.
        worst_columns: Those whose synthetic values are furthest from the real ones, each with
            the largest share of rows by which the two differ.
        copied_columns: Those that `copied_fields` is for.
        margins: Of the figures, at 95% confidence. The figures in an older file have none.
        column_margins: For each of `worst_columns`, the share that chance exceeds once in 20 times.
        rare_outcomes: The rates of rare classes, in the training rows and the synthetic ones.
    """

    def __init__(
        self,
        figures: Mapping[str, float],
        target: Any,
        worst_columns: Any,
        copied: Any = (),
        margins: Any = (),
        column_margins: Any = (),
        rare_outcomes: Iterable[Any] = (),
    ) -> None:
        super().__init__(figures)
        self.target = target
        self.worst_columns = dict(worst_columns)
        self.copied_columns = list(copied)
        self.margins = dict(margins)
        self.column_margins = dict(column_margins)
        self.rare_outcomes = [Rate(*rate) for rate in rare_outcomes]

    @property
    def leaks(self) -> list[str]:
        """The figures of privacy that are above their safe values by more than their margins."""
        known = [name for name in SAFE if name in self]
        return [name for name in known if self[name] - self.margins.get(name, 0) > SAFE[name][0]]

    def __str__(self) -> str:
        lines = [self._verdict(), *map(self._figure, self), self._columns(), *self._rates()]
        return printable("\n".join(lines), keep="\n")

    def _verdict(self) -> str:
        if self.leaks:
            return f"Privacy: look at {', '.join(self.leaks)} before you share anything."
        if math.isnan(self.get("nearest_is_training", math.nan)):
            return "Privacy: not tested, since the file has no figures from its training rows."
        return "Privacy: no test finds a leak. That is no guarantee."

    def _figure(self, name: str) -> str:
        group = f": {', '.join(map(str, self.copied_columns))}" * bool(self.get("copied_fields"))
        meaning = MEANINGS[name].format(target=repr(self.target), group=group)
        if name in self.leaks:
            meaning += f" This is too high for chance. {SAFE[name][1]}"
        margin = f" ± {self.margins[name]:.3f}" if name in self.margins else ""
        meaning = textwrap.indent(textwrap.fill(meaning, 76), "    ")
        return f"{name}: {self[name]:.3f}{margin}\n{meaning}"

    def _columns(self) -> str:
        each = []
        for name, share in self.worst_columns.items():
            margin = self.column_margins.get(name)
            if margin is None or share > margin:
                each.append(f"{name} ({share:.0%}{'' if margin is None else f' ± {margin:.0%}'})")
        if each:
            return f"Worst columns, and the share of rows that is off: {', '.join(each)}"
        margin = max(self.column_margins.values(), default=0)
        return f"No column differs by more than it could by chance (± {margin:.0%} of its rows)."

    def _rates(self) -> list[str]:
        lines = ["Rare outcomes, in the training rows and in synthetic ones:"] * bool(
            self.rare_outcomes
        )
        for column, value, real, synthetic, margin in self.rare_outcomes:
            verdict = ", which is too far apart for chance" * (abs(synthetic - real) > margin)
            lines.append(
                f"    {column} = {value}: {real:.2%} and {synthetic:.2%} ± {margin:.2%}{verdict}"
            )
        return lines

    def to_json(self) -> list[Any]:
        """The constructor's arguments."""
        return [
            dict(self),
            self.target,
            list(self.worst_columns.items()),
            self.copied_columns,
            self.margins,
            list(self.column_margins.items()),
            [list(map(plain, rate)) for rate in self.rare_outcomes],
        ]
