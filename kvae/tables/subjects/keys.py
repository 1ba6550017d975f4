"""Single columns whose values tell subjects apart.

A subject's rows are alike in its other fields too. A measurement that happens to repeat also brings
like rows together, but no more so than two neighbouring measurements do.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from kvae.base.limits import MIN_SUBJECTS
from kvae.tables.subjects import groups, names
from kvae.tables.subjects.fields import Field

MANY = 20  # values, which are more than most categories have
FEW = 10  # values, below which it takes numbers of their own to show subjects
MIN_PAIRS = 60
MAX_PAIRS = 1000
PAIRS_PER_VALUE = 6
SCREENED_PAIRS = 200
MAX_COMPARED = 1000  # fields, with each possible key
# Shares of the distance between unrelated rows by which a subject's rows are nearer to each other.
TIED, CLOSELY_TIED = 0.4, 0.8  # a field that changes halfway, in rows of any order, has about 0.5
MOST = 0.75  # of the rows
RARE = 0.2  # the chance that two rows agree in a field that says much about a subject
SIGNIFICANT = 5.0  # standard errors, since a wide table has many pairs of fields
WEEK = 7


@dataclasses.dataclass
class Key:
    """Fields that tell subjects apart.

    Attributes:
        fields: Those that do so together.
        fixed: The others that are equal in a subject's rows, but for a change.
        count: The number of subjects.
    """

    fields: list[Field]
    fixed: list[Field]
    count: int

    @property
    def members(self) -> list[Field]:
        return self.fields + self.fixed

    @property
    def twins(self) -> list[Field]:
        """The fixed fields that have nearly as many values, as a salary has beside a login."""
        return [f for f in self.fixed if 2 * f.count > self.count and f.even_chance <= RARE]

    @property
    def telling(self) -> list[Field]:
        return self.fields + self.twins

    @property
    def is_borne_out(self) -> bool:
        """Whether more speaks for it than the values of one field."""
        return len(self.members) > 1 or self.is_named

    @property
    def is_named(self) -> bool:
        """Whether it says itself that it stands for people."""
        return len(self.fields) == 1 and names_people(self.fields[0])


def released(fields: Sequence[Field]) -> list[Field]:
    """Those that are named for things, and the properties that such a thing fixes."""
    things = [field for field in fields if _is_thing(field)]
    properties = [field for field in fields if names.is_property(field.name)]
    pairs = [groups.pairs(thing.codes) for thing in things] if properties else []

    def is_fixed(field: Field) -> bool:
        """A price changes now and then. Coordinates that change within a city are homes."""
        least = TIED if names.is_price(field.name) else 0.99
        return any(field.agreement(*each) > least for each in pairs)

    return things + list(filter(is_fixed, properties))


def _is_thing(field: Field) -> bool:
    """An amount such as `income_by_class` only ends in the name of one."""
    is_amount = field.is_sparse and not field.is_date and not names.is_code(field.name)
    return names.is_thing(field.name) and not field.has_emails and not is_amount


def find(
    fields: Sequence[Field], free: Sequence[Field], vouched: Sequence[Field], suspicious: bool
) -> Iterator[Key]:
    """Each field that is a key.

    Args:
        free: Those that are released, and so are none.
        vouched: Those that are none unless they are tied to a field that is not released.
        suspicious: Whether to take one however few rows repeat its values.
    """
    compared = fields[:MAX_COMPARED]
    codes = np.array([field.codes for field in compared], "int32")
    for field in fields:
        if field in free or (field.count < MIN_SUBJECTS and not names_people(field)):
            continue
        others = [other for other in _screened(field, compared, codes) if other is not field]
        if field in vouched:
            others = [other for other in others if other not in free and other not in vouched]
        key, is_tied = described(field, others)
        is_alone = field not in vouched and _stands_alone(field, suspicious)
        is_few_things = field.count < MANY and any(twin in free for twin in key.twins)
        is_telling = _is_telling(key, is_tied, suspicious) and not is_few_things
        if (is_alone or is_telling) and not _is_derived(key):
            yield _refined(key)


def _screened(field: Field, others: Sequence[Field], codes: np.ndarray) -> list[Field]:
    """Those that may be tied to `field`, by a few pairs of rows and all their `codes` at once."""
    first, second = (rows[:SCREENED_PAIRS] for rows in _sampled_pairs(field))
    strangers = np.random.default_rng(1).integers(codes.shape[1], size=len(first))
    known = (codes[:, first] >= 0) & (codes[:, second] >= 0)
    own = abs(codes[:, first] - codes[:, second]) * known
    usual = abs(codes[:, first] - codes[:, strangers]) * known
    return list(itertools.compress(others, own.sum(1) <= (1 - TIED / 2) * usual.sum(1)))


def described(field: Field, others: Sequence[Field]) -> tuple[Key, bool]:
    """`field` as a key, and whether any of the `others` is tied to it."""
    first, second = _sampled_pairs(field)
    ties = _ties(field, others, first, second)
    fixed = [other for other in ties if other.agreement(first, second) > TIED]
    # A counter's own values are no evidence, as labels and sparse numbers are.
    is_counter = field.is_number and field.is_whole and not field.is_sparse
    closeness = max(ties.values(), default=0)
    return Key([field], fixed, field.count), closeness > (TIED if is_counter else CLOSELY_TIED)


def _refined(key: Key) -> Key:
    """Among a few people an age nearly fixes the height, but it takes both to tell them apart."""
    (field,) = key.fields
    is_plain_number = field.is_number and not field.is_sparse
    is_coarse = field.count < MANY or any(f.count > 1.5 * field.count for f in key.fixed)
    pairs = _sampled_pairs(field)
    is_pure = not key.fixed or any(f.agreement(*pairs) == 1 for f in key.fixed)
    if key.is_named or is_pure or not (is_plain_number or is_coarse):
        return key
    every = [field, *key.fixed]
    return Key(every, [], groups.count(groups.agreeing(every)))


def repeats_as_visits(sizes: np.ndarray) -> bool:
    """Whether most rows repeat, or a few values do so often, given the size of each row's group.

    Chance repeats few rare values, and far more of them twice than five times.
    """
    often = np.sum(1 / sizes[sizes >= MIN_SUBJECTS])
    seldom = np.sum(1 / sizes[(sizes > 1) & (sizes < MIN_SUBJECTS)])
    return bool(np.mean(sizes > 1) > MOST or often > max(seldom, MIN_SUBJECTS))


def would_be_stored(sizes: np.ndarray) -> bool:
    """Whether one row in a hundred has a value that passes for one of five subjects."""
    return bool(np.mean(sizes >= MIN_SUBJECTS) >= 0.01)


def _stands_alone(field: Field, suspicious: bool) -> bool:
    """Whether its own values are evidence enough: many rare labels, or numbers far apart."""
    chance = field.even_chance if field.is_precise else field.chance
    if field.count < MANY or chance > 1 / FEW:
        return False
    if field.is_number and not field.is_sparse:
        return False
    sizes = groups.sizes_by_row(field.codes)
    return repeats_as_visits(sizes) or (suspicious and field.is_rounded)


def _is_telling(key: Key, is_tied: bool, suspicious: bool) -> bool:
    """The fewer values a field has, the more other fields it takes to show that they are people."""
    (field,) = key.fields
    if key.is_named and (key.count >= FEW or key.twins):
        return True
    sizes = groups.sizes_by_row(field.codes)
    if not (suspicious or repeats_as_visits(sizes) or would_be_stored(sizes)):
        return False
    if key.count >= MANY:
        return bool(key.twins) or (is_tied and field.even_chance <= 1 / FEW)
    if key.twins and any(each.is_precise for each in [field, *key.twins]):
        return True
    own = [other for other in key.fixed if not other.is_consecutive]  # which a label's rank is
    has_fields = not field.is_number and is_tied and len(own) > 1
    has_figures = sum(other.is_number and other.count >= key.count - 1 for other in own) > 1
    return has_fields and (key.count >= FEW or has_figures) and field.chance <= RARE


def names_people(field: Field) -> bool:
    return field.has_emails or (names.is_person(field.name) and field.is_whole)


def _sampled_pairs(field: Field) -> groups.Pairs:
    """Pairs of rows with equal values. A common value gives no more than a rare one."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(field.codes))  # since rows near each other are often alike
    first, second = groups.pairs(field.codes[rows])
    values = field.codes[rows[first]]
    place_in_value = np.arange(len(values)) - np.searchsorted(values, values)
    # Chance gives a few equal pairs, which must not drown a few subjects with many rows.
    is_often = (field.sizes[values] >= MIN_SUBJECTS) & ~field.is_nothing[rows[first]]
    often = int(np.sum(field.sizes >= MIN_SUBJECTS))
    is_chosen = place_in_value < max(PAIRS_PER_VALUE, MIN_PAIRS / max(often, 1))
    if is_often.sum() >= MANY and field.is_sparse:
        is_chosen &= is_often
    chosen = random.permutation(np.flatnonzero(is_chosen))[:MAX_PAIRS]
    return rows[first[chosen]], rows[second[chosen]]


