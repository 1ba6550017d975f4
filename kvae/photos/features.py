"""From a photograph to a grid of features, by a frozen backbone."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import keras
import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from kvae.base.threads import in_threads
from kvae.evaluation.chunks import THREADS
from kvae.photos.sources import Photographs, take
from kvae.pretrained.dinov2 import PATCH

PHOTO = tf.TensorSpec((None, None, None), tf.uint8)
T = TypeVar("T")


class Extractor(NamedTuple):
    """A backbone, and the `size` of the square whose area it sees of each photograph."""

    backbone: keras.Model
    size: int

    def grid(self, photo: tf.Tensor) -> tf.Tensor:
        """[H, W, 1 or 3] in uint8 to [h, w, C]. The whole photograph is resized."""
        shapes = [tensor.shape for tensor in getattr(self.backbone, "inputs", None) or ()]
        shape = shapes[0] if shapes and len(shapes[0]) == 4 else (None, None, None, 3)
        sides = zip(shape[1:3], tf.unstack(self._sides(tf.shape(photo)[:2])), strict=True)
        x = tf.image.resize(photo[None], [a or b for a, b in sides], "bicubic", antialias=True)
        x = tf.ensure_shape(x + tf.zeros(3), (1, None, None, 3))
        x = tf.image.rgb_to_grayscale(x) if shape[3] == 1 else x
        grid = self.backbone(tf.clip_by_value(x, 0, 255), training=False)
        if not tf.is_tensor(grid) or grid.shape.rank != 4:
            raise ValueError(
                "The backbone must give one grid of features, [N, h, w, C], so leave out any "
                f"pooling. Received: {getattr(grid, 'shape', type(grid))}"
            )
        return tf.cast(grid[0], tf.float32)

    def _sides(self, sides: tf.Tensor) -> tf.Tensor:
        """Whole patches, in the photograph's own proportions."""
        sides = tf.cast(sides, tf.float32)
        across = self.size / PATCH
        patches = tf.round(sides * across / tf.sqrt(tf.reduce_prod(sides)))
        return PATCH * tf.cast(tf.clip_by_value(patches, 1, across**2), tf.int32)

    def traced(self) -> Callable[[np.ndarray], tf.Tensor]:
        """`grid`, with one trace for photographs of every size."""
        grid = tf.function(self.grid, autograph=False).get_concrete_function(PHOTO)
        return lambda photo: grid(tf.constant(np.atleast_3d(photo)))


def each(
    function: Callable[[np.ndarray], T], photos: Photographs, which: Iterable[int], bar: tqdm
) -> Iterator[T]:
    """`function` of some photographs. Only those that are being worked on are in memory."""
    for result in in_threads(function, take(photos, which), THREADS):
        bar.update()
        yield result


def progress(label: str, total: int, verbose: bool, delay: float = 0.0) -> tqdm:
    return tqdm(desc=label, total=total, unit="photo", delay=delay, disable=not verbose)
