"""`SeriesModel`. docs/series.md explains the method."""

import sys
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from kvae.base.arguments import seed_or_random, whole_number
from kvae.base.files import PathLike
from kvae.base.text import matches
from kvae.export import alarms, saved_model
from kvae.model import VAE
from kvae.series import serving, storage
from kvae.series.alarms.events import find_events
from kvae.series.alarms.monitor import Monitor
from kvae.series.alarms.scorer import Scorer
from kvae.series.forecasts import backtests, filling, forecasting, groups, levels
from kvae.series.forecasts.dynamics import Dynamics, TrainingRows
from kvae.series.forecasts.forecasting import Forecast, Steppers
from kvae.series.forecasts.training import Trainer
from kvae.series.log import breaks, frames, outliers
from kvae.series.log.layout import OVERLOAD, Layout, Log
from kvae.series.log.seasonal import SeasonalProfile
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
        self._steppers: Steppers | None = None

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

        If a level in it has stepped for good, the last level is the normal one.

        Args:
            time: The column of times. By default a `DatetimeIndex`, the only column of dates, or
                else the order of the rows.
            group: The column that names each row's machine, if there are several.
            max_steps: The most training steps. By default 150 to 500 for each of its two VAEs.
        """
        steps = None if max_steps is None else whole_number("max_steps", max_steps)
        layout = Layout.from_table(table, time, group, {**self._types, **(types or {})})
        layout.schema.warn_of_ignored()
        log = outliers.without_outliers(layout, layout.read(table))
        trainer = Trainer(self.seed, steps, verbose)
        profile = SeasonalProfile.fit(layout, log)
        log, level_steps = breaks.at_present_level(profile, log)
        if level_steps:
            log = outliers.without_outliers(layout, log)
            profile = SeasonalProfile.fit(layout, log)
        for step in level_steps if verbose else ():
            print(f"{frames.in_words(layout, step)}.", file=sys.stderr)
        training_rows = TrainingRows.choose(profile.deviations(log), self.seed)
        dynamics = Dynamics.fit(layout, profile, training_rows, trainer)
        scorer = Scorer.fit(dynamics, log, training_rows, trainer)
        private = groups.private_labels(layout, log)
        end = None if layout.clock.column is None else float(log.instants.max())
        self._fitted = FittedSeries(layout, dynamics, scorer, private, level_steps, end)
        self._steppers = None
        return self

    @property
    def _state(self) -> FittedSeries:
        if self._fitted is None:
            raise RuntimeError("The model has seen no series yet. Call `fit` first.")
        return self._fitted

    @property
    def vae(self) -> VAE:
        """The `VAE` behind the score."""
        return (self._state.scorer.detector or self._state.dynamics.innovations).vae

    @property
    def layout(self) -> Layout:
        """How it reads a table: the columns, the clock and the machines."""
        return self._state.layout

    @property
    def context(self) -> int:
        """The steps before a row on which its score depends."""
        return self._state.scorer.context

    def summary(self) -> pd.DataFrame:
        """The step, the context, the cycles and any lasting steps of level, then each column."""
        state = self._state
        return frames.summary(self.layout, state.dynamics.profile, self.context, state.breaks)

    # Alarms

    def anomaly_score(self, table: pd.DataFrame, history: pd.DataFrame | None = None) -> pd.Series:
        """How strange each row is, from that row and earlier ones alone. Higher is stranger.

        Args:
            history: The rows before `table`. With `context` steps of them, scoring in pieces gives
                the same as scoring at once.
        """
        log = self.layout.read(table, history)
        rows = log.latest(len(table))
        scores = self._state.scorer.scores(log, rows)[np.argsort(log.rows[rows])]
        return pd.Series(scores, table.index, name="anomaly_score")

    def monitor(self, history: pd.DataFrame | None = None) -> Monitor:
        """An object that scores rows as they arrive, after those of `history`."""
        return Monitor(self.layout, self._state.scorer, history)

    def explain(self, table: pd.DataFrame, history: pd.DataFrame | None = None) -> pd.DataFrame:
        """How far each row's score falls when a column is hidden. The largest is at fault."""
        log = self.layout.read(table, history)
        rows = log.latest(len(table))
        blame = self._state.scorer.blame(log, rows)[np.argsort(log.rows[rows])]
        return frames.by_column(self.layout, blame, table.index)

    def threshold(self, false_alarm_rate: float = 0.01) -> float:
        """The score that about that share of normal rows exceed, going by held-out time."""
        return self._state.scorer.thresholds(false_alarm_rate)

    def alarms(
        self,
        table: pd.DataFrame,
        false_alarm_rate: float = 0.01,
        history: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """The events in which the score is over the threshold: start, end, score and column.

        Each column's fault is an event of its own, so events may overlap.
        """
        threshold = self.threshold(false_alarm_rate)
        log = self.layout.read(table, history)
        events = find_events(self._state.scorer, log, log.latest(len(table)), threshold)
        log = log._replace(rows=log.rows - len(log.rows) + len(table))
        ends = [log.take(events.first), log.take(events.last)]
        return frames.events(self.layout, table, ends, events.scores, events.columns)

    def expected(self, table: pd.DataFrame, history: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each number's mean and deviation given the rows before, in columns ("flow", "mean")."""
        log = self.layout.read(table, history)
        count = len(self.layout.schema.numbers)
        moments = self._state.dynamics.expected(log.without_overloads())
        names = [[column.name for column in self.layout.schema.numbers], ["mean", "deviation"]]
        flat = log.for_table(table, moments).swapaxes(1, 2).reshape(len(table), 2 * count)
        return pd.DataFrame(flat, table.index, pd.MultiIndex.from_product(names))

    def log_prob(
        self, table: pd.DataFrame, history: pd.DataFrame | None = None, num_samples: int = 200
    ) -> pd.Series:
        """log p(row | the rows before it), in the table's units, by importance sampling."""
        dynamics = self._state.dynamics
        log = self.layout.read(table, history)
        values = np.empty(0)
        if len(log.rows):
            values = dynamics.log_prob(log.without_overloads(), num_samples)
            values -= OVERLOAD * np.isinf(log.cells).sum(1)
        return pd.Series(log.for_table(table, values), table.index, name="log_prob")

    # Gaps and futures

    def impute(self, table: pd.DataFrame) -> pd.DataFrame:
        """A copy of `table` with each empty cell filled from the rows before and after it."""
        log = self.layout.read(table)
        filled = filling.fill(self._state.dynamics, log.without_overloads())
        cells = log.for_table(table, filled)
        is_empty = log.for_table(table, np.isnan(log.cells))
        return frames.filled(self.layout, table, cells, is_empty)

    def forecast(
        self, table: pd.DataFrame, steps: int, num_draws: int = 100, seed: int | None = 0
    ) -> Forecast:
        """`num_draws` futures for the `steps` after the last row of `table`, for each machine."""
        log = self.layout.read(table).without_overloads()
        if not len(table):
            raise ValueError("A forecast goes on from the last row of `table`, which has none.")
        log = forecasting.recent(self._state.dynamics, log, self.context)
        count = whole_number("num_draws", num_draws)
        names = frames.machines(self.layout, table, log.rows[log.ends])
        steps = forecasting.checked_steps(self.layout, steps, count * len(log.ends))
        log, future = forecasting.with_future(self.layout, log, steps)
        cells = self._unroll(self._state.dynamics, log, future, count, seed)
        draws = frames.futures(self.layout, cells, log.instants[future.T.ravel()], names)
        return Forecast(draws, [column.name for column in self.layout.schema.numbers])

    def backtest(self, table: pd.DataFrame, steps: int, origins: int = 10) -> pd.DataFrame:
        """Forecasts `steps` ahead from some `origins` near the end of `table`, and judges that.

        For each number it gives the mean absolute error of `kvae` and of `seasonal_naive`, their
        `ratio`, and the share of readings that the 90% band does `cover`. If the model may have
        seen those rows, a copy is fitted to the rows before the first origin.
        """
        steps = whole_number("steps", steps)
        names = [column.name for column in self.layout.schema.numbers]
        if not names:
            raise ValueError("A backtest judges numbers, and this model has only categories.")
        table = table.iloc[self.layout.read(table).rows]
        log = self.layout.read(table).without_overloads()
        splits = backtests.known_rows(log, steps, whole_number("origins", origins))
        model = self
        end = self._state.end
        if end is None or log.instants[~splits[0]].min() <= end:
            model = self._refitted(table[splits[0]])
        profile = self._state.dynamics.profile
        season = int(max(profile.turns, default=1))
        found = []
        for is_known in splits:
            bands = model.forecast(table[is_known], steps).quantiles()[names].to_numpy()
            bands = bands.reshape(-1, steps, len(names), 3)
            found.append(backtests.errors(log, is_known, bands, season, profile.scaling.is_total))
        return backtests.report(np.concatenate(found), names)

    def _refitted(self, table: pd.DataFrame) -> "SeriesModel":
        """A model like this one, of `table`."""
        layout = self.layout
        time = None if layout.clock.indexed else layout.clock.name
        group = layout.group and layout.group.name
        taken = matches([time, group], table.columns).values()
        types = {name: "ignore" for name in table if name not in taken}
        types |= {
            name: layout.schema.column(own).kind
            for own, name in layout.schema.names_in(table).items()
        }
        return SeriesModel(self.seed, types).fit(table, time, group=group, verbose=False)

    def sample(self, n: int, seed: int | None = None, *, group: Any = None) -> pd.DataFrame:
        """A synthetic log of `n` steps, from the first training time on.

        A model of groups makes up as many as it was trained on, each with a name and levels that
        are no real group's.

        Args:
            group: The name of a real group, to draw its log alone, at its own levels.
        """
        layout, dynamics, _, private, *_ = self._state
        n = whole_number("n", n, least=0)
        machines = np.arange(layout.machine_count)
        names = None
        if group is not None:
            machines, names = groups.find_group(layout.group, group)
        elif layout.group is not None:
            names = groups.made_up_names(layout.group)
            dynamics = levels.with_made_up_groups(layout, dynamics, seed)
            layout = groups.without_rare_values(layout)
        steps = forecasting.checked_steps(layout, max(n, 1), len(machines))
        log, future = forecasting.first_rows(layout, steps, machines)
        cells = self._unroll(dynamics, log, future, 1, seed)
        if layout.group is not None:
            levels.hold_constants(cells, dynamics, machines)
        draws = frames.futures(layout, cells, log.instants[future.T.ravel()], names)
        draws = groups.without_private_labels(draws, layout, private)
        return frames.as_log(layout, draws[: n * len(machines)])

    # Files

    def save(self, path: PathLike) -> None:
        """Writes one file, whole or not at all."""
        storage.save(self._state, self._types, path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads a file that `save` wrote."""
        fitted, types = storage.load(path)
        model = cls(fitted.dynamics.innovations.vae.seed, types)
        model._fitted = fitted
        return model

    def export(self, folder: PathLike, format: str = "saved_model") -> None:
        """Writes a SavedModel with the score, the threshold and the context. See docs/export.md."""
        saved_model.require_format(format)
        threshold = alarms.threshold(self.threshold, 0.01)
        added = {"threshold": threshold, "context": alarms.context(self.context)}
        saved_model.write({**serving.endpoints(self._state), **added}, folder)

    def _unroll(
        self, dynamics: Dynamics, log: Log, future: np.ndarray, draws: int, seed: int | None
    ) -> np.ndarray:
        """Draws the cells of the rows `future`."""
        self._steppers = self._steppers or Steppers.trace(self._state.dynamics)
        starts = np.array([c.levels.values[0] for c in self.layout.schema.numbers], "float64")
        if self.layout.group is not None:
            starts[:] = 0  # the least reading of a total is one group's own
        return forecasting.unroll(self._steppers, dynamics, log, future, draws, seed, starts)
