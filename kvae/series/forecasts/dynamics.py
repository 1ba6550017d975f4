"""p(row | its past): the seasonal profile, an autoregression and the VAE of its errors."""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import numpy as np
import tensorflow as tf

from kvae.base import noise
from kvae.series.forecasts import autoregression, innovations, training
from kvae.series.forecasts.autoregression import FROM_PAST, Autoregression, Prediction, Windows
from kvae.series.forecasts.errors import ErrorStatistics, Paths
from kvae.series.forecasts.innovations import Innovations
from kvae.series.forecasts.rivals import Rivals
from kvae.series.forecasts.training import Examples, Trainer
from kvae.series.log import scaling
from kvae.series.log.clock import TICKS
from kvae.series.log.layout import Layout, Log
from kvae.series.log.seasonal import Deviations, SeasonalProfile
from kvae.tables.network.likelihood import UNSEEN_COST

MAX_ROWS = 8000  # that training takes
MAX_VALUES = 2**23  # in the windows of those rows
CHUNK_CELLS = 2**16
WILD = 24.0  # standard deviations, beyond which least squares would heed nothing else

T = TypeVar("T")


class TrainingRows(NamedTuple):
    """The rows of a log that training takes, in the order of time."""

    deviations: Deviations
    rows: np.ndarray
    held: np.ndarray  # [rows], whether each is held out

    @classmethod
    def choose(cls, deviations: Deviations, seed: int) -> Self:
        usable = np.flatnonzero(~np.isnan(deviations.values).all(1)).astype("int32")
        shuffled = np.random.default_rng(seed).permutation(len(usable))
        chosen = np.sort(shuffled[:MAX_ROWS])
        return cls(deviations, usable[chosen], training.held_out(len(usable))[chosen])


