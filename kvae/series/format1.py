"""The numbers of a file of format 1, in today's form. They give what they gave."""

from typing import Any

import numpy as np

from kvae.columns import Date
from kvae.export.archive import Arrays, flattened, group
from kvae.series.alarms.thresholds import RATES, Thresholds
from kvae.series.forecasts.autoregression import FROM_PAST, Autoregression
from kvae.series.forecasts.errors import ErrorStatistics
from kvae.series.log import calendar
from kvae.series.log.clock import Clock
from kvae.series.log.scaling import Scaling
from kvae.series.log.seasonal import Cycle

MEMORY = 12


def migrated(header: dict[str, Any], arrays: Arrays, clock: Clock) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays in today's form. The `clock` gains its offset in place.

    Format 1 has no powers, totals, zeros or detector.
    """
    old = {name.removeprefix("course."): array for name, array in arrays.items()}
    ones = np.ones(np.count_nonzero(old["labels"] < 0))
    zeros = np.zeros_like(ones)
    never = np.zeros(len(ones), bool)
    scaling = Scaling(
        owners=old["owners"],
        labels=old["labels"],
        is_total=never,
        powers=ones,
        knees=np.tile(ones, (len(old["centres"]), 1)),
        least=zeros,
        centres=old["centres"],
        scales=old["scales"],
    )
    errors = ErrorStatistics(
        low=-np.inf * ones,
        high=np.inf * ones,
        trend=zeros,
        size=np.nan * ones,
        spell=np.array(1),
        bias=zeros,
        mirrored=never,
    )
    groups: dict[str, object] = {
        "scaling": scaling,
        "ahead": group(arrays, FROM_PAST, Autoregression),
        "errors": errors,
        "thresholds": _thresholds(old["norms.scores"], float(old["norms.rows"])),
    }
    for n, (period, bins) in enumerate(zip(old["periods"], old["bins"], strict=True)):
        shut = np.zeros((bins, len(ones)), bool)
        groups[f"cycle{n}"] = Cycle(period, np.array(0.0), old["profiles"][n, :bins], shut)
    settings = {"memory": MEMORY, "limit": np.inf, "slack": np.inf, "gain": 0.0}
    old |= {f"norms.{name}": np.array(value) for name, value in settings.items()}
    old["norms.costs"] = np.zeros_like(old["norms.runs"])
    clock.offset = _offset(clock) if isinstance(clock.column, Date) else None
    header = header | {"types": [], "cycles": len(old["periods"])}
    return header, old | flattened(groups)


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
        day = 31 if first.is_month_end else first.day
        return "DateOffset", {"months": months, "day": day}
    if clock.step % calendar.DAY == 0:
        return "DateOffset", {"seconds": int(clock.step)}
    return None