def _ties(
    field: Field, others: Sequence[Field], first: np.ndarray, second: np.ndarray
) -> dict[Field, float]:
    """Those in which rows that share a value are more alike than neighbours are, and how closely.

    A date's neighbours are also a week apart, since its day of the week follows from it.
    """
    steps = (1, WEEK) if field.is_date and field.count >= MANY else (1,)
    neighbours = [_neighbours(field, first, step) for step in steps]
    strangers = np.random.default_rng(1).integers(len(field.codes), size=len(first))
    ties = {}
    for other in others:
        usual = other.distances(first, strangers)
        if not (usual > 0).any():
            continue
        own = other.distances(first, second)
        gain = min(_sure_mean(other.distances(first, rows) - own) for rows in neighbours)
        if gain > TIED * np.nanmean(usual):
            ties[other] = 1 - np.nanmean(own) / np.nanmean(usual)
    return ties


def _sure_mean(gains: np.ndarray) -> float:
    """Their mean without the gaps, or 0 if chance could give it."""
    gains = gains[~np.isnan(gains)]
    if len(gains) < FEW or gains.mean() <= SIGNIFICANT * gains.std() / len(gains) ** 0.5:
        return 0.0
    return float(gains.mean())


def _neighbours(field: Field, rows: np.ndarray, step: int) -> np.ndarray:
    """For each of `rows`, one with a number `step` places away, or with any other label."""
    random = np.random.default_rng(0)
    own = field.codes[rows]
    if field.is_ordered:
        wanted = np.where(own + step < field.count, own + step, own - step)
    else:
        wanted = (own + random.integers(1, field.count, len(rows))) % field.count
    order = np.argsort(field.codes, kind="stable")
    starts = np.searchsorted(field.codes[order], wanted)
    return order[starts + random.integers(field.sizes[wanted])]


def _is_derived(key: Key) -> bool:
    """Whether it follows from fields that meet by chance, as an amount from price and quantity."""
    (field,) = key.fields
    if not field.is_number or key.is_named:
        return False
    parts = [other for other in key.fixed if other.is_number]
    if len(parts) < 2 or field.agreement(*groups.pairs(groups.agreeing(parts))) < groups.REDUNDANT:
        return False
    parts = groups.without_redundant(parts)
    possible = len(field.codes) * (len(field.codes) - 1) / 2
    chances = [groups.pair_count(groups.agreeing([part])) / possible for part in parts]
    by_chance = possible * np.prod(chances)
    return len(parts) > 1 and groups.pair_count(groups.agreeing(parts)) < 1.5 * by_chance
