"""From a key to each row's subject, also where a field changes or is missing."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kvae.base.limits import MIN_SUBJECTS
from kvae.columns.sharing import holders
from kvae.tables.subjects import groups, names
from kvae.tables.subjects.fields import Field
from kvae.tables.subjects.keys import MANY, Key

MAX_RECORDS = 3  # that a subject may have on average: with a field as it was, and changed twice
BEYOND_CHANCE = 2  # times the merges that chance would give


def by_key(key: Key) -> np.ndarray:
    """An integer for each row. Rows that lack the key are one if they agree in its twins."""
    subjects = _sharing(key.fields)
    if key.twins:
        by_twins = _sharing(key.twins)
        is_found = (subjects < 0) & (by_twins >= 0)
        subjects = np.where(is_found, subjects.max() + 1 + by_twins, subjects)
    return groups.numbered(subjects)


def linked(key: Key) -> np.ndarray:
    """As `by_key`, but rows are also one if they agree in all fields but one, or in a telling one.

    Taking two people for one does no harm, as long as it is rare.
    """
    subjects = by_key(key)
    every = key.members
    fewest = groups.count(subjects) / MAX_RECORDS
    links = [[other for other in every if other is not field] for field in every if every[2:]]
    links += [[field] for field in every if _is_telling(field, key)]
    for link in links:
        merged = _merged(subjects, _sharing(link))
        if groups.count(merged) >= fewest and _is_beyond_chance(link, subjects, merged):
            subjects = merged
    return groups.numbered(subjects)


def _sharing(fields: Sequence[Field]) -> np.ndarray:
    """The groups of rows that agree in `fields`, and have something in them."""
    has_nothing = np.all([field.is_nothing for field in fields], 0)
    return np.where(has_nothing, -1, groups.agreeing(fields))


def _is_telling(field: Field, key: Key) -> bool:
    """Beside a label that tells subjects apart, another label may be a mere district."""
    if field.is_number:
        return field.is_precise and field.is_sparse
    if names.is_thing(field.name):
        return False
    return field in key.fields or all(other.is_number for other in key.fields)


def _merged(subjects: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Joins the subjects that meet in one of the `others`, unless many do, as on a default."""
    crowds = holders(others + 1, subjects, 0) > MIN_SUBJECTS
    first, second = groups.pairs(np.where(crowds[others + 1], -1, others))
    count = subjects.max() + 1
    ends = subjects[first], subjects[second]
    graph = sparse.coo_array((np.ones(len(first), bool), ends), (count, count))
    _, components = connected_components(graph, directed=False)
    return components[subjects]


def _is_beyond_chance(link: Sequence[Field], subjects: np.ndarray, merged: np.ndarray) -> bool:
    """Whether `link` merges more subjects than it would if its fields were unrelated.

    One field cannot be shuffled against another, so it must have many values.
    """
    count = groups.count(subjects)
    if len(link) == 1:
        return link[0].count >= max(count / MAX_RECORDS, MANY)
    random = np.random.default_rng(0)
    one_row_each = np.unique(subjects, return_index=True)[1]
    shuffled = [field.take(random.permutation(one_row_each)) for field in link]
    by_chance = count - groups.count(groups.numbered(groups.agreeing(shuffled)))
    return count - groups.count(merged) > BEYOND_CHANCE * by_chance
