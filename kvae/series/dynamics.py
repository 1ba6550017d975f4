"""p(row | its past): the seasonal profile, the autoregressions and the VAE together."""

import dataclasses
from typing import Self

import numpy as np
import tensorflow as tf

from kvae.base import noise, spans
from kvae.model import VAE
from kvae.series import autoregression, network
from kvae.series.autoregression import FROM_PAST, Autoregression, Prediction, Windows
from kvae.series.log import Layout, Log
from kvae.series.network import Examples
from kvae.series.seasonal import Deviations, SeasonalProfile
from kvae.tables.network.likelihood import UNSEEN_COST

MOST_ROWS, MOST_VALUES = 50_000, 2**23  # the rows that training takes, and their windows' values
CHUNK_CELLS = 2**14


@dataclasses.dataclass
class Dynamics:
    """Attributes:
    shocks: [C, C], the correlation between the channels' errors in one row.
    """

    profile: SeasonalProfile
    regressions: dict[str, Autoregression]
    shocks: np.ndarray
    vae: VAE

    @classmethod
    def of(cls, layout: Layout, log: Log, seed: int, most_steps: int | None, verbose: bool) -> Self:
        classes = [len(column.labels) for column in layout.schema.categories]
        counts = [np.inf] * len(layout.schema.numbers) + classes
        log = log._replace(cells=np.where(log.cells < counts, log.cells, np.nan))  # of rare labels
        profile = SeasonalProfile.of(layout, log)
        deviations, random = profile.deviations(log), np.random.default_rng(seed)
        rows = random.permutation(np.flatnonzero(~np.isnan(log.cells).all(1))).astype("int32")
        few = rows[: min(MOST_ROWS, MOST_VALUES // (len(profile.lags) * len(profile.owners)))]
        windows = profile.window(deviations, few).numpy()
        # A wild reading becomes a gap, since least squares would give it all its attention.
        windows = np.where(abs(windows) > 3 * network.WILD, np.nan, windows)
        drifts = autoregression.drifts(deviations.values.numpy(), log.streams)
        regressions = autoregression.fit(profile, Windows(windows, drifts))

        def chunk(rows: np.ndarray) -> tuple[Examples, tf.Tensor]:
            window = profile.window(deviations, rows)
            linear = regressions[FROM_PAST](window)
            errors = (window[:, 0] - linear.mean) / linear.scale
            return network.examples(profile, deviations, rows, window, linear), errors

        rows = np.sort(rows[:MOST_ROWS])
        pieces = np.array_split(rows, -(-len(rows) * len(profile.owners) // CHUNK_CELLS))
        data, errors = tf.nest.map_structure(lambda *t: tf.concat(t, 0), *map(chunk, pieces))
        errors = np.clip(np.nan_to_num(errors), -network.WILD, network.WILD)
        moments = errors.T @ errors + np.eye(errors.shape[1]) * (10 + len(errors) / 100)
        shocks = moments / np.sqrt(np.outer(np.diag(moments), np.diag(moments)))
        vae = network.fit(data, classes, seed, most_steps, verbose)
        return cls(profile, regressions, shocks, vae)

    @property
    def chunk_rows(self) -> int:
        return CHUNK_CELLS // max(len(self.profile.owners), 8)

    def chunks(self, log: Log) -> list[np.ndarray]:
        """The places of all rows, `chunk_rows` at a time."""
        rows = np.arange(len(log.rows), dtype="int32")
        return np.split(rows, rows[self.chunk_rows :: self.chunk_rows])

    def surprises(self, deviations: Deviations) -> tf.Tensor:
        """[N, 2 x regressions, columns]: each one's standardised error, and then its square.

        A category has only the square, which is twice its cost in nats under the VAE. Numbers
        go by the regressions alone: what the VAE learns of them from a short log does not last.
        """
        count = self.profile.number_count

        def chunk(rows: tf.Tensor) -> tf.Tensor:
            window = self.profile.window(deviations, rows)
            linear = {name: regression(window) for name, regression in self.regressions.items()}
            data = network.examples(self.profile, deviations, rows, window, linear[FROM_PAST])
            nats = network.predictive(self.vae, data, count).costs
            errors = [each.errors(window[:, 0])[:, :count] for each in linear.values()]
            costs = [0 * nats] * (2 * len(errors))
            costs[len(errors)] = 2 * nats
            of_numbers = tf.stack([*errors, *map(tf.square, errors)], 1)
            return tf.concat([of_numbers, tf.stack(costs, 1)], -1)

        rows, columns = tf.range(tf.shape(deviations.ticks)[0]), deviations.cells.shape[1]
        spec = tf.TensorSpec((None, 2 * len(self.regressions), columns), tf.float64)
        return spans.over_rows(chunk, self.chunk_rows, spec, rows)

    def expected(self, deviations: Deviations) -> tf.Tensor:
        """[N, 2, numbers]: each number's mean and deviation given its past, in standard units."""
        count = self.profile.number_count

        def chunk(rows: tf.Tensor) -> tf.Tensor:
            linear, data = self._predict(deviations, rows, self.profile.window(deviations, rows))
            errors, unit = network.predictive(self.vae, data, count), linear.scale[:, :count]
            mean = (linear.mean + tf.gather(deviations.seasonal, rows))[:, :count]
            return tf.stack([mean + unit * errors.mean, unit * errors.scale], 1)

        rows = tf.range(tf.shape(deviations.ticks)[0])
        spec = tf.TensorSpec((None, 2, count), tf.float64)
        return spans.over_rows(chunk, self.chunk_rows, spec, rows)

    def log_prob(self, log: Log, num_samples: int) -> np.ndarray:
        """The VAE's, less the logarithms of the units in which it sees each number."""
        profile, count = self.profile, self.profile.number_count
        deviations, pieces = profile.deviations(log), []
        for rows in self.chunks(log):
            linear, data = self._predict(deviations, rows, profile.window(deviations, rows))
            x, y = data.x.numpy(), data.condition.numpy()
            units = (linear.scale.numpy() * profile.scales[log.machines[rows]])[:, :count]
            unseen = x[:, count:] >= np.bincount(profile.owners)[count:]
            x[:, count:][unseen] = np.nan
            costs = np.log(units, where=~np.isnan(x[:, :count]), out=0 * units).sum(1)
            costs += UNSEEN_COST * unseen.sum(1)
            pieces.append(self.vae.log_prob(x, num_samples, condition=y, verbose=False) - costs)
        return np.concatenate(pieces)

    def advance(
        self, deviations: Deviations, rows: tf.Tensor, window: tf.Tensor, key: tf.Tensor, step: int
    ) -> tf.Tensor:
        """Draws the values [rows, C] that begin `window`: categories first, then numbers."""
        profile, seed = self.profile, noise.fold(key, step)

        def draw(values: tf.Tensor) -> tuple[Prediction, tf.Tensor]:
            linear, data = self._predict(deviations, rows, tf.concat([values, window[:, 1:]], 1))
            x = network.draw(self.vae, data.condition, seed)
            return linear, tf.gather(x, profile.owners, axis=1)

        is_number = profile.labels < 0
        linear, x = draw(window[:, :1] * np.nan)
        flags = tf.cast(x == profile.labels, tf.float64) - profile.centres[-1]
        states = flags - tf.gather(deviations.seasonal, rows)
        if is_number.any() and not is_number.all():
            linear, x = draw(tf.where(is_number, np.float64("nan"), states)[:, None])
        scale = tf.where(linear.scale > autoregression.UNKNOWN, np.float64(1), linear.scale)
        return tf.where(is_number, linear.mean + scale * x, states)

    def _predict(
        self, deviations: Deviations, rows: tf.Tensor, window: tf.Tensor
    ) -> tuple[Prediction, Examples]:
        linear = self.regressions[FROM_PAST](window)
        return linear, network.examples(self.profile, deviations, rows, window, linear)
