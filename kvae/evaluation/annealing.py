"""Annealed importance sampling with HMC: a second estimate of log p(x), and a bound from above.

Chains move from q(z|x) to the true posterior through their geometric means. Unlike plain
importance sampling this repairs a poor encoder, given enough steps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow_probability import math as tfm
from tensorflow_probability import mcmc

from kvae.base import devices, noise
from kvae.base.arguments import whole_number
from kvae.core.joint import Joint
from kvae.data.rows import Rows
from kvae.data.sources import Source
from kvae.evaluation.chunks import map_rows
from kvae.evaluation.evaluator import Evaluable, Evaluator, evaluator_of
from kvae.labels.supervised import Supervised

LEAPFROG_STEPS = 5
TUNING_STEPS = 20
ACCEPTANCE = 0.7
CHAINS_AT_ONCE = 128

LogDensity = Callable[[tf.Tensor], tf.Tensor]


class Bounds(NamedTuple):
    """Simulated examples `x`, with a `lower` and an `upper` estimate of each one's log p(x).

    On average, the true value lies between the two.
    """

    x: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def annealed_log_prob(
    model: Evaluable,
    x: Any,
    num_steps: int = 500,
    num_chains: int = 8,
    seed: int | None = 0,
    *,
    condition: Any = None,
) -> np.ndarray:
    """log p(x) for each example, [N]. In expectation it is a lower bound, like `log_prob`.

    Each of `num_chains` chains moves from q(z|x) to the true posterior in `num_steps` steps of
    annealed importance sampling. It is slower than `log_prob`, and tighter where q is poor.
    """
    evaluator = evaluator_of(model).given_labels
    evaluator.inference.require_fixed_size("Annealing")
    source = evaluator.adapter.source(x, condition, known=True)
    return _over_rows(evaluator, _forward, source, num_steps, num_chains, seed)


def annealed_bounds(
    model: Evaluable,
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
    evaluator = evaluator_of(model).given_labels
    evaluator.inference.require_fixed_size("Annealing")
    blanks = np.zeros((whole_number("n", n, most=10**6), 1))
    source = evaluator.adapter.source(blanks, condition, latents=(1,))
    return _over_rows(evaluator, _both_ways, source, num_steps, num_chains, seed)


def _over_rows(
    evaluator: Evaluator, job: Callable, source: Source, steps: int, chains: int, seed: Any
) -> Any:
    if evaluator.inference.encoder.codebook is not None:
        raise ValueError("Annealing needs continuous latents. For tokens, `elbo` is the bound.")
    steps = whole_number("num_steps", steps)
    chains = whole_number("num_chains", chains)
    size = max(1, min(devices.chunk(CHAINS_AT_ONCE), evaluator.inference.chunk_size) // chains)
    key = noise.make_seed(seed)

    def run(rows: Rows, index: int) -> Any:
        chunk_seed = noise.fold(key, index)
        so_far = (index + 1) * steps * LEAPFROG_STEPS  # each of which is like a training step
        return evaluator.run(
            job, rows.x, rows.y, chunk_seed, steps, job_steps=so_far, chains=chains
        )

    return map_rows(run, source, size, "AIS")


def _forward(
    model: Supervised, x: tf.Tensor, y: tf.Tensor, seed: tf.Tensor, steps: int, chains: int
) -> tf.Tensor:
    batch = model.inference.observe(x, y, seed)
    return _Path(model.inference.infer(batch), chains, seed).forward(steps)


def _both_ways(
    model: Supervised, rows: tf.Tensor, y: tf.Tensor, seed: tf.Tensor, steps: int, chains: int
) -> Bounds:
    inference = model.inference
    z = inference.sample_prior(tf.shape(rows)[0], seed, y=y)
    decoder = inference.decoder
    x = decoder.shaped(decoder.likelihood.sample(decoder.params_for(z, y), noise.fold(seed, -2)))
    path = _Path(inference.infer(inference.encoder.batch(x, y)), chains, seed)
    return Bounds(x, path.forward(steps), path.reverse(steps, z))


class _Path:
    """The way from q(z|x) to p(z|x) for a batch, with a step size tuned for each row."""

    def __init__(self, joint: Joint, chains: int, seed: tf.Tensor) -> None:
        self.q = joint.q
        self.joint = joint.log_prob
        self.chains = chains
        self.seed = seed
        self.step_size = self._tuned(joint.gaussian.stddev())

    def forward(self, steps: int) -> tf.Tensor:
        start, _ = noise.draw(self.q, self.chains, noise.fold(self.seed, 1))
        return self._anneal(steps, self.q.log_prob, self.joint, start, 2)

    def reverse(self, steps: int, z: tf.Tensor) -> tf.Tensor:
        start = tf.tile(z[None], [self.chains, 1, 1])
        return -self._anneal(steps, self.joint, self.q.log_prob, start, 3)

    def _anneal(
        self, steps: int, first: LogDensity, last: LogDensity, start: tf.Tensor, stream: int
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
