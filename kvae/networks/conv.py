"""Convolutional bodies for images of any size, [H, W] or [H, W, C].

Both work on patches of 4 x 4 pixels and never at full resolution, where convolutions cost the
most. Larger images get more levels, each half the size of the last, down to 8 x 8 or less.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import layers

from kvae.base.arguments import whole_number
from kvae.base.batch import CHANNELS_LAST
from kvae.base.parts import register


class Level(NamedTuple):
    stride: int  # from the level before, or from the image
    height: int
    width: int
    filters: int


class ConvBody(keras.Model):
    """What the two bodies share."""

    network: keras.Model

    def __init__(self, filters: int = 32, depth: int = 1, width: int = 256, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters = whole_number("filters", filters)
        self.depth = whole_number("depth", depth, least=0)
        self.width = whole_number("width", width)

    def _levels(self, shape: Sequence[int]) -> list[Level]:
        if len(shape) not in (2, 3):
            raise ValueError(
                "A convolutional body needs examples of shape (H, W) or (H, W, C). "
                f"Received: shape {tuple(shape)}. Reshape the data, or use the 'mlp' body."
            )
        if len(shape) == 3 and shape[0] in (1, 3, 4) and shape[2] > 4:
            message = f"Examples of shape {tuple(shape)} look channels_first. {CHANNELS_LAST}"
            if keras.config.image_data_format() == "channels_first":
                raise ValueError(message)
            warnings.warn(message, stacklevel=2)
        height, width = shape[:2]
        stride = 4 if min(height, width) >= 16 else 2
        levels: list[Level] = []
        while not levels or max(height, width) > 8:
            height, width = math.ceil(height / stride), math.ceil(width / stride)
            levels.append(Level(stride, height, width, self.filters * min(2 ** len(levels), 4)))
            stride = 2
        return levels

    def _conv(self, filters: int, size: int = 3, stride: int = 1, **kwargs: Any) -> keras.Layer:
        layout = {"data_format": "channels_last", "dtype": self.dtype_policy}
        return layers.Conv2D(filters, size, stride, "same", **layout, **kwargs)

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
        return {**super().get_config(), **sizes}


@register
class ConvEncoder(ConvBody):
    """From images to vectors.

    Args:
        filters: The channels at the finest level. Coarser levels have up to four times as many.
        depth: The number of residual blocks at each level.
        width: The size of the dense layer next to the latents.
    """

    def build(self, input_shape: Any) -> None:
        levels, policy = self._levels(input_shape[1:]), {"dtype": self.dtype_policy}
        inputs = keras.Input(input_shape[1:])
        hidden = layers.Reshape((*input_shape[1:3], math.prod(input_shape[3:])), **policy)(inputs)
        for level in levels:
            down = self._conv(level.filters, level.stride + 2, level.stride, activation="silu")
            hidden = self._blocks(down(hidden))
        hidden = layers.Flatten("channels_last", **policy)(hidden)
        hidden = layers.Dense(self.width, "silu", **policy)(hidden)
        self.network = keras.Model(inputs, hidden)


@register
class ConvDecoder(ConvBody):
    """From vectors to two features for each value of an image, on which the heads work.

    It takes the arguments of `ConvEncoder`, and `image_shape`, which a VAE fills in from its data.
    """

    def __init__(self, *args: Any, image_shape: Sequence[int] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.image_shape = image_shape and tuple(image_shape)

    def build(self, input_shape: Any) -> None:
        shape = self.image_shape or ()
        levels, policy = self._levels(shape), {"dtype": self.dtype_policy}
        inputs = keras.Input(input_shape[1:])
        hidden = layers.Dense(self.width, "silu", **policy)(inputs)
        hidden = layers.Dense(math.prod(levels[-1][1:]), **policy)(hidden)
        hidden = layers.Reshape(levels[-1][1:], **policy)(hidden)
        targets = [(*shape[:2], 2 * math.prod(shape[2:])), *(level[1:] for level in levels[:-1])]
        for level, (height, width, filters) in reversed(list(zip(levels, targets, strict=True))):
            hidden = layers.Activation("silu", **policy)(self._blocks(hidden))
            hidden = self._conv(filters * level.stride**2)(hidden)
            hidden = _Unfold(level.stride, height, width, **policy)(hidden)
        self.network = keras.Model(inputs, hidden)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "image_shape": self.image_shape}


class _Unfold(keras.Layer):
    """Spreads each position's channels over a square patch, and crops to `height` x `width`."""

    def __init__(self, stride: int, height: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stride, self.height, self.width = stride, height, width

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.nn.depth_to_space(x, self.stride)
        return x if x.shape[1:3] == (self.height, self.width) else x[:, : self.height, : self.width]

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0], self.height, self.width, input_shape[-1] // self.stride**2
