"""Encoding, decoding and sampling on tensors. The model and its SavedModel both run these."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from kvae import noise
from kvae.evaluation.importance import chunk_size


def encode(model: keras.Model, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
    return model.encoder.centre(model.encoder.batch(x, y))


def decode(model: keras.Model, z: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
    params = model.decoder.params(z, model.decoder.condition_features(y))
    return model.decoder.shaped(model.likelihood.mean(params))


def reconstruct(model: keras.Model, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
    return decode(model, encode(model, x, y), y)


def most_samples(model: keras.Model) -> int:
    """The largest n that `sample` takes: 2^30 values, and as many latents."""
    return 2**30 // max(model.likelihood.size, model.latent_dim)


def latents(model: keras.Model, n: Any, seed: tf.Tensor) -> tf.Tensor:
    return model.prior.sample(model.encoder.gaussian, n, noise.fold(seed, -1))


def sample(
    model: keras.Model, n: Any, y: tf.Tensor | None, seed: tf.Tensor, mean: bool
) -> tf.Tensor:
    """Draws z from the prior, then x from p(x|z) or, with `mean`, takes its mean."""
    z = latents(model, n, seed)

    def chunk(index: tf.Tensor, span: slice) -> tf.Tensor:
        params = model.decoder.params(
            z[span], model.decoder.condition_features(None if y is None else y[span])
        )
        if mean:
            return model.likelihood.mean(params)
        return model.likelihood.sample(params, noise.fold(seed, index))

    size = model.likelihood.size
    spec = tf.TensorSpec((None, size), model.likelihood.data_dtype)
    return model.decoder.shaped(in_chunks(chunk, n, chunk_size(size), spec))


def in_chunks(
    function: Callable[[tf.Tensor, slice], tf.Tensor], rows: Any, size: Any, spec: tf.TensorSpec
) -> tf.Tensor:
    """Joins `function(index, span)` over spans of `size` rows, inside the graph."""
    count = -(-rows // size)

    def body(index: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        result = function(index, slice(index * size, (index + 1) * size))
        return index + 1, results.write(index, tf.cast(result, spec.dtype))

    # One empty result at the end gives `concat` a shape when there are no rows.
    results = tf.TensorArray(spec.dtype, count + 1, infer_shape=False, element_shape=spec.shape)
    results = results.write(count, tf.zeros((0, *spec.shape[1:]), spec.dtype))
    _, results = tf.while_loop(lambda i, _: i < count, body, (0, results), parallel_iterations=2)
    return results.concat()
