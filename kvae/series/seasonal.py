"""A log's rows as deviations from their seasonal profile, with their past. In TensorFlow."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.columns import Date
from kvae.series import cycles
from kvae.series.clock import TICKS
from kvae.series.log import Layout, Log

SHORT_LAGS = (1, 2, 3, 4, 5, 6, 7, 8)
MIDDLE_LAGS = (12, 16, 24, 32)
CYCLE_LAGS = ((1, -1), (1, 0), (1, 1), (1, 2), (2, 0), (2, 1), (3, 0), (3, 1))  # cycles, and steps
FAR = 1e6  # standard deviations, to which a value is clipped


class Deviations(NamedTuple):
    """A `Log` as the model sees it."""

    ticks: tf.Tensor  # [N]
    shifts: tf.Tensor  # [N], the ticks by which the local clock is ahead
    cells: tf.Tensor  # [N, columns]
    seasonal: tf.Tensor  # [N, C], the cycles' part of each standardised channel
    values: tf.Tensor  # [N, C], the rest
    known: tf.Tensor  # [N, C], the same with gaps filled from earlier rows of the same time
    phases: tf.Tensor  # [N, 2 x cycles]


class SeasonalProfile(NamedTuple):
    """What each channel usually reads, and how far back it is worth looking.

    Attributes:
        owners: [C], the column of each channel.
        centres, scales: [machines + 1, C]. The last row is for a machine that is new.
        labels: [C], the code that a category's channel stands for, or -1 for a number.
        periods: The cycles of the calendar, in seconds.
        profiles: [cycles, most bins + 1, C]. `bins` says how many bins each cycle has.
        turns: The length of each cycle in steps, whether or not it is the calendar's.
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

    @property
    def number_count(self) -> int:
        return int((self.labels < 0).sum())

    @classmethod
    def of(cls, layout: Layout, log: Log) -> Self:
        owners, step, none = layout.channel_columns, layout.clock.step, np.zeros(0, int)
        labels = np.arange(len(owners)) - np.searchsorted(owners, owners)
        labels[: len(layout.schema.numbers)] = -1
        channels = _channels(log.cells, owners, labels).numpy()
        levels = _levels(channels, log.machines, layout.machine_count, labels >= 0)
        profiles = np.zeros((0, cycles.MOST_BINS + 1, len(owners)))
        profile = cls(owners, labels, *levels, np.array(step), none, none, profiles, none, none)
        for period in cycles.CALENDAR.values() if isinstance(layout.clock.column, Date) else ():
            values = profile.deviations(log).values.numpy()
            if (shape := cycles.profile(values, log.wall, log.streams, period, step)) is not None:
                padded = np.resize(shape, profiles.shape[1:])  # so the first bin follows the last
                profile = profile._replace(
                    periods=np.append(profile.periods, period),
                    bins=np.append(profile.bins, len(shape)),
                    profiles=np.concatenate([profile.profiles, padded[None]]),
                )
        lengths = np.rint(profile.periods / step).astype(int)
        longest = log.take(log.streams == np.bincount(log.streams).argmax())
        if not len(lengths):
            values = profile.deviations(longest).values.numpy()
            lengths = np.array([cycles.period(values, longest.ticks // TICKS) or 0], int)
        lengths = lengths[lengths > (1 if len(profile.periods) else max(SHORT_LAGS))]
        around = [n * length + more for length in lengths for n, more in CYCLE_LAGS]
        span = min(np.ptp(longest.ticks) // TICKS, 2 * len(longest.ticks))
        lags = [lag for lag in (*SHORT_LAGS, *MIDDLE_LAGS, *around) if lag <= max(span // 4, 3)]
        return profile._replace(turns=lengths, lags=np.unique([0, *lags]))

    def deviations(self, log: Log) -> Deviations:
        """The fields of `log` may be arrays or tensors."""
        _, machines, _, instants, wall, ticks, cells = map(tf.identity, log)
        centres, scales = tf.gather(self.centres, machines), tf.gather(self.scales, machines)
        standard = (_channels(cells, self.owners, self.labels) - centres) / scales
        clipped = tf.clip_by_value(standard, -FAR, FAR)
        standard = tf.where(tf.math.is_nan(standard), standard, clipped)
        seasonal, phases = tf.zeros_like(standard), [tf.zeros_like(standard[:, :0])]
        for period, bins, profile in zip(self.periods, self.bins, self.profiles, strict=True):
            phase = (wall % period / period)[:, None]
            place = tf.minimum(tf.cast(phase[:, 0] * bins, tf.int32), int(bins) - 1)
            low, high = tf.gather(profile, place), tf.gather(profile, place + 1)
            seasonal += low + (high - low) * (phase * bins - tf.cast(place, tf.float64)[:, None])
            phases += [tf.sin(2 * np.pi * phase), tf.cos(2 * np.pi * phase)]
        values = standard - seasonal
        shifts = tf.cast(tf.round((wall - instants) / self.step * TICKS), tf.int64)
        last = tf.maximum(latest(~tf.math.is_nan(values)), 0)
        known = tf.where(tf.gather(ticks, last) == ticks[:, None], from_rows(values, last), values)
        return Deviations(ticks, shifts, cells, seasonal, values, known, tf.concat(phases, -1))

    def standard_to_cells(self, standard: np.ndarray, machines: np.ndarray) -> np.ndarray:
        """Channels [..., N, C] as cells. A category takes the label whose channel is highest."""
        channels = standard * self.scales[machines] + self.centres[machines]
        categories = self.owners[self.labels == 0]
        codes = [channels[..., self.owners == c].argmax(-1, keepdims=True) for c in categories]
        return np.concatenate([channels[..., self.labels < 0], *codes], -1)

    def places(self, deviations: Deviations, rows: tf.Tensor) -> tf.Tensor:
        """[rows, lags]: the last earlier row within half a step of each lag, or -1.

        A cycle goes by the local clock, so its lags allow for a change of that.
        """
        ticks, shifts, lags = deviations.ticks, deviations.shifts, self.lags[1:]
        now, shift = tf.gather(ticks, rows)[:, None], tf.gather(shifts, rows)[:, None]

        def last_before(limit: tf.Tensor) -> tf.Tensor:
            return tf.reshape(tf.searchsorted(ticks, tf.reshape(limit, [-1])), tf.shape(limit)) - 1

        wanted = now - lags * TICKS
        moved = shift - tf.gather(shifts, tf.maximum(last_before(wanted + 1), 0))
        wanted += moved * ((lags > max(SHORT_LAGS)) | (self.step > 7200)).astype("int64")
        earlier = last_before(tf.where(lags == 1, now, tf.minimum(wanted + TICKS // 2, now)))
        close = (earlier >= 0) & (tf.gather(ticks, tf.maximum(earlier, 0)) >= wanted - TICKS // 2)
        return tf.concat([rows[:, None], tf.where(close, earlier, -1)], 1)

    def window(self, deviations: Deviations, rows: tf.Tensor) -> tf.Tensor:
        """[rows, lags, C]: each row's own values, and then its past, with NaN for a gap."""
        places = self.places(deviations, rows)[:, 1:]
        past = tf.gather(deviations.known, tf.maximum(places, 0))
        past = tf.where(places[..., None] < 0, np.float64("nan"), past)
        return tf.concat([tf.gather(deviations.values, rows)[:, None], past], 1)


def _channels(cells: tf.Tensor, owners: np.ndarray, labels: np.ndarray) -> tf.Tensor:
    """Numbers as they are, and categories one-hot. A gap is NaN in all its channels."""
    x = tf.gather(cells, owners, axis=1)
    return tf.where((labels < 0) | tf.math.is_nan(x), x, tf.cast(x == labels, tf.float64))


def _levels(
    channels: np.ndarray, machines: np.ndarray, count: int, is_label: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each machine's means and deviations, which a few wild readings do not move."""
    frame = pd.DataFrame(channels)
    low, high = (frame.groupby(machines).transform("quantile", q) for q in (0.01, 0.99))
    reach = (high - low).where(high > low)
    frame = frame.clip(low - reach, high + reach)
    groups = frame.groupby(machines)
    centres = groups.mean().reindex(range(count + 1)).fillna(frame.mean())
    pooled = (frame - groups.transform("mean")).std()
    pooled = pooled.where(pooled > 1e-12 * frame.mean().abs(), frame.mean().abs() / 100)
    pooled = pooled.where(pooled > 0, 1)
    rows = groups.count().reindex(range(count + 1), fill_value=0)
    variances = (rows * groups.var().reindex(rows.index).fillna(0) + 20 * pooled**2) / (rows + 20)
    return np.where(is_label, frame.mean(), centres), np.where(is_label, 1, np.sqrt(variances))


def latest(flags: tf.Tensor) -> tf.Tensor:
    """For each cell of `flags` [N, C], the last row up to it that is true, or -1."""
    counts = tf.transpose(tf.cumsum(tf.cast(flags, tf.int32)))
    return tf.transpose(tf.where(counts > 0, tf.searchsorted(counts, counts), -1))


def from_rows(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """values[rows[i, c], c], taking -1 as 0."""
    picked = tf.gather(tf.transpose(values), tf.transpose(tf.maximum(rows, 0)), batch_dims=1)
    return tf.transpose(picked)
