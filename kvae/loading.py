"""Opening a saved model of any kind."""

from typing import Any

import keras

from kvae.base import files
from kvae.export import keras_file
from kvae.model import VAE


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
