"""The file of a series model: a zip of `series.json`, `arrays.npz` and `vae.keras`."""

from typing import Any, NamedTuple

from kvae.base import files
from kvae.series.dynamics import Dynamics
from kvae.series.linear import Path
from kvae.series.log import Layout
from kvae.series.past import Course
from kvae.series.scoring import Norms
from kvae.tables import archive

FORMAT_VERSION = 2  # which added the notation of each column


class Fitted(NamedTuple):
    layout: Layout
    dynamics: Dynamics
    norms: Norms


def save(fitted: Fitted, path: files.PathLike) -> None:
    layout, dynamics, norms = fitted
    header = {"format_version": FORMAT_VERSION, "paths": list(dynamics.paths), **layout.to_json()}
    groups: dict[str, Any] = {"course": dynamics.course, "norms": norms, **dynamics.paths}
    arrays = {"shocks": dynamics.shocks, **archive.flattened(groups)}
    archive.write(path, files.SERIES_HEADER, header, dynamics.vae, arrays)


def load(path: files.PathLike) -> Fitted:
    header, vae, arrays = archive.read(path, files.SERIES_HEADER, FORMAT_VERSION)
    paths = {name: archive.group(arrays, name, Path) for name in header["paths"]}
    dynamics = Dynamics(archive.group(arrays, "course", Course), paths, arrays["shocks"], vae)
    return Fitted(Layout.from_json(header), dynamics, archive.group(arrays, "norms", Norms))
