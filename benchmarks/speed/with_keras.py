"""kvae through its public interface, and a hand-written Keras VAE with the same networks."""

import functools
import resource
import tempfile
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import workload as w

import kvae


def bodies(conv: bool) -> dict[str, keras.Model]:
    if conv:
        decoder = kvae.networks.ConvDecoder(image_shape=(28, 28))
        return {"encoder_body": kvae.networks.ConvEncoder(), "decoder_body": decoder}
    return {
        name: keras.Sequential([keras.layers.Dense(w.HIDDEN, "tanh") for _ in range(2)])
        for name in ("encoder_body", "decoder_body")
    }


def kvae_model(conv: bool = False) -> kvae.VAE:
    return kvae.VAE(w.LATENTS, likelihood="bernoulli", seed=0, **bodies(conv))


def single_steps(model: kvae.VAE) -> kvae.VAE:
    """As under a callback that listens to every batch."""
    model.compile(steps_per_execution=1)
    return model


class PlainVAE(keras.Model):
    """A VAE as tutorials write it."""

    def __init__(self, conv: bool) -> None:
        super().__init__()
        encoder, decoder = bodies(conv).values()
        self.encoder = keras.Sequential([encoder, keras.layers.Dense(2 * w.LATENTS)])
        self.decoder = keras.Sequential([decoder, keras.layers.Dense(1 if conv else w.PIXELS)])
        self.elbo = keras.metrics.Mean(name="elbo")
        self.encoder(tf.zeros((1, 28, 28) if conv else (1, w.PIXELS)))
        self.decoder(tf.zeros((1, w.LATENTS)))

    def train_step(self, x: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            mean, log_variance = tf.split(self.encoder(x), 2, -1)
            z = mean + tf.exp(log_variance / 2) * tf.random.normal(tf.shape(mean))
            pixels, logits = (tf.reshape(t, (-1, w.PIXELS)) for t in (x, self.decoder(z)))
            error = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(pixels, logits), -1)
            kl = 0.5 * tf.reduce_sum(mean**2 + tf.exp(log_variance) - 1 - log_variance, -1)
            loss = tf.reduce_mean(error + kl)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        self.elbo.update_state(-loss)
        return {"elbo": self.elbo.result()}


def plain_model(conv: bool = False, **options: Any) -> keras.Model:
    model = PlainVAE(conv)
    model.compile("adam", **options)
    return model


def train(model: keras.Model, conv: bool = False, dataset: bool = False) -> dict[str, Any]:
    x = w.digits()[: w.CONV_ROWS].reshape(-1, 28, 28) if conv else w.digits()
    data: dict[str, Any] = {"x": x, "batch_size": w.BATCH}
    if dataset:
        data = {"x": tf.data.Dataset.from_tensor_slices(x).shuffle(10_000).batch(w.BATCH)}
    ends = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    history = model.fit(**data, epochs=1 + w.REPEATS, callbacks=[clock], verbose=0)
    return {"seconds": np.diff(ends).tolist(), "elbo": history.history["elbo"][-1]}


def dropout(layer: type[keras.Layer], jit_compile: bool | str = True) -> dict[str, Any]:
    """Trains on narrow rows, where drawing the noise is much of a step."""
    kvae.networks.mlp.Dropout = layer
    bodies = {k: kvae.networks.MLP(128, dropout=0.1) for k in ("encoder_body", "decoder_body")}
    model = kvae.VAE(16, objective="iwae", seed=0, **bodies)
    model.compile(jit_compile=jit_compile)
    x = np.random.default_rng(0).normal(size=(6000, 16))
    return w.timed(lambda: model.fit(x, batch_size=w.BATCH, verbose=0))


def briefly_trained() -> tuple[kvae.VAE, np.ndarray]:
    model, x = kvae_model(), w.digits()[:6000].copy()
    model.fit(x, batch_size=w.BATCH, verbose=0)
    return model, x[: w.SCORED_ROWS]


def log_prob(times: int = 1, repeats: int = w.REPEATS) -> dict[str, Any]:
    model, x = briefly_trained()
    return with_memory(w.timed(lambda: model.log_prob(x, times * w.DRAWS, verbose=False), repeats))


def sample() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        briefly_trained()[0].export(folder)
        loaded = tf.saved_model.load(folder)
    return w.timed(lambda: loaded.sample(w.SAMPLES).numpy(), 20)


def stream(times: int) -> dict[str, Any]:
    """Trains on a stream of unknown length, `times` as long as MNIST."""
    batches = tf.data.Dataset.from_tensor_slices(w.digits()[:6000].copy()).batch(w.BATCH)
    batches = batches.repeat(10 * times).filter(lambda _: True)
    model = kvae_model()
    return with_memory(w.timed(lambda: model.fit(batches, verbose=0), max(1, w.REPEATS // times)))


def with_memory(result: dict[str, Any]) -> dict[str, Any]:
    return {**result, "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}


if __name__ == "__main__":
    w.serve(
        {
            "train": lambda: train(kvae_model()),
            "train_dataset": lambda: train(kvae_model(), dataset=True),
            "train_plain": lambda: train(plain_model()),
            "conv": lambda: train(kvae_model(True), True),
            "conv_plain": lambda: train(plain_model(True), True),
            "conv_plain_xla": lambda: train(plain_model(True, jit_compile=True), True),
            "dropout": lambda: dropout(kvae.networks.mlp.Dropout),
            "dropout_keras": lambda: dropout(keras.layers.Dropout),
            "dropout_auto": lambda: dropout(kvae.networks.mlp.Dropout, "auto"),
            "dropout_keras_auto": lambda: dropout(keras.layers.Dropout, "auto"),
            "train_single_steps": lambda: train(single_steps(kvae_model())),
            "log_prob": log_prob,
            "log_prob_10x": functools.partial(log_prob, 10, 1),
            "sample": sample,
            "stream": functools.partial(stream, 1),
            "stream_10x": functools.partial(stream, 10),
        }
    )
