"""The likelihood of an encoded table."""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.parts import register
from kvae.base.special import logistic_mass, softplus
from kvae.likelihoods import Categorical, Columns, Likelihood
from kvae.likelihoods.base import Params
from kvae.likelihoods.codes import Codes
from kvae.tables.network.likelihood import MIN_WIDTH, UNSEEN_COST

MIN_SCALE = 0.003  # scores have a deviation of about 1
MAX_INPUT = 8.0


@register
class Cells(Likelihood):
    """Ordered levels: a logistic score, and the cell that it falls in. See `levels.py`.

    A value past the last level stands for that level's cell, moved out by the excess.

    Args:
        sizes: The number of levels of each feature.
    """

    def __init__(self, sizes: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes = tuple(sizes)

    def build(self, input_shape: Any, data_dtype: str = "float32") -> None:
        super().build(input_shape, data_dtype)
        size = self.size * (max(self.sizes) + 1)
        self.edges = self._statistic("edges", size, 0)
        self.cuts = self._statistic("cuts", size, 0)  # the edges that `sample` uses

    def heads(self) -> dict[str, int]:
        return {"loc": self.size, "scale": self.size}

    def features(self, params: Params) -> tfd.Distribution:
        return Codes(self, params)

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        low, width = self.cell(x)
        scale = self._scale(params)
        closed = tf.constant(False)
        return logistic_mass((low - params["loc"]) / scale, width / scale, closed, closed)

    def cell(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The lower edge and the width of each value's cell."""
        level = tf.clip_by_value(x, 0, self._last)
        low, high = self._bounds(self.edges, level)
        return low + (x - level), tf.maximum(high - low, MIN_WIDTH)

    def scores(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        return params["loc"] + self._scale(params) * noise.logistic(tf.shape(params["loc"]), seed)

    def sample(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        return self._position(self.scores(params, seed))

    def mean(self, params: Params) -> tf.Tensor:
        """The median, since the levels are not evenly spaced."""
        return self._position(params["loc"])

    def standardise(self, x: tf.Tensor) -> tf.Tensor:
        low, width = self.cell(x)
        return tf.clip_by_value(low + width / 2, -MAX_INPUT, MAX_INPUT)

    def _scale(self, params: Params) -> tf.Tensor:
        return softplus(params["scale"] - 0.5) + MIN_SCALE

    @property
    def _last(self) -> np.ndarray:
        return np.array(self.sizes, "float32") - 1

    def _bounds(self, edges: Any, level: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        index = tf.cast(level, tf.int32) + tf.range(self.size) * (max(self.sizes) + 1)
        return tf.gather(edges.value, index), tf.gather(edges.value, index + 1)

    def _position(self, scores: tf.Tensor) -> tf.Tensor:
        """The level of each score, plus its place in the cell from -1/2 to 1/2."""
        # A binary search, since XLA turns `tf.searchsorted` into a comparison with every cut.
        level = tf.zeros_like(scores)
        for power in reversed(range((max(self.sizes) - 1).bit_length())):
            higher = tf.minimum(level + 2**power, self._last)
            level = tf.where(self._bounds(self.cuts, higher)[0] < scores, higher, level)
        low, high = self._bounds(self.cuts, level)
        place = (scores - low) / tf.maximum(high - low, MIN_WIDTH) - 0.5
        return level + tf.clip_by_value(place, -0.499, 0.499)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "sizes": list(self.sizes)}


@register
class Classes(Categorical):
    """Categories, with one more code for a value that training never showed."""

    def accepts(self, x: Any) -> Any:
        return True

    def features(self, params: Params) -> tfd.Distribution:
        return Codes(self, params)

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        return tf.where(x < self.classes, super().log_prob(params, x), -UNSEEN_COST)


@register
class Table(Columns):
    """Numbers and then categories. The encoder is told which cells are gaps."""

    def inputs(self, x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        gaps = tf.zeros_like(x) if mask is None else tf.cast(~mask, tf.float32)
        return tf.concat([super().inputs(x, mask), gaps], -1)

    def log_widths(self, x: tf.Tensor) -> tf.Tensor:
        """The log of each number's cell width, and zero for a category, [B, D]."""
        widths = [
            part.cell(x[:, span])[1] if isinstance(part, Cells) else tf.ones_like(x[:, span])
            for part, span in self._spans()
        ]
        return tf.math.log(tf.concat(widths, -1))
