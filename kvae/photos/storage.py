"""The file of a photo model: a zip of `photos.json`, `arrays.npz`, the VAE and the backbone."""

from typing import NamedTuple

import keras

from kvae.base import files
from kvae.evaluation.evaluator import evaluator_of
from kvae.export import archive
from kvae.model import VAE
from kvae.photos.calibration import Calibration
from kvae.photos.features import Extractor
from kvae.photos.layouts import Layout
from kvae.photos.products import Scales
from kvae.photos.scoring import Scorer

FORMAT_VERSION = 2  # which added the layout, and the scales of several products


class FittedPhotos(NamedTuple):
    extractor: Extractor
    vae: VAE
    calibration: Calibration
    scales: Scales | None  # if there are several products
    layout: Layout | None  # unless it is from a file of format 1

    @property
    def scorer(self) -> Scorer:
        return Scorer(evaluator_of(self.vae).inference, self.layout, self.scales)


def save(fitted: FittedPhotos, background: str | None, path: files.PathLike) -> None:
    (backbone, size), vae, calibration, scales, layout = fitted
    _require_loadable(backbone)
    header = {"format_version": FORMAT_VERSION, "size": size, "background": background}
    arrays = archive.flattened({"held_out": calibration, "products": scales, "layout": layout})
    archive.write(path, files.PHOTOS_HEADER, header, {"vae": vae, "backbone": backbone}, arrays)


def _require_loadable(backbone: keras.Model) -> None:
    try:
        config = keras.saving.serialize_keras_object(backbone)
        keras.saving.deserialize_keras_object(config, safe_mode=True)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(
            "Nothing was saved, because Keras could not load this backbone again. Replace any "
            "`Lambda` layer, and give your own classes `keras.saving.register_keras_serializable`. "
            "`export` takes any backbone."
        ) from error


def load(path: files.PathLike) -> tuple[FittedPhotos, str | None]:
    """Loads a photo model. Returns its fitted state and its background colour."""
    header, models, arrays = archive.read(path, files.PHOTOS_HEADER, FORMAT_VERSION)
    calibration = archive.group(arrays, "held_out", Calibration)
    scales = archive.group(arrays, "products", Scales)
    extractor = Extractor(models["backbone"], header["size"])
    layout = archive.group(arrays, "layout", Layout)
    return FittedPhotos(extractor, models["vae"], calibration, scales, layout), header["background"]
