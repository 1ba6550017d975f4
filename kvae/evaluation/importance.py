"""Importance sampling with q(z|x) as the proposal, a chunk of draws at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae import noise
from kvae.batch import Batch

CHUNK_DRAWS = 128  # the most draws for one row in a chunk


class Estimates(NamedTuple):
    """What K draws say about each of B rows. Each field is [B]."""

    log_prob: tf.Tensor
    elbo: tf.Tensor
    reconstruction: tf.Tensor
    effective_draws: tf.Tensor  # (sum of w)^2 / sum of w^2


def chunk_size(features: int) -> int:
    """Decoder passes in one chunk: enough for fast matrix products, few enough for the cache."""
    return max(1, min(1024, 2**20 // features))


def chunk_shape(features: int, num_samples: Any) -> tuple[Any, Any]:
    """The draws and rows in a chunk. Works on ints and on tensors."""
    passes = chunk_size(features)
    chunks = -(-num_samples // min(CHUNK_DRAWS, passes))
    draws = -(-num_samples // chunks)
    return draws, passes // draws


def fold_draws(
    update: Callable[[Any, tf.Tensor, tf.Tensor], Any],
    start: Any,
    num_samples: Any,
    draws: Any,
    seed: tf.Tensor,
) -> Any:
    """Folds `update(state, seed, live)` over the chunks. `live` [draws, 1] hides spare draws."""

    def body(done: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        live = (done + tf.range(draws) < num_samples)[:, None]
        updated = update(state, noise.fold(seed, done), live)
        return done + draws, tf.nest.map_structure(_shaped_like, updated, state)

    return tf.while_loop(
        lambda done, _: done < num_samples, body, (0, start), parallel_iterations=1
    )[1]


def _shaped_like(value: tf.Tensor, model: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(value, model.shape)


def add_in_logs(total: tf.Tensor, terms: tf.Tensor) -> tf.Tensor:
    """log(exp(total) + sum of exp(terms)), for total [B] and terms [K, B]."""
    return tf.reduce_logsumexp(tf.concat([total[None], terms], 0), 0)


def estimate(
    model: keras.Model, batch: Batch, num_samples: Any, draws: Any, seed: tf.Tensor
) -> Estimates:
    """Estimates log p(x) as the log of the mean of w = p(x, z) / q(z|x), with z ~ q."""
    prior, q = model.prior_distribution(), model.encoder.infer(batch)

    def update(sums: Any, seed: tf.Tensor, live: tf.Tensor) -> Any:
        z, log_q = noise.draw(q, draws, seed)
        log_likelihood = model.decoder.log_likelihood(batch, z)
        log_w = log_likelihood + prior.log_prob(z) - log_q
        log_w_sum, log_w2_sum, elbo, reconstruction = sums
        return (
            add_in_logs(log_w_sum, tf.where(live, log_w, -float("inf"))),
            add_in_logs(log_w2_sum, tf.where(live, 2 * log_w, -float("inf"))),
            elbo + tf.reduce_sum(tf.where(live, log_w / count, 0.0), 0),
            reconstruction + tf.reduce_sum(tf.where(live, log_likelihood / count, 0.0), 0),
        )

    count = tf.cast(num_samples, tf.float32)
    zeros = tf.zeros(tf.shape(batch.x)[:1])
    start = (tf.math.log(zeros), tf.math.log(zeros), zeros, zeros)
    log_w_sum, log_w2_sum, elbo, reconstruction = fold_draws(
        update, start, num_samples, draws, seed
    )
    if model.closed_form_kl and getattr(model.objective, "kl", None) != "monte_carlo":
        elbo = reconstruction - tfd.kl_divergence(q, prior)
    return Estimates(
        log_w_sum - tf.math.log(count), elbo, reconstruction, tf.exp(2 * log_w_sum - log_w2_sum)
    )
