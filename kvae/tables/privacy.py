"""What a fit did to keep people from being given away, in words for the user."""

import warnings
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import pandas as pd

from kvae.base.limits import MIN_SUBJECTS
from kvae.base.text import plain, printable
from kvae.columns.schema import shown_name
from kvae.columns.sharing import LeftOut
from kvae.tables.subjects.choice import listed

OVERRULE = "To overrule that, pass `subject=COLUMN` or `subject=False` (--subject or --no-subject)."


class Privacy(NamedTuple):
    """It is saved with a model.

    Attributes:
        subject: The columns that tell subjects apart. Without any, each row is its own subject.
        subjects: How many there are. A file of format 3 does not say.
        left_out: For each column, the classes that too few subjects share.
        others: The columns that belong to subjects of another kind.
    """

    subject: Sequence[Hashable] = ()
    subjects: int | None = None
    left_out: Mapping[Hashable, LeftOut] = {}
    others: Sequence[Hashable] = ()

    def to_notes(self) -> dict[str, Any]:
        return {
            "subject": list(map(plain, self.subject)),
            "subjects": self.subjects,
            "left_out": [[plain(name), *counts] for name, counts in self.left_out.items()],
            "others": list(map(plain, self.others)),
        }

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> Self:
        subject = notes.get("subject")
        if not isinstance(subject, list):  # up to format 3, one name or none
            return cls([] if subject is None else [subject])
        left_out = {name: LeftOut(*counts) for name, *counts in notes["left_out"]}
        return cls(subject, notes["subjects"], left_out, notes["others"])

    def subject_in_words(self, ignored: Container[Hashable]) -> str:
        """`ignored` are the columns that are not modelled."""
        if self.subject:
            shared = listed(self.subject)
            choice = f"Rows that share {shared} are taken as one subject, of {self.subjects:,}."
            if all(name in ignored for name in self.subject):
                choice += f" Synthetic rows do not have {shared}."
        else:
            choice = "No subject was taken, so each row counts as another person."
        if self.others:
            choice += f" The values of {listed(self.others)} are protected as other subjects' own."
        return printable(f"{choice} {OVERRULE}")

    def warn_of_left_out(self) -> None:
        if self.left_out:
            each = "; ".join(f"{counts} of {name!r}" for name, counts in self.left_out.items())
            why = f"Under {MIN_SUBJECTS} training subjects share each"
            warnings.warn(printable(f"Left out: {each}. {why}."), stacklevel=3)

    def added_to(self, summary: pd.DataFrame, ignored: Container[Hashable]) -> pd.DataFrame:
        """A copy of `summary` that marks the subject and the left-out classes.

        Args:
            ignored: The columns that are not modelled.
        """
        summary = summary.copy()
        for name, counts in self.left_out.items():
            summary.loc[shown_name(name), "values"] += f"; {counts} left out"
        for name in self.subject:
            if shown_name(name) not in summary.index:
                summary.loc[shown_name(name)] = ["index", "the subject", ""]
            elif name in ignored:
                summary.loc[shown_name(name), "values"] = "the subject"
            else:
                values = summary.loc[shown_name(name), "values"]
                summary.loc[shown_name(name), "values"] = f"the subject, {values}"
        who = " and ".join(map(printable, self.subject)) or "none: each row is its own"
        values = {"(subject)": who, "(to overrule)": "subject=COLUMN or subject=False"}
        return pd.concat([summary, pd.DataFrame({"type": "", "values": values, "rules": ""})])