class Dynamics(NamedTuple):
    """The distribution of a row given its past.

    Attributes:
        regressions: Those that score a row, and fill its gaps.
        ahead: The one that forecasts, and whose errors the VAE models.
        shocks: [C, C], the correlation between the channels' errors in one row.
        rivals: Of `ahead`, if a number has a cycle. A file of format 1 or 2 has none.
    """

    profile: SeasonalProfile
    regressions: dict[str, Autoregression]
    ahead: Autoregression
    shocks: np.ndarray
    innovations: Innovations
    errors: ErrorStatistics
    rivals: Rivals | None

    @classmethod
    def fit(
        cls, layout: Layout, profile: SeasonalProfile, training_rows: TrainingRows, trainer: Trainer
    ) -> Self:
        deviations, rows, held = training_rows
        count = len(profile.scaling.owners)
        numbers = profile.scaling.number_count
        shuffled = np.random.default_rng(trainer.seed).permutation(rows[~held])
        max_windows = MAX_VALUES // (len(profile.lags) * count)
        windows = profile.window(deviations, shuffled[:max_windows])
        windows = np.where(abs(windows.numpy()) > WILD, np.nan, windows)
        drifts = autoregression.drifts(deviations.values.numpy(), deviations.machines.numpy())
        source = Windows(windows, drifts)
        regressions = autoregression.fit_for_scores(profile, source)
        from_past = regressions[FROM_PAST]
        ahead = from_past
        if len(profile.turns):
            ahead = autoregression.fit_for_forecasts(profile, source, from_past)

        def chunk(rows: np.ndarray) -> tuple[Examples, tf.Tensor]:
            window = profile.window(deviations, rows)
            linear = from_past(window)
            errors = (window[:, 0] - linear.mean) / linear.scale
            return innovations.examples(profile, deviations, rows, window, ahead(window)), errors

        data, errors = in_chunks(chunk, rows, count)
        errors = np.clip(np.nan_to_num(errors), -WILD / 3, WILD / 3)
        moments = errors.T @ errors + np.eye(count) * (10 + len(errors) / 100)
        shocks = moments / np.sqrt(np.outer(np.diag(moments), np.diag(moments)))
        classes = [len(column.labels) for column in layout.schema.categories]
        has_zeros = profile.scaling.least > 0
        steps = deviations.ticks.numpy()[rows] // TICKS
        now = np.nan_to_num(windows[:, 0, :numbers])
        before = np.nan_to_num(windows[:, 1, :numbers])
        memory = (now * before).sum(0) / ((before**2).sum(0) + 1e-12) * ~has_zeros
        statistics = ErrorStatistics.fit(data.x[:, :numbers], steps, profile.turns, memory)
        # The level and volatility of a number that follows a category would give that away.
        data.condition[:, : 2 * numbers] *= np.tile(~ahead.takes_own_row[:numbers], 2)
        model = Innovations.fit(data, held, statistics, has_zeros, classes, trainer)
        rivalled = autoregression.has_changing_season(profile, from_past)
        rivalled[:numbers] &= ~has_zeros
        plain = ErrorStatistics.fit(errors[:, :numbers], steps, profile.turns, memory)
        rivals = Rivals.fit(profile, rivalled, np.array([statistics.trend, plain.trend]))
        return cls(profile, regressions, ahead, shocks, model, statistics, rivals)

    @property
    def is_constant(self) -> np.ndarray:
        """[numbers], whether each machine had one reading throughout, or a total one rise."""
        is_constant = self.regressions[FROM_PAST].is_flat & ~self.profile.has_season
        return is_constant[: self.profile.scaling.number_count]

    def expected(self, log: Log) -> np.ndarray:
        """[N, 2, numbers]: each number's mean and deviation given its past."""
        units = self.profile.scaling
        deviations = self.profile.deviations(log)
        count = units.number_count
        has_zeros = units.least > 0

        def chunk(rows: np.ndarray) -> np.ndarray:
            linear, data = self._predict(deviations, rows, self.profile.window(deviations, rows))
            errors, spreads, chances = self.innovations.moments(data.condition, has_zeros.sum())
            mean = (linear.mean + tf.gather(deviations.seasonal, rows)).numpy()[:, :count]
            # Two points for each z have the first two moments of its errors.
            ends = linear.scale.numpy()[:, :count] * (errors + np.multiply.outer([-1, 1], spreads))
            ends = units.to_amounts(mean + ends, log.machines[rows])
            weights = 1.0 - deviations.shut.numpy()[rows] + 0 * errors
            weights[..., has_zeros] *= 1 - chances
            mean = (weights * ends).mean((0, 1))
            variance = (weights * (ends - mean) ** 2 + (1 - weights) * mean**2).mean((0, 1))
            return np.stack([mean, np.sqrt(variance)], 1)

        if not count or not len(log.rows):
            return np.empty((len(log.rows), 2, count))
        moments = in_chunks(chunk, np.arange(len(log.rows)), len(units.owners))
        before, steps = scaling.previous(log.ticks, log.cells[:, :count])
        moments *= np.where(units.is_total, steps, 1)[:, None]
        moments[:, 0] += np.where(units.is_total, before, 0)
        return moments

    def log_prob(self, log: Log, num_samples: int) -> np.ndarray:
        """[N], log p(row | its past): the VAE's, plus each error's log-derivative by its number."""
        units = self.profile.scaling
        deviations = self.profile.deviations(log)
        count = units.number_count
        classes = np.bincount(units.owners)[units.number_count :]
        slopes = units.log_slopes(log.machines, deviations.cells.numpy()[:, :count])
        _, steps = scaling.previous(log.ticks, log.cells[:, :count])
        steps = steps.numpy()
        slopes -= np.log(np.where(units.is_total & (steps > 0), steps, 1))

        def chunk(rows: np.ndarray) -> np.ndarray:
            linear, data = self._predict(deviations, rows, self.profile.window(deviations, rows))
            x = data.x.numpy()
            y = data.condition.numpy()
            codes = x[:, count : count + len(classes)]
            unseen = codes >= classes
            codes[unseen] = np.nan
            terms = slopes[rows] - np.log(linear.scale[:, :count])
            extra = terms.sum(1, where=~np.isnan(x[:, :count])) - UNSEEN_COST * unseen.sum(1)
            return self.innovations.vae.log_prob(x, num_samples, condition=y, verbose=False) + extra

        return in_chunks(chunk, np.arange(len(log.rows)), len(units.owners))

    def latest_errors(self, deviations: Deviations, rows: np.ndarray) -> np.ndarray:
        """[rows, numbers]: the standardised errors, or NaN for the numbers that have zeros."""
        window = self.profile.window(deviations, rows)
        _, data = self._predict(deviations, rows, window)
        least = self.profile.scaling.least
        return np.where(least > 0, np.nan, data.x[:, : len(least)])

    def advance(
        self,
        deviations: Deviations,
        rows: tf.Tensor,
        window: tf.Tensor,
        floors: tf.Tensor,
        paths: Paths,
        step: tf.Tensor,
    ) -> tf.Tensor:
        """Draws the values [rows, C] that begin `window`: categories first, then numbers.

        Args:
            floors: [rows, 2, numbers], from `Scaling.floors`.
        """
        units = self.profile.scaling
        seed = noise.fold(paths.key, step)
        seasonal = tf.gather(deviations.seasonal, rows)
        is_number = units.labels < 0

        def draw(values: tf.Tensor) -> tuple[Prediction, tf.Tensor]:
            linear, data = self._predict(deviations, rows, tf.concat([values, window[:, 1:]], 1))
            return linear, self.innovations.draw(data.condition, seed)

        linear, x = draw(window[:, :1] * np.nan)
        flags = tf.cast(tf.gather(x, units.owners, axis=1) == units.labels, tf.float64)
        states = flags - units.centres[-1] - seasonal
        if is_number.any() and not is_number.all():
            linear, x = draw(tf.where(is_number, np.float64("nan"), states)[:, None])
        scale = tf.where(linear.scale > autoregression.UNKNOWN_SCALE, np.float64(1), linear.scale)
        count = units.number_count
        errors = self.errors.shaped(x[:, :count], paths, step)
        values = linear.mean[:, :count] + scale[:, :count] * errors
        has_zeros = units.least > 0
        if has_zeros.any():
            zero, least = tf.unstack(floors - seasonal[:, None, :count], axis=1)
            is_zero = tf.gather(x, units.owners[-1] + np.cumsum(has_zeros), axis=1) == 1
            is_zero |= tf.gather(deviations.shut, rows)
            floored = tf.where(is_zero, zero, tf.maximum(values, least))
            values = tf.where(has_zeros, floored, values)
        return tf.concat([values, states[:, count:]], 1)

    def advance_rivals(self, windows: tf.Tensor) -> tf.Tensor:
        assert self.rivals is not None
        return self.rivals.advance([self.ahead, self.regressions[FROM_PAST]], windows)

    def _predict(
        self, deviations: Deviations, rows: tf.Tensor, window: tf.Tensor
    ) -> tuple[Prediction, Examples]:
        linear = self.ahead(window)
        return linear, innovations.examples(self.profile, deviations, rows, window, linear)


def chunk_rows(channels: int) -> int:
    return CHUNK_CELLS // max(channels, 8)


def in_chunks(function: Callable[[np.ndarray], T], rows: np.ndarray, channels: int) -> T:
    """Joins the arrays that `function` gives for some of the `rows` at a time."""
    starts = range(0, len(rows), chunk_rows(channels))
    results = map(function, np.split(rows.astype("int32"), starts[1:]))
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *results)
