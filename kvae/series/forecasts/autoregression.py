"""Linear autoregressions: each channel as a Gaussian given a few values from its window.

Each keeps the joint covariance and not only the weights, so it is exact for any pattern of gaps.
"""

import copy
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base.mixtures import complete
from kvae.series.log.seasonal import SHORT_LAGS, SeasonalProfile

SEASON = 0.5  # times the variance of a channel
RIDGE = 1.5  # times the variance of a channel's error
MAX_INPUTS = 12
OWN_LAGS = (1, 2, 3, 4, 5)
JITTER = 1e-7  # a variance, in standard units
CONSTANT_VARIANCE = 1e-4  # in standard units, for a channel that never varied
STEADY_SHARE = 0.15  # of a channel's variance that may lie between the quarters of its log
FEW_VALUES = 40
DRIFT = 100
UNKNOWN_SCALE = 2.0  # a predicted scale above this, in standard units, means an unknown level
EM_ROUNDS = 6
EM_ROWS = 4000
# The two regressions, by their names in saved files.
FROM_PAST = "near"
FROM_ROW = "rest"


class Prediction(NamedTuple):
    mean: tf.Tensor  # [rows, C]
    scale: tf.Tensor  # [rows, C]
    weights: tf.Tensor  # [rows, C, inputs]
    drifting: np.ndarray  # [C]

    def errors(self, values: tf.Tensor) -> tf.Tensor:
        """Standardises `values`. It gives NaN for a drifting channel with no past to go by."""
        errors = (values - self.mean) / self.scale
        return tf.where(self.scale > UNKNOWN_SCALE, np.float64("nan"), errors)


class Autoregression(NamedTuple):
    """Predicts each channel from those of its inputs that are not gaps.

    Attributes:
        sources: [C, inputs], places in a flattened window, or -1 for none.
        covariances: [C, 1 + inputs, 1 + inputs], of a channel and its inputs.
    """

    sources: np.ndarray
    covariances: np.ndarray

    def __call__(self, window: tf.Tensor) -> Prediction:
        flat = tf.reshape(window, [-1, window.shape[1] * window.shape[2]])
        x = tf.gather(flat, np.maximum(self.sources, 0), axis=1)
        x = tf.where(self.sources < 0, np.float64(0), x)
        seen = ~tf.math.is_nan(x)
        among = self.covariances[:, 1:, 1:]
        towards = self.covariances[:, 1:, :1]
        weights = np.linalg.solve(among, towards)[..., 0] + tf.zeros_like(x)
        gapped = tf.where(~tf.reduce_all(seen, -1))
        keep = tf.cast(tf.gather_nd(seen, gapped), tf.float64)
        system = tf.gather(among, gapped[:, 1]) * keep[:, None] * keep[..., None]
        right = tf.gather(towards, gapped[:, 1]) * keep[..., None]
        solved = tf.linalg.solve(system + tf.linalg.diag(1 - keep), right)[..., 0]
        weights = tf.tensor_scatter_nd_update(weights, gapped, solved)
        variance = self.covariances[:, 0, 0] - tf.reduce_sum(weights * towards[..., 0], -1)
        mean = tf.reduce_sum(weights * tf.where(seen, x, np.float64(0)), -1)
        scale = tf.sqrt(tf.maximum(variance, JITTER))
        return Prediction(mean, scale, weights, self.drifting)

    @property
    def drifting(self) -> np.ndarray:
        return self.covariances[:, 0, 0] > UNKNOWN_SCALE**2

    @property
    def is_flat(self) -> np.ndarray:
        """[C], whether a channel never left its machine's level and its seasonal profile."""
        return self.covariances[:, 0, 0] < CONSTANT_VARIANCE + 2 * JITTER

    @property
    def takes_own_row(self) -> np.ndarray:
        """[C], whether a channel has an input from its own row."""
        in_own_row = (self.sources >= 0) & (self.sources < len(self.sources))
        return in_own_row.sum(1) > 0

    @classmethod
    def fit(cls, windows: "Windows", allowed: np.ndarray, needed: np.ndarray) -> Self:
        """Each channel takes its `needed` inputs [C, window], and those `allowed` that help."""
        chosen = [windows.choose(c, allowed[c], needed[c]) for c in range(len(allowed))]
        size = max(1, *map(len, chosen))
        sources = np.full((len(chosen), size), -1)
        covariances = np.tile(np.eye(size + 1), (len(chosen), 1, 1))
        for channel, inputs in enumerate(chosen):
            count = len(inputs)
            sources[channel, :count] = inputs
            covariances[channel, : count + 1, : count + 1] = windows.covariance([channel, *inputs])
        return cls(sources, covariances)


