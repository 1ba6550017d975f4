"""Keras's callbacks and schedules do what they do with any other model."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import assert_same_weights, small_vae

X = np.random.default_rng(0).normal(size=(24, 3)).astype("float32")


def logged_steps(folder, tag):
    return [event.step for event in EventAccumulator(str(folder)).Reload().Tensors(tag)]


def test_tensorboard_counts_batches_and_takes_a_bodys_summaries(tmp_path, monkeypatch):
    monkeypatch.setattr("kvae.base.xla.MIN_STEPS", 0)

    class Watched(keras.layers.Identity):
        def call(self, x):
            tf.summary.scalar("activity", tf.reduce_mean(x), step=7)
            return x

    board = keras.callbacks.TensorBoard(tmp_path, update_freq=2, write_graph=False)
    model = small_vae(encoder_body=Watched())
    model.fit(X, batch_size=4, epochs=2, callbacks=[board], verbose=0)
    assert logged_steps(tmp_path / "train", "batch_elbo") == [2, 4, 6, 8, 10, 12]
    assert logged_steps(tmp_path / "train", "epoch_elbo") == [0, 1]


def test_model_checkpoint_counts_batches(tmp_path):
    pattern = tmp_path / "{batch}.weights.h5"
    saver = keras.callbacks.ModelCheckpoint(pattern, save_freq=2, save_weights_only=True)
    small_vae(eager=True).fit(X, batch_size=4, callbacks=[saver], verbose=0)
    assert sorted(path.name[0] for path in tmp_path.iterdir()) == ["2", "4", "6"]


def test_terminate_on_nan_ends_the_run_in_good_order():
    model, untouched, ended = small_vae(2, True, keras.optimizers.SGD(1e20)), small_vae(), []
    untouched.adapt(X)
    end = keras.callbacks.LambdaCallback(on_train_end=ended.append)
    with pytest.warns(UserWarning, match="undone"):
        model.fit(X, None, 8, 3, 0, [keras.callbacks.TerminateOnNaN(), end])
    assert len(ended) == 1
    assert_same_weights(model, untouched)


def test_a_schedule_without_a_config_trains_and_resumes(tmp_path):
    class Halving(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.1 * 0.5 ** tf.cast(step, tf.float32)

    def run(folder, epochs):
        model = small_vae(eager=True, optimizer=keras.optimizers.Adam(Halving()))
        model.fit(X, epochs=epochs, verbose=0, checkpoint=folder)
        return model

    run(tmp_path, 1)
    assert_same_weights(run(tmp_path, 2), run(None, 2))


def test_a_run_resumes_with_the_same_callback_objects(tmp_path):
    model = small_vae(eager=True)
    callbacks = [keras.callbacks.ReduceLROnPlateau("loss", patience=1, min_delta=99)]
    for epochs in (2, 3):
        model.fit(X, epochs=epochs, callbacks=callbacks, verbose=0, checkpoint=tmp_path)
    assert int(model.optimizer.iterations) == 3
    assert float(model.optimizer.learning_rate) == pytest.approx(1e-5)
