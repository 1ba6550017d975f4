"""Convolutional bodies for images of any size, [H, W] or [H, W, C], and signals, [T] or [T, C].

Both work on patches that are 4 values across, and never at full resolution, where convolutions
cost the most. Larger examples get more levels, each half the size of the last, down to 8 or less.
A signal is an image of width 1, whose kernels and strides have that width too. Its levels end at
32, since more of them learn more slowly.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
import tensorflow as tf
from keras import layers

from kvae.base.arguments import whole_number
from kvae.base.batch import CHANNELS_LAST
from kvae.base.parts import register
from kvae.base.shapes import kind_of


def axes_of(shape: Sequence[int]) -> int:
    """The axes to convolve in an example of `shape`. Along a vector, that makes it a signal."""
    return 1 if len(shape) == 1 or kind_of(shape) == "signal" else 2


class Level(NamedTuple):
    stride: int  # from the level before, or from the image
    height: int
    width: int
    filters: int


class ConvBody(keras.Model):
    """What the two bodies share."""

    network: keras.Model

    def __init__(
        self,
        filters: int = 32,
        depth: int = 1,
        width: int = 256,
        *,
        axes: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.axes = None if axes is None else whole_number("axes", axes, most=2)
        self.filters = whole_number("filters", filters)
        self.depth = whole_number("depth", depth, least=0)
        self.width = whole_number("width", width)

    def _as_image(self, shape: Sequence[int]) -> tuple[int, int, int]:
        """The height, width and channels of an example of `shape`. It settles `axes`."""
        self.axes = self.axes or axes_of(shape)
        if len(shape) - self.axes not in (0, 1):
            raise ValueError(
                "A convolutional body needs images of shape (H, W) or (H, W, C) or, with axes=1, "
                f"signals of shape (T,) or (T, C). Received: shape {tuple(shape)}. Reshape the "
                "data, or use the 'mlp' body."
            )
        if len(shape) == 3 and shape[0] in (1, 3, 4) and shape[2] > 4:
            message = f"Examples of shape {tuple(shape)} look channels_first. {CHANNELS_LAST}"
            if keras.config.image_data_format() == "channels_first":
                raise ValueError(message)
            warnings.warn(message, stacklevel=2)
        return shape[0], math.prod(shape[1 : self.axes]), math.prod(shape[self.axes :])

    def _levels(self, height: int, width: int) -> list[Level]:
        stride = 4 if min((height, width)[: self.axes]) >= 16 else 2
        levels: list[Level] = []
        while not levels or max(height, width) > (32 if self.axes == 1 else 8):
            height = math.ceil(height / stride)
            width = math.ceil(width / stride)
            levels.append(Level(stride, height, width, self.filters * min(2 ** len(levels), 4)))
            stride = 2
        return levels

    def _conv(self, filters: int, size: int = 3, stride: int = 1, **kwargs: Any) -> keras.Layer:
        layout = {"data_format": "channels_last", "dtype": self.dtype_policy}
        return layers.Conv2D(
            filters, self._patch(size), self._patch(stride), "same", **layout, **kwargs
        )

    def _patch(self, side: int) -> tuple[int, int]:
        return side, 1 if self.axes == 1 else side

    def _upsampled(self, hidden: Any, stride: int, height: int, width: int, filters: int) -> Any:
        hidden = layers.Activation("silu", dtype=self.dtype_policy)(hidden)
        patch = self._patch(stride)
        hidden = self._conv(filters * math.prod(patch))(hidden)
        return _Unfold(patch, height, width, dtype=self.dtype_policy)(hidden)

    def _blocks(self, hidden: Any) -> Any:
        for _ in range(self.depth):
            change = self._conv(hidden.shape[-1], activation="silu")(hidden)
            change = self._conv(hidden.shape[-1], kernel_initializer="zeros")(change)
            hidden = layers.Add(dtype=self.dtype_policy)([hidden, change])
        return hidden

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.network(x, training=training)

    def get_config(self) -> dict[str, Any]:
        sizes = {"filters": self.filters, "depth": self.depth, "width": self.width}
        return {**super().get_config(), **sizes, "axes": self.axes}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Before format 3, every example was an image."""
        return super().from_config({"axes": 2, **config})


@register
class ConvEncoder(ConvBody):
    """From images or signals to vectors.

    Args:
        filters: The channels at the finest level. Coarser levels have up to four times as many.
        depth: The number of residual blocks at each level.
        width: The size of the dense layer next to the latents.
        axes: 1 for signals, or 2 for images. By default a signal is an example of shape (T,), or of
            shape (T, C) with at most 16 channels and T at least 4 C.
    """

    def build(self, input_shape: Any) -> None:
        image = self._as_image(input_shape[1:])
        policy = {"dtype": self.dtype_policy}
        inputs = keras.Input(input_shape[1:])
        hidden = layers.Reshape(image, **policy)(inputs)
        for level in self._levels(*image[:2]):
            down = self._conv(level.filters, level.stride + 2, level.stride, activation="silu")
            hidden = self._blocks(down(hidden))
        hidden = layers.Flatten("channels_last", **policy)(hidden)
        hidden = layers.Dense(self.width, "silu", **policy)(hidden)
        self.network = keras.Model(inputs, hidden)


@register
class ConvDecoder(ConvBody):
    """From vectors to two features for each value of an example, on which the heads work.

    It takes the arguments of `ConvEncoder`, and `image_shape`, which a VAE fills in from its data.
    """

    def __init__(self, *args: Any, image_shape: Sequence[int] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.image_shape = image_shape and tuple(image_shape)

    def build(self, input_shape: Any) -> None:
        *sides, channels = self._as_image(self.image_shape or ())
        levels = self._levels(*sides)
        policy = {"dtype": self.dtype_policy}
        inputs = keras.Input(input_shape[1:])
        hidden = layers.Dense(self.width, "silu", **policy)(inputs)
        hidden = layers.Dense(math.prod(levels[-1][1:]), **policy)(hidden)
        hidden = layers.Reshape(levels[-1][1:], **policy)(hidden)
        targets = [(*sides, 2 * channels), *(level[1:] for level in levels[:-1])]
        for level, target in reversed(list(zip(levels, targets, strict=True))):
            hidden = self._upsampled(self._blocks(hidden), level.stride, *target)
        if self.axes == 1:
            hidden = layers.Reshape((sides[0], 2 * channels), **policy)(hidden)
        self.network = keras.Model(inputs, hidden)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "image_shape": self.image_shape}


class _Unfold(keras.Layer):
    """Spreads each position's channels over a `patch`, and crops to `height` x `width`."""

    def __init__(self, patch: tuple[int, int], height: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.patch = patch
        self.height = height
        self.width = width

    def call(self, x: tf.Tensor) -> tf.Tensor:
        down, across = self.patch
        if down == across:
            x = tf.nn.depth_to_space(x, down)
        else:
            x = tf.reshape(x, [-1, x.shape[1] * down, 1, x.shape[3] // down])
        return x if x.shape[1:3] == (self.height, self.width) else x[:, : self.height, : self.width]

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0], self.height, self.width, input_shape[-1] // math.prod(self.patch)
