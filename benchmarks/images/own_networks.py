"""The keras.io tutorial's networks, in its loop and in kvae. See docs/make-it-your-own.md."""

import argparse
import contextlib
from collections.abc import Callable
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from judging import digits, flat
from keras import layers
from sklearn.decomposition import PCA

import kvae
from kvae.networks import own_bodies

Reconstruct = Callable[[np.ndarray], np.ndarray]
BATCH = 128
ABLATIONS = {
    "as it is": contextlib.nullcontext(),
    "a head that starts small": mock.patch.object(own_bodies, "pass_through"),
    "a third of the gain": mock.patch.multiple(own_bodies, LINEAR_GAIN=1, SIGMOID_GAIN=4),
    "a wide start": mock.patch.object(own_bodies, "NARROW_START", 0.0),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--ablate", action="store_true", help="3 epochs on 10,000 digits, 16 latents")
parser.add_argument("--only", default="", help="run the rows whose names hold this text")
args = parser.parse_args()
x = digits("train")[0][..., None]
held_out = digits("test")[0][..., None]
latents = 2
epochs = 30
seeds = [0]
if args.ablate:
    held_out = x[-5000:]
    x = x[:10_000]
    latents = 16
    epochs = 3
    seeds = [0, 1, 2]


class Draw(keras.Layer):
    def call(self, mean: tf.Tensor, log_variance: tf.Tensor) -> tf.Tensor:
        return mean + tf.exp(log_variance / 2) * tf.random.normal(tf.shape(mean))


def encoder() -> keras.Model:
    images = keras.Input((28, 28, 1))
    hidden = layers.Conv2D(32, 3, 2, "same", activation="relu")(images)
    hidden = layers.Conv2D(64, 3, 2, "same", activation="relu")(hidden)
    hidden = layers.Dense(16, "relu")(layers.Flatten()(hidden))
    mean = layers.Dense(latents)(hidden)
    log_variance = layers.Dense(latents)(hidden)
    return keras.Model(images, [mean, log_variance, Draw()(mean, log_variance)])


def decoder(ending: str) -> keras.Model:
    """It ends in "features", or in one channel with the activation `ending`."""
    body = keras.Sequential([keras.Input((latents,)), layers.Dense(7 * 7 * 64, "relu")])
    body.add(layers.Reshape((7, 7, 64)))
    body.add(layers.Conv2DTranspose(64, 3, 2, "same", activation="relu"))
    body.add(layers.Conv2DTranspose(32, 3, 2, "same", activation="relu"))
    if ending != "features":
        body.add(layers.Conv2DTranspose(1, 3, 1, "same", activation=ending))
    return body


def in_plain_keras() -> Reconstruct:
    """The tutorial's loss: the cross-entropy summed over the pixels, plus the KL."""
    encode = encoder()
    decode = decoder("sigmoid")
    weights = encode.trainable_weights + decode.trainable_weights
    optimizer = keras.optimizers.Adam()

    @tf.function
    def step(batch: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            mean, log_variance, z = encode(batch)
            entropy = tf.reduce_sum(keras.losses.binary_crossentropy(batch, decode(z)), (1, 2))
            kl = tf.reduce_sum(mean**2 + tf.exp(log_variance) - 1 - log_variance, 1) / 2
            loss = tf.reduce_mean(entropy + kl)
        optimizer.apply(tape.gradient(loss, weights), weights)

    for batch in tf.data.Dataset.from_tensor_slices(x).shuffle(len(x)).batch(BATCH).repeat(epochs):
        step(batch)
    return lambda rows: decode.predict(encode.predict(rows, verbose=0)[0], verbose=0)


def in_kvae(ending: str) -> Reconstruct:
    bodies = {"encoder_body": encoder(), "decoder_body": decoder(ending)}
    model = kvae.VAE(latents, **bodies)
    model.fit(x, batch_size=BATCH, epochs=epochs, verbose=0)
    return model.reconstruct


def by_pca() -> Reconstruct:
    pca = PCA(latents, random_state=0).fit(flat(x))
    return lambda rows: pca.inverse_transform(pca.transform(flat(rows))).reshape(rows.shape)


def show(name: str, train: Callable[..., Reconstruct], *ending: str) -> None:
    if args.only not in name:
        return
    errors = []
    for seed in seeds:
        keras.utils.set_random_seed(seed)
        reconstruct = train(*ending)
        errors.append(np.square(reconstruct(held_out) - held_out).mean())
    print(f"{name}: squared error {np.mean(errors):.4f}", flush=True)


show("PCA", by_pca)
show("the tutorial's loop", in_plain_keras)
if args.ablate:
    show("kvae, features", in_kvae, "features")
    for name, change in ABLATIONS.items():
        with change:
            show(f"kvae, sigmoid, {name}", in_kvae, "sigmoid")
            show(f"kvae, linear, {name}", in_kvae, "linear")
else:
    show("kvae, defaults", in_kvae, "sigmoid")
