"""Filling a log's gaps from both sides."""

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, lsmr

from kvae.series.autoregression import FROM_PAST
from kvae.series.clock import TICKS
from kvae.series.dynamics import Dynamics
from kvae.series.log import Log

BLOCK_CELLS = 2**16
MOST_ITERATIONS = 400


def fill(dynamics: Dynamics, log: Log) -> np.ndarray:
    """The cells [N, columns], with each gap at the value that makes all errors smallest.

    That is the mean under the autoregression. It is solved a block at a time, with margins.
    """
    cells, reach = log.cells.copy(), (int(dynamics.profile.lags[-1]) + 100) * TICKS
    size = max(BLOCK_CELLS // len(dynamics.profile.owners), 2 * reach // TICKS)
    for start in range(0, len(cells), size):
        block = cells[start : start + size]
        if (gaps := np.isnan(block)).any():
            ends = log.ticks[[start, start + len(block) - 1]] + [-reach, reach]
            low, high = np.searchsorted(log.ticks, ends)
            solved = _block(dynamics, log.take(slice(low, high)))[start - low :][: len(block)]
            block[gaps] = solved[gaps]
    return cells


def _block(dynamics: Dynamics, log: Log) -> np.ndarray:
    deviations = dynamics.profile.deviations(log)
    gaps = np.isnan(values := deviations.known.numpy())
    by_stream = pd.DataFrame(values).groupby(log.streams)
    start = by_stream.transform(lambda channel: channel.interpolate(limit_direction="both"))
    values, count = np.nan_to_num(start.to_numpy().copy()), values.shape[1]
    errors, white = _errors(dynamics, log), linalg.inv(linalg.cholesky(dynamics.shocks, lower=True))
    unknown = errors[:, np.flatnonzero(gaps)]
    # With columns of one length, the solver needs far fewer iterations.
    units = 1 / np.sqrt(unknown.power(2).sum(0))
    unknown = unknown @ sparse.diags_array(units)

    def mixed(flat: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return (flat.reshape(-1, count) @ matrix).ravel()

    system = LinearOperator(
        unknown.shape, lambda v: mixed(unknown @ v, white.T), lambda r: unknown.T @ mixed(r, white)
    )
    if gaps.any():
        wanted = -mixed(errors @ values.ravel(), white.T)
        values[gaps] += units * lsmr(system, wanted, 0, 1e-8, 1e-8, 1e12, MOST_ITERATIONS)[0]
    return dynamics.profile.standard_to_cells(values + deviations.seasonal.numpy(), log.machines)


def _errors(dynamics: Dynamics, log: Log) -> sparse.csc_array:
    """The matrix from all values, flattened, to their standardised errors."""
    profile, regression = dynamics.profile, dynamics.regressions[FROM_PAST]
    deviations = profile.deviations(log._replace(cells=np.zeros_like(log.cells)))
    count, pieces = len(profile.owners), []
    lag, channel = np.divmod(np.maximum(regression.sources, 0), count)
    for rows in dynamics.chunks(log):
        linear = regression(profile.window(deviations, rows))
        scale, weights = linear.scale.numpy(), linear.weights.numpy()
        targets = (rows[:, None] * count + np.arange(count))[..., None]
        inputs = np.maximum(profile.places(deviations, rows).numpy()[:, lag], 0) * count + channel
        entries = np.concatenate([np.ones(targets.shape), -weights], -1) / scale[..., None]
        ends = np.arange(0, entries.size + 1, entries.shape[-1])
        parts = entries.ravel(), np.concatenate([targets, inputs], -1).ravel(), ends
        pieces.append(sparse.csr_array(parts, (targets.size, len(log.ticks) * count)))
    return sparse.vstack(pieces, "csc")
