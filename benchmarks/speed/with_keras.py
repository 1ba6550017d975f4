"""Hand-written Keras VAEs: one with kvae's networks, and one like that of the keras.io tutorial."""

import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import workload as w
from keras import layers

import kvae

TUTORIAL_LATENTS = 2
TUTORIAL_BATCH = 128
TUTORIAL_EPOCHS = 10
TUTORIAL_ELBO = w.FOLDER / "tutorial_elbo.txt"


def bodies(conv: bool) -> dict[str, keras.Model]:
    if conv:
        decoder = kvae.networks.ConvDecoder(image_shape=(28, 28))
        return {"encoder_body": kvae.networks.ConvEncoder(), "decoder_body": decoder}
    return {
        name: keras.Sequential([keras.layers.Dense(w.HIDDEN, "tanh") for _ in range(2)])
        for name in ("encoder_body", "decoder_body")
    }


class PlainVAE(keras.Model):
    """The encoder gives means and log-variances, and the decoder gives logits."""

    def __init__(
        self, encoder: list[keras.Layer], decoder: list[keras.Layer], x: np.ndarray
    ) -> None:
        super().__init__()
        self.encoder = keras.Sequential(encoder)
        self.decoder = keras.Sequential(decoder)
        self.losses_of(x[:1])
        self.compile("adam")

    def losses_of(self, x: tf.Tensor) -> tf.Tensor:
        mean, log_variance = tf.split(self.encoder(x), 2, -1)
        z = mean + tf.exp(log_variance / 2) * tf.random.normal(tf.shape(mean))
        pixels, logits = (tf.reshape(t, (-1, w.PIXELS)) for t in (x, self.decoder(z)))
        error = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(pixels, logits), -1)
        return error + 0.5 * tf.reduce_sum(mean**2 + tf.exp(log_variance) - 1 - log_variance, -1)

    def train_step(self, x: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(self.losses_of(x))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


def batches(x: np.ndarray) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(x).shuffle(10_000).batch(w.BATCH)


def epoch_seconds(model: keras.Model, x: Any, epochs: int = 2, **options: Any) -> w.Seconds:
    """Those of the last of some `epochs`, which leaves out what a `fit` does only once."""
    times: list[float] = []

    def note(*_: Any) -> None:
        times.append(time.perf_counter())

    clock = keras.callbacks.LambdaCallback(on_epoch_begin=note, on_epoch_end=note)
    model.fit(x, epochs=epochs, callbacks=[clock], verbose=0, **options)
    return w.Seconds(times[-1] - times[-2])


def train(rows: int, conv: bool = False) -> w.Work:
    x = w.digits(rows).reshape(-1, 28, 28) if conv else w.digits(rows)
    encoder, decoder = bodies(conv).values()
    heads = layers.Dense(2 * w.LATENTS), layers.Dense(1 if conv else w.PIXELS)
    model = PlainVAE([encoder, heads[0]], [decoder, heads[1]], x)
    dataset = batches(x)
    return lambda: epoch_seconds(model, dataset, shuffle=False)


def tutorial(rows: int) -> w.Work:
    """The layers' sizes are those of https://keras.io/examples/generative/vae/."""
    halving = {"kernel_size": 3, "strides": 2, "padding": "same", "activation": "relu"}
    encoder = [
        layers.Reshape((28, 28, 1)),
        layers.Conv2D(32, **halving),
        layers.Conv2D(64, **halving),
        layers.Flatten(),
        layers.Dense(16, "relu"),
        layers.Dense(2 * TUTORIAL_LATENTS),
    ]
    decoder = [
        layers.Dense(7 * 7 * 64, "relu"),
        layers.Reshape((7, 7, 64)),
        layers.Conv2DTranspose(64, **halving),
        layers.Conv2DTranspose(32, **halving),
        layers.Conv2DTranspose(1, 3, padding="same"),
    ]
    x = w.digits(rows)

    def work() -> w.Seconds:
        start = time.perf_counter()
        keras.utils.set_random_seed(0)
        model = PlainVAE(encoder, decoder, x)
        model.fit(x, batch_size=TUTORIAL_BATCH, epochs=TUTORIAL_EPOCHS, verbose=0)
        seconds = time.perf_counter() - start
        losses = map(model.losses_of, np.split(w.digits(part="x_test"), 20))
        TUTORIAL_ELBO.write_text(str(-np.mean(list(losses))))
        return w.Seconds(seconds)

    return work


if __name__ == "__main__":
    w.serve(globals())
