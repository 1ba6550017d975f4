"""Importance sampling, a chunk of draws at a time: log p(x), and averages over p(z|x)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise, places
from kvae.base.batch import map_arrays
from kvae.core.inference import CHUNK_VALUES
from kvae.evaluation.proposals import Draws, Proposal, fitted_values, keep_shape
from kvae.labels.candidates import Candidates
from kvae.labels.supervised import Supervised
from kvae.likelihoods import overloads
from kvae.likelihoods.base import Params

CHUNK_DRAWS = 128  # the most draws for one row in a chunk
MAX_DRAWS = 10**9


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


def chunk_shape(model: Supervised, num_samples: Any, refine: bool, count: int = 0) -> Any:
    """The draws and rows in a chunk, with `count` completions a row. Takes ints or tensors."""
    inference = model.inference
    chunks = -(-num_samples // min(CHUNK_DRAWS, model.chunk_size))
    draws = -(-num_samples // chunks)
    row_values = max(1, count * inference.width, refine * fitted_values(inference))
    row_values *= model.num_candidates
    minimum = tf.minimum if tf.is_tensor(draws) else min
    return draws, minimum(model.chunk_size // draws, max(1, CHUNK_VALUES // row_values))


class Sampler:
    """`total` draws from `proposal` for each row of its batch, taken `draws` at a time.

    If the batch repeats its rows under several `classes`, each result joins those again.
    """

    def __init__(
        self,
        proposal: Proposal,
        classes: Candidates | None,
        total: tf.Tensor,
        draws: tf.Tensor,
        seed: tf.Tensor,
    ) -> None:
        self.proposal = proposal
        self.classes = classes
        self.total = total
        self.draws = draws
        self.seed = seed
        self.inference = proposal.inference
        self.joint = proposal.joint
        self.likelihood = self.inference.likelihood
        self.batch = self.joint.batch
        self._zeros = tf.zeros(tf.shape(self.batch.x)[:1])

    def estimates(self) -> Estimates:
        """Estimates log p(x) as the log of the mean weight, and the ELBO from q's own draws."""

        def update(sums: Any, chunk: Chunk, share: tf.Tensor) -> Any:
            counted = chunk.live & chunk.draws.from_q
            terms = chunk.log_likelihood, chunk.draws.log_q - chunk.log_prior, 1.0 + self._zeros
            added = [tf.reduce_sum(tf.where(counted, term, 0.0), 0) for term in terms]
            count = sums[3] + added[2]
            means = [m + (a - m * added[2]) / count for m, a in zip(sums[1:3], added, strict=False)]
            return add_in_logs(sums[0], 2 * chunk.log_w), *means, count

        start = (tf.math.log(self._zeros), self._zeros, self._zeros, self._zeros)
        log_total, (log_squares, reconstruction, kl, _) = self.fold(update, start)
        one_group = len(self.inference.encoder.group_sizes) == 1
        if self.inference.closed_form_kl and one_group and not self.inference.sampled_kl:
            kl = tfd.kl_divergence(self.joint.q, self.joint.prior)
        log_prob = log_total - tf.math.log(tf.cast(self.total, tf.float32))
        effective_draws = tf.exp(2 * log_total - log_squares)
        classes = self.classes
        if classes is None:
            return Estimates(log_prob, reconstruction - kl, reconstruction, effective_draws)
        return Estimates(
            classes.marginal(log_prob),
            classes.mean(reconstruction - kl) - classes.kl,
            classes.mean(reconstruction),
            classes.mean(effective_draws, classes.posterior(log_prob)),
        )

    def average(self, statistic: Callable[[Params], Any]) -> Any:
        """The mean over p(z|x) of `statistic`, which gives a nest of tensors [K, B, size]."""

        def update(means: Any, chunk: Chunk, share: tf.Tensor) -> Any:
            def blend(mean: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
                weights = tf.cast(tf.nn.softmax(chunk.log_w, 0), mean.dtype)[..., None]
                change = tf.reduce_sum(weights * (values - mean), 0)
                return mean + tf.cast(share, mean.dtype)[:, None] * change

            return tf.nest.map_structure(blend, means, statistic(chunk.params))

        origin = self._zeros[None, :, None] + tf.zeros(self.inference.latent_dim)
        shapes = statistic(self.joint.params(origin))
        start = tf.nest.map_structure(lambda t: tf.zeros_like(t[0]), shapes)
        log_total, means = self.fold(update, start)
        classes = self.classes
        if classes is None:
            return means
        return tf.nest.map_structure(lambda t: classes.mean(t, classes.posterior(log_total)), means)

    def resample(self, count: int) -> tuple[tf.Tensor, tf.Tensor | None]:
        """`count` draws from p(z|x), [count, B, J], picked by their weights, and the condition."""

        def update(kept: tf.Tensor, chunk: Chunk, share: tf.Tensor) -> tf.Tensor:
            picks = noise.categorical(tf.transpose(chunk.log_w), count, noise.fold(chunk.seed, 1))
            picked = tf.gather(tf.transpose(chunk.draws.z, [1, 0, 2]), picks, batch_dims=1)
            replace = noise.uniform(tf.shape(picks), noise.fold(chunk.seed, 2)) < share[:, None]
            return tf.where(replace[..., None], picked, kept)

        start = self._zeros[:, None, None] + tf.zeros((count, self.inference.latent_dim))
        log_total, kept = self.fold(update, start)
        z = tf.transpose(kept, [1, 0, 2])
        classes = self.classes
        if classes is None:
            return z, self.batch.condition
        logits = tf.transpose(classes.log_joint(log_total))
        seed = noise.fold(self.seed, -5)
        picks = tf.transpose(noise.categorical(logits, count, seed))
        rows = picks * classes.rows + tf.range(classes.rows)
        return tf.gather(z, rows, batch_dims=1), tf.gather(self.batch.condition, rows)

    def best_guess(self) -> tf.Tensor:
        """The rows, with each missing value at its mean given the others."""
        guess = self.likelihood.best_guess(self.average(self.likelihood.moments))
        return tf.reshape(self._filled(guess), [-1, *self.likelihood.data_shape])

    def completions(self, count: int) -> tf.Tensor:
        """`count` versions of each row, [B, count, ...], with its missing values drawn."""
        own = slice(self.batch.distinct_rows)
        x, mask = map_arrays(lambda part: part[own], (self.batch.x, self.batch.mask))
        z, condition = self.resample(count)
        params = self.likelihood.given_row(self.joint.decoder.params(z, condition), x, mask)
        drawn = self._filled(self.likelihood.sample(params, noise.fold(self.seed, -2)))
        return tf.reshape(tf.transpose(drawn, [1, 0, 2]), [-1, count, *self.likelihood.data_shape])

    def _filled(self, values: tf.Tensor) -> tf.Tensor:
        given = self.batch.given[: self.batch.distinct_rows]
        values = self.likelihood.without_unseen(values)
        return tf.where(tf.math.is_nan(given), tf.cast(values, given.dtype), given)

    def fold(self, update: Callable[[Any, Chunk, tf.Tensor], Any], start: Any) -> Any:
        """Returns the log of the summed weights, and the state after `update` saw each chunk.

        `update` also gets the chunk's share [B] of all the weight so far.
        """

        def body(done: tf.Tensor, before: Any) -> Any:
            chunk = self._chunk(done)
            log_total = add_in_logs(before[0], chunk.log_w)
            after = log_total, update(before[1], chunk, 1 - tf.exp(before[0] - log_total))
            return done + self.draws, tf.nest.map_structure(keep_shape, after, before)

        first = (0, (tf.math.log(self._zeros), start))
        _, last = tf.while_loop(lambda n, _: n < self.total, body, first, parallel_iterations=1)
        return last

    def _chunk(self, done: tf.Tensor) -> Chunk:
        index = done + tf.range(self.draws)
        seed = noise.fold(self.seed, done)
        draws = self.proposal.draw(index, self.total, seed)
        params = self.joint.params(draws.z)
        each = self.likelihood.log_prob_of_seen(params, self.batch.x, self.batch.mask)
        log_likelihood = places.totals(each, 2)
        log_prior = self.joint.prior.log_prob(draws.z)
        live = (index < self.total)[:, None]
        log_w = tf.where(live, log_likelihood + log_prior - draws.log_proposal, -float("inf"))
        return Chunk(draws, params, log_likelihood, log_prior, log_w, live, seed)


def run_sampler(
    model: Supervised,
    x: tf.Tensor,
    y: tf.Tensor | None,
    seed: tf.Tensor,
    index: tf.Tensor,
    total: tf.Tensor,
    *,
    job: Callable[..., Any],
    draws: int | tf.Tensor,
    gaps: bool,
    refine: bool,
    shared: bool = False,
    **fixed: int,
) -> Any:
    """Runs `job` on the chunk of rows at `index`. Without `gaps` it must hold no NaN."""
    seed = seed if shared else noise.fold(seed, index)
    batch, classes = model.observe(x, y, seed, gaps=gaps)
    proposal = Proposal(model.inference, batch, seed, refine, shared)
    return job(Sampler(proposal, classes, total, draws, seed), **fixed)


def run_estimates(model: Supervised, x: tf.Tensor, *args: Any, **options: Any) -> Estimates:
    """`run_sampler` for `Estimates`. A density that underflows gives minus infinity, not NaN."""
    x, impossible = overloads.without_density(model.inference.likelihood, x)
    found = run_sampler(model, x, *args, **options)

    def floored(log_density: tf.Tensor) -> tf.Tensor:
        return tf.where(impossible | ~tf.math.is_finite(log_density), -float("inf"), log_density)

    return found._replace(
        log_prob=floored(found.log_prob),
        elbo=floored(found.elbo),
        reconstruction=floored(found.reconstruction),
    )


def add_in_logs(total: tf.Tensor, terms: tf.Tensor) -> tf.Tensor:
    """log(exp(total) + sum of exp(terms)), for total [B, ...] and terms [K, B, ...]."""
    return tf.reduce_logsumexp(tf.concat([total[None], terms], 0), 0)
