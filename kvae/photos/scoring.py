"""From a photograph's features to its patches' costs, in Python and in an export alike."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kvae.core.inference import Inference
from kvae.likelihoods import overloads
from kvae.photos import patches
from kvae.photos.features import PHOTO
from kvae.photos.layouts import Layout
from kvae.photos.products import Scales

Costs = Callable[[np.ndarray, tf.Tensor], tf.Tensor]  # from a photograph and its features


class Scorer(NamedTuple):
    """The two VAEs, and the scales of several products. A file of format 1 has only the first."""

    inference: Inference
    layout: Layout | None
    scales: Scales | None

    def costs(self, photo: tf.Tensor, grid: tf.Tensor) -> tf.Tensor:
        """[h, w], all finite. A patch whose features or cost overflow gets the highest cost."""
        is_finite = tf.math.is_finite(grid)
        grid = tf.where(is_finite, grid, 0.0)
        found = patches.costs(self.inference, grid)
        if self.layout is not None:
            found += self.layout.misfit(photo, grid).costs
        if self.scales is not None:
            found = self.scales.apply(found, grid)
        found = tf.where(tf.reduce_all(is_finite, -1), found, overloads.MAX_SCORE)
        return overloads.bounded(found)

    def traced(self) -> Costs:
        """`costs`, with one trace for photographs of every size."""
        spec = tf.TensorSpec((None, None, self.inference.likelihood.size))
        costs = tf.function(lambda *both: self.costs(*both), autograph=False).get_concrete_function(
            PHOTO, spec
        )
        return lambda photo, grid: costs(tf.constant(np.atleast_3d(photo)), grid)
