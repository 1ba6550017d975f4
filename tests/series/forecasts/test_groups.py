"""A synthetic log makes up its groups."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kvae.series import SeriesModel
from tests.series.helpers import fitted


def ward(count, days=60):
    """The patients' own values, and their log."""
    random = np.random.default_rng(count)
    heights = random.normal(172, 9, count).round()
    people = pd.DataFrame(
        {
            "patient": [f"synthetic {n}" for n in range(count)],
            "height": heights.astype(int),
            "weight": heights - 100 + random.normal(0, 4, count),
            "balance": random.normal(0, 500, count),
            "pulse": random.uniform(5, 900, count),
            "town": pd.Categorical([f"town {min(n, 3)}" for n in range(count)]),
        }
    )
    log = people.loc[people.index.repeat(days)].reset_index(drop=True)
    log["day"] = np.tile(pd.date_range("2024", periods=days), count)
    log[["weight", "balance"]] += random.normal(0, 0.2, (len(log), 2))
    log["pulse"] *= random.lognormal(0, 0.5, len(log))
    log["dose"] = np.tile(np.where(np.arange(days) % 7 < 2, 20.5, 10.5), count)
    log["mood"] = random.choice(["well", "tired"], len(log))
    log["drug"] = np.where((log.index < days) & (log.index % 4 == 0), "warfarin", "none")
    log["psa"] = np.where(log.index < days, random.normal(41, 0.1, len(log)), np.nan)
    log["steps"] = 7_654_321 + random.integers(1, 99, len(log)).cumsum()
    return people, log


@pytest.fixture(scope="module", params=[1, 2, 40])
def case(request):
    people, log = ward(request.param)
    return people, fitted(log, "day", group="patient", max_steps=5)


def test_names_and_levels_are_no_real_groups(case):
    people, model = case
    made = pd.concat({seed: model.sample(20, seed) for seed in range(8)}, names=["seed", "row"])
    assert made.patient.nunique() == len(people)
    assert not set(made.patient) & set(people.patient)
    by_patient = made.groupby(["seed", "patient"])
    means = by_patient.mean(numeric_only=True)
    assert (by_patient.height.nunique() == 1).all()
    assert (by_patient.dose.std() > 1).all()  # which never leaves its weekly profile
    assert by_patient.weight.std().median() == pytest.approx(0.2, rel=0.5)
    assert means.weight.between(35, 130).all()
    assert abs(means.psa - 41).min() > 1  # which one patient alone has
    assert made.steps.max() < 5000
    near = {
        name: abs(means[name].to_numpy()[:, None] - people[name].to_numpy()) < 1
        for name in ("height", "weight", "balance")
    }
    if len(people) < 5:
        assert not np.any(list(near.values()))
    else:
        assert np.all(list(near.values()), 0).sum() <= 1
        assert_allclose(means.weight.mean(), people.weight.mean(), rtol=0.03)
        assert_allclose(means.weight.std(), people.weight.std(), rtol=0.2)
        assert means.weight.corr(means.height) > 0.7


def test_a_label_that_tells_of_few_groups_is_not_drawn(case, tmp_path):
    people, model = case
    model.save(tmp_path / "m.kvae")
    made = SeriesModel.load(tmp_path / "m.kvae").sample(60, seed=0)
    pd.testing.assert_frame_equal(made, model.sample(60, seed=0))
    assert set(made.mood) == {"well", "tired"}
    assert set(made.town) - {"other"} == ({"town 3"} if len(people) > 5 else set())
    assert "town 0" not in repr(made.town.dtype)
    assert ("warfarin" in set(made.drug)) == (len(people) == 1)


def test_a_real_group_is_drawn_when_it_is_asked_for(case):
    people, model = case
    person = people.iloc[-1]
    made = model.sample(30, seed=0, group=person.patient)
    assert (len(made), set(made.patient), set(made.height)) == (
        30,
        {person.patient},
        {person.height},
    )
    assert made.weight.mean() == pytest.approx(person.weight, abs=0.3)
    with pytest.raises(ValueError, match="knows no 'patient' = 'Zoe'"):
        model.sample(3, group="Zoe")


def test_numbered_groups_of_labels_alone_get_numbers():
    log = pd.DataFrame(
        {"unit": [1, 2] * 40, "on": np.arange(80) % 7 < 3, "site": [True, False] * 40}
    )
    made = fitted(log, group="unit", max_steps=1).sample(5, seed=0)
    assert set(made.unit) == {-1, -2}
    assert (made.on.dtype, made.site.isna().all()) == (bool, True)
