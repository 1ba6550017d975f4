"""A log's rows as deviations from their usual course, and the past of each. All in TensorFlow."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.series import cycles
from kvae.series.clock import TICKS
from kvae.series.log import Layout, Log

SHORT_LAGS = (1, 2, 3, 4, 5, 6, 7, 8)
MIDDLE_LAGS = (12, 16, 24, 32)
FAR = 1e6  # deviations, beyond which a value counts as that far


class Deviations(NamedTuple):
    """A `Log` as the model sees it."""

    ticks: tf.Tensor  # [N]
    shifts: tf.Tensor  # [N], the ticks by which the local clock is ahead
    cells: tf.Tensor  # [N, columns]
    usual: tf.Tensor  # [N, C], the cycles' part of each standardised channel
    values: tf.Tensor  # [N, C], the rest
    known: tf.Tensor  # [N, C], the same with gaps filled from earlier rows of the same time
    phases: tf.Tensor  # [N, 2 x cycles]


class SeasonalProfile(NamedTuple):
    """What each channel usually reads, and how far back it is worth looking.

    Attributes:
        centres, scales: [machines + 1, C]. The last row is for a machine that is new.
        labels: [C], the code that a category's channel stands for, or -1 for a number.
        periods: The cycles of the calendar, in seconds.
        profiles: [cycles, most bins + 1, C], and `bins` says how many each has.
        turns: The steps in each cycle, the calendar's or another.
        lags: In steps, from 0.
    """

    owners: np.ndarray
    labels: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    step: np.ndarray
    periods: np.ndarray
    bins: np.ndarray
    profiles: np.ndarray
    turns: np.ndarray
    lags: np.ndarray

    @classmethod
    def of(cls, layout: Layout, log: Log) -> Self:
        owners, step, none = layout.owners, layout.clock.step, np.zeros(0, int)
        labels = np.arange(len(owners)) - np.searchsorted(owners, owners)
        labels[: len(layout.schema.numbers)] = -1
        channels = _channels(log.cells, owners, labels).numpy()
        levels = _levels(channels, log.machines, layout.machine_count, labels >= 0)
        profiles = np.zeros((0, cycles.MOST_BINS + 1, len(owners)))
        course = cls(owners, labels, *levels, np.array(step), none, none, profiles, none, none)
        for period in cycles.CALENDAR.values() if layout.clock.is_calendar else ():
            values = course.track(log).values.numpy()
            if (found := cycles.profile(values, log.wall, log.tracks, period, step)) is not None:
                padded = np.resize(found, profiles.shape[1:])  # so the first bin follows the last
                course = course._replace(
                    periods=np.append(course.periods, period),
                    bins=np.append(course.bins, len(found)),
                    profiles=np.concatenate([course.profiles, padded[None]]),
                )
        turns = np.rint(course.periods / step).astype(int)
        longest = log.take(log.tracks == np.bincount(log.tracks).argmax())
        if not len(turns):
            values = course.track(longest).values.numpy()
            turns = np.array([cycles.period(values, longest.ticks // TICKS) or 0], int)
        turns = turns[turns > (1 if len(course.periods) else max(SHORT_LAGS))]
        around = [n * turn + more for turn in turns for n, more in _AROUND]
        span = min(np.ptp(longest.ticks) // TICKS, 2 * len(longest.ticks))
        lags = [lag for lag in (*SHORT_LAGS, *MIDDLE_LAGS, *around) if lag <= max(span // 4, 3)]
        return course._replace(turns=turns, lags=np.unique([0, *lags]))

    def track(self, log: Log) -> Deviations:
        return self.track_of(log.ticks, log.instants, log.wall, log.machines, log.cells)

    def track_of(self, ticks: tf.Tensor, *fields: tf.Tensor) -> Deviations:
        """From a `Log`'s ticks, instants, wall, machines and cells."""
        ticks, (instants, wall, machines, cells) = tf.identity(ticks), map(tf.identity, fields)
        centres, scales = (tf.gather(each, machines) for each in (self.centres, self.scales))
        standard = (_channels(cells, self.owners, self.labels) - centres) / scales
        standard = tf.where(
            tf.math.is_nan(standard), standard, tf.clip_by_value(standard, -FAR, FAR)
        )
        usual, phases = tf.zeros_like(standard), [tf.zeros_like(standard[:, :0])]
        for period, bins, profile in zip(self.periods, self.bins, self.profiles, strict=True):
            phase = (wall % period / period)[:, None]
            place = tf.minimum(tf.cast(phase[:, 0] * bins, tf.int32), int(bins) - 1)
            low, high = tf.gather(profile, place), tf.gather(profile, place + 1)
            usual += low + (high - low) * (phase * bins - tf.cast(place, tf.float64)[:, None])
            phases += [tf.sin(2 * np.pi * phase), tf.cos(2 * np.pi * phase)]
        values = standard - usual
        shifts = tf.cast(tf.round((wall - instants) / self.step * TICKS), tf.int64)
        return Deviations(
            ticks, shifts, cells, usual, values, _merged(ticks, values), tf.concat(phases, -1)
        )

    def standard_to_cells(self, standard: np.ndarray, machines: np.ndarray) -> np.ndarray:
        """Channels [..., N, C] as cells. A category takes the label whose channel is highest."""
        channels = standard * self.scales[machines] + self.centres[machines]
        own = (channels[..., self.owners == owner] for owner in self.owners[self.labels == 0])
        codes = [each.argmax(-1)[..., None] for each in own]
        return np.concatenate([channels[..., self.labels < 0], *codes], -1)

    def places(self, track: Deviations, rows: tf.Tensor) -> tf.Tensor:
        """[rows, lags]: the last earlier row within half a step of each lag, or -1.

        A cycle goes by the local clock, so its lags allow for a change of that.
        """
        now, shift = (tf.gather(each, rows)[:, None] for each in (track.ticks, track.shifts))

        def last_before(ticks: tf.Tensor) -> tf.Tensor:
            found = tf.searchsorted(track.ticks, tf.reshape(ticks, [-1]))
            return tf.reshape(found, tf.shape(ticks)) - 1

        wanted = now - self.lags[1:] * TICKS
        moved = shift - tf.gather(track.shifts, tf.maximum(last_before(wanted + 1), 0))
        wanted += moved * ((self.lags[1:] > max(SHORT_LAGS)) | (self.step > 7200)).astype("int64")
        found = last_before(tf.where(self.lags[1:] == 1, now, tf.minimum(wanted + TICKS // 2, now)))
        near = (found >= 0) & (tf.gather(track.ticks, tf.maximum(found, 0)) >= wanted - TICKS // 2)
        return tf.concat([rows[:, None], tf.where(near, found, -1)], 1)

    def window(self, track: Deviations, rows: tf.Tensor) -> tf.Tensor:
        """[rows, lags, C]: each row's own values, and then its past, with NaN for a gap."""
        places = self.places(track, rows)[:, 1:]
        past = tf.gather(track.known, tf.maximum(places, 0))
        past = tf.where(places[..., None] < 0, np.float64("nan"), past)
        return tf.concat([tf.gather(track.values, rows)[:, None], past], 1)


_AROUND = ((1, -1), (1, 0), (1, 1), (1, 2), (2, 0), (2, 1), (3, 0), (3, 1))  # turns, and steps


def _channels(cells: tf.Tensor, owners: np.ndarray, labels: np.ndarray) -> tf.Tensor:
    own = tf.gather(cells, owners, axis=1)
    return tf.where((labels < 0) | tf.math.is_nan(own), own, tf.cast(own == labels, tf.float64))


def _levels(
    channels: np.ndarray, machines: np.ndarray, count: int, is_label: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each machine's means and deviations, which a few wild readings do not move."""
    frame = pd.DataFrame(channels)
    low, high = (frame.groupby(machines).transform("quantile", q) for q in (0.01, 0.99))
    reach = (high - low).where(high > low)
    frame = frame.clip(low - reach, high + reach)
    own = frame.groupby(machines)
    centres = own.mean().reindex(range(count + 1)).fillna(frame.mean())
    pooled = (frame - own.transform("mean")).std()
    pooled = pooled.where(pooled > 1e-12 * frame.mean().abs(), frame.mean().abs() / 100)
    pooled = pooled.where(pooled > 0, 1)
    rows = own.count().reindex(range(count + 1), fill_value=0)
    variances = (rows * own.var().reindex(rows.index).fillna(0) + 20 * pooled**2) / (rows + 20)
    return np.where(is_label, frame.mean(), centres), np.where(is_label, 1, np.sqrt(variances))


def latest(flags: tf.Tensor) -> tf.Tensor:
    """For each cell of `flags` [N, C], the last row up to it that is true, or -1."""
    counts = tf.transpose(tf.cumsum(tf.cast(flags, tf.int32)))
    return tf.transpose(tf.where(counts > 0, tf.searchsorted(counts, counts), -1))


def from_rows(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """values[rows[i, c], c], taking -1 as 0."""
    picked = tf.gather(tf.transpose(values), tf.transpose(tf.maximum(rows, 0)), batch_dims=1)
    return tf.transpose(picked)


def _merged(ticks: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    last = tf.maximum(latest(~tf.math.is_nan(values)), 0)
    return tf.where(tf.gather(ticks, last) == ticks[:, None], from_rows(values, last), values)
