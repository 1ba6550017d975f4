"""The kinds of `kvae.VAE` that no peer has, and their matrix products."""

import functools
from typing import Any, NamedTuple

import numpy as np
import products
import tensorflow as tf
import with_keras
import workload as w

import kvae


class Kind(NamedTuple):
    options: dict[str, Any]
    x: np.ndarray
    batch_size: int


@functools.cache
def kind_of(name: str) -> Kind:
    random = np.random.default_rng(0)
    if name == "counts":
        counts = random.poisson(random.gamma(0.5, 4, (4096, 1000))).astype("float32")
        return Kind({"likelihood": "counts"}, counts, 128)
    if name == "signals":
        walks = random.normal(size=(4096, 512)).cumsum(1).astype("float32")
        return Kind({"encoder_body": "conv", "decoder_body": "conv"}, walks, 128)
    if name == "ladder":
        return Kind({"latents": "ladder", "likelihood": "pixels"}, w.squares(1024, 32), 16)
    return Kind({"latents": "single" if name == "photographs" else name}, w.squares(1024, 64), 32)


@functools.cache
def fitted(name: str, eager: bool = False) -> kvae.VAE:
    options, x, batch_size = kind_of(name)
    model = kvae.VAE(seed=0, **options)
    model.compile(run_eagerly=eager)
    model.fit(x[: 8 * batch_size], batch_size=batch_size, verbose=0)
    if name in ("grid", "tokens"):
        model.fit_prior(x[:128], max_steps=1, verbose=False)
    return model


@functools.cache
def exported(name: str) -> Any:
    fitted(name).export(w.FOLDER / name)
    return tf.saved_model.load(w.FOLDER / name)


def train(steps: int, name: str, count: bool = False) -> w.Work:
    options, x, batch_size = kind_of(name)
    if count:
        model = fitted(name, eager=True)
        return products.of(lambda: model.train_step(tf.constant(x[:batch_size])), steps)
    model = kvae.VAE(seed=0, **options)
    x = np.resize(x, (steps * batch_size, *x.shape[1:]))
    return lambda: with_keras.epoch_seconds(model, x, 1, batch_size=batch_size)


def use(rows: int, name: str, method: str, through: str) -> w.Work:
    def call(model: Any, rows: int) -> w.Work:
        given = rows if method == "sample" else kind_of(name).x[:rows].astype("float32")
        return lambda: getattr(model, method)(given)

    if through == "products":
        return products.of(call(fitted(name, eager=True), 1), rows)
    return call(fitted(name) if through == "Python" else exported(name), rows)


if __name__ == "__main__":
    w.serve(globals())
