"""A log's rows as deviations from their seasonal profile, with their past. In TensorFlow."""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.columns import Date
from kvae.series.log import calendar, cycles
from kvae.series.log.clock import TICKS
from kvae.series.log.layout import Layout, Log
from kvae.series.log.scaling import Scaling, from_rows, latest

SHORT_LAGS = (1, 2, 3, 4, 5, 6, 7, 8)
MIDDLE_LAGS = (12, 16, 24, 32, 48, 64)
CYCLE_LAGS = ((1, -1), (1, 0), (1, 1), (1, 2), (2, 0), (2, 1), (3, 0), (3, 1))  # cycles, and steps


class Deviations(NamedTuple):
    """A `Log` as the model sees it."""

    machines: tf.Tensor  # [N]
    ticks: tf.Tensor  # [N]
    shifts: tf.Tensor  # [N], the ticks by which the local clock is ahead
    cells: tf.Tensor  # [N, columns], with each total as its rise
    seasonal: tf.Tensor  # [N, C], the cycles' part of each standardised channel
    values: tf.Tensor  # [N, C], the rest
    known: tf.Tensor  # [N, C], the same with gaps filled from earlier rows of the same time
    phases: tf.Tensor  # [N, 2 x cycles]
    shut: tf.Tensor  # [N, numbers], whether the number is always zero at this time

    def less(self, offsets: np.ndarray) -> Self:
        """With `offsets` [N, C] taken from the values."""
        return self._replace(values=self.values - offsets, known=self.known - offsets)


class Cycle(NamedTuple):
    """One of the calendar's cycles.

    Attributes:
        period: In seconds.
        offset: Where the first bin lies, in cycles.
        profile: [bins, C], the mean of each standardised channel.
        shut: [bins, numbers], whether the number is always zero.
    """

    period: np.ndarray
    offset: np.ndarray
    profile: np.ndarray
    shut: np.ndarray


