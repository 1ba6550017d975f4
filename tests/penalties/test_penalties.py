"""Terms in the loss that are written outside the package."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import kvae
from tests.helpers import ROOT, LinearGaussian, assert_same_weights, small_ladder, small_vae
from tests.penalties.outside import Anchor, Head, Spy, SquaredError

X = np.random.default_rng(0).normal(100, 3, size=(24, 4, 3)).astype("float32")
Y = np.arange(24) % 3


def logs_of(model, *data, **options):
    return model.evaluate(*data, verbose=0, return_dict=True, **options)


def test_it_is_added_to_the_loss_and_the_elbo_stays_the_bound():
    plain = LinearGaussian()
    penalised = LinearGaussian(penalties=[Anchor()])
    without = logs_of(plain.model, plain.x)
    logs = logs_of(penalised.model, plain.x)
    exact = np.square(plain.q_mean - 1).sum(1).mean()
    assert_allclose(logs["anchor"], exact, rtol=1e-5)
    assert_allclose(logs["elbo"], without["elbo"], rtol=1e-6)
    assert_allclose(logs["loss"], exact - without["elbo"], rtol=1e-5)
    assert_array_equal(penalised.model.elbo(plain.x), plain.model.elbo(plain.x))


def test_its_weights_take_the_gradient_of_the_weighted_mean():
    linear = LinearGaussian(penalties=[Anchor()])
    linear.model.compile(keras.optimizers.SGD(0.1), run_eagerly=True)
    weights = np.linspace(0, 2, 7)
    linear.model.train_on_batch(linear.x, sample_weight=weights)
    gradient = (2 * weights[:, None] * (1 - linear.q_mean)).mean(0)
    assert_allclose(linear.model.penalties[0].point.numpy(), 1 - 0.1 * gradient, rtol=1e-5)


def test_it_sees_the_data_in_its_shape_and_units_and_the_draw_that_was_decoded():
    model = small_vae(eager=True, penalties=[Spy()])
    model.fit(X, Y, batch_size=24, shuffle=False, verbose=0)
    assert Spy.training
    model.evaluate(X, Y, verbose=0)
    step = Spy.step
    assert not Spy.training
    assert_array_equal(step.x, X)
    assert_array_equal(step.y, Y)
    assert_allclose(step.q.mean(), model.encode(X), atol=1e-5)
    assert not np.allclose(step.z, step.q.mean(), atol=0.01)
    assert_allclose(step.mean, model.decode(step.z.numpy()), rtol=1e-5)


def test_a_gap_holds_the_reconstruction_and_so_costs_nothing():
    x = X.copy()
    x[::2, 1] = np.nan
    model = small_vae(eager=True, penalties=[SquaredError(), Spy()])
    model.fit(x, verbose=0)
    logs = logs_of(model, x)
    assert_array_equal(Spy.step.mask, ~np.isnan(x))
    exact = np.nansum(np.square(x - Spy.step.mean), (1, 2)).mean()
    assert_allclose(logs["squared_error"], exact, rtol=1e-4)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


@pytest.mark.parametrize(
    "y",
    [{"a": Y, "b": X[:, 0]}, pd.Series(Y / 2), np.eye(3)[Y]],
    ids=["a dict", "a Series", "one-hot"],
)
def test_y_comes_as_it_was_given(y):
    model = small_vae(eager=True, penalties=[Spy()])
    model.fit(X, y, batch_size=24, shuffle=False, verbose=0)
    expected = y if isinstance(y, dict) else np.asarray(y)
    tf.nest.map_structure(assert_allclose, Spy.step.y, expected)


def test_it_is_logged_validated_and_monitored_under_its_name():
    model = small_vae(eager=True, penalties=[Head(3, name="digit"), SquaredError()])
    stop = keras.callbacks.EarlyStopping("val_digit", min_delta=100)
    history = model.fit(X, Y, epochs=9, validation_data=(X, Y), callbacks=[stop], verbose=0)
    logs = history.history
    assert len(history.epoch) == 2
    for prefix in "", "val_":
        terms = logs[f"{prefix}digit"][0] + logs[f"{prefix}squared_error"][0]
        assert_allclose(logs[f"{prefix}loss"][0], terms - logs[f"{prefix}elbo"][0], rtol=1e-5)


def test_blocks_under_xla_give_what_eager_steps_give():
    def train(**options):
        model = small_vae(penalties=[Head(3), Anchor(), SquaredError()])
        model.compile(**options)
        model.fit(X, Y, batch_size=6, verbose=0)
        return model

    assert_same_weights(train(jit_compile=True), train(run_eagerly=True), 1e-4)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    def train(epochs, **options):
        model = small_vae(eager=True, penalties=[Head(3), Anchor()])
        model.fit(X, Y, batch_size=12, epochs=epochs, verbose=0, **options)
        return model

    train(1, checkpoint=tmp_path)
    assert_same_weights(train(2, checkpoint=tmp_path), train(2))
    with pytest.raises(ValueError, match="penalties"):
        small_vae(eager=True).fit(X, Y, batch_size=12, epochs=3, checkpoint=tmp_path, verbose=0)


def test_a_loaded_model_trains_on_as_the_saved_one_does(tmp_path):
    model = small_vae(eager=True, penalties=[Head(3, 2.0), Anchor()])
    model.fit(X, Y, verbose=0)
    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    assert loaded.penalties[0].weight == 2
    for each in model, loaded:
        each.fit(X, Y, verbose=0)
    assert_same_weights(model, loaded, 1e-6)
    model.export(tmp_path / "served")
    assert tf.saved_model.load(str(tmp_path / "served")).sample(2).shape == (2, 4, 3)


def test_weights_load_only_once_the_penalties_have_theirs(tmp_path):
    model = small_vae(eager=True, penalties=[Head(3)])
    model.fit(X, Y, verbose=0)
    model.save_weights(tmp_path / "m.weights.h5")
    other = small_vae(penalties=[Head(3)])
    other.build((None, 4, 3))
    with pytest.raises(ValueError, match=r"Call `adapt\(x, y\)` first"):
        other.load_weights(tmp_path / "m.weights.h5")
    other.adapt(X, Y)
    other.load_weights(tmp_path / "m.weights.h5")
    assert_same_weights(model.penalties[0], other.penalties[0])


def test_text_in_a_dict_leaves_its_numbers():
    model = small_vae(eager=True, penalties=[Spy()])
    model.fit(X, {"digit": Y, "file": Y.astype(str)}, shuffle=False, verbose=0)
    assert list(Spy.step.y) == ["digit"]
    assert_array_equal(Spy.step.y["digit"], Y)


@pytest.mark.parametrize(
    "parts",
    [
        {"objective": kvae.objectives.IWAE(3)},
        {"objective": kvae.objectives.ELBO(3)},
        {"prior": "flow", "posterior": "flow"},
        {"latents": kvae.latents.Tokens((3, 2))},
        {"condition": "label"},
        {"condition": "label", "unknown": True},
        {"ladder": True},
    ],
    ids=["iwae", "three draws", "flows", "tokens", "labels", "few labels", "ladder"],
)
def test_it_goes_with_any_other_part(parts):
    parts = dict(parts)
    y = np.where(np.arange(24) < 12, Y, -1) if parts.pop("unknown", False) else Y
    make = small_ladder if parts.pop("ladder", False) else small_vae
    x = np.tile(X, (1, 2, 3))[..., :8, None]
    model = make(eager=True, penalties=[SquaredError()], **parts)
    logs = model.fit(x, y, verbose=0).history
    assert logs["squared_error"][0] > 0.2 * x.var(0).sum()
    assert logs["loss"][0] > logs["squared_error"][0] - logs["elbo"][0] - 20


@pytest.mark.slow
def test_a_head_on_z_tells_digits_apart_and_survives_saving(tmp_path):
    mnist = np.load(ROOT / "examples/data/mnist.npz")
    model = kvae.VAE(penalties=[Head(10, weight=100)], seed=0)
    model.fit(mnist["x_train"][:20_000], mnist["y_train"][:20_000], epochs=4, verbose=0)
    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    logits = [m.penalties[0].dense(m.encode(mnist["x_test"])).numpy() for m in (model, loaded)]
    assert_array_equal(*logits)
    assert np.mean(logits[1].argmax(1) == mnist["y_test"]) >= 0.9


class BatchMean(kvae.penalties.Penalty):
    def call(self, step):
        return tf.reduce_mean(step.z)


class Column(kvae.penalties.Penalty):
    def call(self, step):
        return step.z[:, :1]


@pytest.mark.parametrize("penalty", [BatchMean, Column])
def test_anything_but_one_number_a_row_is_refused(penalty):
    with pytest.raises(ValueError, match="one number for each example"):
        small_vae(eager=True, penalties=[penalty()]).fit(X, verbose=0)


def test_a_penalty_that_misses_its_y_says_so():
    with pytest.raises(Exception, match=r"pass \(x, y\)"):
        small_vae(eager=True, penalties=[Head(3)]).fit(X, verbose=0)


@pytest.mark.parametrize("names", [["kl"], ["loss"], ["a", "a"], ["val_a"]])
def test_a_name_that_is_taken_is_refused(names):
    with pytest.raises(ValueError, match="its own `name=`"):
        kvae.VAE(penalties=[Anchor(name=name) for name in names])


@pytest.mark.parametrize("penalty", [Anchor, lambda step: 0, keras.layers.Dense(1)])
def test_only_penalties_are_taken(penalty):
    with pytest.raises(TypeError, match="instances of subclasses"):
        kvae.VAE(penalties=[penalty])


def test_an_objectives_extra_terms_are_logged():
    class Spread(kvae.objectives.ELBO):
        def __call__(self, q, *args, **kwargs):
            return super().__call__(q, *args, **kwargs) | {"spread": q.stddev()[:, 0]}

    linear = LinearGaussian(objective=Spread())
    assert_allclose(logs_of(linear.model, linear.x)["spread"], linear.q_scale[0], rtol=1e-4)
    logs = linear.model.fit(linear.x, validation_data=linear.x, verbose=0).history
    assert {"spread", "val_spread"} <= set(logs)
