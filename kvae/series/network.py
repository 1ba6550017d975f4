"""The VAE of a series: p(row | its past, z), around what the autoregression predicts.

A number enters as its error in standard deviations of that prediction. So z and the networks are
left with what is not linear or not Gaussian: regimes, shared shocks, and noise that comes and goes.
"""

from typing import Any, NamedTuple, cast

import keras
import numpy as np
import tensorflow as tf
from scipy import special, stats

from kvae import likelihoods
from kvae.base import noise
from kvae.evaluation.evaluator import evaluator_of
from kvae.model import VAE
from kvae.networks import MLP
from kvae.series.autoregression import Prediction
from kvae.series.seasonal import Deviations, SeasonalProfile
from kvae.tables.network.likelihood import UNSEEN_COST
from kvae.training.rounds import Rounds

DRAWS = 8  # of z, over which a row's expected value and spread are averaged
WILD = 8.0  # deviations, to which training cuts an error
ROUND_STEPS, BATCH_SIZE, PATIENCE = 50, 128, 4


class Examples(NamedTuple):
    """Some rows, as the VAE takes them."""

    x: tf.Tensor  # [rows, columns]: errors, then codes
    condition: tf.Tensor


def examples(
    profile: SeasonalProfile,
    deviations: Deviations,
    rows: tf.Tensor,
    window: tf.Tensor,
    linear: Prediction,
) -> Examples:
    count = profile.number_count
    errors = ((window[:, 0] - linear.mean) / linear.scale)[:, :count]
    x = tf.concat([errors, tf.gather(deviations.cells, rows)[:, count:]], 1)
    expected = linear.mean + tf.gather(deviations.seasonal, rows)
    odds = tf.math.log(tf.clip_by_value(expected + profile.centres[-1], 1e-3, 1))[:, count:]
    recent = window[:, 1 : 1 + int(np.sum((profile.lags > 0) & (profile.lags <= 8))), :count]
    moves = abs(recent[:, 1:] - recent[:, :-1]) / linear.scale[:, None, :count]
    seen = tf.cast(~tf.math.is_nan(moves), tf.float64)
    volatility = (tf.reduce_sum(tf.where(seen > 0, moves, 0), 1) + 1) / (tf.reduce_sum(seen, 1) + 1)
    levels = (expected * (1.0 - linear.drifting))[:, :count]
    parts = levels, tf.math.log(volatility), odds / 2, tf.gather(deviations.phases, rows)
    # Clipped, so that a fault cannot talk the networks into expecting it.
    condition = tf.clip_by_value(tf.concat(parts, 1), -3.5, 3.5)
    return Examples(tf.cast(x, tf.float32), tf.cast(condition, tf.float32))


def fit(
    data: Examples, classes: list[int], seed: int, most_steps: int | None, verbose: bool
) -> VAE:
    """Trains until held-out stretches stop gaining. `data` is in the order of time."""
    x, y = data.x.numpy(), data.condition.numpy()
    count = x.shape[1] - len(classes)
    x[:, :count] = np.clip(x[:, :count], -WILD, WILD)
    parts: list[Any] = [(likelihoods.StudentT(8, min_scale=0.1), count)] * bool(count)
    parts += [(likelihoods.Categorical(size), 1) for size in classes]
    width = 32 if len(x) < 2000 else 64
    vae = VAE(
        int(np.clip(x.shape[1], 1, 8)),
        likelihood=likelihoods.Columns(parts),
        condition="vector",
        encoder_body=MLP(width, 1),
        decoder_body=MLP(width, 1),
        seed=seed,
        dtype="float32",
    )
    steps = most_steps or int(np.interp(len(x), [400, 10_000], [300, 1500]))
    rate = keras.optimizers.schedules.CosineDecay(5e-3, steps, alpha=0.05)
    vae.compile(keras.optimizers.Adam(rate, weight_decay=0.1), jit_compile=False)
    vae.adapt(x, y)
    held = np.arange(len(x)) * 25 // len(x) % 5 == 3
    some = np.random.default_rng(seed).choice(np.flatnonzero(held), 2048)

    def held_out_loss() -> float:
        """Eagerly, since tracing would take longer."""
        inference, key = evaluator_of(vae).inference, noise.make_seed(0)
        joint = inference.infer(inference.observe(x[some], y[some], key))
        terms = vae.objective(joint.q, joint.prior, joint.log_likelihood, key)
        return -float(tf.reduce_mean(terms["elbo"]))

    rounds = Rounds(steps, ROUND_STEPS, PATIENCE, verbose)
    rounds.train(vae, held_out_loss, x=x[~held], y=y[~held], batch_size=BATCH_SIZE)
    return vae


class Predictive(NamedTuple):
    """p(row | its past), summed up for each column."""

    mean: tf.Tensor  # [rows, numbers], of the errors
    scale: tf.Tensor  # [rows, numbers]
    costs: tf.Tensor  # [rows, categories]: minus the log-probability of each code


def predictive(vae: VAE, data: Examples, count: int) -> Predictive:
    """Averages over fixed values of z, so that a row's result depends on nothing else."""
    grid = stats.qmc.LatinHypercube(vae.latent_dim, scramble=False, seed=0).random(DRAWS)
    z = special.ndtri(grid).astype("float32")[:, None] + tf.zeros_like(data.x[:, :1])
    params = vae.decoder.params(z, vae.decoder.condition_features(data.condition))
    blank = tf.zeros_like(data.x[:, :0])
    mean, variance, costs = blank, blank, [blank]
    for part, span, heads in cast(likelihoods.Columns, vae.likelihood).split(params):
        if span.start < count:
            errors = part.features(heads)
            mean, between = tf.nn.moments(errors.mean(), [0])
            variance = between + tf.reduce_mean(errors.variance(), 0)
        else:
            codes = data.x[:, span]
            fits = codes < cast(likelihoods.Categorical, part).classes
            log_p = part.log_prob(heads, tf.where(fits, codes, 0))
            cost = np.log(DRAWS) - tf.reduce_logsumexp(log_p, 0)
            costs.append(tf.where(tf.math.is_nan(codes), codes, tf.where(fits, cost, UNSEEN_COST)))
    fields = mean, tf.sqrt(variance), tf.concat(costs, 1)
    return Predictive(*(tf.cast(each, tf.float64) for each in fields))


def draw(vae: VAE, condition: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """[rows, columns]: errors, then codes."""
    z = noise.normal([tf.shape(condition)[0], vae.latent_dim], noise.fold(seed, -1))
    return tf.cast(vae.likelihood.sample(vae.decoder.params_for(z, condition), seed), tf.float64)
