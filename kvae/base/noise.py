"""Stateless noise. One seed gives the same draws eagerly, under XLA and in a SavedModel.

TensorFlow's own float samplers differ between those three. Its Philox integers do not, so
every draw here starts from them. Under XLA this is also several times faster than
`tf.random.stateless_normal`, whose sine and cosine are not vectorised.
"""

import functools
import math
import secrets
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import places
from kvae.base.arguments import whole_number
from kvae.base.hierarchical import Hierarchical, log_density

_BITS = 23  # with the half added below, as many as a float32 holds exactly
_PHILOX = tf.random.Algorithm.PHILOX.value
_SCRAMBLING_KEY = np.array([0x02461E293EC8F720], "uint64")  # TensorFlow's


def make_seed(seed: int | None) -> tf.Tensor:
    """Turns a user's seed into a stateless one, int32 [2]. None gives a fresh seed."""
    if seed is None:
        return tf.constant([secrets.randbits(31), secrets.randbits(31)])
    return tf.constant([whole_number("seed", seed, least=0), 0])


def fold(seed: tf.Tensor, index: Any) -> tf.Tensor:
    """Derives a seed that is independent of `seed` and of those with another `index`."""
    return tf.stack([bits([], seed), tf.cast(index, tf.int32)])


def bits(shape: Any, seed: tf.Tensor) -> tf.Tensor:
    """Uniform noise over all of int32: `stateless_uniform`'s, in fewer operations."""
    philox = functools.partial(tf.raw_ops.StatelessRandomUniformFullIntV2, alg=_PHILOX)
    start = tf.cast(tf.ensure_shape(seed, [2]), tf.uint64)
    scrambled = philox(shape=[2, 2], key=_SCRAMBLING_KEY, counter=start, dtype=tf.uint32)
    key, high = tf.split(tf.bitcast(scrambled, tf.uint64), 2)
    counter = tf.concat([np.zeros(1, "uint64"), high], 0)
    sides = tf.cast(tf.convert_to_tensor(shape, dtype_hint=tf.int32), tf.int32)
    return philox(shape=sides, key=key, counter=counter, dtype=tf.int32)


def uniform(shape: Any, seed: tf.Tensor) -> tf.Tensor:
    """Uniform float32 noise, strictly between 0 and 1."""
    whole = tf.bitwise.bitwise_and(bits(shape, seed), 2**_BITS - 1)
    return (tf.cast(whole, tf.float32) + 0.5) / 2**_BITS


def normal(shape: Any, seed: tf.Tensor) -> tf.Tensor:
    """Standard normal float32 noise."""
    return math.sqrt(2) * tf.math.erfinv(2 * uniform(shape, seed) - 1)


def logistic(shape: Any, seed: tf.Tensor) -> tf.Tensor:
    """Standard logistic float32 noise."""
    return logit(uniform(shape, seed))


def logit(u: tf.Tensor) -> tf.Tensor:
    return tf.math.log(u / (1 - u))


def box_muller(u: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
    """Standard normal noise from two of uniform, by operations that every runtime has."""
    return tf.sqrt(-2 * tf.math.log(u)) * tf.cos(2 * math.pi * v)


def pick(logits: tf.Tensor, u: tf.Tensor) -> tf.Tensor:
    """The class, as a float, that uniform `u` [..., 1] picks from `logits` [..., C]."""
    return tf.reduce_sum(tf.cast(tf.cumsum(tf.nn.softmax(logits), -1)[..., :-1] < u, u.dtype), -1)


def categorical(logits: tf.Tensor, n: Any, seed: tf.Tensor) -> tf.Tensor:
    """`n` int32 draws for each row of `logits` [B, C], as [B, n]."""
    cumulative = tf.cumsum(tf.nn.softmax(logits), -1)
    u = uniform([tf.shape(logits)[0], n], seed) * cumulative[:, -1:]
    return tf.searchsorted(cumulative, u)


def reparameterise(q: tfd.Distribution, eps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps standard normal `eps` [K, B, J] to z ~ q [K, B, J] and log q(z) [K, B]."""
    if isinstance(q, Hierarchical):
        walk = q.draw(eps)
        return walk.z, log_density(eps, walk.scale)
    if isinstance(q, tfd.VectorDeterministic):  # which has all its probability on one point
        z = q.loc + tf.zeros_like(eps)
        return z, tf.zeros_like(z[..., 0])
    if isinstance(q, places.AtEachPlace):
        z, log_q = reparameterise(q.distribution, eps)
        return z, places.totals(log_q, 2)
    if not isinstance(q, tfd.MultivariateNormalDiag):  # a flow on top of one
        base, log_q = reparameterise(q.distribution, eps)
        return q.bijector.forward(base), log_q - q.bijector.forward_log_det_jacobian(base, 1)
    scale = q.stddev()
    z = scale * eps if q.loc is None else q.loc + scale * eps
    # TFP forgets an event size of 1 when the batch size is unknown.
    z = tf.ensure_shape(z, [None, None, *q.batch_shape[1:], *q.event_shape])
    return z, log_density(eps, scale)


def draw(q: tfd.Distribution, num_samples: Any, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Draws z ~ q [K, B, J], differentiably, with log q(z) [K, B]."""
    # TFP's `batch_shape_tensor`, which its `mean` calls too, is slow to trace.
    is_plain = isinstance(q, tfd.MultivariateNormalDiag)
    batch_shape = tf.shape(q.stddev()) if is_plain else q.batch_shape_tensor()
    shape = [num_samples, batch_shape[0], *q.event_shape]
    return reparameterise(q, normal(shape, seed))


def chunk_seed(seed: int | None, start: int) -> int | None:
    """A user's seed for the piece of a long result that begins at row `start`."""
    if seed is None or start == 0:
        return seed
    return int(np.random.default_rng([seed, start]).integers(2**31))
