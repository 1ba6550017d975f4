"""The file of a series model: a zip of `series.json`, `arrays.npz` and `vae.keras`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kvae.base import files
from kvae.base.text import plain
from kvae.export import archive
from kvae.series.autoregression import Autoregression
from kvae.series.dynamics import Dynamics
from kvae.series.log import Layout
from kvae.series.scoring import Calibration
from kvae.series.seasonal import SeasonalProfile

FORMAT_VERSION = 2  # which added each column's notation, and holds no value of under five rows


class FittedSeries(NamedTuple):
    layout: Layout
    dynamics: Dynamics
    calibration: Calibration


def save(fitted: FittedSeries, types: Mapping[Any, str], path: files.PathLike) -> None:
    layout, dynamics, calibration = fitted
    regressions = dynamics.regressions
    header = {"format_version": FORMAT_VERSION, "paths": list(regressions), **layout.to_json()}
    header["types"] = [[plain(name), kind] for name, kind in types.items()]
    groups = archive.flattened({"course": dynamics.profile, "norms": calibration, **regressions})
    arrays = {"shocks": dynamics.shocks, **groups}
    archive.write(path, files.SERIES_HEADER, header, dynamics.vae, arrays)


def load(path: files.PathLike) -> tuple[FittedSeries, dict[Any, str]]:
    """The model, and the types that it was made with."""
    header, vae, arrays = archive.read(path, files.SERIES_HEADER, FORMAT_VERSION)
    regressions = {name: archive.group(arrays, name, Autoregression) for name in header["paths"]}
    profile = archive.group(arrays, "course", SeasonalProfile)
    calibration = archive.group(arrays, "norms", Calibration)
    dynamics = Dynamics(profile, regressions, arrays["shocks"], vae)
    fitted = FittedSeries(Layout.from_json(header), dynamics, calibration)
    return fitted, dict(header.get("types", ()))
