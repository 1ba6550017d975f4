"""Subjects are found by a table's structure, whatever its columns are called."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits

from kvae.tables.split import Declared, Split
from kvae.tables.subjects.choice import Subjects, shuffled, suspects
from tests.helpers import ROOT
from tests.tables.helpers import BOOKINGS, orders
from tests.tables.people import days, people, words

RANDOM = np.random.default_rng(0)
PERSON = np.repeat(np.arange(60), 8)
IS_LATE = np.arange(480) % 8 > 3
LOGIN = words(RANDOM, 60)[PERSON]
SALARY = RANDOM.integers(30_000, 99_999, 60)[PERSON]
BIRTH = days(RANDOM, 60)[PERSON]
HIV = RANDOM.choice(["pos", "neg"], 60, p=[0.2, 0.8])[PERSON]
AGE, HEIGHT = RANDOM.integers([20, 150], [80, 195], (60, 2))[PERSON].T
WEIGHT = (RANDOM.normal(80, 12, 60)[PERSON] + RANDOM.normal(0, 3, 480)).round(1)
PULSE = RANDOM.normal(70, 9, 480).round()


def found(columns, index=None, types=None):
    return Subjects.choose(pd.DataFrame(columns | {"pulse": PULSE}, index), None, types or {})


def assert_are_the_people(ids, persons=PERSON):
    """Nobody is split, and few are joined."""
    assert pd.Series(ids).groupby(persons).nunique().max() == 1
    assert len(set(ids)) >= 0.9 * len(set(persons))


@pytest.mark.parametrize(
    ("columns", "identifiers"),
    [
        ({"id": 1000 + 7 * PERSON, "postcode": LOGIN, "salary": SALARY}, {"id", "postcode"}),
        ({"salary": SALARY, "birth": BIRTH}, set()),
        ({"salary": SALARY}, set()),
        ({"salary": [f"${x:,}" for x in SALARY]}, set()),
        ({"last_name": LOGIN, "hiv": HIV}, {"last_name"}),
        ({"login": LOGIN}, {"login"}),
        ({"NHS number": SALARY * 10**5 + 7}, {"NHS number"}),
        ({"Personalnummer": 1000 + PERSON, "hiv": HIV}, {"Personalnummer"}),
        ({"番号": PERSON, "体重": WEIGHT}, {"番号"}),
        ({"postcode": LOGIN, "hiv": HIV}, {"postcode"}),
        ({"city": LOGIN, "salary": SALARY}, set()),
        ({"age": AGE, "height": HEIGHT, "hiv": HIV}, set()),
        ({"salary": SALARY + 900 * IS_LATE, "birth": BIRTH}, set()),
        ({"name": np.where(IS_LATE, LOGIN + "x", LOGIN), "pay": SALARY, "hiv": HIV}, {"name"}),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_people_are_found_with_or_without_a_column_that_names_them(columns, identifiers):
    subjects = found(columns)
    assert_are_the_people(subjects.ids)
    assert set(subjects.identifiers) == identifiers


def test_an_index_without_a_name_is_searched_and_can_be_named():
    assert_are_the_people(found({"hiv": HIV}, PERSON).ids)
    table = pd.DataFrame({"pulse": PULSE}, PERSON)
    assert_are_the_people(Subjects.choose(table, "(index)", {}).ids)


def test_a_type_keeps_a_column_and_releases_no_other():
    subjects = found({"badge": PERSON, "salary": SALARY}, types={"badge": "number"})
    assert_are_the_people(subjects.ids)
    assert not subjects.identifiers
    assert not found({"diagnosis": LOGIN}, types={"diagnosis": "category"}).columns


def test_one_regular_among_a_thousand_strangers_is_found():
    persons = np.append(np.arange(1000), [1000] * 30)
    pay = RANDOM.integers(10**4, 10**6, 1001)
    table = pd.DataFrame({"a": pay[persons], "b": days(RANDOM, 1001)[persons]})
    assert_are_the_people(Subjects.choose(table, None, {}).ids, persons)


@pytest.mark.parametrize("own", [{"b": SALARY}, {"b": AGE, "c": HEIGHT}])
def test_too_few_people_are_refused_though_no_name_shows_them(own):
    with pytest.raises(ValueError, match="at least 10 subjects, and 'a' names 8"):
        Subjects.choose(pd.DataFrame({"a": LOGIN} | own)[:64], None, {})


@pytest.mark.parametrize("seed", range(60))
def test_nobody_with_a_lasting_field_passes_for_more_than_two(seed):
    made = people(seed)
    ids = Subjects.choose(made.table, None, {}).ids
    assert pd.Series(ids).groupby(made.persons).nunique().max() <= 2, made.story
    assert len(set(ids)) > 0.6 * len(set(made.persons)), made.story


@pytest.mark.filterwarnings("ignore")
def test_a_second_kind_of_subject_keeps_its_values_too():
    doctor = RANDOM.integers(25, size=480)
    fees = RANDOM.integers(90_000, 199_999, 25)
    columns = {"a": LOGIN, "b": SALARY, "c": HIV, "doc": words(RANDOM, 25)[doctor]}
    table = pd.DataFrame(columns | {"pay": fees[doctor], "field": doctor.clip(max=5).astype(str)})
    split = Split.from_table(table.assign(age=AGE), None, Declared({}, (), ()), 0)
    assert split.privacy.subject == ["a"]
    assert "doc" in split.schema.ignored
    assert not set(fees) & set(split.schema.column("pay").levels.values)
    assert not [rule.text for rule in split.rules if "pay" in rule.text]


def calendar():
    day = pd.Series(pd.date_range("2022", periods=400)[RANDOM.integers(400, size=3000)])
    celsius = RANDOM.normal(15, 8, 3000).round()
    parts = {"a": day, "b": day.dt.day_name(), "c": day.dt.month, "d": day.dt.day}
    return pd.DataFrame(parts | {"e": celsius, "f": celsius * 1.8 + 32})


def places():
    lat, lon = RANDOM.uniform(30, 50, (2, 60)).round(4)
    return pd.DataFrame({"city": LOGIN, "lat": lat[PERSON], "lon": lon[PERSON], "zip": SALARY})


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.read_csv(ROOT / "examples/data/penguins.csv"),
        lambda: load_breast_cancer(as_frame=True).frame,
        lambda: load_digits(as_frame=True).frame,
        lambda: BOOKINGS,
        lambda: pd.concat(
            [BOOKINGS[i : i + 100].reset_index(drop=True) for i in range(0, 900, 100)]
        ),
        orders,
        calendar,
        places,
    ],
)
def test_measurements_things_and_what_follows_from_them_are_no_subjects(make):
    assert not Subjects.choose(make(), None, {}).columns


def test_a_piled_zero_is_nobodys_own():
    table = pd.DataFrame({"bonus": np.where(PERSON < 15, 0, SALARY), "pulse": PULSE})
    ids = Subjects.choose(table, None, {}).ids
    assert len(set(ids[PERSON < 15])) == 120
    assert_are_the_people(ids[PERSON >= 15], PERSON[PERSON >= 15])


def test_evaluation_follows_leads_that_are_too_weak_for_a_fit():
    persons = np.append(np.arange(2000), np.repeat(np.arange(2000, 2004), 8))
    table = pd.DataFrame({"pay": RANDOM.integers(10**4, 10**6, 2004)[persons]})
    assert not Subjects.choose(table, None, {}).columns
    (ids,) = suspects(table)
    assert_are_the_people(ids, persons)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"Login": LOGIN, "pulse": PULSE}),
        pd.DataFrame({"login": LOGIN, "pulse": PULSE}).set_index("login"),
        pd.DataFrame({"salary": SALARY, "pulse": PULSE}),
    ],
    ids=["a column", "the index", "dropped"],
)
def test_a_persons_rows_stay_together_in_a_table_to_evaluate_on(table):
    persons = PERSON[shuffled(table, ["login"], seed=0)]
    assert np.count_nonzero(np.diff(persons)) == 59


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "own", [{"a": LOGIN, "b": SALARY}, {"a": BIRTH, "b": SALARY}, {"a": AGE, "b": HEIGHT, "c": HIV}]
)
def test_people_are_found_behind_their_orders(own):
    orders = pd.DataFrame(own | {"order": np.arange(480), "total": RANDOM.uniform(9, 900, 480)})
    lines = orders.loc[orders.index.repeat(3)].reset_index(drop=True)
    subjects = Subjects.choose(lines.assign(n=RANDOM.integers(9, size=1440)), None, {})
    assert_are_the_people(subjects.ids, PERSON.repeat(3))
    assert "order" in subjects.identifiers
    assert "total" in subjects.others


@pytest.mark.parametrize("own", [{"a": LOGIN, "b": SALARY}, {"b": SALARY}, {"a": LOGIN, "c": HIV}])
def test_one_person_with_half_of_the_rows_hides_nobody(own):
    rows = np.append(np.arange(480), [0] * 480)
    table = pd.DataFrame(own).iloc[rows].reset_index(drop=True)
    assert_are_the_people(Subjects.choose(table, None, {}).ids, PERSON[rows])


def test_naming_the_subject_still_protects_another_kind():
    doctor = RANDOM.integers(25, size=480)
    columns = {"doc": words(RANDOM, 25)[doctor], "pay": SALARY[::8][doctor]}
    table = pd.DataFrame(columns | {"a": LOGIN, "b": BIRTH})
    subjects = Subjects.choose(table, "a", {})
    assert_are_the_people(subjects.ids)
    assert set(subjects.others) == {"doc", "pay"}


@pytest.mark.parametrize(
    "columns",
    [
        {"salary_per_month": SALARY},
        {"income_by_class": SALARY},
        {"city": (PERSON % 25).astype(str), "lat": 50 + SALARY / 1e5},
        {"iccid": 8944100000000000000 + SALARY},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_no_name_releases_a_persons_own_number(columns):
    assert_are_the_people(found(columns).ids)


def test_a_few_things_with_a_figure_each_are_not_refused():
    assert not found({"country": LOGIN[PERSON % 6 * 8], "gdp": SALARY[PERSON % 6 * 8]}).columns
