"""Opening a saved model of any kind, or a published one."""

import json
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from kvae.base import files
from kvae.base.arguments import whole_number
from kvae.export import keras_file
from kvae.latents.grid.pretrained import CROP, AutoencoderKL, FixedRange
from kvae.model import VAE
from kvae.penalties import Penalty
from kvae.pretrained.autoencoder_kl import folders, weights


def load(path: files.PathLike) -> Any:
    """Opens what any model's `save` wrote, in this release or an earlier one.

    The file's contents tell its kind, whatever its name. It is checked to be whole, and its
    networks load in Keras's safe mode.

    Returns:
        A `VAE`, a `TableModel`, a `SeriesModel` or a `PhotoModel`.

    Raises:
        ValueError: If the file is damaged, holds something else, or comes from a newer kvae.
    """
    marker = files.marker_of(path) if files.local(path).is_file() else None
    # Each package is imported only for its own files, so this module adds nothing to an import.
    if marker == files.TABLE_HEADER:
        from kvae.tables import TableModel

        return TableModel.load(path)
    if marker == files.SERIES_HEADER:
        from kvae.series import SeriesModel

        return SeriesModel.load(path)
    if marker == files.PHOTOS_HEADER:
        from kvae.photos import PhotoModel

        return PhotoModel.load(path)
    return load_vae(path)  # which also names the fault of any other path


def load_vae(path: files.PathLike) -> VAE:
    """Like `keras.saving.load_model` in safe mode, but first checks that the file is whole."""
    keras_file.check(path)
    return keras.saving.load_model(path)


def from_pretrained(
    source: files.PathLike,
    *,
    subfolder: str | None = None,
    revision: str | None = None,
    norm_num_groups: int | None = None,
    penalties: Sequence[Penalty | str] = (),
    seed: int | None = None,
) -> VAE:
    """Opens diffusers' `AutoencoderKL` as a `VAE` with a grid of latents. See docs/grid.md.

    It takes pixels from 0 to 255, and needs no `fit`. Its encoder is frozen, so a `fit` keeps the
    meaning of the latents. Only `.safetensors` weights are read, and nothing is unpickled.

    Args:
        source: A name on the Hugging Face Hub, a folder, or one `.safetensors` file.
        subfolder: Where its `config.json` is. By default at the top, or else in `vae`.
        revision: A branch, tag or commit on the Hub.
        norm_num_groups: For a single file, which does not tell them, if they are not the usual 32.
        penalties: As for `VAE`.
        seed: Decides the order of the data and the noise of a `fit`.

    Raises:
        OSError: If a file cannot be found or downloaded.
        ValueError: If it holds another architecture, or weights that do not fit its config.
    """
    settings, file = folders.find(source, subfolder, revision)
    if norm_num_groups is not None:
        settings["norm_num_groups"] = whole_number("norm_num_groups", norm_num_groups)
    latents = AutoencoderKL(json.dumps(settings))
    model = VAE(latents=latents, likelihood=FixedRange(), penalties=penalties, seed=seed)
    model.adapt(np.zeros((1, CROP, CROP, latents.sizes.in_channels), "uint8"))
    file.assign_to(weights.by_name(model.encoder.body, model.decoder.body))
    model.encoder.trainable = False
    return model
