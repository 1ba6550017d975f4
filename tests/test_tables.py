"""One fitted `TableModel` does all its jobs, on a table whose structure is known."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

from kvae import noise
from kvae.tables import TableModel


def shop(rows, seed):
    random = np.random.default_rng(seed)
    kind = random.choice(["small", "large", "rare"], rows, p=[0.6, 0.37, 0.03])
    size = random.normal(np.where(kind == "large", 50, 20), 4)
    return pd.DataFrame(
        {
            "kind": pd.Categorical(kind),
            "size": size.round(1),
            "price": (1e6 * np.exp(size / 10 + random.normal(0, 0.1, rows))).round().astype(int),
            "refund": np.where(random.random(rows) < 0.8, 0, random.exponential(9, rows).round(2)),
            "heavy": size > 35,
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(99, size=rows), "D"),
        }
    )


TRAIN, NEW = shop(2000, 0), shop(400, 1)


@pytest.fixture(scope="module")
def model():
    table = TRAIN.assign(order_id=range(len(TRAIN)))
    table.loc[::20, "size"] = np.nan
    with pytest.warns(UserWarning, match=r"'order_id' \(identifier\)"):
        return TableModel(seed=0).fit(table, max_steps=700, verbose=False)


def test_it_shows_its_types(model):
    kinds = ["category", "number", "number", "number", "category", "date", "ignore"]
    assert model.types == dict(zip([*TRAIN, "order_id"], kinds, strict=True))


def test_scores_repeat_and_depend_on_the_row_alone(model):
    scores = model.anomaly_score(NEW)
    assert_series_equal(model.anomaly_score(NEW.iloc[:, ::-1].assign(more=1)), scores, rtol=0)
    assert_series_equal(model.anomaly_score(NEW[::-7]), scores[::-7], rtol=1e-4)
    assert model.anomaly_score(NEW[:0]).empty


@pytest.mark.parametrize(
    ("column", "value"), [("kind", "huge"), ("size", -500.0), ("refund", 1e9), ("heavy", True)]
)
def test_strange_rows_are_flagged_and_explained(column, value, model):
    rows = NEW[NEW.kind == "small"][:5].assign(**{column: value})
    assert (model.anomaly_score(rows) > model.threshold(0.05)).all()
    assert (model.explain(rows).idxmax(axis=1) == column).all()


def test_the_further_outside_the_range_the_stranger(model):
    rows = NEW.iloc[[0] * 4].assign(size=[100, 1e3, 1e4, 1e5])
    assert (np.diff(model.anomaly_score(rows)) > 0).all()


def test_the_threshold_keeps_its_false_alarm_rate(model):
    assert_allclose((model.anomaly_score(NEW) > model.threshold(0.1)).mean(), 0.1, atol=0.06)
    with pytest.raises(ValueError, match="takes 999 held-out rows"):
        model.threshold(0.001)


def test_impute_fills_gaps_well_and_touches_nothing_else(model):
    whole = NEW[:150].astype({"heavy": "boolean", "price": "Int64"}).assign(note=None)
    whole.index = [f"row {i % 9}" for i in range(len(whole))]
    gaps = np.random.default_rng(0).random(whole.shape) < 0.15
    table = whole.mask(gaps)
    filled = model.impute(table)
    assert_frame_equal(filled.mask(gaps), table)
    assert filled[list(NEW)].notna().all(axis=None)
    assert (filled["size"] - whole["size"])[gaps[:, 1]].abs().median() < 1.5
    assert (filled.heavy == whole.heavy)[gaps[:, 4]].mean() > 0.9
    assert_frame_equal(model.impute(table), filled)
    assert not model.impute(table, draw=True).equals(model.impute(table, draw=True, seed=1))


def test_samples_keep_dtypes_decimals_ranges_piles_and_rare_categories(model):
    rows = model.sample(4000, seed=0)
    assert_series_equal(rows.dtypes, TRAIN.dtypes)
    for name in ("size", "price", "refund", "day"):
        assert rows[name].between(TRAIN[name].min(), TRAIN[name].max()).all()
    assert (rows["size"] == rows["size"].round(1)).all()
    assert (rows.day == rows.day.dt.normalize()).all()
    assert_allclose((rows.refund == 0).mean(), (TRAIN.refund == 0).mean(), atol=0.025)
    assert_allclose((rows.kind == "rare").mean(), (TRAIN.kind == "rare").mean(), atol=0.01)
    assert rows["size"].corr(np.log(rows.price)) > 0.95
    assert_frame_equal(model.sample(4000, seed=0), rows)
    assert not model.sample(5).equals(model.sample(5))
    assert_series_equal(model.sample(0).dtypes, TRAIN.dtypes)


def test_given_values_steer_the_other_columns(model):
    rows = model.sample(200, given={"kind": "large"}, seed=0)
    assert (rows.kind == "large").all()
    assert_series_equal(rows.dtypes, TRAIN.dtypes)
    assert_allclose(rows["size"].median(), 50, atol=2)


def test_the_cells_of_a_column_hold_nearly_all_its_probability(model):
    vae = model.vae
    params = vae.decoder.params(vae.prior.sample(None, 200, noise.make_seed(0)))
    cells, _, own = next(vae.likelihood.split(params))
    levels = np.arange(max(cells.sizes), dtype="float32")[:, None, None] + np.zeros(cells.size, "f")
    mass = np.where(levels < cells.sizes, np.exp(cells.log_prob(own, levels)), 0).sum(0)
    assert mass.max() < 1.001
    assert mass.mean() > 0.95


def test_embeddings_and_evaluation(model):
    assert model.encode(NEW[5:9]).index.tolist() == [5, 6, 7, 8]
    found = model.evaluate(NEW)
    assert found["detector_auroc"] < 0.8
    assert 0.35 < found["nearest_is_training"] < 0.65
    shuffled = NEW.apply(lambda column: np.random.default_rng(len(column.name)).permutation(column))
    assert model.evaluate(shuffled)["log_likelihood"] < found["log_likelihood"] - 2


def test_save_load_and_export(model, tmp_path):
    model.save(tmp_path / "shop.kvae")
    loaded = TableModel.load(tmp_path / "shop.kvae")
    assert (loaded.types, loaded.threshold()) == (model.types, model.threshold())
    rows = model.sample(9, seed=3)
    assert_frame_equal(loaded.sample(9, seed=3), rows)
    loaded.export(tmp_path / "export")
    served = tf.saved_model.load(str(tmp_path / "export")).sample(9, 3)
    assert served["kind"].numpy().astype(str).tolist() == rows.kind.tolist()
    for name in ("size", "price", "refund", "heavy"):
        np.testing.assert_array_equal(served[name], rows[name], strict=True)
    assert (pd.to_datetime(served["day"].numpy(), unit="s") == rows.day).all()


def test_a_newer_file_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.kvae", "w") as archive:
        archive.writestr("table.json", json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="newer kvae"):
        TableModel.load(tmp_path / "new.kvae")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.anomaly_score(NEW.drop(columns="size")), r"lacks the columns \['size"),
        (lambda model: model.impute(NEW.assign(size="big")), "'size' holds finite numbers"),
        (lambda model: model.sample(3, given={"colour": "red"}), "no modelled column 'colour'"),
        (lambda model: model.sample(3, given={"kind": "huge"}), "cannot hold 'huge'"),
        (lambda model: model.sample(-1), "`n`"),
        (lambda model: model.sample(10**12), "`n`"),
        (lambda model: TableModel().fit(NEW[:3]), "at least 10 rows"),
    ],
)
def test_mistakes_are_named(call, cause, model):
    with pytest.raises(ValueError, match=cause):
        call(model)
