"""One fitted `TableModel` does all its jobs, on a table whose structure is known."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

from kvae.base import noise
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


@pytest.mark.parametrize("sign", [1, -1])
def test_the_score_rises_and_stays_finite_up_to_the_largest_float(sign, model):
    sizes = sign * np.array([1e6, 1e8, 1e10, 1e11, 1e20, 1e39, 1e300, np.finfo(float).max])
    rows = NEW.iloc[[0] * len(sizes)].assign(size=sizes)
    scores = model.anomaly_score(rows)
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()
    assert (model.explain(rows).idxmax(axis=1) == "size").all()
    assert model.impute(rows.assign(refund=np.nan)).refund.between(0, TRAIN.refund.max()).all()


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


def test_given_takes_ranges_lists_gaps_and_frames(model):
    given = {"price": (2e7, None), "kind": ["rare", "large"], "day": ("2024-02-01", "2024-02-03")}
    rows = model.sample(300, given, 0)
    assert (rows.price >= 2e7).all()
    assert rows.kind.isin(["rare", "large"]).all()
    assert set(rows.day.dt.day) == {1, 2, 3}
    assert (rows["size"] > 28).mean() > 0.95
    assert set(model.sample(50, {"size": [19.5, 21.0]}, 0)["size"]) == {19.5, 21.0}
    assert model.sample(5, {"size": None}, 0).isna().sum().tolist() == [0, 5, 0, 0, 0, 0]
    frame = pd.DataFrame({"kind": ["large", None], "size": [np.nan, 18.0]}, ["a", "a"])
    rows = model.sample(200, frame, 0)
    assert (rows.kind[::2] == "large").all()
    assert (rows["size"][1::2] == 18).all()
    assert rows.heavy[::2].mean() > 0.9 > 0.1 > rows.heavy[1::2].mean()


def test_several_conditions_give_the_rows_that_filtering_would(model):
    every = model.sample(16_000, seed=0)
    kept = every[every.kind.isin(["small", "large"]) & (every["size"] >= 24)]
    rows = model.sample(2000, {"kind": ["small", "large"], "size": (24, None)}, 1)
    assert_allclose((rows.kind == "large").mean(), (kept.kind == "large").mean(), atol=0.08)


def test_gaps_are_drawn_only_when_asked_for(model):
    assert model.sample(500, seed=0).notna().all(axis=None)
    shares = model.sample(2000, seed=0, gaps=True).isna().mean()
    assert_allclose(shares, [0, 0.05, 0, 0, 0, 0], atol=0.02)


def test_a_column_of_mostly_zeros_is_filled_with_zeros_and_marked(model):
    table = NEW[:40].assign(refund=[np.nan, 1.0] * 20)
    filled = model.impute(table, mark=True)
    assert filled.refund.tolist() == [0, 1] * 20
    assert list(filled)[6:] == [f"{name}_imputed" for name in NEW]
    assert (filled.iloc[:, 6:].to_numpy() == table.isna().to_numpy()).all()
    with pytest.raises(ValueError, match="already has a column 'kind_imputed'"):
        model.impute(filled, mark=True)


def test_predictions_come_from_the_other_cells_alone(model):
    shares = model.predict_proba(NEW, "kind")
    assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert_frame_equal(model.predict_proba(NEW.drop(columns="kind"), "kind"), shares)
    assert ((shares["large"] > 0.5) == (NEW.kind == "large")).mean() > 0.99
    quantiles = model.predict_proba(NEW, "size")
    assert_allclose(NEW["size"].between(quantiles[0.05], quantiles[0.95]).mean(), 0.9, atol=0.08)
    assert (quantiles[0.95] - quantiles[0.05]).median() < 6
    assert list(model.predict_proba(NEW[:0], "kind")) == list(shares)


def test_an_explanation_says_what_was_expected(model):
    rows = NEW[NEW.kind == "small"][:3].assign(size=-500.0).set_axis(["a", "b", "a"])
    found = model.explain(rows, top=2)
    assert found.index.tolist() == list("aabbaa")
    assert found[::2][["column", "value"]].to_numpy().tolist() == [["size", -500]] * 3
    assert_allclose(found.expected[::2].tolist(), 10 * np.log(rows.price / 1e6), atol=2.5)
    assert model.explain(rows[:0], top=2).empty


def test_a_contradiction_is_stranger_than_a_rare_value(model):
    small, limit = NEW[NEW.kind == "small"][:100], model.threshold(0.02)
    assert (model.anomaly_score(small.assign(kind="rare")) > limit).mean() < 0.2
    assert (model.anomaly_score(small.assign(kind="large")) > limit).mean() > 0.9


def test_an_ignored_column_plays_no_part(model):
    scores = model.anomaly_score(NEW.drop(columns="size"), ignore=["size"])
    assert_series_equal(model.anomaly_score(NEW.assign(size=1e9), ignore="size"), scores)
    assert model.explain(NEW[:3], ignore=["size"])["size"].isna().all()
    assert model.threshold(0.5, NEW, ignore=["size"]) == np.sort(scores)[200]


def test_the_decoders_distribution_is_the_models_density(model):
    vae, seed = model.vae, noise.make_seed(0)
    x = model.schema.encode(
        NEW[:4].assign(size=[20, 1e3, np.nan, 30], kind=["huge", *["rare"] * 3])
    )
    z = vae.prior.sample(None, 4, seed)
    expected = vae._inference.infer(vae._inference.observe(x, None, seed)).log_likelihood(z)
    assert_allclose(vae.decoder(z).log_prob(x), expected, rtol=1e-5)
    assert np.isfinite(vae.decoder(z).log_prob(vae.sample(4, 0))).all()


def test_embeddings_and_evaluation(model):
    assert model.encode(NEW[5:9]).index.tolist() == [5, 6, 7, 8]
    found = model.evaluate(NEW)
    assert found["detector_auroc"] < 0.8
    assert 0.35 < found["nearest_is_training"] < 0.65
    assert (found.target, found["trained_on_synthetic"] > 0.95) == ("heavy", True)
    assert all(name in str(found) for name in found)
    assert next(iter(model.evaluate(NEW.assign(refund=3.0)).worst_columns)) == "refund"
    shuffled = NEW.apply(lambda column: np.random.default_rng(len(column.name)).permutation(column))
    assert model.evaluate(shuffled)["log_likelihood"] < found["log_likelihood"] - 2


def test_save_load_and_export(model, tmp_path):
    model.save(tmp_path / "shop.kvae")
    loaded = TableModel.load(tmp_path / "shop.kvae")
    assert (loaded.types, loaded.threshold()) == (model.types, model.threshold())
    assert loaded.evaluate() == model.evaluate()
    assert_series_equal(loaded.anomaly_score(NEW), model.anomaly_score(NEW))
    assert_frame_equal(*(m.impute(NEW[:9].assign(size=np.nan)) for m in (loaded, model)))
    assert loaded.evaluate(NEW)["nearest_is_training"] == model.evaluate()["nearest_is_training"]
    with zipfile.ZipFile(tmp_path / "shop.kvae") as file, np.load(file.open("arrays.npz")) as saved:
        assert max(len(array) for array in saved.values() if array.ndim > 1) <= 512
    rows = model.sample(9, seed=3)
    assert_frame_equal(loaded.sample(9, seed=3), rows)
    loaded.export(tmp_path / "export")
    exported = tf.saved_model.load(str(tmp_path / "export"))
    assert exported.threshold() == model.threshold()
    assert exported.threshold(0.25) == model.threshold(0.25)
    served = exported.sample(9, 3)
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
        (lambda model: model.impute(NEW.assign(size="big")), "'size': 'big' is not a number"),
        (lambda model: model.sample(3, given={"colour": "red"}), "no modelled column 'colour'"),
        (lambda model: model.sample(3, given={"kind": "huge"}), "cannot hold 'huge'"),
        (lambda model: model.sample(-1), "`n`"),
        (lambda model: model.sample(10**12), "`n`"),
        (lambda model: model.sample_chunks(10**12), "`n`"),
        (lambda model: model.sample_chunks(3, seed=-1), "`seed`"),
        (lambda model: model.sample_chunks(3, {"kind": "huge"}), "cannot hold 'huge'"),
        (lambda model: model.sample_chunks(3, {"kind": ["rare", "x"]}), "cannot hold 'x'"),
        (lambda model: model.sample_chunks(3, {"size": (900, 999)}), "nothing in the range"),
        (lambda model: model.sample_chunks(3, {"size": (1, 2, 3)}), r"is \(low, high\)"),
        (lambda model: model.sample_chunks(3, {"price": None}), "had none in training"),
        (lambda model: model.predict_proba(NEW, "colour"), "no modelled column 'colour'"),
        (lambda model: model.anomaly_score(NEW, ignore=["colour"]), "no modelled column"),
        (lambda model: model.threshold(ignore=["size"]), "Pass them as `table`"),
        (lambda model: model.evaluate(NEW.assign(size=3), target="size"), "two of its values"),
        (lambda model: TableModel().fit(NEW[:3]), "at least 10 rows"),
    ],
)
def test_mistakes_are_named(call, cause, model):
    with pytest.raises(ValueError, match=cause):
        call(model)
