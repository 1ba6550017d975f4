"""Training with few labels, or none, as people give them."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import kvae
from kvae.conditions import Label
from kvae.labels import teacher
from kvae.labels.neighbours import guesses
from tests.helpers import assert_same_weights, photographs, small_ladder, small_vae

X, Y = datasets.make_blobs([150, 90, 60], 4, random_state=0, centers=8 * np.eye(3, 4))
X = X.astype("float32")
KNOWN = np.isin(np.arange(300), [np.flatnonzero(own == Y)[:2] for own in range(3)])
FEW, NAMES = np.where(KNOWN, Y, -1), np.array(["cat", "dog", "émeu"])
SLICES = tf.data.Dataset.from_tensor_slices


def trained(*data, condition="label", epochs=1, eager=True, **options):
    model = small_vae(condition=condition, eager=eager)
    pace = {"batch_size": 150, "shuffle": False, "verbose": 0}
    model.fit(*data, epochs=epochs, **pace | options)
    return model


@pytest.fixture(scope="module")
def plain():
    return trained(X, FEW)


def texts(gap):
    return [name if known else gap for name, known in zip(NAMES[Y].tolist(), KNOWN, strict=True)]


@pytest.mark.parametrize(
    "data",
    [
        lambda: (X, np.where(KNOWN, Y, np.nan)),
        lambda: (X, np.where(KNOWN, Y, None)),
        lambda: (X, np.ma.array(Y, mask=~KNOWN)),
        lambda: (X, pd.Series(Y, dtype="Int64").where(KNOWN)),
        lambda: (X, {"kind": FEW[:, None]}),
        lambda: (X, texts(None)),
        lambda: (X, texts(-1)),
        lambda: (X, np.ma.array(NAMES[Y], mask=~KNOWN)),
        lambda: (X, texts(np.nan)),
        lambda: (X, pd.Series(texts(None), dtype="string")),
        lambda: (X, pd.Series(texts(None), dtype="category")),
        lambda: [SLICES((X, np.where(KNOWN, Y, np.nan))).batch(150)],
        lambda: [SLICES((X, texts(""))).batch(150)],
    ],
)
def test_every_way_to_say_unknown_trains_alike(data, plain):
    assert_same_weights(trained(*data()), plain, 1e-6)


def test_two_labels_a_class_are_enough_and_names_are_kept(tmp_path):
    model = trained(X, texts(None), epochs=20, eager=False)
    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    assert_same_weights(loaded, model)
    assert_array_equal(loaded.condition.classes[loaded.predict_proba(X).argmax(1)], NAMES[Y])
    assert_allclose(np.exp(loaded._classifier.log_shares()), [0.5, 0.3, 0.2], atol=0.02)
    assert_array_equal(loaded.sample(3, 0, condition="dog"), model.sample(3, 0, condition=1))
    with pytest.raises(ValueError, match="no class 'fox'"):
        loaded.sample(3, condition="fox")
    loaded.fit(X[::2], epochs=5, verbose=0)  # more rows, and no labels
    assert_array_equal(loaded.predict_proba(X).argmax(1), Y)


def test_without_labels_it_clusters():
    model = trained(X, condition=Label(3), epochs=10)
    assert adjusted_rand_score(Y, model.predict_proba(X).argmax(1)) == 1


def test_labels_that_no_batch_holds_still_reach_the_step():
    order = np.argsort(KNOWN)
    model = trained(X[order], FEW[order], batch_size=20, steps_per_epoch=10)
    assert (model.predict_proba(X).argmax(1) == Y).mean() > 0.95


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    trained(X, FEW, checkpoint=tmp_path)
    assert_same_weights(trained(X, FEW, epochs=2, checkpoint=tmp_path), trained(X, FEW, epochs=2))


def test_every_method_works_without_a_label(plain):
    x = X[:6]
    assert plain.reconstruct(x).shape == plain.explain(x).shape == plain(x).shape == x.shape
    assert_allclose(plain.predict(x, verbose=0), plain.reconstruct(x), atol=1e-5)
    assert np.isfinite(plain.diagnose(x, 4).elbo)
    for needs_one in plain.decode, lambda z: kvae.evaluation.annealed_log_prob(plain, x):
        with pytest.raises(ValueError, match="needs a label for each row"):
            needs_one(plain.encode(x))


def test_a_ladder_takes_few_labels_too():
    x, model = photographs(24), small_ladder(eager=True, likelihood="pixels", condition="label")
    model.fit(x, ["=$a$", "b", None] * 8, verbose=0)
    assert np.isfinite([model.anomaly_score(x[:2]), model.log_prob(x[:2], 2)]).all()
    labels = kvae.plots.styles(model, x, 2).axes[0].get_xticklabels()
    assert [label.get_text() for label in labels] == ["data", "=$a$", "b"]


def test_a_model_with_every_label_needs_them_and_classifies_by_bayes(tmp_path):
    model = trained(X, Y, batch_size=30, epochs=30, eager=False)
    assert model._classifier is None
    with pytest.raises(ValueError, match="infer=True"):
        model.fit(X, FEW)
    each = np.stack([model.log_prob(X[:9], 4000, condition=own) for own in range(3)], 1)
    model.save(tmp_path / "m.keras")
    found = kvae.load(tmp_path / "m.keras").predict_proba(X[:9], 4000)
    assert_allclose(found, tf.nn.softmax(each + np.log([0.5, 0.3, 0.2])), atol=0.03)


@pytest.mark.parametrize(
    ("condition", "y", "message"),
    [
        ("label", np.full(300, -1), "No label is known"),
        ("label", np.full(300, -2), "Received: -2"),
        ("label", np.array(["a", 2] * 150, object), "all numbers or all texts"),
        (Label(3), ["a", "b"], "one label for each of the 300 rows"),
        (Label(3), ["a", "b"] * 150, "there are 2 names"),
        (Label(3), FEW.astype("uint8"), "cannot hold -1"),
        (Label(infer=False), FEW, "one is unknown"),
    ],
)
def test_labels_that_cannot_be_meant_are_refused(condition, y, message):
    with pytest.raises(ValueError, match=message):
        trained(X, y, condition=condition)


def test_doubtful_labels_are_warned_of():
    with pytest.warns(UserWarning, match="uint8 cannot hold -1"):
        small_vae(condition="label").adapt(X, FEW.astype("uint8"))
    with pytest.warns(UserWarning, match="No row has the label 3"):
        trained(X, FEW, condition=Label(4))


def test_guesses_follow_the_gaps_in_the_data():
    x, y = datasets.make_moons(600, noise=0.05, random_state=0)
    assert_array_equal(guesses(x, np.where(np.arange(600) < 6, y, -1), 2).argmax(1), y)


def test_guesses_follow_the_labels_where_there_are_no_gaps():
    x = np.random.default_rng(0).normal(size=(2000, 20))
    y = (x[:, 0] > 0).astype(int)
    assert (guesses(x, np.where(np.arange(2000) < 200, y, -1), 2).argmax(1) == y).mean() > 0.9


@pytest.mark.parametrize("rows", [1, 4, 5, 40])
@pytest.mark.parametrize("first", [-1, 0])
def test_guesses_from_next_to_nothing_are_probabilities(rows, first):
    found = guesses(X[:rows, :1].round(), np.r_[first, [-1] * (rows - 1)].astype(int), 3)
    assert_allclose(found.sum(1), 1, atol=1e-4)


def test_clusters_may_be_unequal():
    x, y = datasets.make_blobs([800, 150, 50], centers=5 * np.eye(3, 2), random_state=0)
    assert adjusted_rand_score(y, guesses(x, np.full(1000, -1), 3).argmax(1)) > 0.9


def test_the_label_and_not_the_latent_decides_the_class_of_a_draw():
    x, y = datasets.load_digits(return_X_y=True)
    model, asked = kvae.VAE(condition=Label(infer=True), seed=0), np.arange(300) % 3
    model.fit(x[y < 3], y[y < 3], epochs=8, verbose=0)
    drawn = model.sample_mean(300, 0, condition=asked)
    assert (model.predict_proba(drawn).argmax(1) == asked).mean() > 0.9


def test_a_text_that_comes_late_is_counted_under_its_own_name():
    model = small_vae(condition="label")
    model.adapt(SLICES((X, ["dog"] * 270 + ["cat"] * 30)).batch(50))
    assert_allclose(model.condition.shares(), [0.1, 0.9], atol=0.01)


def test_numbers_cannot_name_classes():
    with pytest.raises(ValueError, match="give `num_classes`"):
        Label(classes=[1, 2, 3])


@pytest.mark.parametrize("near", [0, 1])
def test_a_group_that_no_label_reaches_takes_the_nearest(near):
    x, y = datasets.make_blobs(
        [100] * 3,
        centers=[[0, 0], [20, 0], [26, 0]],
        cluster_std=0.5,
        shuffle=False,
        random_state=0,
    )
    labels = np.where((np.arange(300) % 100 < 5) & (y < 2), y == near, -1)
    assert_array_equal(guesses(x, labels, 2).argmax(1)[200:], near)


@pytest.mark.parametrize("most", [8, 40])
def test_a_small_memory_keeps_every_class_and_the_shares(most, monkeypatch):
    monkeypatch.setattr(teacher, "MAX_ROWS", most)
    y = np.r_[np.arange(20), [0] * 270, [-1] * 10]
    model = trained(X, y)
    assert_array_equal(model._classifier.teacher.targets.numpy()[:20].sum(0), 1)
    assert np.exp(model._classifier.log_shares()[0]) > 0.8


def test_copies_and_weights_count_in_the_shares():
    rows = np.r_[np.arange(300), np.flatnonzero(Y == 2).repeat(5)]
    for model in trained(X[rows], FEW[rows]), trained(X, FEW, sample_weight=np.bincount(rows)):
        assert_allclose(np.exp(model._classifier.log_shares()), [0.25, 0.15, 0.6], atol=0.01)


def test_labels_beyond_the_start_of_an_endless_dataset_are_missed_aloud():
    order = np.argsort(KNOWN)
    endless = SLICES((X[order], FEW[order])).batch(1).repeat()
    with pytest.warns(UserWarning, match="start of this endless dataset.*clusters"):
        trained(endless, condition=Label(3), steps_per_epoch=1)
