"""From a log's cells to channels in standard units, and back."""

import decimal
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base.limits import MIN_SUBJECTS
from kvae.series.log.clock import TICKS
from kvae.series.log.layout import OVERLOAD, Layout, Log

POWERS = (1.0, 0.5, 0.25, 0.0)
MIN_GAIN = 0.02  # in nats for each row, that a power must bring
KNEE = 0.05  # of a machine's typical reading: below it, a power is nearly linear
MIN_RISES = 20  # that make a total of a number which never falls
REACH = 40  # the steps over which a reading is compared with the one before it


class Scaling(NamedTuple):
    """A number is one channel, and a category has one for each label.

    A total becomes its rise in each step. Then x becomes ((1 + x / knee)^power - 1) / power, as in
    Box and Cox (1964), so that noise and seasons which grow with the level become even.

    Attributes:
        owners: [C], the column of each channel.
        labels: [C], the code that a category's channel stands for, or -1 for a number.
        is_total, powers: [numbers].
        knees: [machines + 1, numbers]. The last row is for a machine that is new.
        least: [numbers], about the least amount above zero, or 0 if none is zero or some are below.
        centres, scales: [machines + 1, C].
    """

    owners: np.ndarray
    labels: np.ndarray
    is_total: np.ndarray
    powers: np.ndarray
    knees: np.ndarray
    least: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    @property
    def number_count(self) -> int:
        return len(self.powers)

    @classmethod
    def fit(cls, layout: Layout, log: Log) -> Self:
        """Finds the totals, the powers and each machine's levels in the training `log`."""
        owners = layout.channel_columns
        count = len(layout.schema.numbers)
        labels = np.arange(len(owners)) - np.searchsorted(owners, owners)
        labels[:count] = -1
        numbers = pd.DataFrame(log.cells[:, :count]).groupby(log.streams)
        moves = numbers.ffill().groupby(log.streams).diff()
        is_reset = (moves < 0) & (abs(log.cells[:, :count]) < -moves / 2)
        rises = (moves > 0).sum()
        resets = is_reset.sum()
        is_total = ((moves < 0).sum() == resets) & (rises >= MIN_RISES + 100 * resets)
        is_total = is_total.to_numpy(bool)
        amounts = _amounts(is_total, log.ticks, log.cells[:, :count]).numpy()
        is_amount = is_total | ~(amounts < 0).any(0)
        positive = pd.DataFrame(np.where((amounts > 0) & is_amount, amounts, np.nan))
        logs = np.log(positive)
        machines = range(layout.machine_count + 1)
        typical = logs.groupby(log.machines).mean().reindex(machines).fillna(logs.mean())
        knees = KNEE * np.exp(typical.fillna(0).to_numpy("float64"))
        ratios = positive.to_numpy() / knees[log.machines]
        powers = np.array([_power(column, log.machines) for column in ratios.T])
        has_zeros = (amounts == 0).sum(0) >= MIN_SUBJECTS
        least = np.array([_least(column) for column in positive.to_numpy().T]) * has_zeros
        knees = np.where(powers == 1, 1, knees)
        shape = (len(machines), len(owners))
        centres = np.zeros(shape)
        scales = np.ones(shape)
        scaling = cls(owners, labels, is_total, powers, knees, least, centres, scales)
        channels = scaling._channels(log.machines, amounts, log.cells).numpy()
        centres, scales = _levels(channels, log.machines, layout.machine_count, labels >= 0)
        return scaling._replace(centres=centres, scales=scales)

    def amounts(self, log: Log) -> tf.Tensor:
        """[N, numbers]: the readings, with each total as its rise in a step."""
        return _amounts(self.is_total, log.ticks, log.cells[:, : self.number_count])

    def standardise(self, machines: tf.Tensor, amounts: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
        """[N, C], clipped to what float32 can square. A gap is NaN in all its channels."""
        centres = tf.gather(self.centres, machines)
        scales = tf.gather(self.scales, machines)
        standard = (self._channels(machines, amounts, cells) - centres) / scales
        clipped = tf.clip_by_value(standard, -OVERLOAD, OVERLOAD)
        return tf.where(tf.math.is_nan(standard), standard, clipped)

    def floors(self, machines: np.ndarray) -> np.ndarray:
        """[N, 2, numbers]: zero and the least amount above it, in standard units."""
        cells = np.zeros((len(machines), self.owners[-1] + 1))
        zeros = cells[:, : self.number_count]
        both = [
            self.standardise(machines, amounts, cells) for amounts in (zeros, zeros + self.least)
        ]
        return np.stack(both, 1)[..., : self.number_count]

    def _channels(self, machines: tf.Tensor, amounts: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
        if (self.powers != 1).any():
            logs = tf.math.log1p(abs(amounts) / tf.gather(self.knees, machines))
            powered = tf.math.expm1(self._exponents * logs) / self._exponents
            amounts = tf.where(self.powers == 1, amounts, tf.sign(amounts) * powered)
        codes = tf.gather(cells, self.owners[self.number_count :], axis=1)
        flags = tf.cast(codes == self.labels[self.number_count :], tf.float64)
        return tf.concat([amounts, tf.where(tf.math.is_nan(codes), codes, flags)], 1)

    @property
    def _exponents(self) -> np.ndarray:
        """The powers, kept just above zero: the logarithm is the limit there."""
        return np.maximum(self.powers, 1e-9)

    def log_slopes(self, machines: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """The logarithm of the derivative of `standardise`, for the numbers."""
        knees = self.knees[machines]
        scales = self.scales[machines, : self.number_count]
        return (self.powers - 1) * np.log1p(abs(amounts) / knees) - np.log(knees * scales)

    def to_amounts(self, standard: np.ndarray, machines: np.ndarray) -> np.ndarray:
        """The inverse of `standardise` for the numbers [..., N, numbers]."""
        count = self.number_count
        powered = standard * self.scales[machines, :count] + self.centres[machines, :count]
        logs = np.minimum(np.log1p(self._exponents * abs(powered)) / self._exponents, 100)
        amounts = np.sign(powered) * self.knees[machines] * np.expm1(logs)
        return np.where(self.powers == 1, powered, amounts)

    def to_cells(self, standard: np.ndarray, machines: np.ndarray) -> np.ndarray:
        """From [..., N, C]: the amounts, and each category's label with the highest channel."""
        amounts = self.to_amounts(standard[..., : self.number_count], machines)
        stops_at_zero = (self.least > 0) | self.is_total
        amounts[stops_at_zero & (amounts < self.least / 2)] = 0
        channels = standard + self.centres[machines]
        categories = self.owners[self.labels == 0]
        codes = [channels[..., self.owners == c].argmax(-1, keepdims=True) for c in categories]
        return np.concatenate([amounts, *codes], -1)


def _amounts(is_total: np.ndarray, ticks: tf.Tensor, numbers: tf.Tensor) -> tf.Tensor:
    if not is_total.any():
        return tf.identity(numbers)
    before, steps = previous(ticks, numbers)
    rises = (numbers - before) / tf.where(steps > 0, steps, np.nan)
    return tf.where(is_total, rises, numbers)


def previous(ticks: tf.Tensor, cells: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The reading before each cell, and the steps since then. They are NaN beyond `REACH`."""
    last_seen = latest(~tf.math.is_nan(cells))
    rows = tf.pad(last_seen, [[1, 0], [0, 0]], constant_values=-1)[:-1]
    elapsed = ticks[:, None] - tf.gather(ticks, tf.maximum(rows, 0))
    steps = tf.cast(elapsed, tf.float64) / TICKS
    is_near = (rows >= 0) & (steps < REACH)
    nan = np.float64("nan")
    return tf.where(is_near, from_rows(cells, rows), nan), tf.where(is_near, steps, nan)


def latest(flags: tf.Tensor) -> tf.Tensor:
    """For each cell of `flags` [N, C], the last row up to it that is true, or -1."""
    counts = tf.transpose(tf.cumsum(tf.cast(flags, tf.int32)))
    return tf.transpose(tf.where(counts > 0, tf.searchsorted(counts, counts), -1))


def fill_gaps(values: tf.Tensor, other: tf.Tensor | float = 0.0) -> tf.Tensor:
    return tf.where(tf.math.is_nan(values), tf.cast(other, values.dtype), values)


def from_rows(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """values[rows[i, c], c], taking -1 as 0."""
    count = values.shape[1]
    return tf.gather(tf.reshape(values, [-1]), tf.maximum(rows, 0) * count + tf.range(count))


def _power(ratios: np.ndarray, machines: np.ndarray) -> float:
    """The power under which the changes from one amount to the next are likeliest, as Gaussians."""
    logs = np.log1p(ratios[ratios > 0])
    machines = machines[ratios > 0]
    pairs = np.flatnonzero(machines[1:] == machines[:-1])
    if len(pairs) < MIN_RISES or not np.ptp(logs):
        return 1.0

    def log_likelihood(power: float) -> float:
        powered = np.expm1(power * logs) / power if power else logs
        squares = np.diff(powered)[pairs] ** 2
        rows = np.bincount(machines[pairs])
        variances = np.bincount(machines[pairs], squares) / np.maximum(rows, 1)
        gain = MIN_GAIN + 2 / len(pairs) if power == 1 else 0
        slope = (power - 1) * logs[pairs].mean()
        return gain + slope - np.average(np.log(variances + 1e-300), weights=rows) / 2

    return max(POWERS, key=log_likelihood)


def _least(positive: np.ndarray) -> float:
    """The fifth smallest, cut to one digit, so that the file holds nobody's reading.

    It is the floor under all draws, so it is never rounded up.
    """
    smallest = np.sort(positive[positive > 0])[:MIN_SUBJECTS]
    if len(smallest) < MIN_SUBJECTS:
        return 0.0
    one_digit = decimal.Context(prec=1, rounding=decimal.ROUND_DOWN)
    return float(one_digit.create_decimal(f"{smallest[-1]:.6g}"))  # without float32's noise


def _levels(
    channels: np.ndarray, machines: np.ndarray, count: int, is_label: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each machine's means and deviations, which a few wild readings do not move."""
    frame = pd.DataFrame(channels)
    low = frame.groupby(machines).quantile(0.01).loc[machines].to_numpy()
    high = frame.groupby(machines).quantile(0.99).loc[machines].to_numpy()
    reach = np.where(high > low, high - low, np.inf)
    frame = pd.DataFrame(np.clip(channels, low - reach, high + reach))
    groups = frame.groupby(machines)
    centres = groups.mean().reindex(range(count + 1)).fillna(frame.mean())
    scales = groups.std().reindex(centres.index)
    scales = scales.where(scales > 1e-12 * centres.abs())
    # A machine that is new, or never varied, takes the others' geometric mean.
    scales = scales.fillna(np.exp(np.log(scales).mean())).fillna(centres.abs() / 100)
    scales = scales.where(scales > 0, 1)
    return np.where(is_label, frame.mean(), centres), np.where(is_label, 1, scales)
