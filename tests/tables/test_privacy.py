"""Neither a model's file nor its synthetic rows give a subject away, and `evaluate` would tell."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kvae.columns import Number
from kvae.columns.levels import Levels
from kvae.columns.sharing import shared_levels
from kvae.tables import TableModel
from kvae.tables.completion.conditions import Conditions
from kvae.tables.evaluation.copying import Copying
from kvae.tables.split import Declared, Split
from kvae.tables.subjects.choice import Subjects
from tests.tables.helpers import BOOKINGS, CASES, stored
from tests.tables.people import days, people

pytestmark = pytest.mark.filterwarnings("ignore:Not modelled")
VISITS, STAFF, TOWNS = (pd.read_csv(CASES / f"{name}.csv") for name in ("visits", "staff", "towns"))


def split_of(table, subject=None):
    return Split.from_table(table, subject, Declared({}, (), ()), 0)


@pytest.fixture(scope="module")
def visits():
    return TableModel(seed=0).fit(VISITS, verbose=False)


def test_the_subject_is_found_left_out_and_shown(visits):
    assert visits.summary().loc["email"].tolist() == ["ignore", "the subject", ""]
    assert visits.rules == []


def test_synthetic_rows_hold_no_persons_fields(visits):
    rows = visits.sample(1000, seed=0)
    for fields in (["salary"], ["born", "role", "office", "plan"]):
        assert len(rows.merge(VISITS[fields].drop_duplicates())) <= 10
    figures = visits.evaluate()
    assert figures["copied_rows"] == 0
    assert figures["copied_fields"] < 0.1
    # The columns are unrelated, so only a subject on both sides of a split could do better.
    assert figures["trained_on_real"] < 0.9


def test_the_file_holds_no_address_card_or_salary(visits, tmp_path):
    visits.save(tmp_path / "visits.kvae")
    text, numbers = stored(tmp_path / "visits.kvae")
    assert "@" not in text
    assert not numbers & {*VISITS.salary, *VISITS.card.astype(float)}
    assert TableModel.load(tmp_path / "visits.kvae").summary().equals(visits.summary())


def test_the_one_chief_is_not_in_the_file_and_cannot_be_asked_for(tmp_path):
    table = STAFF.astype({"role": "category"})
    model = TableModel(seed=0).fit(table, max_steps=1, verbose=False)
    model.save(tmp_path / "staff.kvae")
    text, numbers = stored(tmp_path / "staff.kvae")
    assert "chief" not in text
    assert not numbers & {*STAFF.salary, *STAFF.card.astype(float)}
    with pytest.raises(ValueError, match="cannot hold 'chief'"):
        model.sample(1, {"role": "chief"})


def test_rows_are_held_out_by_subject():
    split = split_of(VISITS)
    assert not set(split.train.email) & set(split.held.email)
    assert (split.held.email.nunique(), len(split.train) + len(split.held)) == (12, len(VISITS))


@pytest.mark.parametrize(
    ("table", "subject"),
    [
        (VISITS, "email"),
        (VISITS.rename(columns={"email": "contact"}), "contact"),
        (VISITS.drop(columns="email"), "card"),
        (VISITS.assign(email=pd.factorize(VISITS.email)[0]).drop(columns="card"), "email"),
        (STAFF, None),
        (TOWNS, None),
        (BOOKINGS, None),
    ],
)
def test_an_identifier_that_repeats_is_the_subject_and_no_place_is(table, subject):
    assert list(Subjects.choose(table, None, {}).columns) == ([subject] if subject else [])


def test_the_subject_can_be_named_in_the_index_or_switched_off():
    assert split_of(VISITS.set_index("email"), "email").held.index.nunique() == 12
    assert not split_of(VISITS, False).privacy.subject
    with pytest.raises(ValueError, match="no column 'who'"):
        split_of(VISITS, "who")
    with pytest.raises(ValueError, match="at least 10 subjects, and 'plan' names 3"):
        split_of(VISITS, "plan")


def test_a_products_price_is_still_looked_up():
    random = np.random.default_rng(0)
    product, customer = random.integers(30, size=1500), random.integers(200, size=1500)
    table = pd.DataFrame({"customer": customer, "product": [f"item {i}" for i in product]})
    table["price"] = random.uniform(1, 90, 30).round(2)[product]
    table["income"] = random.normal(5e4, 1e4, 200).round()[customer]
    split = split_of(table)
    assert split.privacy.subject == ["customer"]
    assert "product fixes price" in [rule.text for rule in split.rules]
    assert not any("income" in rule.text for rule in split.rules)


def test_rare_categories_become_one_other():
    split = split_of(TOWNS[:300])
    town, counts = split.schema.column("town"), split.train.town.value_counts()
    assert set(town.labels) == {*counts.index[counts >= 5], "other"}
    assert town.counts[town.other] == counts[counts < 5].sum()
    assert town.encode(pd.Series(["Atlantis"])) == town.other


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-400, 400), st.integers(0, 30)), min_size=1, max_size=150))
def test_no_level_is_a_value_of_under_five_subjects(rows):
    x, subjects = np.array(rows).T
    levels = shared_levels(Levels, x / 4, subjects)
    if len(set(subjects)) < 5:
        assert levels is None
    for value in levels.values if levels else ():
        assert len(set(subjects[x / 4 == value])) not in range(1, 5)
        assert x.min() / 4 <= value <= x.max() / 4


def test_copied_columns_are_reported_where_no_whole_row_is_copied():
    real, subjects = VISITS[["role", "salary", "cost"]], pd.factorize(VISITS.email)[0]
    found = Copying.measure(real.assign(cost=real.cost + 0.001), real, subjects)
    assert found == (0, 1, ["salary"])
    assert Copying.measure(real, real, subjects).rows == 1
    assert Copying.measure(real.assign(cost=0.5, salary=0.5), real, subjects).fields == 0


def test_a_table_of_twelve_rows_gives_a_model_of_what_they_share():
    model = TableModel(seed=0).fit(STAFF[:12], max_steps=1, verbose=False)
    rows = model.sample(20, seed=0)
    assert rows.salary.between(STAFF.salary[:12].min(), STAFF.salary[:12].max()).all()
    assert not rows.salary.isin(STAFF.salary).any()
    with pytest.raises(ValueError, match="no value that 5 subjects share"):
        TableModel().fit(pd.DataFrame({"kind": list("abc") * 4}))


def test_a_threshold_keeps_its_rate_where_new_rows_bring_new_categories():
    model = TableModel(seed=0).fit(TOWNS[:300], max_steps=200, verbose=False)
    assert 0.01 < (model.anomaly_score(TOWNS[300:]) > model.threshold(0.05)).mean() < 0.11


def patients():
    random = np.random.default_rng(0)
    fields = {"sex": random.choice(list("MF"), 200), "pay": random.integers(20_000, 99_000, 200)}
    people = pd.DataFrame({"patient_id": 1000 + np.arange(200), **fields})
    return people.loc[people.index.repeat(6)].assign(pulse=random.normal(70, 9, 1200).round())


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda t: t.assign(card_number=10**9 + np.arange(1200)), "patient_id"),
        (lambda t: t.assign(account_id=np.arange(1200) * 7 % 600), "patient_id"),
        (lambda t: t.set_index("patient_id"), "patient_id"),
        (lambda t: t.rename(columns={"patient_id": "USUBJID"}), "USUBJID"),
        (lambda t: t.rename(columns={"patient_id": "nhs_number"}), "nhs_number"),
        (lambda t: t.assign(patient_id=t.patient_id.where(t.index >= 20)), "patient_id"),
    ],
)
def test_each_person_is_one_subject_however_the_table_names_them(change, name):
    subjects = Subjects.choose(change(patients()), None, {})
    assert subjects.columns == [name]
    assert name in subjects.identifiers
    assert subjects.ids.tolist() == np.repeat(np.arange(200), 6).tolist()


@pytest.mark.parametrize("name", ["people_in_household", "years_as_customer", "subject"])
def test_an_amount_is_no_subject(name):
    table = patients().drop_duplicates("patient_id").assign(**{name: np.arange(200) % 12})
    owners = np.resize(["a@example.org", "b@example.org", "c@example.org"], 200)
    assert not Subjects.choose(table.assign(owner=owners), None, {}).columns


def test_too_few_people_get_a_message():
    with pytest.raises(ValueError, match="'patient_id' names 8"):
        TableModel().fit(patients()[:48])
    with pytest.warns(UserWarning, match="as constant: .'pay'"):
        Split.from_table(pd.DataFrame({"pay": np.arange(10) * 1.5}), None, Declared({}, (), ()), 0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 4, 5, 8, 12, 25, 63])
def test_no_table_of_people_gives_one_away(seed, tmp_path):
    made = people(seed)
    model = TableModel(seed=0).fit(made.table, max_steps=200, verbose=False)
    rows = model.sample(2000, seed=0)
    fields = [name for name in made.fields if name in rows]
    telling = [name for name in made.telling if name in rows]
    if telling or not made.telling:  # without their key, a few coarse fields are anybody's
        assert len(rows.merge(made.table[fields].drop_duplicates())) <= 20, made.story

    model.save(tmp_path / "people.kvae")
    text, numbers = stored(tmp_path / "people.kvae")
    for name in made.telling:
        if name in telling and isinstance(model.schema.column(name), Number):
            assert not numbers & set(model.schema.column(name).numbers(made.table[name]))
        else:
            assert name not in rows
        labels = [value for value in made.table[name].unique() if isinstance(value, str)]
        assert not any(label in text for label in labels)


def anonymised():
    random = np.random.default_rng(0)
    persons = np.repeat(np.arange(60), 8)
    fields = {"salary": random.integers(30_000, 99_999, 60), "birth": days(random, 60)}
    table = pd.DataFrame(fields).iloc[persons].reset_index(drop=True)
    return table.assign(bp=random.normal(120, 10, 480).round())


def test_copies_are_counted_where_the_subject_was_switched_off():
    model = TableModel(seed=0).fit(anonymised(), subject=False, max_steps=1, verbose=False)
    copied = model.sample(1000, seed=0).salary.isin(anonymised().salary).mean()
    assert copied > 0.9
    assert model.evaluate()["copied_fields"] >= copied - 0.03


def test_fit_and_summary_say_what_the_subject_is_and_how_to_overrule_it(tmp_path, capsys):
    with pytest.warns(UserWarning, match=r"share '\w+' and '\w+'.* of 60\..*subject=False"):
        model = TableModel(seed=0).fit(anonymised(), max_steps=1, verbose=False)
    model.save(tmp_path / "model.kvae")
    summary = TableModel.load(tmp_path / "model.kvae").summary()
    assert set(summary.loc["(subject)", "values"].split(" and ")) == {"salary", "birth"}
    assert "subject=False" in summary.loc["(to overrule)", "values"]
    assert summary.loc["salary", "values"].startswith("the subject, ")

    with pytest.warns(UserWarning, match="No subject was taken.*subject=COLUMN"):
        model.fit(STAFF, max_steps=1, verbose=False)
    assert model.summary().loc["(subject)", "values"].startswith("none")
    model.fit(VISITS, subject="card", max_steps=1)
    assert "Rows that share 'card'" in capsys.readouterr().err


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    """With a class of four rows, one of five that the hold-out splits, and four deaths."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": random.integers(20, 70, 300), "ward": np.resize([10, 20, 30], 300)}
    )
    table = table.assign(kind=random.choice(["card", "cash"], 300), died=0)
    split = split_of(table)
    table.loc[split.train.index[:4], ["kind", "died"]] = "fraud", 1
    table.loc[[*split.train.index[4:8], split.held.index[0]], "kind"] = "cheque"
    with pytest.warns(UserWarning) as said:
        model = TableModel(seed=0).fit(table, max_steps=1, verbose=False)
    path = tmp_path_factory.mktemp("rare") / "model.kvae"
    model.save(path)
    return TableModel.load(path), " ".join(str(warning.message) for warning in said)


def test_fit_and_summary_count_the_classes_that_were_left_out(rare):
    model, said = rare
    assert "2 classes (9 rows) of 'kind'; 1 class (4 rows) of 'died'" in said
    assert model.summary().loc["kind", "values"].endswith("2 classes (9 rows) left out")
    assert "fraud" not in said


@pytest.mark.parametrize(
    "given",
    [
        {"died": 1},
        {"died": [0, 1]},
        {"age": 500},
        {"age": -3},
        {"ward": 15},
        {"ward": (12, 18)},
        pd.DataFrame({"age": [30, 500]}),
    ],
)
def test_a_number_that_the_model_does_not_hold_cannot_be_asked_for(given, rare):
    with pytest.raises(ValueError, match=r"(cannot hold|has nothing in).*It has"):
        rare[0].sample(1, given)


def test_a_tables_own_extremes_can_be_asked_for():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"kg": random.normal(70, 3, 300), "pay": random.lognormal(10, 1, 300)})
    conditions = Conditions.from_given(table, split_of(table).schema)
    assert conditions.fixed["pay"].tolist() == table.pay.tolist()
