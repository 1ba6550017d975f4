"""p(row | its past): the usual course, the linear paths and the VAE together."""

import dataclasses
from typing import Self

import numpy as np
import tensorflow as tf

from kvae.base import spans
from kvae.model import VAE
from kvae.series import autoregression, network
from kvae.series.autoregression import Autoregression, Windows
from kvae.series.log import Layout, Log
from kvae.series.network import Step
from kvae.series.seasonal import Deviations, SeasonalProfile

MOST_ROWS, MOST_VALUES = 50_000, 2**23  # that training takes, and in their windows
CHUNK_CELLS = 2**14


@dataclasses.dataclass
class Dynamics:
    """Attributes:
    shocks: [C, C], the correlation between the channels' errors in one row.
    """

    course: SeasonalProfile
    paths: dict[str, Autoregression]
    shocks: np.ndarray
    vae: VAE

    @classmethod
    def of(cls, layout: Layout, log: Log, seed: int, most_steps: int | None, verbose: bool) -> Self:
        course = SeasonalProfile.of(layout, log)
        track, random = course.track(log), np.random.default_rng(seed)
        rows = random.permutation(np.flatnonzero(~np.isnan(log.cells).all(1))).astype("int32")
        few = rows[: min(MOST_ROWS, MOST_VALUES // (len(course.lags) * len(course.owners)))]
        tame = _tamed(course.window(track, few).numpy())
        paths = autoregression.paths(
            course, Windows(tame, autoregression.drifts(track.values.numpy(), log.tracks))
        )

        def steps(own: np.ndarray) -> tuple[Step, tf.Tensor]:
            window = course.window(track, own)
            near = paths["near"](window)
            errors = (window[:, 0] - near.mean) / near.scale
            return network.step(course, track, own, window, near), errors

        rows = np.sort(rows[:MOST_ROWS])
        pieces = np.array_split(rows, -(-len(rows) * len(course.owners) // CHUNK_CELLS))
        data, errors = tf.nest.map_structure(lambda *t: tf.concat(t, 0), *map(steps, pieces))
        errors = np.clip(np.nan_to_num(errors), -network.WILD, network.WILD)
        moments = errors.T @ errors + np.eye(errors.shape[1]) * (10 + len(errors) / 100)
        shocks = moments / np.sqrt(np.outer(np.diag(moments), np.diag(moments)))
        classes = [len(column.labels) for column in layout.schema.categories]
        return cls(course, paths, shocks, network.fit(data, classes, seed, most_steps, verbose))

    @property
    def count(self) -> int:
        """Of the numbers."""
        return int((self.course.labels < 0).sum())

    @property
    def chunk_rows(self) -> int:
        return CHUNK_CELLS // max(len(self.course.owners), 8)

    def surprises(self, track: Deviations) -> tf.Tensor:
        """[N, 2 x paths, columns]: each path's error in deviations, and then its square.

        A category has only the square, which is twice its cost in nats under the VAE. Numbers
        go by the linear paths alone: what the VAE learns of them from a short log does not last.
        """
        columns = track.cells.shape[1]

        def chunk(rows: tf.Tensor) -> tf.Tensor:
            window = self.course.window(track, rows)
            found = {name: path(window) for name, path in self.paths.items()}
            data = network.step(self.course, track, rows, window, found["near"])
            outlook = network.outlook(self.vae, data, self.count)
            errors = [path.errors(window[:, 0])[:, : self.count] for path in found.values()]
            costs = [0 * outlook.costs] * (2 * len(errors))
            costs[len(errors)] = 2 * outlook.costs
            return tf.concat(
                [tf.stack([*errors, *map(tf.square, errors)], 1), tf.stack(costs, 1)], -1
            )

        spec = tf.TensorSpec((None, 2 * len(self.paths), columns), tf.float64)
        return spans.over_rows(chunk, self.chunk_rows, spec, tf.range(tf.shape(track.ticks)[0]))

    def expected(self, track: Deviations) -> tf.Tensor:
        """[N, 2, numbers]: each number's mean and deviation given its past, in standard units."""

        def chunk(rows: tf.Tensor) -> tf.Tensor:
            window = self.course.window(track, rows)
            near, own = self.paths["near"](window), slice(self.count)
            data = network.step(self.course, track, rows, window, near)
            outlook, unit = network.outlook(self.vae, data, self.count), near.scale[:, own]
            mean = (near.mean + tf.gather(track.usual, rows))[:, own] + unit * outlook.mean
            return tf.stack([mean, unit * outlook.scale], 1)

        spec = tf.TensorSpec((None, 2, self.count), tf.float64)
        return spans.over_rows(chunk, self.chunk_rows, spec, tf.range(tf.shape(track.ticks)[0]))

    def log_prob(self, log: Log, num_samples: int) -> np.ndarray:
        """The VAE's, less the logarithms of the units in which it sees each number."""
        track, found = self.course.track(log), []
        for start in range(0, len(log.rows), self.chunk_rows):
            rows = np.arange(start, min(start + self.chunk_rows, len(log.rows)), dtype="int32")
            near = self.paths["near"](window := self.course.window(track, rows))
            x, y = (own.numpy() for own in network.step(self.course, track, rows, window, near))
            units = (near.scale.numpy() * self.course.scales[log.machines[rows]])[:, : self.count]
            unseen = x[:, self.count :] >= np.bincount(self.course.owners)[self.count :]
            x[:, self.count :][unseen] = np.nan
            costs = np.log(units, where=~np.isnan(x[:, : self.count]), out=0 * units).sum(1)
            costs += network.UNSEEN_COST * unseen.sum(1)
            found.append(self.vae.log_prob(x, num_samples, condition=y, verbose=False) - costs)
        return np.concatenate(found)

    def advance(
        self, track: Deviations, rows: tf.Tensor, window: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        """Draws the values [rows, C] that begin `window`: categories first, then numbers."""
        course, near = self.course, self.paths["near"]
        blank = tf.concat([window[:, :1] * np.nan, window[:, 1:]], 1)

        def drawn(window: tf.Tensor) -> tuple[autoregression.Prediction, tf.Tensor]:
            predicted = near(window)
            condition = network.step(course, track, rows, window, predicted).condition
            return predicted, tf.gather(
                network.draw(self.vae, condition, seed), course.owners, axis=1
            )

        is_number, (predicted, x) = course.labels < 0, drawn(blank)
        flags = tf.cast(x == course.labels, tf.float64) - course.centres[-1]
        states = tf.where(is_number, np.float64("nan"), flags - tf.gather(track.usual, rows))
        if self.count and not is_number.all():
            predicted, x = drawn(tf.concat([states[:, None], window[:, 1:]], 1))
        scale = tf.where(predicted.scale > autoregression.UNKNOWN, np.float64(1), predicted.scale)
        return tf.where(is_number, predicted.mean + scale * x, states)


def _tamed(windows: np.ndarray) -> np.ndarray:
    """With a gap for each wild reading, which least squares would give all its attention."""
    return np.where(abs(windows) > 3 * network.WILD, np.nan, windows)
