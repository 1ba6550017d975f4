"""Fields that tell subjects apart only together, as age, height and district do.

Rows that agree in all of them but one nearly always agree in that one too. Columns that merely go
together also give near misses: the next number, or another label.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from kvae.base.limits import MIN_SUBJECTS
from kvae.tables.subjects import groups, keys
from kvae.tables.subjects.fields import Field
from kvae.tables.subjects.keys import CLOSELY_TIED, FEW, MANY, SIGNIFICANT, TIED, Key

MAX_FIELDS = 40
MAX_ROWS = 20_000
STARTS = 12  # fields, from each of which a combination is grown
CROWDED = 1.5  # near misses for each match. Points along a line have 2
LIFT = 4.0  # times chance, which shows that a field with many values belongs


class Excess(NamedTuple):
    """The share of some `pairs` of rows that agree in a field, and the share that chance gives."""

    found: float
    chance: float
    pairs: int

    @property
    def kappa(self) -> float:
        """Cohen's: 0 for chance, and 1 if all agree."""
        return (self.found - self.chance) / max(1 - self.chance, 1e-9)

    @property
    def is_significant(self) -> bool:
        share = (self.found + self.chance) / 2
        error = (share * (1 - share) / max(self.pairs, 1)) ** 0.5
        return self.pairs >= FEW and self.found - self.chance > SIGNIFICANT / 2 * error

    @property
    def strength(self) -> float:
        """Above 1 for a subject's field."""
        lift = self.found / max(self.chance, 1e-9)
        return self.is_significant * max(self.kappa / TIED, lift / LIFT)


def find(fields: Sequence[Field], free: Sequence[Field], suspicious: bool) -> Key | None:
    """The combination that holds the most fields, of which two or more are not `free`."""
    searched = sorted(fields, key=lambda field: -_repeating_values(field))[:MAX_FIELDS]
    if len(searched) < 2:
        return None
    rows = np.random.default_rng(0).permutation(len(fields[0].codes))[:MAX_ROWS]
    whole = {field.take(rows): field for field in searched}
    sample = [field for field in whole if field.repeats]
    grown = [_grown(start, sample) for start in sample[:STARTS]]
    found = []
    for members in dict.fromkeys(map(frozenset, grown)):
        chosen = _pruned([field for field in sample if field in members])
        if len(chosen) < 2 or _is_crowded(chosen):
            continue
        pairs = groups.pairs(groups.agreeing(chosen))
        kappas = {whole[f]: _excess(f, pairs).kappa for f in sample if f not in chosen}
        key = _key([whole[field] for field in chosen], kappas, suspicious)
        if key and _is_own(key, free):
            found.append(key)
    return max(found, key=lambda key: len(key.members), default=None)


def _key(fields: list[Field], kappas: Mapping[Field, float], suspicious: bool) -> Key | None:
    """None unless many of their values repeat, each in few rows.

    Where few rows repeat, further fields must bear out that those rows belong together.

    Args:
        kappas: How far rows that agree in `fields` agree in each of the others.
        suspicious: Whether to do without those further fields.
    """
    combined = groups.agreeing(fields)
    sizes = groups.sizes_by_row(combined)
    repeating_values = np.sum(1 / sizes[sizes > 1])
    if repeating_values < MIN_SUBJECTS or sizes.mean() > len(sizes) / FEW:
        return None
    chances = [field.chance for field, kappa in kappas.items() if kappa > CLOSELY_TIED]
    is_borne_out = suspicious or np.prod(chances) <= 1 / MANY
    if not (keys.repeats_as_visits(sizes) or (is_borne_out and keys.would_be_stored(sizes))):
        return None
    fixed = [field for field, kappa in kappas.items() if kappa > TIED]
    return Key(fields, fixed, groups.count(combined))


def _is_own(key: Key, free: Sequence[Field]) -> bool:
    """Whether it is more than things that are released, or than the parts of a date."""
    own = [field for field in key.members if field not in free]
    is_calendar = any(field.is_date and field.count >= key.count for field in key.fixed)
    return len(own) > 1 and any(field in own for field in key.fields) and not is_calendar


def _repeating_values(field: Field) -> int:
    return int((field.sizes > 1).sum())


def _excess(field: Field, pairs: groups.Pairs) -> Excess:
    """Chance is higher for a number of which the pairs also have neighbouring values."""
    first, second = (field.codes[rows] for rows in pairs)
    known = (first >= 0) & (second >= 0)
    first = first[known]
    second = second[known]
    if not len(first):
        return Excess(0, 0, 0)
    shares = np.pad(field.sizes / field.sizes.sum(), 1)
    chance = shares[first + 1].mean()
    if field.is_ordered:
        near_by_chance = (shares[first] + shares[first + 2]).mean()
        chance *= max(1, np.mean(abs(first - second) == 1) / near_by_chance)
    return Excess(float(np.mean(first == second)), min(float(chance), 1), len(first))


def _grown(start: Field, fields: Sequence[Field]) -> list[Field]:
    """Adds, one at a time, the field in which the rows that agree so far agree the most."""
    chosen = [start]
    while len(chosen) < min(MANY, len(fields)):
        pairs = groups.pairs(groups.agreeing(chosen))
        excesses = {field: _excess(field, pairs) for field in fields if field not in chosen}
        likely = [field for field, excess in excesses.items() if excess.is_significant]
        if not likely and groups.count(groups.agreeing(chosen)) < MANY:
            likely = list(excesses)  # so few groups hold too many subjects for any to show
        if not likely:
            break
        chosen.append(max(likely, key=lambda field: excesses[field].kappa))
    return chosen


def _pruned(fields: list[Field]) -> list[Field]:
    """Without those that only go with the rest, and then without those that the rest fix."""
    while len(fields) > 1:
        strengths = [_given_the_rest(field, fields).strength for field in fields]
        if min(strengths) <= 1:
            del fields[np.argmin(strengths)]
            continue
        needed = groups.without_redundant(fields)
        if len(needed) == len(fields):
            break
        fields = needed
    return fields


def _given_the_rest(field: Field, fields: Sequence[Field]) -> Excess:
    rest = [other for other in fields if other is not field]
    return _excess(field, groups.pairs(groups.agreeing(rest)))


def _is_crowded(fields: Sequence[Field]) -> bool:
    """Whether near misses outnumber matches, as where numbers follow from each other."""
    places = np.column_stack([field.codes * (1 if field.is_ordered else 2) for field in fields])
    distinct, sizes = np.unique(places, axis=0, return_counts=True)
    tree = KDTree(distinct)
    within_a_step = tree.count_neighbors(tree, 1.5, p=np.inf, weights=sizes.astype(float))
    return within_a_step - np.sum(sizes**2) > CROWDED * np.sum(sizes * (sizes - 1))
