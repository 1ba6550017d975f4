"""One file for a model built on a VAE: a zip of a JSON header, `arrays.npz` and `.keras` files."""

import json
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kvae.base import files

Arrays = Mapping[str, np.ndarray]
_MODELS = "vae.keras", "detector.keras", "backbone.keras"


def flattened(groups: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The fields of some named tuples of arrays, of which any may be None."""
    present = {name: group._asdict() for name, group in groups.items() if group is not None}
    return {
        f"{name}.{key}": array for name, group in present.items() for key, array in group.items()
    }


def group(arrays: Arrays, name: str, kind: Any) -> Any:
    """The inverse of `flattened`, for one named tuple of that `kind`."""
    fields = [arrays.get(f"{name}.{field}") for field in kind._fields]
    return None if fields[0] is None else kind(*fields)


def write(
    path: files.PathLike,
    name: str,
    header: object,
    models: Mapping[str, keras.Model],
    arrays: Mapping[str, Any],
) -> None:
    files.require_model_path(path)
    with (
        files.replacing(path) as draft,
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(name, json.dumps(header))
        for stem, model in models.items():
            model.save(Path(scratch, f"{stem}.keras"))
        np.savez(Path(scratch, "arrays.npz"), allow_pickle=False, **arrays)
        for member in (*(f"{stem}.keras" for stem in models), "arrays.npz"):
            archive.write(Path(scratch, member), member)


def read(
    path: files.PathLike, name: str, newest: int
) -> tuple[dict[str, Any], dict[str, Any], Arrays]:
    """The header, the Keras models by name, and the arrays."""
    with files.reading_archive(path, name) as archive, tempfile.TemporaryDirectory() as scratch:
        header = json.loads(archive.read(name))
        files.check_version(header["format_version"], newest)
        members = [member for member in _MODELS if member in archive.namelist()]
        models = {
            Path(member).stem: keras.saving.load_model(
                archive.extract(member, scratch), compile=False
            )
            for member in members
        }
        with np.load(archive.extract("arrays.npz", scratch), allow_pickle=False) as arrays:
            return header, models, dict(arrays)
