"""The file of a series model: a zip of `series.json`, `arrays.npz` and `vae.keras`."""

from typing import Any, NamedTuple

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
    norms: Calibration


def save(fitted: FittedSeries, path: files.PathLike) -> None:
    layout, dynamics, norms = fitted
    header = {"format_version": FORMAT_VERSION, "paths": list(dynamics.paths), **layout.to_json()}
    groups: dict[str, Any] = {"course": dynamics.course, "norms": norms, **dynamics.paths}
    arrays = {"shocks": dynamics.shocks, **archive.flattened(groups)}
    archive.write(path, files.SERIES_HEADER, header, dynamics.vae, arrays)


def load(path: files.PathLike) -> FittedSeries:
    header, vae, arrays = archive.read(path, files.SERIES_HEADER, FORMAT_VERSION)
    paths = {name: archive.group(arrays, name, Autoregression) for name in header["paths"]}
    dynamics = Dynamics(
        archive.group(arrays, "course", SeasonalProfile), paths, arrays["shocks"], vae
    )
    return FittedSeries(
        Layout.from_json(header), dynamics, archive.group(arrays, "norms", Calibration)
    )
