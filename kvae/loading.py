"""Opening a `.keras` file with errors that name the cause."""

import json

import keras

from kvae import files
from kvae.model import FORMAT_VERSION, VAE


def load(path: files.PathLike) -> VAE:
    """Like `keras.saving.load_model` in safe mode, but first checks that the file is whole."""
    with files.reading_archive(path, "config.json", "model") as archive:
        config = json.loads(archive.read("config.json")).get("config", {})
        if "format_version" not in config:
            raise ValueError(f"{path} is a Keras model, but not a kvae model.")
        files.check_version(config["format_version"], FORMAT_VERSION)
    return keras.saving.load_model(path)
