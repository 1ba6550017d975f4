"""`SeriesModel`. docs/series.md explains the method."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base.arguments import real_number, seed_or_random, whole_number
from kvae.base.files import PathLike
from kvae.evaluation.chunks import Compiled
from kvae.export import saved_model
from kvae.model import VAE
from kvae.series import alarms, filling, forecasting, frames, serving, storage
from kvae.series.clock import Times
from kvae.series.dynamics import Dynamics
from kvae.series.forecasting import Forecast
from kvae.series.log import Layout, Log
from kvae.series.scoring import Calibration
from kvae.series.storage import FittedSeries


class SeriesModel:
    """A VAE for a log of sensors: it raises alarms, fills gaps and forecasts.

    Args:
        seed: Decides the training.
        types: Overrides the inferred type of some columns, with "number", "category" or "ignore".
    """

    def __init__(self, seed: int | None = None, types: Mapping[Any, str] | None = None) -> None:
        self.seed = seed_or_random(seed)
        self._types = dict(types or {})
        self._fitted: FittedSeries | None = None
        self._traces: dict[str, Compiled] = {}

    def fit(
        self,
        table: pd.DataFrame,
        time: Any = None,
        *,
        group: Any = None,
        types: Mapping[Any, str] | None = None,
        max_steps: int | None = None,
        verbose: bool = True,
    ) -> Self:
        """Learns from `table`, which should show normal running for the most part.

        Args:
            time: The column of times. By default a `DatetimeIndex`, the only column of dates, or
                else the order of the rows.
            group: The column that names each row's machine, if there are several.
            max_steps: The most training steps. By default 300 to 1,500, by the table's size.
        """
        steps = None if max_steps is None else whole_number("max_steps", max_steps)
        layout = Layout.of(table, time, group, {**self._types, **(types or {})})
        layout.schema.warn_of_ignored()
        log = layout.read(table)
        dynamics = Dynamics.of(layout, log, self.seed, steps, verbose)
        calibration = Calibration.of(dynamics, dynamics.profile.deviations(log))
        self._fitted = FittedSeries(layout, dynamics, calibration)
        self._traces = {}
        return self

    @property
    def _state(self) -> FittedSeries:
        if self._fitted is None:
            raise RuntimeError("The model has seen no series yet. Call `fit` first.")
        return self._fitted

    @property
    def vae(self) -> VAE:
        """The `VAE` behind it, which works on the errors of a linear autoregression."""
        return self._state.dynamics.vae

    @property
    def layout(self) -> Layout:
        """How it reads a table: the columns, the clock and the machines."""
        return self._state.layout

    @property
    def context(self) -> int:
        """The steps before a row on which its score depends."""
        return self._state.calibration.reach(self._state.dynamics)

    def summary(self) -> pd.DataFrame:
        """The step, the context and the cycles, and then each column's type and values."""
        return frames.summary(self.layout, self._state.dynamics.profile, self.context)

    # Alarms

    def anomaly_score(self, table: pd.DataFrame, history: pd.DataFrame | None = None) -> pd.Series:
        """How strange each row is, from that row and earlier ones alone. Higher is stranger.

        Args:
            history: The rows before `table`. With `context` steps of them, scoring in pieces gives
                the same as scoring at once.
        """
        log = self.layout.read(table, history)
        scores = self._run(self._state.calibration.score, log)
        return pd.Series(log.for_table(table, scores), table.index, name="anomaly_score")

    def explain(self, table: pd.DataFrame, history: pd.DataFrame | None = None) -> pd.DataFrame:
        """How far each row's score falls when a column is hidden. The largest is at fault."""
        log = self.layout.read(table, history)
        blame = self._run(self._state.calibration.blame, log, len(self.layout.columns))
        return frames.by_column(self.layout, log.for_table(table, blame), table.index)

    def threshold(self, false_alarm_rate: float = 0.01) -> float:
        """The score that about that share of normal rows exceed, going by the training rows."""
        if real_number("false_alarm_rate", false_alarm_rate) >= 0.5:
            raise ValueError(f"`false_alarm_rate` must be below 0.5. Received: {false_alarm_rate}")
        return self._state.calibration.threshold(false_alarm_rate)

    def alarms(
        self,
        table: pd.DataFrame,
        false_alarm_rate: float = 0.01,
        history: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """The events in which the score is over the threshold: start, end, score and column."""
        threshold, log = self.threshold(false_alarm_rate), self.layout.read(table, history)
        rows = log.rows - (len(log.rows) - len(table))
        scores = np.where(rows >= 0, self._run(self._state.calibration.score, log), 0)
        first, last, peak = alarms.events(log.ticks, scores, threshold).T
        needed = alarms.leading_to(log.ticks, peak, self.context)
        blame = self._run(self._state.calibration.blame, log.take(needed), len(self.layout.columns))
        blamed = blame[np.cumsum(needed)[peak] - 1].argmax(1)
        ends = [log._replace(rows=rows).take(places) for places in (first, last)]
        return frames.events(self.layout, table, ends, scores[peak], blamed)

    def expected(self, table: pd.DataFrame, history: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each number's mean and deviation given the rows before, in columns ("flow", "mean")."""
        profile, log = self._state.dynamics.profile, self.layout.read(table, history)
        count = profile.number_count
        moments = self._run(Dynamics.expected, log, 2, count)
        moments = moments * profile.scales[log.machines, None, :count]
        moments[:, 0] += profile.centres[log.machines, :count]
        names = [[column.name for column in self.layout.schema.numbers], ["mean", "deviation"]]
        flat = log.for_table(table, moments).swapaxes(1, 2).reshape(len(table), 2 * count)
        return pd.DataFrame(flat, table.index, pd.MultiIndex.from_product(names))

    def log_prob(
        self, table: pd.DataFrame, history: pd.DataFrame | None = None, num_samples: int = 200
    ) -> pd.Series:
        """log p(row | the rows before it), in the table's units, by importance sampling."""
        dynamics, log = self._state.dynamics, self.layout.read(table, history)
        values = dynamics.log_prob(log, num_samples) if len(log.rows) else np.empty(0)
        return pd.Series(log.for_table(table, values), table.index, name="log_prob")

    # Gaps and futures

    def impute(self, table: pd.DataFrame) -> pd.DataFrame:
        """A copy of `table` with each empty cell filled from the rows before and after it."""
        log = self.layout.read(table)
        cells = log.for_table(table, filling.fill(self._state.dynamics, log))
        return frames.filled(self.layout, table, cells)

    def forecast(
        self, table: pd.DataFrame, steps: int, num_draws: int = 100, seed: int | None = 0
    ) -> Forecast:
        """`num_draws` futures for the `steps` after the last row of `table`, for each machine."""
        log = self.layout.read(table)
        if not len(table):
            raise ValueError("A forecast goes on from the last row of `table`, which has none.")
        log = forecasting.recent(log, self.context)
        names = frames.machines(self.layout, table, log.rows[log.ends])
        draws = self._unroll(log, steps, whole_number("num_draws", num_draws), seed, names)
        return Forecast(draws, [column.name for column in self.layout.schema.numbers])

    def sample(self, n: int, seed: int | None = None) -> pd.DataFrame:
        """A synthetic log of `n` steps for each machine, from the first training time on."""
        layout = self.layout
        count, clock, n = layout.machine_count, layout.clock, whole_number("n", n, least=0)
        start = np.full(count, clock.origin - clock.step)
        blank = np.full((count, len(layout.columns)), np.nan)
        log = layout.log(np.arange(count), np.arange(count), Times(start, start), blank)
        names = layout.group and layout.group.decode(np.arange(count)).rename(layout.group.name)
        return frames.as_log(layout, self._unroll(log, max(n, 1), 1, seed, names)[: n * count])

    # Files

    def save(self, path: PathLike) -> None:
        """Writes one file, whole or not at all."""
        storage.save(self._state, self._types, path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads a file that `save` wrote."""
        fitted, types = storage.load(path)
        model = cls(fitted.dynamics.vae.seed, types)
        model._fitted = fitted
        return model

    def export(self, folder: PathLike) -> None:
        """Writes a SavedModel that scores columns by name. See docs/export.md."""
        saved_model.write(serving.endpoints(self._state), folder)

    # Running the graphs

    def _run(self, function: Callable[..., tf.Tensor], log: Log, *shape: int) -> np.ndarray:
        """`function(dynamics, deviations)`, traced once. It gives that `shape` for each row."""
        if not len(log.rows):
            return np.empty((0, *shape))
        dynamics = self._state.dynamics
        traced = Compiled(partial(function, dynamics), False)
        run = self._traces.setdefault(function.__name__, traced)
        return run(dynamics.profile.deviations(log)).numpy()

    def _unroll(
        self, log: Log, steps: int, draws: int, seed: int | None, names: pd.Series | None
    ) -> pd.DataFrame:
        layout, dynamics, _ = self._state
        step_values = draws * len(log.ends) * len(layout.channel_columns)
        whole_number("steps", steps, most=forecasting.MOST_VALUES // step_values)
        log, future = forecasting.with_future(layout, log, steps)
        advance = self._traces.setdefault("advance", Compiled(dynamics.advance, False))
        cells = forecasting.unroll(advance, dynamics.profile, log, future, draws, seed)
        return frames.futures(layout, cells, log.instants[future.T.ravel()], names)
