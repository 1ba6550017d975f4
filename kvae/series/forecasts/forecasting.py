"""Drawing a log's future, a step at a time."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from kvae.base import noise
from kvae.base.arguments import whole_number
from kvae.base.graphs import Compiled
from kvae.series.forecasts import filling
from kvae.series.forecasts.dynamics import Dynamics, in_chunks
from kvae.series.forecasts.errors import Paths
from kvae.series.forecasts.offsets import offsets
from kvae.series.forecasts.rivals import Rivals
from kvae.series.log.clock import TICKS, Times
from kvae.series.log.layout import Layout, Log
from kvae.series.log.seasonal import Deviations, SeasonalProfile

MAX_VALUES = 2**27
MAX_DRAW_DISTANCE = 30.0  # in standard deviations, from its profile or the latest readings


@dataclasses.dataclass(frozen=True)
class Forecast:
    """What `SeriesModel.forecast` returns.

    Attributes:
        draws: Possible futures, indexed by the draw, the machine if there are several, and time.
    """

    draws: pd.DataFrame
    numbers: Sequence[object] = dataclasses.field(repr=False)

    def quantiles(self, levels: Sequence[float] = (0.05, 0.5, 0.95)) -> pd.DataFrame:
        """The quantiles of each number at each time, in columns such as ("flow", 0.95)."""
        levels = np.atleast_1d(levels).tolist()
        index = self.draws.index
        count = len(index.levels[0])
        names = list(self.numbers)
        times = index[: len(index) // count].droplevel(0)
        draws = self.draws[names].to_numpy("float64").reshape(count, len(times), len(names))
        # By this method a band holds its share of new draws, however few it was made from.
        bands = np.quantile(draws, levels, 0, method="weibull").transpose(1, 2, 0)
        columns = pd.MultiIndex.from_product([names, levels])
        return pd.DataFrame(bands.reshape(len(times), -1), times, columns)


def checked_steps(layout: Layout, steps: int, futures: int) -> int:
    """Returns `steps`, or refuses it if that many `futures` would not fit in memory."""
    values_per_step = futures * len(layout.channel_columns)
    return whole_number("steps", steps, most=MAX_VALUES // values_per_step)


def with_future(layout: Layout, log: Log, steps: int) -> tuple[Log, np.ndarray]:
    """`log` with `steps` empty rows after each machine, and their places [steps, streams]."""
    future = [layout.clock.after(log.instants[end], log.wall[end], steps) for end in log.ends]
    times = Times(*np.concatenate([log.times, *future], axis=1))
    rows = np.append(np.arange(len(log.rows)), log.ends.repeat(steps))
    cells = np.pad(log.cells, [(0, steps * len(future)), (0, 0)], constant_values=np.nan)
    longer = layout.log(log.machines[rows], log.streams[rows], times, cells)
    places = np.flatnonzero(longer.rows >= len(log.rows)).astype("int32")
    return longer, places.reshape(-1, steps).T


def recent(dynamics: Dynamics, log: Log, steps: int) -> Log:
    """The last `steps` of each machine. A total that lacks its last reading gets an estimate."""
    totals = np.ix_(log.ends, np.flatnonzero(dynamics.profile.scaling.is_total))
    if np.isnan(log.cells[totals]).any():
        log.cells[totals] = filling.fill(dynamics, log)[totals]
    steps += dynamics.errors.latest_steps
    ends = pd.Series(log.ticks).groupby(log.streams).transform("max").to_numpy()
    return log.take(log.ticks >= ends - steps * TICKS)


class Steppers(NamedTuple):
    """`Dynamics.advance` and `advance_rivals`, each traced once.

    They work in standard units, so one trace serves real and made-up levels.
    """

    advance: Compiled
    advance_rivals: Compiled

    @classmethod
    def trace(cls, dynamics: Dynamics) -> Self:
        return cls(Compiled(dynamics.advance, False), Compiled(dynamics.advance_rivals, False))


def unroll(
    steppers: Steppers,
    dynamics: Dynamics,
    log: Log,
    future: np.ndarray,
    draws: int,
    seed: int | None,
    starts: np.ndarray,
) -> np.ndarray:
    """Cells [draws, streams, steps, columns] for the rows `future` [steps, streams].

    Args:
        starts: [numbers], from which a total rises if the log has no reading of it.
    """
    profile = dynamics.profile
    by_stream = future.T.ravel()
    moved = offsets(profile, dynamics.ahead, log)
    deviations = profile.deviations(log).less(moved)
    bound = MAX_DRAW_DISTANCE + np.abs(np.nan_to_num(deviations.known)).max(0)
    paths = _paths(dynamics, deviations, future[0], draws, seed)
    floors = profile.scaling.floors(log.machines[future[0]])
    floors = np.tile(floors - moved[future[0], None, : floors.shape[2]], (draws, 1, 1))

    def draw(windows: np.ndarray, step: int) -> np.ndarray:
        flat = windows.reshape(-1, *windows.shape[2:])
        rows = np.tile(future[step], draws)
        values = steppers.advance(deviations, rows, flat, floors, paths, step)
        return np.clip(values, -bound, bound).reshape(draws, -1, len(bound))

    drawn = _step_by_step(draw, profile, deviations, future, draws)
    if dynamics.rivals is not None and len(log.rows) > future.size:
        doubts = noise.normal([(draws + 1) // 2, len(bound)], noise.fold(paths.key, -2))
        doubts = np.concatenate([doubts, -doubts])[:draws]  # in pairs, as the errors may be
        drawn += _corrections(steppers, dynamics.rivals, profile, deviations, future, doubts)
    drawn += (deviations.seasonal.numpy() + moved)[by_stream]
    cells = profile.scaling.to_cells(drawn, log.machines[by_stream])
    cells = cells.reshape(draws, *future.T.shape, -1)
    totals = np.flatnonzero(profile.scaling.is_total)
    readings = pd.DataFrame(log.cells[:, totals]).groupby(log.streams).ffill().to_numpy()
    elapsed = np.diff(log.ticks, prepend=log.ticks[0] - TICKS).clip(max=2 * TICKS)
    steps = elapsed[future.T] / TICKS
    rises = np.cumsum(cells[..., totals] * steps[..., None], 2)
    last = readings[future.T]
    cells[..., totals] = np.where(np.isnan(last), starts[totals], last) + rises
    return cells


def _corrections(
    steppers: Steppers,
    rivals: Rivals,
    profile: SeasonalProfile,
    deviations: Deviations,
    future: np.ndarray,
    doubts: np.ndarray,
) -> np.ndarray:
    def advance(windows: np.ndarray, _: int) -> np.ndarray:
        return steppers.advance_rivals(windows)

    paths = _step_by_step(advance, profile, deviations, future, len(rivals.trends) + 1)
    steps_ahead = np.resize(np.arange(len(future)), future.size)
    return rivals.corrections(paths, steps_ahead / profile.lags[rivals.cycle], doubts)


def _step_by_step(
    advance: Callable[[np.ndarray, int], np.ndarray],
    profile: SeasonalProfile,
    deviations: Deviations,
    future: np.ndarray,
    count: int,
) -> np.ndarray:
    """Values [count, streams x steps, C], each from a window that holds the earlier ones.

    Args:
        advance: From windows [count, streams, lags, C] and a step's number to its values.
    """
    known = np.pad(deviations.known.numpy(), [(0, 1), (0, 0)], constant_values=np.nan)  # -1: a gap
    order = np.full(len(known), -1)
    order[future.T.ravel()] = np.arange(future.size)
    values = np.full((count, future.size, known.shape[1]), np.nan)
    for step, rows in enumerate(future):
        if step % 256 == 0:
            ahead = future[step:][:256]
            places = profile.places(deviations, ahead.ravel()).numpy().reshape(*ahead.shape, -1)
        past = places[step % 256]
        windows = np.where(order[past, None] >= 0, values[:, order[past]], known[past])
        values[:, order[rows]] = advance(windows, step)
    return values


def _paths(
    dynamics: Dynamics, deviations: Deviations, firsts: np.ndarray, draws: int, seed: int | None
) -> Paths:
    """The seed, twins and widths of `draws` futures of each stream, from the rows `firsts`."""
    errors = dynamics.errors
    ticks = deviations.ticks.numpy()
    starts = np.searchsorted(ticks, ticks[firsts] - errors.latest_steps * TICKS)
    rows = np.concatenate([np.arange(*span) for span in zip(starts, firsts + 1, strict=True)])
    latest = in_chunks(partial(dynamics.latest_errors, deviations), rows, deviations.known.shape[1])
    stream_ends = np.cumsum(firsts + 1 - starts)
    widths = [errors.widths(own) for own in np.split(latest, stream_ends[:-1])]
    unmirrored_draws = (draws + 1) // 2
    twins = np.arange(draws * len(firsts)) - unmirrored_draws * len(firsts)
    return Paths(noise.make_seed(seed), twins, np.tile(widths, (draws, 1)))


def first_rows(
    layout: Layout, steps: int, machines: np.ndarray | None = None
) -> tuple[Log, np.ndarray]:
    """`steps` empty rows from the first time of training, as in `with_future`.

    Args:
        machines: Those that get them. By default all.
    """
    machines = np.arange(layout.machine_count) if machines is None else machines
    count = len(machines)
    clock = layout.clock
    first = clock.first()
    later = clock.after(first.instants[0], first.wall[0], steps)
    times = np.concatenate([first, later], 1)
    machines = machines.repeat(steps)
    cells = np.full((len(machines), len(layout.columns)), np.nan)
    log = layout.log(machines, machines, Times(*np.tile(times[:, :steps], count)), cells)
    return log, np.arange(len(machines), dtype="int32").reshape(count, steps).T
