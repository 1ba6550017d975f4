"""Drawing new examples.

An exact draw is z ~ p(z) and then x ~ p(x|z). The usual one looks more like the data: its z comes
from where the data's codes lie, and an image gets none of the noise of p(x|z), which is speckle.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf

from kvae.base import noise, spans
from kvae.core.inference import Inference
from kvae.likelihoods.base import Params
from kvae.priors import Prior

Flag: TypeAlias = bool | tf.Tensor  # a tensor in a SavedModel, whose caller decides


def draw_latents(
    inference: Inference,
    n: tf.Tensor,
    y: tf.Tensor | None,
    seed: tf.Tensor,
    temperature: tf.Tensor | None,
    exact: Flag,
) -> tf.Tensor:
    """[n, J] or [n, *places, J], given n known conditions or none."""
    grid = inference.encoder.places_of_latents(inference.sides_of_draws)

    def draw(prior: Prior) -> tf.Tensor:
        given = prior.given(y, inference.decoder.condition_features)
        count = n if prior.picture_sides else n * math.prod(grid)
        z = given.sample(inference.encoder.gaussian, count, noise.fold(seed, -1), temperature)
        return tf.reshape(z, [n, *grid, inference.latent_dim])

    if inference.prior_of_draws is inference.prior:
        return draw(inference.prior)
    return _either(exact, lambda: draw(inference.prior), lambda: draw(inference.prior_of_draws))


def generate(
    inference: Inference,
    z: tf.Tensor,
    y: tf.Tensor | None,
    seed: tf.Tensor,
    chunk_size: int,
    mean: bool,
    exact: Flag,
) -> tf.Tensor:
    """An example for each of `z` [n, J], a chunk at a time."""
    likelihood = inference.likelihood
    sides = inference.sides_of_draws

    def chunk(index: tf.Tensor, span: slice) -> tf.Tensor:
        params = spans.padded(inference.decoder.params_for, z[span], None if y is None else y[span])
        params = inference.decoder.cut_to(params, sides)
        if mean:
            return likelihood.mean(params)

        def noisy() -> tf.Tensor:
            return likelihood.sample(params, noise.fold(seed, index))

        if not draws_pictures(inference):
            return noisy()
        return _either(exact, noisy, lambda: picture(inference, params))

    spec = tf.TensorSpec((None, *sides, likelihood.size), likelihood.data_dtype)
    flat = spans.in_chunks(chunk, tf.shape(z)[0], chunk_size, spec)
    return inference.decoder.shaped(flat)


def draws_pictures(inference: Inference) -> bool:
    return inference.encoder.data_kind == "image"


def picture(inference: Inference, params: Params) -> tf.Tensor:
    """The means of p(x|z), with the data's contrast and within its range."""
    means = inference.likelihood.mean(params)
    tones = inference.footprint.tones
    return means if tones is None else tones.apply(means)


def _either(flag: Flag, yes: Callable[[], tf.Tensor], no: Callable[[], tf.Tensor]) -> tf.Tensor:
    if tf.is_tensor(flag):
        return tf.cond(flag, yes, no)
    return yes() if flag else no()
