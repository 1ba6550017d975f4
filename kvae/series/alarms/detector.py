"""The VAE of the score: p(row | its slow mean, its last cycles, the time). And what it leaves out.

It is not told the latest readings, so a fault that lasts stays strange for as long as it lasts.
"""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.likelihoods import StudentT
from kvae.model import VAE
from kvae.series.forecasts import dynamics, training
from kvae.series.forecasts.dynamics import TrainingRows
from kvae.series.forecasts.innovations import DEGREES_OF_FREEDOM
from kvae.series.forecasts.training import Examples, Trainer
from kvae.series.log.scaling import fill_gaps
from kvae.series.log.seasonal import Deviations, SeasonalProfile

SLOW_MEAN_LAGS = (8, 64)  # the first and the last lag of the slow mean
MEDIAN_LAGS = (12, 24, 48)  # no short fault covers two of them
HALF_TRUST = 5000  # the rows at which its costs count half
FLOOR = 0.3  # under the VAE's scales, in standard deviations
WILD_FACTOR = 2.0  # times the 99.5% quantile
MIN_BOUND = 6.0  # in standard deviations


class Screen(NamedTuple):
    """Takes wild readings out of the past, so that they mislead no later prediction.

    Attributes:
        drifting: [C]. Such a channel is measured from its recent level, and any other from zero.
        spreads: [C], the standard deviation of that distance.
        bounds: [C], beyond which the distance is wild.
    """

    drifting: np.ndarray
    spreads: np.ndarray
    bounds: np.ndarray

    @classmethod
    def fit(cls, profile: SeasonalProfile, deviations: Deviations, drifting: np.ndarray) -> Self:
        distances = abs(_distances(profile, deviations, drifting).numpy())
        distances[0, np.isnan(distances).all(0)] = 1
        high = np.nanquantile(distances, 0.995, 0)
        variances = np.nanmean(np.minimum(distances, high) ** 2, 0)
        spreads = np.maximum(np.sqrt(variances), 0.05)
        bounds = np.maximum(WILD_FACTOR * high, MIN_BOUND * spreads)
        return cls(drifting, spreads, np.where(profile.scaling.labels < 0, bounds, np.inf))

    def __call__(self, profile: SeasonalProfile, deviations: Deviations) -> Deviations:
        is_wild = abs(_distances(profile, deviations, self.drifting)) > self.bounds
        return deviations._replace(known=tf.where(is_wild, np.float64("nan"), deviations.known))


def _distances(profile: SeasonalProfile, deviations: Deviations, drifting: np.ndarray) -> tf.Tensor:
    if not drifting.any():
        return deviations.known
    rows = tf.range(tf.shape(deviations.ticks)[0])
    window = profile._replace(lags=np.array([0, *MEDIAN_LAGS])).window(deviations, rows)
    # With a gap among the three, the reading itself stands in for it.
    a, b, c = tf.unstack(fill_gaps(window[:, 1:], deviations.known[:, None]), axis=1)
    median = tf.maximum(tf.minimum(a, b), tf.minimum(tf.maximum(a, b), c))
    return deviations.known - median * drifting


class Detector(NamedTuple):
    """The VAE of the score, with the screen that cleans the past which it is told.

    Attributes:
        weight: Of its costs. It grows with the log, as a short one teaches little that lasts.
        shares: [regressions], the weights of the costs of their errors, beside it.
    """

    screen: Screen
    vae: VAE
    weight: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(
        cls,
        profile: SeasonalProfile,
        training_rows: TrainingRows,
        drifting: np.ndarray,
        trainer: Trainer,
    ) -> Self:
        screen = Screen.fit(profile, training_rows.deviations, drifting)
        deviations = screen(profile, training_rows.deviations)

        def chunk(rows: np.ndarray) -> Examples:
            return _examples(profile, screen, deviations, rows, profile.window(deviations, rows))

        data = dynamics.in_chunks(chunk, training_rows.rows, len(drifting))
        bounds = (screen.bounds / screen.spreads)[: data.x.shape[1]].astype("float32")
        data = data._replace(x=np.clip(data.x, -bounds, bounds))
        parts = [(StudentT(DEGREES_OF_FREEDOM, min_scale=FLOOR), data.x.shape[1])]
        steps = trainer.max_steps or max(training.STEPS, len(data.x) // 16)  # for 16 epochs
        vae = trainer._replace(max_steps=steps).fit(data, training_rows.held, parts)
        row_count = len(training_rows.deviations.ticks)
        weight = row_count / (row_count + HALF_TRUST)
        # The VAE takes over from the regression on the rest of the row, as it is trusted more.
        shares = np.array([1 + weight, 1 - weight]) / 2
        return cls(screen, vae, np.array(weight), shares)

    def costs(
        self, profile: SeasonalProfile, deviations: Deviations, rows: tf.Tensor, window: tf.Tensor
    ) -> tf.Tensor:
        """[rows, numbers]: the mean of two costs, each minus a log-likelihood.

        One has z integrated out, and sees numbers that move together. The other has the z of the
        row itself, and sees a number that parts from the rest.
        """
        x, condition = _examples(profile, self.screen, deviations, rows, window)
        ((likelihood, _, heads),) = training.predictive(self.vae, condition)
        z = self.vae.encoder.means(tf.where(abs(x) > MIN_BOUND, np.nan, x), condition)
        params = self.vae.decoder.params_for(z, condition)
        cost_given_z = -tf.cast(self.vae.likelihood.log_prob(params, x), tf.float64)
        marginal_cost = training.cost(likelihood.log_prob(heads, x))
        return (marginal_cost + cost_given_z) / 2


def _examples(
    profile: SeasonalProfile,
    screen: Screen,
    deviations: Deviations,
    rows: tf.Tensor,
    window: tf.Tensor,
) -> Examples:
    """Each number's distance from its usual level, and the condition that the VAE is told."""
    lags = profile.lags
    count = profile.scaling.number_count
    first_lag, last_lag = SLOW_MEAN_LAGS
    in_slow_mean = (lags >= min(first_lag, lags[-1])) & (lags <= last_lag)
    slow_mean = _mean(window, in_slow_mean)
    level = tf.where(screen.drifting, slow_mean, np.float64(0))
    distances = (window - level[:, None]) / screen.spreads
    # A drifting channel has no usual level, but its distance from a cycle ago may repeat.
    turns = [np.isin(lags, turn * np.arange(1, 4)) for turn in profile.turns]
    past = [(slow_mean - level) / screen.spreads]
    past += [_mean(distances, in_turn) for in_turn in turns if in_turn.any()]
    past = [each[:, :count] for each in past]
    labels = window[:, 0, count:]
    parts = [*past, labels, tf.gather(deviations.phases, rows)]
    condition = tf.clip_by_value(fill_gaps(tf.concat(parts, 1)), -4, 4)
    return Examples(tf.cast(distances[:, 0, :count], tf.float32), tf.cast(condition, tf.float32))


def _mean(window: tf.Tensor, lags: np.ndarray) -> tf.Tensor:
    """The mean over the chosen `lags`, without their gaps. It is NaN if all are gaps."""
    values = tf.gather(window, np.flatnonzero(lags), axis=1)
    seen = tf.cast(~tf.math.is_nan(values), tf.float64)
    return tf.reduce_sum(fill_gaps(values), 1) / tf.reduce_sum(seen, 1)
