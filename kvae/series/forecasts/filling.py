"""Filling a log's gaps from both sides."""

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, lsmr

from kvae.series.forecasts.autoregression import FROM_PAST
from kvae.series.forecasts.dynamics import CHUNK_CELLS, Dynamics, chunk_rows
from kvae.series.forecasts.offsets import offsets
from kvae.series.log.clock import TICKS
from kvae.series.log.layout import Log

MAX_ITERATIONS = 400


def fill(dynamics: Dynamics, log: Log) -> np.ndarray:
    """The cells [N, columns], with each gap at the value that makes all errors smallest.

    That is the mean under the autoregression. It is solved a block at a time, with margins.
    """
    cells = log.cells.copy()
    reach = (int(dynamics.profile.lags[-1]) + 100) * TICKS
    size = max(CHUNK_CELLS // len(dynamics.profile.scaling.owners), 2 * reach // TICKS)
    if not np.isnan(cells).any():
        return cells
    moved = offsets(dynamics.profile, dynamics.regressions[FROM_PAST], log)
    for start in range(0, len(cells), size):
        block = cells[start : start + size]
        gaps = np.isnan(block)
        if gaps.any():
            ends = log.ticks[[start, start + len(block) - 1]] + [-reach, reach]
            low, high = np.searchsorted(log.ticks, ends)
            with_margins = _solve_block(dynamics, log.take(slice(low, high)), moved[low:high])
            solved = with_margins[start - low :][: len(block)]
            block[gaps] = solved[gaps]
    streams = np.split(np.arange(len(cells)), log.ends[:-1] + 1)
    for rows in streams:
        for column in np.flatnonzero(dynamics.profile.scaling.is_total):
            own = log.cells[rows, column]
            cells[rows, column] = _filled_total(own, cells[rows, column], log.ticks[rows])
    return cells


def _solve_block(dynamics: Dynamics, log: Log, moved: np.ndarray) -> np.ndarray:
    """The cells of `log` with their gaps solved by least squares, and each total as its rise.

    Args:
        moved: [N, C], the log's `offsets`.
    """
    deviations = dynamics.profile.deviations(log).less(moved)
    values = deviations.known.numpy()
    gaps = np.isnan(values)
    by_stream = pd.DataFrame(values).groupby(log.streams)
    start = by_stream.transform(lambda channel: channel.interpolate(limit_direction="both"))
    values = np.nan_to_num(start.to_numpy().copy())
    count = values.shape[1]
    errors = _error_matrix(dynamics, log)
    white = linalg.inv(linalg.cholesky(dynamics.shocks, lower=True))
    unknown = errors[:, np.flatnonzero(gaps)]
    # With columns of one length, the solver needs far fewer iterations.
    units = 1 / np.sqrt(unknown.power(2).sum(0))
    unknown = unknown @ sparse.diags_array(units)

    def mixed(flat: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return (flat.reshape(-1, count) @ matrix).ravel()

    system = LinearOperator(
        unknown.shape,
        matvec=lambda moves: mixed(unknown @ moves, white.T),
        rmatvec=lambda residuals: unknown.T @ mixed(residuals, white),
    )
    if gaps.any():
        wanted = -mixed(errors @ values.ravel(), white.T)
        moves, *_ = lsmr(system, wanted, atol=1e-8, btol=1e-8, conlim=1e12, maxiter=MAX_ITERATIONS)
        values[gaps] += units * moves
    scaling = dynamics.profile.scaling
    standard = values + moved + deviations.seasonal.numpy()
    cells = scaling.to_cells(standard, log.machines)
    totals = np.flatnonzero(scaling.is_total)
    # Rises add up, so each needs its mean. Undoing a power gives the median.
    spread = np.ma.masked_invalid(deviations.values).std(0).filled(0)
    sides = (scaling.to_cells(standard + side * spread, log.machines) for side in (-1, 1))
    cells[:, totals] = np.mean([side[:, totals] for side in sides], 0)
    cells[:, : scaling.number_count] *= ~deviations.shut.numpy()
    return cells


def _filled_total(readings: np.ndarray, rises: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """The `rises` in each gap summed, and stretched to meet the `readings` on both sides."""
    seen = ~np.isnan(readings)
    if seen.all():
        return readings
    rises = np.where(seen, rises[~seen].mean(), rises) + 1e-9
    elapsed = np.diff(ticks, prepend=ticks[0] - TICKS)
    summed = np.cumsum(rises * elapsed / TICKS)
    if seen.any():
        summed = summed + np.interp(summed, summed[seen], (readings - summed)[seen])
    return np.where(seen, readings, summed)


def _error_matrix(dynamics: Dynamics, log: Log) -> sparse.csc_array:
    """The matrix from all values, flattened, to their standardised errors."""
    profile = dynamics.profile
    regression = dynamics.regressions[FROM_PAST]
    deviations = profile.deviations(log)
    count = len(profile.scaling.owners)
    blank = np.zeros((len(log.ticks), count))
    deviations = deviations._replace(values=blank, known=blank)
    pieces = []
    size = chunk_rows(count)
    lag, channel = np.divmod(np.maximum(regression.sources, 0), count)
    for rows in np.split(np.arange(len(blank), dtype="int32"), range(size, len(blank), size)):
        linear = regression(profile.window(deviations, rows))
        scale = linear.scale.numpy()
        weights = linear.weights.numpy()
        targets = (rows[:, None] * count + np.arange(count))[..., None]
        places = profile.places(deviations, rows).numpy()
        inputs = np.maximum(places[:, lag], 0) * count + channel
        entries = np.concatenate([np.ones(targets.shape), -weights], -1) / scale[..., None]
        ends = np.arange(0, entries.size + 1, entries.shape[-1])
        columns = np.concatenate([targets, inputs], -1)
        shape = (targets.size, len(log.ticks) * count)
        pieces.append(sparse.csr_array((entries.ravel(), columns.ravel(), ends), shape))
    return sparse.vstack(pieces, "csc")
