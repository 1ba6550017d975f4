"""The file of a series model: a zip of `series.json`, `arrays.npz` and its VAEs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kvae.base import files
from kvae.base.text import plain
from kvae.export import archive
from kvae.series import format1, format2
from kvae.series.alarms.calibration import Calibration
from kvae.series.alarms.detector import Detector, Screen
from kvae.series.alarms.scorer import Scorer
from kvae.series.alarms.thresholds import Thresholds
from kvae.series.forecasts.autoregression import Autoregression
from kvae.series.forecasts.dynamics import Dynamics
from kvae.series.forecasts.errors import ErrorStatistics
from kvae.series.forecasts.innovations import Innovations
from kvae.series.forecasts.rivals import Rivals
from kvae.series.log.breaks import Break
from kvae.series.log.layout import Layout
from kvae.series.log.scaling import Scaling
from kvae.series.log.seasonal import Cycle, SeasonalProfile

FORMAT_VERSION = 3


class FittedSeries(NamedTuple):
    """What a fit leaves.

    Attributes:
        private: [C], whether a channel is a label that would tell of particular groups.
        breaks: The lasting steps in the training log.
        end: The instant of its last row. It is None without times, and in a file of format 1 or 2.
    """

    layout: Layout
    dynamics: Dynamics
    scorer: Scorer
    private: np.ndarray
    breaks: list[Break]
    end: float | None


def save(fitted: FittedSeries, types: Mapping[Any, str], path: files.PathLike) -> None:
    """Writes the fitted model, and the `types` that it was made with."""
    layout, dynamics, scorer, private, breaks, end = fitted
    profile = dynamics.profile
    regressions = dynamics.regressions
    detector = scorer.detector
    header = {"format_version": FORMAT_VERSION, "paths": list(regressions), **layout.to_json()}
    header["types"] = [[plain(name), kind] for name, kind in types.items()]
    header |= {"breaks": breaks, "end": end}
    header["cycles"] = len(profile.cycles)
    groups = {
        "scaling": profile.scaling,
        "norms": scorer.calibration,
        "thresholds": scorer.thresholds,
        "screen": detector and detector.screen,
        **{f"cycle{n}": cycle for n, cycle in enumerate(profile.cycles)},
        "ahead": dynamics.ahead,
        "errors": dynamics.errors,
        "rivals": dynamics.rivals,
        **regressions,
    }
    arrays = {"step": profile.step, "turns": profile.turns, "lags": profile.lags}
    arrays |= {"shocks": dynamics.shocks, "private": private}
    vaes = {"vae": dynamics.innovations.vae}
    if detector:
        arrays |= {"weight": detector.weight, "shares": detector.shares}
        vaes["detector"] = detector.vae
    archive.write(path, files.SERIES_HEADER, header, vaes, arrays | archive.flattened(groups))


def load(path: files.PathLike) -> tuple[FittedSeries, dict[Any, str]]:
    """Loads a series model. Returns its fitted state and the types that it was made with."""
    header, vaes, arrays = archive.read(path, files.SERIES_HEADER, FORMAT_VERSION)
    layout = Layout.from_json(header)
    if header["format_version"] == 1:
        header, arrays = format1.migrated(header, arrays, layout.clock)
    if header["format_version"] < 3:
        header, arrays = format2.migrated(header, arrays)
    scaling = archive.group(arrays, "scaling", Scaling)
    cycles = tuple(archive.group(arrays, f"cycle{n}", Cycle) for n in range(header["cycles"]))
    profile = SeasonalProfile(scaling, cycles, arrays["step"], arrays["turns"], arrays["lags"])
    regressions = {name: archive.group(arrays, name, Autoregression) for name in header["paths"]}
    innovations = Innovations(vaes["vae"])
    errors = archive.group(arrays, "errors", ErrorStatistics)
    ahead = archive.group(arrays, "ahead", Autoregression)
    rivals = archive.group(arrays, "rivals", Rivals)
    dynamics = Dynamics(profile, regressions, ahead, arrays["shocks"], innovations, errors, rivals)
    screen = archive.group(arrays, "screen", Screen)
    detector = screen and Detector(screen, vaes["detector"], arrays["weight"], arrays["shares"])
    calibration = archive.group(arrays, "norms", Calibration)
    thresholds = archive.group(arrays, "thresholds", Thresholds)
    scorer = Scorer(dynamics, detector, calibration, thresholds)
    if header["format_version"] < 3:
        private = format2.private_labels(layout, dynamics)
    else:
        private = arrays["private"]
    breaks = [Break(*fields) for fields in header["breaks"]]
    fitted = FittedSeries(layout, dynamics, scorer, private, breaks, header["end"])
    return fitted, dict(header["types"])
