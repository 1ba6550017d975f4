"""The small conditional VAEs of a series: how they are trained, and what they expect of a row."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy import special, stats

from kvae.base import noise
from kvae.conditions import Vector
from kvae.evaluation.evaluator import evaluator_of
from kvae.latents import Single
from kvae.likelihoods import Columns, Likelihood
from kvae.likelihoods.base import Params
from kvae.model import VAE
from kvae.networks import MLP
from kvae.training.rounds import Rounds

DRAWS = 8  # of z, over which p(x | condition) is averaged
STEPS = 150
BATCH_SIZE = 256
ROUNDS = 3
PATIENCE = 2


class Examples(NamedTuple):
    """Some rows, as a VAE takes them."""

    x: tf.Tensor
    condition: tf.Tensor


class Trainer(NamedTuple):
    """Makes and trains a VAE, with the options that the user gave to `SeriesModel`."""

    seed: int
    max_steps: int | None
    verbose: bool

    def fit(self, data: Examples, held: np.ndarray, parts: Sequence[tuple[Likelihood, int]]) -> VAE:
        """Trains until the rows that are `held` out stop gaining."""
        x = np.asarray(data.x)
        y = np.asarray(data.condition)
        width = 32 if held.sum() < 400 else 64
        vae = VAE(
            int(np.clip(x.shape[1], 1, 8)),
            latents=Single(code_prior=False),
            likelihood=Columns(parts),
            condition=Vector(strength=1),
            encoder_body=MLP(width, 0),
            decoder_body=MLP(width, 1),
            seed=self.seed,
            dtype="float32",
        )
        steps = self.max_steps or STEPS
        rate = keras.optimizers.schedules.CosineDecay(1.5e-2, steps, alpha=0.05)
        vae.compile(keras.optimizers.Adam(rate, weight_decay=0.1))
        vae.adapt(x, y)
        # The condition is in standard units. A part that seldom varies must not be magnified, and
        # one that never does teaches nothing, and is shut out.
        assert isinstance(vae.condition, Vector)
        vae.condition.unit.assign(np.where(np.ptp(y, 0) > 0, np.maximum(y.std(0), 0.5), 1e30))
        some = np.random.default_rng(self.seed).choice(np.flatnonzero(held), 1024)

        def held_out_loss() -> float:
            """Eagerly, since tracing would take longer."""
            inference = evaluator_of(vae).inference
            key = noise.make_seed(0)
            joint = inference.infer(inference.observe(x[some], y[some], key))
            terms = vae.objective(joint.q, joint.prior, joint.log_likelihood, key)
            return -float(tf.reduce_mean(terms["elbo"]))

        steps_per_round = math.ceil(steps / ROUNDS)
        rounds = Rounds(steps, steps_per_round, PATIENCE, self.verbose)
        rounds.train(vae, held_out_loss, x=x[~held], y=y[~held], batch_size=BATCH_SIZE)
        return vae


def held_out(count: int) -> np.ndarray:
    """[count], whether each row is held out: five stretches of time, which make a fifth of all."""
    return np.arange(count) * 25 // count % 5 == 3


def predictive(vae: VAE, condition: tf.Tensor) -> list[tuple[Likelihood, slice, Params]]:
    """Each likelihood with its features and its heads [DRAWS, rows, ...], under the prior.

    The values of z are fixed, so that a row's result depends on nothing else.
    """
    grid = stats.qmc.LatinHypercube(vae.latent_dim, scramble=False, seed=0).random(DRAWS)
    z = special.ndtri(grid).astype("float32")[:, None] + tf.zeros_like(condition[:, :1])
    assert isinstance(vae.likelihood, Columns)
    params = vae.decoder.params_for(z, condition)
    return list(vae.likelihood.split(params))


def cost(log_probs: tf.Tensor) -> tf.Tensor:
    """Minus the logarithm of the mean probability over the draws of z, in float64."""
    return tf.cast(np.log(DRAWS) - tf.reduce_logsumexp(log_probs, 0), tf.float64)
