"""The VAE of what the autoregression cannot predict: p(errors, categories, zeros | the past).

A number enters as its error in standard deviations of the prediction. So z and the networks are
left with what is not linear or not Gaussian: regimes, shared shocks, and noise that comes and goes.
"""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.base import noise
from kvae.likelihoods import Categorical, Likelihood, StudentT
from kvae.model import VAE
from kvae.series.forecasts import training
from kvae.series.forecasts.autoregression import Prediction
from kvae.series.forecasts.errors import ErrorStatistics
from kvae.series.forecasts.training import Examples, Trainer
from kvae.series.log.seasonal import Deviations, SeasonalProfile
from kvae.tables.network.likelihood import UNSEEN_COST

SHUFFLED_ROWS = 2000
DEGREES_OF_FREEDOM = 8.0  # of Student's t


def examples(
    profile: SeasonalProfile,
    deviations: Deviations,
    rows: tf.Tensor,
    window: tf.Tensor,
    linear: Prediction,
) -> Examples:
    """The `rows` as the VAE takes them.

    x has the errors, then the codes of categories, then whether each amount is zero.
    """
    scaling = profile.scaling
    count = profile.scaling.number_count
    cells = tf.gather(deviations.cells, rows)
    nan = np.float64("nan")
    is_zero = (cells[:, :count] == 0) & (scaling.least > 0)
    errors = (window[:, 0] - linear.mean) / linear.scale
    errors = tf.where(is_zero, nan, errors[:, :count])
    unknown = tf.math.is_nan(cells[:, :count]) | (tf.gather(deviations.shut, rows) & is_zero)
    zeros = tf.where(unknown, nan, tf.cast(is_zero, tf.float64))
    x = [errors, cells[:, count:], tf.gather(zeros, np.flatnonzero(scaling.least), axis=1)]
    expected = linear.mean + tf.gather(deviations.seasonal, rows)
    odds = tf.math.log(tf.clip_by_value(expected + scaling.centres[-1], 1e-3, 1))[:, count:]
    short_lag_count = int(np.sum((profile.lags > 0) & (profile.lags <= 8)))
    recent = window[:, 1 : 1 + short_lag_count, :count]
    moves = abs(recent[:, 1:] - recent[:, :-1]) / linear.scale[:, None, :count]
    seen = tf.cast(~tf.math.is_nan(moves), tf.float64)
    total_move = tf.reduce_sum(tf.where(seen > 0, moves, 0), 1)
    volatility = (total_move + 1) / (tf.reduce_sum(seen, 1) + 1)
    levels = (expected * (1.0 - linear.drifting))[:, :count]
    parts = [levels, tf.math.log(volatility), odds / 2, tf.gather(deviations.phases, rows)]
    # Clipped, so that a fault cannot talk the networks into expecting it.
    condition = tf.clip_by_value(tf.concat(parts, 1), -3.5, 3.5)
    return Examples(tf.cast(tf.concat(x, 1), tf.float32), tf.cast(condition, tf.float32))


class Innovations(NamedTuple):
    """The VAE of a row's errors, categories and zeros."""

    vae: VAE

    @classmethod
    def fit(
        cls,
        data: Examples,
        held: np.ndarray,
        errors: ErrorStatistics,
        has_zeros: np.ndarray,
        classes: list[int],
        trainer: Trainer,
    ) -> Self:
        """Trains the VAE.

        Args:
            has_zeros: [numbers], whether each is at times exactly zero.
            classes: How many labels each category has.
        """
        x = np.array(data.x)
        count = len(has_zeros)
        x[:, :count] = np.clip(x[:, :count], errors.low, errors.high)
        parts: list[tuple[Likelihood, int]] = [(StudentT(DEGREES_OF_FREEDOM, min_scale=0.1), count)]
        parts += [(Categorical(size), 1) for size in classes]
        parts += [(Categorical(2), int(has_zeros.sum()))]
        # Rows with shuffled errors keep the networks from what a short log shows by chance.
        free = np.flatnonzero(~has_zeros)
        means = np.ma.masked_invalid(x[:, free]).mean(0).filled(0)
        x[:, free] += errors.trend[free] - means
        random = np.random.default_rng(trainer.seed)
        rows, others = random.choice(np.flatnonzero(~held), (2, SHUFFLED_ROWS))
        shuffled = x[rows]
        shuffled[:, free] = x[others][:, free]
        data = Examples(np.vstack([x, shuffled]), np.vstack([data.condition, data.condition[rows]]))
        held = np.append(held, np.zeros(SHUFFLED_ROWS, bool))
        parts = [(part, size) for part, size in parts if size]
        return cls(trainer.fit(data, held, parts))

    def costs(self, data: Examples) -> tf.Tensor:
        """Minus the log-probability of each code and each zero, in the order of `data.x`."""
        costs = [tf.zeros_like(data.x[:, :0], tf.float64)]
        for part, span, heads in training.predictive(self.vae, data.condition):
            if isinstance(part, Categorical):
                codes = data.x[:, span]
                fits = codes < part.classes
                cost = training.cost(part.log_prob(heads, tf.where(fits, codes, 0)))
                cost = tf.where(fits, cost, np.float64(UNSEEN_COST))
                costs.append(tf.where(tf.math.is_nan(codes), np.float64("nan"), cost))
        return tf.concat(costs, 1)

    def moments(self, condition: tf.Tensor, zero_count: int) -> list[np.ndarray]:
        """For each draw of z: the errors' means and deviations, and the chance of each zero."""
        (numbers, _, heads), *others = training.predictive(self.vae, condition)
        errors = numbers.features(heads)
        chances = errors.mean()[..., :0]
        if zero_count:
            part, _, heads = others[-1]
            chances = tf.exp(part.log_prob(heads, tf.ones((len(condition), zero_count))))
        return [np.asarray(each, "float64") for each in (errors.mean(), errors.stddev(), chances)]

    def draw(self, condition: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Draws one row for each `condition`, laid out as `Examples.x` is."""
        z = noise.normal([tf.shape(condition)[0], self.vae.latent_dim], noise.fold(seed, -1))
        x = self.vae.likelihood.sample(self.vae.decoder.params_for(z, condition), seed)
        return tf.cast(x, tf.float64)
