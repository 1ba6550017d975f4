"""The default bodies of a grid. They only convolve, and never at the pixels' own resolution."""

from typing import Any

import keras
import tensorflow as tf

from kvae.base.parts import register
from kvae.networks.conv import ConvBody

FIRST_STRIDE = 4
FEATURES = 8  # of each pixel, for the decoder's heads


class GridBody(ConvBody):
    """It has a level for each stride from the pixels to the `patch`, each twice as wide."""

    def __init__(self, patch: int, filters: int = 32, **kwargs: Any) -> None:
        super().__init__(filters, **kwargs)
        self.patch = patch

    def _strides_and_filters(self) -> list[tuple[int, int]]:
        first = min(self.patch, FIRST_STRIDE)
        strides = [first] + [2] * ((self.patch // first).bit_length() - 1)
        return [(stride, self.filters * min(2**level, 4)) for level, stride in enumerate(strides)]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "patch": self.patch}


@register
class GridDown(GridBody):
    """From pictures to the features of each patch."""

    def build(self, input_shape: Any) -> None:
        inputs = keras.Input((None, None, input_shape[-1]))
        hidden = inputs
        for stride, filters in self._strides_and_filters():
            hidden = self._blocks(self._conv(filters, stride + 2, stride)(hidden))
        self.network = keras.Model(inputs, hidden)


@register
class GridUp(GridBody):
    """From latents to the features of each pixel."""

    def build(self, input_shape: Any) -> None:
        inputs = keras.Input((None, None, input_shape[-1]))
        strides, widths = zip(*reversed(self._strides_and_filters()), strict=True)
        hidden = self._conv(widths[0])(inputs)
        for stride, filters in zip(strides, [*widths[1:], FEATURES], strict=True):
            hidden = self._conv(filters * stride**2)(self._blocks(hidden))
            hidden = _DepthToSpace(stride, dtype=self.dtype_policy)(hidden)
        self.network = keras.Model(inputs, hidden)


class _DepthToSpace(keras.Layer):
    def __init__(self, side: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.side = side

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x if self.side == 1 else tf.nn.depth_to_space(x, self.side)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0], None, None, input_shape[-1] // self.side**2
