"""The default networks on 8 numbers, as a tutorial would train them: `plain_script.py X`."""

import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def network(inputs: int, outputs: int) -> keras.Model:
    first = keras.Input((inputs,))
    hidden = layers.Dense(256)(first)
    for _ in range(2):
        change = layers.Dense(256, "silu")(layers.LayerNormalization()(hidden))
        hidden = hidden + layers.Dense(256)(change)
    return keras.Model(first, layers.Dense(2 * outputs)(hidden))


class VAE(keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder, self.built = network(8, 16), network(16, 8), True

    def train_step(self, x: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            mean, log_variance = tf.split(self.encoder(x), 2, -1)
            z = mean + tf.exp(log_variance / 2) * tf.random.normal(tf.shape(mean))
            loc, log_scale = tf.split(self.decoder(z), 2, -1)
            error = tf.reduce_sum(((x - loc) / tf.exp(log_scale)) ** 2 / 2 + log_scale, -1)
            kl = tf.reduce_sum(mean**2 + tf.exp(log_variance) - 1 - log_variance, -1) / 2
            loss = tf.reduce_mean(error + kl)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


x = np.load(sys.argv[1])
model = VAE()
model.compile("adam")
model.fit(x, epochs=2, verbose=0)
loc, log_scale = tf.split(model.decoder(tf.random.normal((16, 16))), 2, -1)
(loc + tf.exp(log_scale) * tf.random.normal(loc.shape)).numpy()
