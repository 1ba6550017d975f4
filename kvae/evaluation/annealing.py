"""Annealed importance sampling with HMC: a second estimate of log p(x), and a bound from above.

Chains move from q(z|x) to the true posterior through their geometric means. Unlike plain
importance sampling this repairs a poor encoder, given enough steps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import math as tfm
from tensorflow_probability import mcmc

from kvae import noise
from kvae.arguments import whole_number
from kvae.evaluation import generate, importance

LEAPFROG_STEPS = 5
TUNING_STEPS = 20
ACCEPTANCE = 0.7
CHAINS_AT_ONCE = 128

LogDensity = Callable[[tf.Tensor], tf.Tensor]


class Bounds(NamedTuple):
    """Simulated examples, and estimates whose expectations lie either side of their log p(x)."""

    x: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def annealed_log_prob(
    model: keras.Model,
    x: Any,
    num_steps: int = 500,
    num_chains: int = 8,
    seed: int | None = 0,
    *,
    condition: Any = None,
) -> np.ndarray:
    """log p(x) for each example, [N]. In expectation it is a lower bound, like `log_prob`."""
    run, size = _prepare(model, _forward, num_steps, num_chains)
    source = model.evaluator.source(x, condition)
    return model.evaluator.over_rows(run, source, size, noise.make_seed(seed), "AIS")


def annealed_bounds(
    model: keras.Model,
    n: int,
    num_steps: int = 500,
    num_chains: int = 8,
    seed: int | None = 0,
    *,
    condition: Any = None,
) -> Bounds:
    """Draws `n` examples from the model and brackets their log p(x) (Grosse et al. 2015).

    The z behind a simulated x is an exact draw from its posterior, so the chains can also run
    in reverse. If the two means are close, these settings suffice for data like the model's own.
    """
    run, size = _prepare(model, _both_ways, num_steps, num_chains)
    blanks = np.zeros((whole_number("n", n, most=10**6), 1))
    source = model.evaluator.source(blanks, condition)
    return model.evaluator.over_rows(
        run, source, size, noise.make_seed(seed), "AIS", check=lambda _: None
    )


def _prepare(
    model: keras.Model, function: Callable[..., Any], num_steps: int, num_chains: int
) -> tuple[Callable[..., Any], int]:
    steps, chains = whole_number("num_steps", num_steps), whole_number("num_chains", num_chains)
    passes = min(CHAINS_AT_ONCE, importance.chunk_size(model.evaluator.features))
    compiled = model.evaluator.compiled(function, chains=chains)
    return lambda *args: compiled(*args, steps), max(1, passes // chains)


def _forward(
    model: keras.Model, x: tf.Tensor, y: Any, seed: tf.Tensor, index: Any, steps: Any, chains: int
) -> tf.Tensor:
    seed = noise.fold(seed, index)
    return _Path(model, model.observed(x, y, seed), chains, seed).forward(steps)


def _both_ways(
    model: keras.Model,
    rows: tf.Tensor,
    y: Any,
    seed: tf.Tensor,
    index: Any,
    steps: Any,
    chains: int,
) -> Bounds:
    seed = noise.fold(seed, index)
    z = generate.latents(model, tf.shape(rows)[0], seed)
    params = model.decoder.params(z, model.decoder.condition_features(y))
    x = model.decoder.shaped(model.likelihood.sample(params, noise.fold(seed, -2)))
    path = _Path(model, model.encoder.batch(x, y), chains, seed)
    return Bounds(x, path.forward(steps), path.reverse(steps, z))


class _Path:
    """The way from q(z|x) to p(z|x) for a batch, with a step size tuned for each row."""

    def __init__(self, model: keras.Model, batch: Any, chains: int, seed: tf.Tensor) -> None:
        gaussian, prior = model.encoder.gaussian_for(batch), model.prior_distribution()
        self.q = model.encoder.posterior.distribution(gaussian)
        self.joint = lambda z: model.decoder.log_likelihood(batch, z) + prior.log_prob(z)
        self.chains, self.seed = chains, seed
        self.step_size = self._tuned(gaussian.stddev())

    def forward(self, steps: Any) -> tf.Tensor:
        start, _ = noise.draw(self.q, self.chains, noise.fold(self.seed, 1))
        return self._anneal(steps, self.q.log_prob, self.joint, start, 2)

    def reverse(self, steps: Any, z: tf.Tensor) -> tf.Tensor:
        start = tf.tile(z[None], [self.chains, 1, 1])
        return -self._anneal(steps, self.joint, self.q.log_prob, start, 3)

    def _anneal(
        self, steps: Any, first: LogDensity, last: LogDensity, start: tf.Tensor, stream: int
    ) -> tf.Tensor:
        _, log_w, _ = mcmc.sample_annealed_importance_chain(
            steps,
            first,
            last,
            start,
            lambda target: _HMC(target, self.step_size, LEAPFROG_STEPS),
            parallel_iterations=1,
            seed=noise.fold(self.seed, stream),
        )
        return tfm.reduce_logmeanexp(log_w, 0)

    def _tuned(self, scale: tf.Tensor) -> tf.Tensor:
        """Tunes a multiple of q's scale on chains of its own, so that the others stay exact."""

        def tune(index: tf.Tensor, z: tf.Tensor, factor: tf.Tensor) -> Any:
            kernel = _HMC(self.joint, factor * scale, LEAPFROG_STEPS)
            z, results = kernel.one_step(z, None, noise.fold(self.seed, 5 + index))
            accepted = tf.reduce_mean(tf.cast(results.is_accepted, tf.float32), 0)
            return index + 1, z, factor * tf.exp(accepted - ACCEPTANCE)[:, None]

        z, _ = noise.draw(self.q, self.chains, noise.fold(self.seed, 4))
        start = (0, z, 0.3 * tf.ones_like(scale[:, :1]))
        _, _, factor = tf.while_loop(lambda index, *_: index < TUNING_STEPS, tune, start)
        return 0.7 * factor * scale  # a margin for the rest of the path


class _HMC(mcmc.HamiltonianMonteCarlo):
    """HMC that works out the density at its starting point afresh.

    TFP's annealing hands each kernel the density and gradient that the last one cached, at the
    last temperature. The acceptance test would be wrong with those, and so would the estimate.
    """

    def one_step(self, current_state: Any, previous_kernel_results: Any, seed: Any = None) -> Any:
        return super().one_step(current_state, self.bootstrap_results(current_state), seed)