class SeasonalProfile(NamedTuple):
    """What each channel usually reads, and how far back it is worth looking.

    Attributes:
        turns: The length in steps of each cycle that has a fixed one, the calendar's or not.
        lags: In steps, from 0.
    """

    scaling: Scaling
    cycles: tuple[Cycle, ...]
    step: np.ndarray
    turns: np.ndarray
    lags: np.ndarray

    @classmethod
    def fit(cls, layout: Layout, log: Log) -> Self:
        """Finds the scaling, the cycles and the lags of the training `log`."""
        clock = layout.clock
        none = np.zeros(0, int)
        profile = cls(Scaling.fit(layout, log), (), np.array(clock.step), none, none)
        deviations = profile.deviations(log)
        lengths = list[int]()
        values = deviations.values.numpy()
        amounts = profile.scaling.amounts(log).numpy()
        periods = list(cycles.CALENDAR.values()) if isinstance(clock.column, Date) else []
        for period in periods:
            bins = cycles.bin_count(period, clock.step)
            if bins < 3:
                continue
            turns = cycles.elapsed(tf.identity(log.wall), period, clock.step).numpy()
            offset = cycles.grid_offset(turns, bins)
            shape = cycles.profile(values, turns - offset, log.streams, bins)
            if shape is not None:
                shut = cycles.always_zero(amounts, turns - offset, bins)
                cycle = Cycle(np.array(period), np.array(offset), shape, shut)
                profile = profile._replace(cycles=(*profile.cycles, cycle))
                values = profile.deviations(log).values.numpy()
                if period <= calendar.WEEK or clock.step >= calendar.WEEK:
                    lengths.append(clock.steps_in(period))
        longest = log.streams == np.bincount(log.streams).argmax()
        steps = log.ticks[longest] // TICKS
        if not profile.cycles:
            lengths = cycles.periods(values[longest], steps)
        around = [n * length + more for length in lengths for n, more in CYCLE_LAGS]
        span = min(np.ptp(steps), 2 * len(steps))
        max_lag = max(span // 4, 3)
        lags = [lag for lag in (*SHORT_LAGS, *MIDDLE_LAGS, *around) if lag <= max_lag]
        return profile._replace(turns=np.array(lengths, int), lags=np.unique([0, *lags]))

    @property
    def has_season(self) -> np.ndarray:
        """[C], whether any cycle moves a channel."""
        has_season = np.zeros(len(self.scaling.owners), bool)
        for cycle in self.cycles:
            has_season |= cycle.profile.any(0)
        return has_season

    def deviations(self, log: Log) -> Deviations:
        """Standardises `log`, and takes out its cycles. Its fields may be arrays or tensors."""
        log = Log(*map(tf.convert_to_tensor, log))
        amounts = self.scaling.amounts(log)
        ticks = log.ticks
        standard = self.scaling.standardise(log.machines, amounts, log.cells)
        seasonal = tf.zeros_like(standard)
        phases = [tf.zeros_like(standard[:, :0])]
        shut = tf.zeros_like(amounts, tf.bool)
        for cycle in self.cycles:
            turns = cycles.elapsed(log.wall, float(cycle.period), float(self.step))
            phase = (turns - cycle.offset)[:, None] % 1
            bins = len(cycle.profile)
            place = tf.cast(phase[:, 0] * bins, tf.int32)
            low = tf.gather(cycle.profile, place % bins)
            high = tf.gather(cycle.profile, (place + 1) % bins)
            seasonal += low + (high - low) * (phase * bins % 1)
            phases += [tf.sin(2 * np.pi * phase), tf.cos(2 * np.pi * phase)]
            nearest = tf.cast(phase[:, 0] * bins + 0.5, tf.int32) % bins
            shut |= tf.gather(cycle.shut, nearest)
        values = standard - seasonal

        def with_twins() -> tf.Tensor:
            last = tf.maximum(latest(~tf.math.is_nan(values)), 0)
            is_twin = tf.gather(ticks, last) == ticks[:, None]
            return tf.where(is_twin, from_rows(values, last), values)

        has_twins = tf.reduce_any(ticks[1:] == ticks[:-1])
        known = tf.cond(has_twins, with_twins, lambda: values)
        cells = tf.concat([amounts, log.cells[:, self.scaling.number_count :]], 1)
        return Deviations(
            machines=log.machines,
            ticks=ticks,
            shifts=log.shifts,
            cells=cells,
            seasonal=seasonal,
            values=values,
            known=known,
            phases=tf.concat(phases, -1),
            shut=shut,
        )

    def places(self, deviations: Deviations, rows: tf.Tensor) -> tf.Tensor:
        """[rows, lags]: the last earlier row within half a step of each lag, or -1.

        A cycle goes by the local clock, so its lags allow for a change of that.
        """
        ticks = deviations.ticks
        shifts = deviations.shifts
        lags = self.lags[1:]
        now = tf.gather(ticks, rows)[:, None]
        shift = tf.gather(shifts, rows)[:, None]

        def last_before(limit: tf.Tensor) -> tf.Tensor:
            counts = tf.searchsorted(ticks, tf.reshape(limit, [-1]))
            return tf.reshape(counts, tf.shape(limit)) - 1

        wanted = now - lags * TICKS
        moved = shift - tf.gather(shifts, tf.maximum(last_before(wanted + 1), 0))
        by_local_clock = (lags > max(SHORT_LAGS)) | (self.step > 7200)
        wanted += moved * by_local_clock.astype("int64")
        limit = tf.where(lags == 1, now, tf.minimum(wanted + TICKS // 2, now))
        earlier = last_before(limit)
        close = (earlier >= 0) & (tf.gather(ticks, tf.maximum(earlier, 0)) >= wanted - TICKS // 2)
        return tf.concat([rows[:, None], tf.where(close, earlier, -1)], 1)

    def window(self, deviations: Deviations, rows: tf.Tensor) -> tf.Tensor:
        """[rows, lags, C]: each row's own values, and then its past, with NaN for a gap."""
        places = self.places(deviations, rows)[:, 1:]
        past = tf.gather(deviations.known, tf.maximum(places, 0))
        past = tf.where(places[..., None] < 0, np.float64("nan"), past)
        return tf.concat([tf.gather(deviations.values, rows)[:, None], past], 1)
