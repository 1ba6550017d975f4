"""The numbers of a file of format 1, in today's form. They give what they gave."""

from typing import Any

import numpy as np

from kvae.columns import Date
from kvae.export.archive import Arrays, flattened, group
from kvae.series.alarms.thresholds import RATES, Thresholds
from kvae.series.forecasts.autoregression import FROM_PAST, Autoregression
from kvae.series.forecasts.errors import Errors
from kvae.series.log import calendar
from kvae.series.log.clock import Clock
from kvae.series.log.scaling import Scaling
from kvae.series.log.seasonal import Cycle

MEMORY = 12


def migrated(header: dict[str, Any], arrays: Arrays, clock: Clock) -> tuple[dict[str, Any], Arrays]:
    """It has no powers, totals, zeros or detector. The `clock` gains its offset."""
    old = {name.removeprefix("course."): array for name, array in arrays.items()}
    ones = np.ones(np.count_nonzero(old["labels"] < 0))
    transform = ones == 0, ones, np.tile(ones, (len(old["centres"]), 1)), 0 * ones
    groups: dict[str, object] = {
        "scaling": Scaling(old["owners"], old["labels"], *transform, old["centres"], old["scales"]),
        "ahead": group(arrays, FROM_PAST, Autoregression),
        "errors": Errors(
            -np.inf * ones, np.inf * ones, 0 * ones, np.nan * ones, np.array(1), 0 * ones, ones == 0
        ),
        "thresholds": _thresholds(old["norms.scores"], float(old["norms.rows"])),
    }
    for n, (period, bins) in enumerate(zip(old["periods"], old["bins"], strict=True)):
        shut = np.zeros((bins, len(ones)), bool)
        groups[f"cycle{n}"] = Cycle(period, np.array(0.0), old["profiles"][n, :bins], shut)
    settings = {"memory": MEMORY, "limit": np.inf, "slack": np.inf, "gain": 0.0}
    old |= {f"norms.{name}": np.array(value) for name, value in settings.items()}
    old["norms.costs"] = np.zeros_like(old["norms.runs"])
    clock.offset = _offset(clock) if isinstance(clock.column, Date) else None
    return header | {"types": [], "cycles": len(old["periods"])}, old | flattened(groups)


def _thresholds(scores: np.ndarray, rows: float) -> Thresholds:
    """A quantile of the training rows' scores, widened for a short log."""
    levels = np.linspace(0, 1, len(scores))
    stretches = rows / (2 * MEMORY)
    median, high = np.interp([0.5, 0.9], levels, scores)
    tail = median + (high - median) * np.log(0.5 / RATES) / np.log(5)
    quantiles = np.interp(1 - RATES, levels, scores)
    quantiles = np.where(stretches * RATES < 10, np.maximum(quantiles, tail), quantiles)
    return Thresholds(quantiles * (1 + 1 / np.sqrt(stretches) + 8 / stretches))


def _offset(clock: Clock) -> calendar.Offset | None:
    first = clock.labels(np.array([clock.origin]))[0]
    months = calendar.whole_months(clock.step)
    if months:
        return "DateOffset", {"months": months, "day": 31 if first.is_month_end else first.day}
    return ("DateOffset", {"seconds": int(clock.step)}) if clock.step % calendar.DAY == 0 else None
