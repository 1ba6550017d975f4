"""The condition of a grid's prior. The encoder and the decoder have none, so y may come late."""

from typing import Any

import numpy as np

from kvae.base import frames
from kvae.base.batch import is_target
from kvae.base.input_facts import InputFacts
from kvae.base.summary import Summary
from kvae.conditions import Attributes, Condition, Label, Vector
from kvae.conditions.label import are_one_hot
from kvae.data.adapter import Feed, as_source
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource, Source


def source_and_condition(
    x: Any, y: Any, named: Condition | None
) -> tuple[Source, Condition | None]:
    """The data, and a condition for its y: the one that the user `named`, or else one that suits.

    The condition has met no data yet.
    """
    source = as_source(x, y)
    columns = source.facts.condition_names
    if columns and isinstance(named, Vector):  # so that they are matched by name
        named = Attributes(numbers=columns)
    condition = named or (Attributes() if columns else _suited_to(_first_rows(source)))
    if isinstance(condition, Label):
        condition.infer = True  # a label may always be left out
    facts = InputFacts(keeps_columns=condition is not None and condition.by_name)
    return as_source(x, y, facts=facts), condition


def summary_of(condition: Condition, source: Source) -> Summary:
    """Shows `condition` every y of `source`, and settles its size."""
    batches = [(rows.y, len(rows.x)) for rows in Feed(_unchecked(source)).survey()]
    for batch in batches:  # a text that comes late renumbers the others
        condition.coded(*batch)
    values = np.concatenate([condition.rows(*batch) for batch in batches])
    summary = Summary((values[0].size,))
    summary.add(values)
    condition.plan(summary.finish())
    return summary


def _suited_to(rows: Rows) -> Condition | None:
    if rows.y is None or is_target(rows.x, rows.y):
        return None
    if frames.is_dict(rows.y):
        return Attributes()
    y = np.asarray(rows.y)
    return Label() if _are_labels(y) else Vector()


def _are_labels(y: np.ndarray) -> bool:
    """Floats are labels only where NaN, which stands for an unknown one, has made them floats."""
    if y.shape[1:] not in ((), (1,)):
        return are_one_hot(y)
    return y.dtype.kind != "f" or bool(np.isnan(y).any() and not np.nansum(y % 1))


def _first_rows(source: Source) -> Rows:
    if isinstance(source, ArraySource):
        return source.rows
    return next(_unchecked(source).batches())


def _unchecked(source: Source) -> Source:
    """The usual check drops a y of texts."""
    return Source.checked(source, lambda rows: rows)
