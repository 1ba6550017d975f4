"""The file of a table model: a zip of `table.json`, `arrays.npz` and `vae.keras`."""

import dataclasses
import json
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np

from kvae import files
from kvae.model import VAE
from kvae.tables.schema import Schema

FORMAT_VERSION = 1


@dataclasses.dataclass
class Fitted:
    """All that `TableModel.fit` learns."""

    schema: Schema
    vae: VAE
    typical: np.ndarray  # each feature's mean cost on held-out rows
    held_out_scores: np.ndarray
    train: np.ndarray  # some encoded rows of each kind, for `evaluate`
    held_out: np.ndarray


def save(fitted: Fitted, path: files.PathLike) -> None:
    arrays = {name: value for name, value in vars(fitted).items() if isinstance(value, np.ndarray)}
    header = {"format_version": FORMAT_VERSION, "schema": fitted.schema.to_json()}
    with (
        files.replacing(path) as draft,
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr("table.json", json.dumps(header))
        fitted.vae.save(Path(scratch, "vae.keras"))
        np.savez(Path(scratch, "arrays.npz"), allow_pickle=False, **arrays)
        for name in ("vae.keras", "arrays.npz"):
            archive.write(Path(scratch, name), name)


def load(path: files.PathLike) -> Fitted:
    with (
        files.reading_archive(path, "table.json", "table model") as archive,
        tempfile.TemporaryDirectory() as scratch,
    ):
        header = json.loads(archive.read("table.json"))
        files.check_version(header["format_version"], FORMAT_VERSION)
        vae = keras.saving.load_model(archive.extract("vae.keras", scratch), compile=False)
        with np.load(archive.extract("arrays.npz", scratch), allow_pickle=False) as arrays:
            return Fitted(Schema.from_json(header["schema"]), vae, **arrays)
