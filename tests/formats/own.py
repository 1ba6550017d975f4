"""Runs with parts of a user's own, which files of every version stand for. Do not change these."""

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

import kvae
from kvae.tables import TableModel
from tests.formats.uses import TABLE

X = (np.arange(60, dtype="float32") ** 2 % 17).reshape(20, 3) / 4
Y = np.arange(20) % 3


@keras.saving.register_keras_serializable("own")
class Laplace(kvae.likelihoods.Likelihood):
    """Its scale is a weight that it trains itself."""

    def build(self, *args, **kwargs):
        super().build(*args, **kwargs)
        self.log_scale = self.add_weight((self.size,), "zeros", name="log_scale")

    def heads(self):
        return {"loc": self.size}

    def features(self, params):
        return tfd.Laplace(params["loc"], tf.exp(self.log_scale))


@keras.saving.register_keras_serializable("own")
class HalfKL(kvae.objectives.Objective):
    def __call__(self, q, prior, log_likelihood, seed, step=None):
        z = q.mean()[None]
        reconstruction, kl = log_likelihood(z)[0], (q.log_prob(z) - prior.log_prob(z))[0]
        terms = {"elbo": reconstruction - kl, "reconstruction": reconstruction, "kl": kl}
        return {"loss": kl / 2 - reconstruction, **terms}


def _user_body():
    first = keras.layers.Dense(4, kernel_initializer=keras.initializers.GlorotUniform(1))
    return keras.Sequential([first, keras.layers.BatchNormalization()])


RUNS = {
    "mixture": lambda: {"prior": kvae.priors.MixturePrior(3), "condition": "label"},
    "flows": lambda: {
        "prior": kvae.priors.FlowPrior(2, 4),
        "posterior": kvae.posteriors.FlowPosterior(2, 4),
        "objective": kvae.objectives.ELBO(beta=2, warmup_steps=9),
    },
    "vamp": lambda: {
        "prior": kvae.priors.VampPrior(3),
        "objective": HalfKL(),
        "encoder_body": _user_body(),
    },
}


def make(name):
    bodies = {
        "encoder_body": kvae.networks.MLP(4, 1),
        "decoder_body": kvae.networks.MLP(4, 1, dropout=0.25),
    }
    model = kvae.VAE(2, likelihood=Laplace(), seed=0, **{**bodies, **RUNS[name]()})
    model.compile(keras.optimizers.Adam(0.01, use_ema=True), run_eagerly=True)
    return model


def train(name, checkpoint, epochs, stop_after=None):
    """The "flows" run reads a dataset. `stop_after` interrupts the run after that many epochs."""

    def interrupt(epoch, logs):
        if epoch == stop_after:
            raise KeyboardInterrupt

    model = make(name)
    callbacks = [
        keras.callbacks.ReduceLROnPlateau("loss", patience=1, min_delta=99),
        keras.callbacks.EarlyStopping("loss", patience=5, restore_best_weights=True),
        keras.callbacks.LambdaCallback(on_epoch_begin=interrupt),
    ]
    data = {"x": X, "y": Y, "batch_size": 10}
    if name == "flows":
        data = {"x": tf.data.Dataset.from_tensor_slices(X).batch(10)}
    model.fit(**data, epochs=epochs, verbose=0, callbacks=callbacks, checkpoint=checkpoint)
    return model


def of_run(model):
    weights = [w for w in model.weights if w.name != "strength"]  # which came with format 4
    return {
        "loss": model.history.history["loss"],
        "weights": np.concatenate([*map(np.ravel, weights)]),
    }


def fit_table(checkpoint):
    return TableModel(seed=0).fit(TABLE, max_steps=200, verbose=False, checkpoint=checkpoint)