class Windows:
    """Some training rows' windows [rows, lags, C], and how much each channel `drifts`.

    A drifting channel's level is taken as unknown: all its lags share a large variance. So
    only its changes predict, and a level that training never reached is no surprise.
    """

    def __init__(self, windows: np.ndarray, drifts: np.ndarray) -> None:
        rows, lags, channels = windows.shape
        self._x = windows.reshape(rows, -1)
        self._channel = np.tile(np.arange(channels), lags)
        self._shared = [(self._channel, drifts[self._channel])]
        # For a rough covariance, an older value stands in for one that is missing.
        rough = windows.copy()
        for lag in range(lags - 2, -1, -1):
            rough[:, lag] = np.where(np.isnan(rough[:, lag]), rough[:, lag + 1], rough[:, lag])
        rough = np.nan_to_num(rough.reshape(rows, -1))
        self._rough = rough.T @ rough / rows

    def _with_levels(self, covariance: np.ndarray, places: np.ndarray) -> np.ndarray:
        floor = np.where(np.diag(covariance) < JITTER, CONSTANT_VARIANCE, JITTER)
        shared = ((key[places] == key[places, None]) * size[places] for key, size in self._shared)
        return covariance + sum(shared) + np.diag(floor)

    def sharing(self, keys: np.ndarray, shares: np.ndarray) -> "Windows":
        """Places with one of the `keys` gain a common term, of that share of their variance."""
        other = copy.copy(self)
        other._shared = [*self._shared, (keys, shares * np.diag(self._rough)[self._channel])]
        return other

    def choose(self, channel: int, allowed: np.ndarray, needed: np.ndarray) -> list[int]:
        """Forward selection of inputs, by a BIC with a heavier penalty on other channels."""
        places = np.append(channel, np.flatnonzero(allowed | needed))
        left = self._with_levels(self._rough[np.ix_(places, places)], places)
        rows = max(int((~np.isnan(self._x[:, channel])).sum()), 2)
        price = np.where(self._channel[places] == channel, 1, 2.5) * np.log(rows)
        free = np.arange(len(places)) > 0
        taken = list[int]()
        max_inputs = min(MAX_INPUTS, max(rows // 10, 1))
        while free.any() and len(taken) < max_inputs:
            best = np.argmax(free & needed[places])
            if not best:
                explained = left[0] ** 2 / (np.diag(left) + JITTER) / left[0, 0]
                log_ratio = np.log1p(-np.clip(explained, 0, 1 - 1e-12))
                gains = np.where(free, -rows * log_ratio - price, 0)
                best = gains.argmax()
                if not best or gains[best] <= 0:
                    break
            free[best] = False
            left = left - np.outer(left[best], left[best]) / left[best, best]
            taken.append(int(places[best]))
        return taken

    def covariance(self, places: list[int]) -> np.ndarray:
        """Estimates it from the complete rows if many are, or else by expectation-maximisation."""
        x = self._x[:, places]
        size = len(places)
        x = x[~np.isnan(x[:, 0])]
        whole = x[~np.isnan(x).any(1)]
        if len(whole) > 0.4 * len(x):
            return self._with_levels(whole.T @ whole / len(whole), np.array(places))
        x = x[:EM_ROWS]
        covariance = self._rough[np.ix_(places, places)]
        for _ in range(EM_ROUNDS if len(x) else 0):
            filled, unexplained = complete(x, covariance + JITTER * np.eye(size))
            covariance = filled.T @ filled / len(x) + unexplained
        return self._with_levels(covariance, np.array(places))


def drifts(values: np.ndarray, streams: np.ndarray) -> np.ndarray:
    """[C], a variance for each channel's level: zero if it holds, and large if it may wander.

    It may if it did, or if the channel is so slow that the log shows few independent values.
    """
    frame = pd.DataFrame(values)
    by_stream = frame.groupby(streams)[0]
    variance = frame.var().fillna(0)
    quarter = 4 * by_stream.cumcount() // by_stream.transform("size")
    between = frame.groupby([streams, quarter]).transform("mean").var() / variance
    moves = frame.groupby(streams).diff().var() / variance  # 2 - 2r, for an autocorrelation r
    independent = frame.count() * moves / (4 - moves.clip(upper=2))
    doubts = (between - STEADY_SHARE, 1 - independent / FEW_VALUES)
    doubt = sum(each.fillna(0).clip(0, 1) ** 2 for each in doubts)
    return DRIFT * (doubt**2 * variance).to_numpy()


def fit_for_scores(profile: SeasonalProfile, windows: Windows) -> dict[str, Autoregression]:
    """Fits two ways to predict a channel.

    FROM_PAST takes the past and, for a number, the categories of the same row. FROM_ROW takes the
    whole of that row too.
    """
    past, others, needed = _inputs(profile)
    return {
        FROM_PAST: Autoregression.fit(windows, past, needed),
        FROM_ROW: Autoregression.fit(windows, past | others, needed),
    }


def has_changing_season(profile: SeasonalProfile, from_past: Autoregression) -> np.ndarray:
    """[C], whether a channel is a number with a cycle of fixed length, and follows no category."""
    has_season = profile.has_season if profile.cycles else True
    is_free = (profile.scaling.labels < 0) & ~from_past.takes_own_row
    return has_season & is_free & bool(len(profile.turns))


def fit_for_forecasts(
    profile: SeasonalProfile, windows: Windows, from_past: Autoregression
) -> Autoregression:
    """Refits `from_past` for a log with a cycle, giving up some of the next step for later ones.

    A number's season and its level may change, so lags a whole cycle apart share a variance, and
    all its lags share another. And a ridge keeps it from leaning on the noise of the last readings.
    A number that follows a category has none of these.
    """
    past, _, needed = _inputs(profile)
    count = len(profile.scaling.owners)
    changes = has_changing_season(profile, from_past)
    phases = np.repeat(profile.lags % profile.turns[-1], count)
    keys = phases * count + np.arange(len(phases)) % count
    shares = np.resize(changes, len(phases))
    seasons = windows.sharing(keys, SEASON * shares).sharing(keys % count, shares)
    sources, covariances = Autoregression.fit(seasons, past, needed)
    variances = 1 / np.linalg.inv(covariances)[:, 0, 0] * changes  # of the errors
    is_own_lag = (sources >= 0) & (sources % count == np.arange(count)[:, None])
    ridges = RIDGE * variances[:, None] * is_own_lag
    inputs = np.arange(1, covariances.shape[1])
    covariances[:, inputs, inputs] += ridges
    return Autoregression(sources, covariances)


def _inputs(profile: SeasonalProfile) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each is [C, window]: a channel's past, the rest of its row, and what it must take."""
    owners = profile.scaling.owners
    is_label = profile.scaling.labels >= 0
    count = len(owners)
    lag = np.repeat(profile.lags, count)
    channel = np.tile(np.arange(count), len(profile.lags))
    itself = channel == np.arange(count)[:, None]
    max_lag_of_others = max(SHORT_LAGS) if count <= 16 else 2
    past = (lag > 0) & (itself | (lag <= max_lag_of_others))
    states = (lag == 0) & is_label[channel] & ~is_label[:, None]
    others = (lag == 0) & (owners[channel] != owners[:, None])
    needed = itself & np.isin(lag, [*OWN_LAGS, *profile.turns])
    return past | states, others, needed
