"""Keeping one stray pixel, such as a speck of dust, from deciding an image's score."""

import itertools
import math

import tensorflow as tf

from kvae.core.inference import Inference
from kvae.likelihoods import Likelihood

MIN_COST = 8.0  # nats: those of a Gaussian's value that is 4 deviations off
RANGE = 4.0  # units to either side of a mean. All of a piled feature's range lies within 3


def without_speck(inference: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
    """Images `x`, with a guess in the place of each one's costliest pixel.

    The guess is the model's, held within the range of the pixel's neighbours. The pixel is
    replaced, and not merely left out of the sum, since it also misleads the encoder. It stays if
    it costs little, or if it lies outside the range of the data.
    """
    likelihood = inference.likelihood
    shape = likelihood.data_shape
    batch = inference.encoder.batch(x, y, observe=likelihood.observe_alike)
    low, high = _range_of_neighbours(batch.x, shape)
    # A ladder that was shown a speck would draw it, and so find nothing wrong with it.
    clean = tf.where(batch.mask, tf.clip_by_value(batch.x, low, high), batch.given)
    params = inference.decoder.params_for(inference.encode(tf.reshape(clean, [-1, *shape]), y), y)
    guess = tf.cast(likelihood.best_guess(likelihood.moments(params)), x.dtype)
    guess = tf.clip_by_value(guess, low, high)
    of_guess = likelihood.image_log_prob(params, guess, batch.mask)
    costs = _by_pixel(of_guess - likelihood.image_log_prob(params, batch.x, batch.mask), shape)

    replaceable = _by_pixel(batch.mask, shape) & _in_range(likelihood, _by_pixel(batch.x, shape))
    pixel_costs = tf.reduce_sum(tf.where(replaceable, costs, 0.0), -1)
    costliest = tf.one_hot(tf.argmax(pixel_costs, 1, tf.int32), pixel_costs.shape[1])
    is_speck = (costliest * pixel_costs > MIN_COST)[..., None] & replaceable
    mended = tf.where(is_speck, _by_pixel(guess, shape), _by_pixel(x, shape))
    return tf.reshape(mended, [-1, *shape])


def _by_pixel(values: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """[B, H * W, C], for images of `shape`."""
    return tf.reshape(values, [-1, math.prod(shape[:2]), math.prod(shape[2:])])


def _in_range(likelihood: Likelihood, pixels: tf.Tensor) -> tf.Tensor:
    """Which values of `pixels` [B, H * W, C] their channel could take somewhere in an image."""
    location = _by_pixel(likelihood.location, likelihood.data_shape)
    reach = RANGE * _by_pixel(likelihood.unit, likelihood.data_shape)
    low = tf.reduce_min(location - reach, 1)
    high = tf.reduce_max(location + reach, 1)
    has_levels = likelihood.reports_bits  # all of which are in range
    return ((pixels >= low) & (pixels <= high)) | has_levels


def _range_of_neighbours(values: tf.Tensor, shape: tuple[int, ...]) -> tuple[tf.Tensor, tf.Tensor]:
    """For flattened images [B, D], the lowest and the highest of the eight values around each."""
    height, width = shape[:2]
    images = tf.reshape(values, [-1, height, width, math.prod(shape[2:])])
    padded = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    corners = [corner for corner in itertools.product(range(3), repeat=2) if corner != (1, 1)]
    neighbours = tf.stack([padded[:, i : i + height, j : j + width] for i, j in corners])
    neighbours = tf.reshape(neighbours, [len(corners), -1, math.prod(shape)])
    return tf.reduce_min(neighbours, 0), tf.reduce_max(neighbours, 0)
