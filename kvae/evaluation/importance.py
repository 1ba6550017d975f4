"""Importance sampling, a chunk of draws at a time: log p(x), and averages over p(z|x)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae import noise
from kvae.evaluation.proposals import Draws, Proposal, keep_shape
from kvae.likelihoods.base import Params

CHUNK_DRAWS = 128  # the most draws for one row in a chunk


class Estimates(NamedTuple):
    """What K draws say about each of B rows. Each field is [B]."""

    log_prob: tf.Tensor
    elbo: tf.Tensor
    reconstruction: tf.Tensor
    effective_draws: tf.Tensor  # (sum of w)^2 / sum of w^2


class Chunk(NamedTuple):
    """Some of the draws, with w = p(x, z) / proposal(z). Spare draws have a weight of zero."""

    draws: Draws
    params: Params
    log_likelihood: tf.Tensor  # [K, B]
    log_prior: tf.Tensor  # [K, B]
    log_w: tf.Tensor  # [K, B]
    live: tf.Tensor  # [K, 1]
    seed: tf.Tensor


def chunk_size(features: int) -> int:
    """Decoder passes in one chunk: enough for fast matrix products, few enough for the cache."""
    return max(1, min(1024, 2**20 // features))


def chunk_shape(features: int, num_samples: Any) -> tuple[Any, Any]:
    """The draws and rows in a chunk. Works on ints and on tensors."""
    passes = chunk_size(features)
    chunks = -(-num_samples // min(CHUNK_DRAWS, passes))
    draws = -(-num_samples // chunks)
    return draws, passes // draws


class Sampler:
    """`total` draws from `proposal` for each row of its batch, taken `draws` at a time."""

    def __init__(self, proposal: Proposal, total: Any, draws: Any, seed: tf.Tensor) -> None:
        self.proposal, self.total, self.draws, self.seed = proposal, total, draws, seed
        self.model, self.batch = proposal.model, proposal.batch
        self._zeros = tf.zeros(tf.shape(self.batch.x)[:1])

    def estimates(self) -> Estimates:
        """Estimates log p(x) as the log of the mean weight, and the ELBO from q's own draws."""

        def update(sums: Any, chunk: Chunk, share: tf.Tensor) -> Any:
            own = chunk.live & chunk.draws.from_q
            terms = chunk.log_likelihood, chunk.draws.log_q - chunk.log_prior, 1.0 + self._zeros
            added = [tf.reduce_sum(tf.where(own, term, 0.0), 0) for term in terms]
            count = sums[3] + added[2]
            means = [m + (a - m * added[2]) / count for m, a in zip(sums[1:3], added, strict=False)]
            return _add_in_logs(sums[0], 2 * chunk.log_w), *means, count

        start = (tf.math.log(self._zeros), self._zeros, self._zeros, self._zeros)
        log_total, (log_squares, reconstruction, kl, _) = self._fold(update, start)
        if self.model.closed_form_kl and getattr(self.model.objective, "kl", "") != "monte_carlo":
            kl = tfd.kl_divergence(self.proposal.q, self.proposal.prior)
        log_prob = log_total - tf.math.log(tf.cast(self.total, tf.float32))
        effective_draws = tf.exp(2 * log_total - log_squares)
        return Estimates(log_prob, reconstruction - kl, reconstruction, effective_draws)

    def average(self, statistic: Callable[[Params], Any]) -> Any:
        """The mean over p(z|x) of `statistic`, which gives a nest of tensors [K, B, size]."""

        def update(means: Any, chunk: Chunk, share: tf.Tensor) -> Any:
            def blend(mean: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
                weights = tf.cast(tf.nn.softmax(chunk.log_w, 0), mean.dtype)[..., None]
                change = tf.reduce_sum(weights * (values - mean), 0)
                return mean + tf.cast(share, mean.dtype)[:, None] * change

            return tf.nest.map_structure(blend, means, statistic(chunk.params))

        origin = self._zeros[None, :, None] + tf.zeros(self.model.latent_dim)
        shapes = statistic(self.model.decoder.params(origin, self.batch.condition))
        return self._fold(update, tf.nest.map_structure(lambda t: tf.zeros_like(t[0]), shapes))[1]

    def leave_one_out(self) -> tf.Tensor:
        """log p(x_d | the rest of x) for each feature d, [B, D], or zero where it is missing.

        A weight without its factor p(x_d|z) estimates p(the rest), so one set of draws serves all.
        """

        def update(log_rest: tf.Tensor, chunk: Chunk, share: tf.Tensor) -> tf.Tensor:
            own = self.model.likelihood.log_prob(chunk.params, self.batch.x)
            return _add_in_logs(log_rest, chunk.log_w[..., None] - tf.where(seen, own, 0.0))

        seen = True if self.batch.mask is None else self.batch.mask
        log_total, log_rest = self._fold(update, tf.math.log(tf.zeros_like(self.batch.x)))
        return log_total[:, None] - log_rest

    def resample(self, count: int) -> tf.Tensor:
        """`count` draws from p(z|x), [count, B, J]: the proposal's, picked by their weights."""

        def update(kept: tf.Tensor, chunk: Chunk, share: tf.Tensor) -> tf.Tensor:
            picks = noise.categorical(tf.transpose(chunk.log_w), count, noise.fold(chunk.seed, 1))
            picked = tf.gather(tf.transpose(chunk.draws.z, [1, 0, 2]), picks, batch_dims=1)
            replace = noise.uniform(tf.shape(picks), noise.fold(chunk.seed, 2)) < share[:, None]
            return tf.where(replace[..., None], picked, kept)

        start = self._zeros[:, None, None] + tf.zeros((count, self.model.latent_dim))
        return tf.transpose(self._fold(update, start)[1], [1, 0, 2])

    def _fold(self, update: Callable[[Any, Chunk, tf.Tensor], Any], start: Any) -> Any:
        """Returns the log of the summed weights, and the state after `update` saw each chunk.

        `update` also gets the chunk's share [B] of all the weight so far.
        """

        def body(done: tf.Tensor, before: Any) -> Any:
            chunk = self._chunk(done)
            log_total = _add_in_logs(before[0], chunk.log_w)
            after = log_total, update(before[1], chunk, 1 - tf.exp(before[0] - log_total))
            return done + self.draws, tf.nest.map_structure(keep_shape, after, before)

        first = (0, (tf.math.log(self._zeros), start))
        return tf.while_loop(lambda done, _: done < self.total, body, first, parallel_iterations=1)[
            1
        ]

    def _chunk(self, done: tf.Tensor) -> Chunk:
        index, seed = done + tf.range(self.draws), noise.fold(self.seed, done)
        draws = self.proposal.draw(index, self.total, seed)
        params = self.model.decoder.params(draws.z, self.batch.condition)
        log_likelihood = self.model.decoder.observed_log_prob(params, self.batch)
        log_prior, live = self.proposal.prior.log_prob(draws.z), (index < self.total)[:, None]
        log_w = tf.where(live, log_likelihood + log_prior - draws.log_proposal, -float("inf"))
        return Chunk(draws, params, log_likelihood, log_prior, log_w, live, seed)


def _add_in_logs(total: tf.Tensor, terms: tf.Tensor) -> tf.Tensor:
    """log(exp(total) + sum of exp(terms)), for total [B, ...] and terms [K, B, ...]."""
    return tf.reduce_logsumexp(tf.concat([total[None], terms], 0), 0)
