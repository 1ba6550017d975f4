"""The weights that a `fit` ends on are those that it trained."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import kvae
from kvae.training import adam
from tests.helpers import assert_same_weights, small_ladder, small_vae

X = np.random.default_rng(0).normal(size=(24, 3)).astype("float32")
AVERAGING = {
    "ladder": lambda: small_ladder(eager=True),
    "ema": lambda: small_vae(eager=True, optimizer=keras.optimizers.Adam(use_ema=True)),
}


def shift(model):
    for weight in model.trainable_weights:
        weight.assign_add(np.full(weight.shape, 0.25))
    return [weight.numpy() for weight in model.trainable_weights]


@pytest.mark.parametrize("kind", AVERAGING)
@pytest.mark.parametrize("hook", [None, "on_train_begin", "on_epoch_begin", "on_epoch_end"])
def test_an_average_restarts_when_the_weights_are_set_from_outside(kind, hook):
    model = AVERAGING[kind]()
    model.fit(X, verbose=0)
    model.optimizer.iterations.assign(5000)  # so that the average has a long memory
    model.optimizer.learning_rate = 0.0
    given = [] if hook else shift(model)
    hooks = {hook: lambda *_: given.extend(shift(model))} if hook else {}
    model.fit(X, verbose=0, callbacks=[keras.callbacks.LambdaCallback(**hooks)])
    for weight, value in zip(model.trainable_weights, given, strict=True):
        assert_allclose(weight, value, atol=1e-6)


def test_a_ladders_restarted_average_keeps_up_with_a_short_fit():
    model, last = small_ladder(eager=True), []
    model.fit(X, verbose=0)
    model.optimizer.iterations.assign(5000)
    shift(model)
    note = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: last.extend(model.get_weights()))
    model.fit(X, batch_size=12, verbose=0, callbacks=[note])
    for weight, value in zip(model.get_weights(), last, strict=True):
        assert_allclose(weight, value, atol=1e-6)


@pytest.mark.parametrize("kind", AVERAGING)
def test_a_layer_that_a_callback_freezes_keeps_its_weights(kind):
    model, held = AVERAGING[kind](), []

    def freeze(epoch, _):
        if epoch == 1:
            frozen, model.encoder.trainable = model.trainable_weights, False
            held.extend((weight, weight.numpy()) for weight in frozen if not weight.trainable)

    model.fit(X, None, 8, 3, 0, [keras.callbacks.LambdaCallback(on_epoch_begin=freeze)])
    assert held
    for weight, value in held:
        assert_allclose(weight, value, atol=1e-6)


@pytest.mark.parametrize("swaps", [False, True])
def test_a_resumed_run_has_the_average_of_an_unbroken_one(swaps, tmp_path):
    def run(folder, stop_after=None):
        model = AVERAGING["ema"]()

        def at_end(epoch, _):
            model.stop_training = epoch == stop_after
            if epoch == 0 and not swaps:
                shift(model)

        callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=at_end)]
        callbacks += [keras.callbacks.SwapEMAWeights(swap_on_epoch=True)] * swaps
        model.fit(X, None, 8, 3, 0, callbacks, checkpoint=tmp_path / folder)
        return model

    run("broken", stop_after=0)
    for ours, theirs in zip(run("broken").weights, run("whole").weights, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


def test_single_steps_count_in_the_average():
    stepped, fitted = AVERAGING["ema"](), AVERAGING["ema"]()
    for _ in range(3):
        stepped.train_on_batch(X)
    stepped.fit(X, shuffle=False, verbose=0)
    fitted.fit(X, epochs=4, shuffle=False, verbose=0)
    assert_same_weights(stepped, fitted)


def test_an_epoch_with_an_infinite_loss_is_undone_though_a_callback_raises_first():
    model, untouched = small_vae(eager=True), small_vae()
    untouched.adapt(X)
    model.adapt(X)
    model.decoder.trainable_weights[0].regularizer = lambda _: tf.constant(np.inf)
    with pytest.raises(RuntimeError, match="NaN or Inf"):
        model.fit(X, None, 8, 3, 0, [keras.callbacks.TerminateOnNaN(raise_error=True)])
    assert_same_weights(model, untouched)


def test_an_error_from_a_callback_leaves_finite_weights():
    model, untouched = small_vae(2, True, keras.optimizers.SGD(1e20)), small_vae()
    untouched.adapt(X)
    with pytest.raises(RuntimeError, match="NaN or Inf"):
        model.fit(X, None, 8, 3, 0, [keras.callbacks.TerminateOnNaN(raise_error=True)])
    assert_same_weights(model, untouched)


def test_hdf5_is_refused_before_the_first_step(tmp_path):
    model = small_vae()
    with pytest.raises(ValueError, match=r"HDF5.*\.keras"):
        model.fit(X, verbose=0, callbacks=[keras.callbacks.ModelCheckpoint(tmp_path / "m.h5")])
    assert int(model.optimizer.iterations) == 0
    with pytest.raises(ValueError, match="HDF5"):
        model.save(tmp_path / "m.h5")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight_decay": 0.1, "global_clipnorm": 0.5, "beta_2": 0.9, "use_ema": True},
        {"learning_rate": keras.optimizers.schedules.CosineDecay(np.float64(0.1), 9)},
        {"beta_1": tf.Variable(0.8)},
    ],
)
def test_the_fused_update_is_keras_adam(options):
    weights = [kvae.priors.NormalPrior().add_weight((3, 2), "ones") for _ in range(2)]
    fused, plain = (keras.optimizers.Adam(**{"learning_rate": 0.1} | options) for _ in range(2))
    adam.fuse(fused)
    fused.update_step = None  # which would fail if Keras's own update ran
    for gradient in np.random.default_rng(0).normal(size=(5, 3, 2)).astype("float32"):
        for optimizer, weight in zip((fused, plain), weights, strict=True):
            optimizer.apply([tf.constant(gradient)], [weight])
    for ours, theirs in [weights, *zip(fused.variables, plain.variables, strict=True)]:
        assert_allclose(ours, theirs, rtol=1e-4)
