"""`PhotoModel`. docs/photos.md explains the method."""

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from kvae.base.arguments import seed_or_random, whole_number
from kvae.base.files import PathLike
from kvae.evaluation.chunks import PROGRESS_AFTER
from kvae.export import alarms, saved_model
from kvae.model import VAE
from kvae.photos import patches, serving, split, storage, training
from kvae.photos.features import Extractor, each, progress
from kvae.photos.sources import Photographs, as_photographs, names
from kvae.photos.storage import FittedPhotos
from kvae.pretrained import dinov2

SIZE = 336
MAX_SIZE = 1024

Costs = Callable[[np.ndarray], tf.Tensor]  # from a photograph to its patches' costs


class Finding(NamedTuple):
    """One photograph with its score and its map. Its `name` is its file, or its place."""

    name: str | int
    photo: np.ndarray
    anomaly_score: float
    map: np.ndarray


class PhotoModel:
    """Finds defects: a VAE learns a pretrained network's features of good photographs' patches.

    A second VAE learns their layout, as far as they have one.

    `photos` are a folder, a uint8 array [N, H, W] or [N, H, W, 3], or a list of arrays of any
    sizes. A folder's results come in the order of its files' names.

    Args:
        seed: Decides the training.
        backbone: By default DINOv2-small, which `fit` downloads. Or a folder that holds its
            weights. Or any Keras model from colours [N, H, W, 3], which run from 0 to 255, to
            features [N, h, w, C].
        size: The backbone sees each photograph in about `size` x `size` pixels, unless its
            input has a fixed shape. More show smaller faults, and take longer.
        background: "white" or "black": the colour behind what is transparent in a file. By default
            white.
    """

    def __init__(
        self,
        seed: int | None = None,
        *,
        backbone: keras.Model | PathLike | None = None,
        size: int = SIZE,
        background: str | None = None,
    ) -> None:
        if not isinstance(backbone, keras.Model | str | os.PathLike | None):
            raise TypeError(f"`backbone` must be a Keras model or a folder. Received: {backbone}")
        if background not in (None, "white", "black"):
            raise ValueError(f"`background` must be 'white' or 'black'. Received: {background!r}")
        self.seed = seed_or_random(seed)
        self.background = background
        self.size = whole_number("size", size, least=2 * dinov2.PATCH, most=MAX_SIZE)
        self._backbone = backbone
        self._fitted: FittedPhotos | None = None
        self._costs: Costs | None = None

    def fit(self, photos: Any, *, verbose: bool = True) -> Self:
        """Learns from good photographs. Up to half of them are held out, for `threshold`.

        Their order does not matter. Several products may be among them.
        """
        photos = as_photographs(photos, self.background)
        split.require_enough(len(photos))
        if not isinstance(self._backbone, keras.Model):
            self._backbone = dinov2.pretrained(self._backbone)
        extractor = Extractor(self._backbone, self.size)
        self._fitted = training.fit(photos, extractor, self.seed, verbose)
        self._costs = None
        return self

    @property
    def _state(self) -> FittedPhotos:
        if self._fitted is None:
            raise RuntimeError("The model has seen no photographs yet. Call `fit` first.")
        return self._fitted

    @property
    def vae(self) -> VAE:
        """The `VAE` of a patch's features, given its place."""
        return self._state.vae

    def anomaly_score(self, photos: Any, *, verbose: bool = True) -> np.ndarray:
        """How strange each photograph is, [N]: the mean cost of its worst 1% of patches."""
        scored = self._scored(as_photographs(photos, self.background), verbose)
        return np.fromiter((patches.score(costs) for _, costs in scored), "float32")

    def explain(self, photos: Any, *, verbose: bool = True) -> np.ndarray | list[np.ndarray]:
        """Where each photograph is strange: a map [H, W] in nats, on one scale with all others.

        An array gives an array [N, H, W], and a folder or a list gives a list.
        """
        photos = as_photographs(photos, self.background)
        maps = (finding.map for finding in self.findings(photos, verbose=verbose))
        if isinstance(photos, np.ndarray):
            return np.fromiter(maps, np.dtype(("float32", photos.shape[1:3])), len(photos))
        return list(maps)

    def findings(self, photos: Any, *, verbose: bool = True) -> Iterator[Finding]:
        """Each photograph's name, score and map, in one pass and one at a time."""
        photos = as_photographs(photos, self.background)
        for name, (photo, costs) in zip(names(photos), self._scored(photos, verbose), strict=True):
            heat = patches.heat(costs, photo.shape[:2]).numpy()
            yield Finding(name, photo, float(patches.score(costs)), heat)

    def threshold(self, false_alarm_rate: float = 0.05) -> float:
        """The score that at most that share of new good photographs exceed. See docs/photos.md.

        Raises:
            ValueError: If the model has too few photographs to tell. The message says how many
                it needs.
        """
        return self._state.calibration.threshold(false_alarm_rate)

    @property
    def map_range(self) -> tuple[float, float]:
        """The values at which a picture's marks begin and are full. Few good maps reach either."""
        return self._state.calibration.map_range()

    def save(self, path: PathLike) -> None:
        """Writes one file with the backbone in it, whole or not at all."""
        storage.save(self._state, self.background, path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads a file that `save` wrote. It needs no network and no extra."""
        fitted, background = storage.load(path)
        backbone, size = fitted.extractor
        model = cls(fitted.vae.seed, backbone=backbone, size=size, background=background)
        model._fitted = fitted
        return model

    def export(self, folder: PathLike, format: str = "saved_model") -> None:
        """Writes a SavedModel that gives scores, maps and thresholds. See docs/export.md."""
        saved_model.require_format(format)
        endpoints = serving.endpoints(self._state.extractor, self._state.scorer)
        saved_model.write(endpoints | {"threshold": alarms.threshold(self.threshold, 0.05)}, folder)

    def _scored(self, photos: Photographs, verbose: bool) -> Iterator[tuple[np.ndarray, tf.Tensor]]:
        costs = self._costs = self._costs or _traced_costs(self._state)
        with progress("score", len(photos), verbose, PROGRESS_AFTER) as bar:
            yield from each(lambda photo: (photo, costs(photo)), photos, range(len(photos)), bar)


def _traced_costs(fitted: FittedPhotos) -> Costs:
    grid = fitted.extractor.traced()
    costs = fitted.scorer.traced()
    return lambda photo: costs(photo, grid(photo))
