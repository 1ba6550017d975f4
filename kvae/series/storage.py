"""The file of a series model: a zip of `series.json`, `arrays.npz` and `vae.keras`."""

from typing import NamedTuple

from kvae.base import files
from kvae.export import archive
from kvae.series.autoregression import Autoregression
from kvae.series.dynamics import Dynamics
from kvae.series.log import Layout
from kvae.series.scoring import Calibration
from kvae.series.seasonal import SeasonalProfile

FORMAT_VERSION = 2  # which added the notation of each column


class FittedSeries(NamedTuple):
    layout: Layout
    dynamics: Dynamics
    calibration: Calibration


def save(fitted: FittedSeries, path: files.PathLike) -> None:
    layout, dynamics, calibration = fitted
    regressions = dynamics.regressions
    header = {"format_version": FORMAT_VERSION, "paths": list(regressions), **layout.to_json()}
    groups = archive.flattened({"course": dynamics.profile, "norms": calibration, **regressions})
    arrays = {"shocks": dynamics.shocks, **groups}
    archive.write(path, files.SERIES_HEADER, header, dynamics.vae, arrays)


def load(path: files.PathLike) -> FittedSeries:
    header, vae, arrays = archive.read(path, files.SERIES_HEADER, FORMAT_VERSION)
    regressions = {name: archive.group(arrays, name, Autoregression) for name in header["paths"]}
    profile = archive.group(arrays, "course", SeasonalProfile)
    calibration = archive.group(arrays, "norms", Calibration)
    dynamics = Dynamics(profile, regressions, arrays["shocks"], vae)
    return FittedSeries(Layout.from_json(header), dynamics, calibration)
