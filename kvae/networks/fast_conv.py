"""A 3 x 3 convolution over strips, by Winograd's method wherever that is the faster way."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kvae.base import devices
from kvae.networks import winograd
from kvae.networks.pixels import Pixels
from kvae.networks.strips import Strip, StripFunction, Strips
from kvae.networks.tracing import compiled, traced_once

MIN_PIXELS = 1024  # of a batch's output, which repay taking the kernel to Winograd's points
MIN_INPUTS = 16  # channels, below which the transforms cost more than they save


class Affine(NamedTuple):
    """A scale and a shift [B, C] for each channel of each picture, as a normalisation gives."""

    scale: tf.Tensor
    shift: tf.Tensor


class FastConv(keras.Layer):
    """`conv2d` with a 3 x 3 `weight`, a `bias` and padding by zeros, for pictures of any size.

    Args:
        zoom: With 2, nearest upsampling comes first, though no upsampled picture is ever made.
    """

    def __init__(self, inputs: int, outputs: int, zoom: int = 1, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.zoom = zoom
        self.weight = self.add_weight((3, 3, inputs, outputs), "zeros", name="weight")
        self.bias = self.add_weight((outputs,), "zeros", name="bias")
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        strips = self.cut(x)
        return strips.map(self.ready_for(strips)).join()

    def cut(self, x: tf.Tensor) -> Strips:
        """`x`, in strips whose results are of the usual size."""
        return Strips.cut(x, *self._needs)

    def recut(self, x: Strips) -> Strips:
        return x.recut(*self._needs)

    @property
    def _needs(self) -> tuple[int, int]:
        """The pixels that it makes of each one, and the rows of its input that make a tile."""
        return self.zoom**2, winograd.TILE // self.zoom

    def ready_for(self, x: Strips, norm: Affine | None = None) -> StripFunction:
        """The function for `x.map`. With a `norm`, that and a SiLU come first.

        Any rows beside the strip are added to the result.
        """
        pixels = x.num_pixels
        is_enough = pixels is None or pixels * self.zoom**2 >= MIN_PIXELS
        is_fast = is_enough and self.weight.shape[2] >= MIN_INPUTS and not devices.has_gpu()
        kernel = tf.convert_to_tensor(self.weight)
        if is_fast:
            kernel = winograd.at_points(kernel, self.zoom)
        bias = tf.convert_to_tensor(self.bias)
        constants = {"zoom": self.zoom, "use_xla": x.may_compile}

        def convolve(strip: Strip, added: tf.Tensor | None = None) -> tf.Tensor:
            scale, shift = (None, None) if norm is None else map(strip.own, norm)
            rows = strip.above, strip.rows, strip.below
            y = _convolved(*rows, scale, shift, kernel, bias, added, **constants)
            pictures, *sides, _ = strip.rows.shape
            y.set_shape([pictures, *(side and side * self.zoom for side in sides), *bias.shape])
            return y

        return convolve


@traced_once
def _convolved(
    above: tf.Tensor,
    rows: tf.Tensor,
    below: tf.Tensor,
    scale: tf.Tensor | None,
    shift: tf.Tensor | None,
    kernel: tf.Tensor,
    bias: tf.Tensor,
    added: tf.Tensor | None,
    *,
    zoom: int,
    use_xla: bool,
) -> tf.Tensor:
    x = Pixels.of(above, rows, below)
    is_fast = kernel.shape.rank == 3
    if scale is not None and shift is not None:
        values = _activated(x.values, x.filled, scale, shift, use_xla=use_xla and is_fast)
        x = x._replace(values=values)
    if is_fast:
        y = winograd.convolve(x, kernel, zoom, use_xla)
    else:
        y = _by_conv2d(x.with_border(), kernel, zoom)
    y = tf.nn.bias_add(y, bias)
    return y if added is None else y + added


@compiled
def _activated(
    values: tf.Tensor, filled: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor
) -> tf.Tensor:
    """The norm and the SiLU of the `filled` slots. The others stay zero."""
    half = values * (scale[:, None] / 2) + shift[:, None] / 2
    is_filled = tf.range(tf.shape(values)[1])[:, None] < filled
    return tf.where(is_filled, half + half * tf.tanh(half), 0.0)  # tanh is faster than sigmoid


def _by_conv2d(x: tf.Tensor, kernel: tf.Tensor, zoom: int) -> tf.Tensor:
    if zoom > 1:
        x = tf.repeat(tf.repeat(x, zoom, 1), zoom, 2)[:, 1:-1, 1:-1]
    return tf.nn.conv2d(x, kernel, 1, "VALID")
