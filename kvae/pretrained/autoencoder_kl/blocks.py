"""The network's blocks. Their attributes have diffusers' names, by which weights are matched.

Each `apply` takes pictures in strips, and uses those up.
"""

import math
from collections.abc import Sequence
from typing import Protocol

import keras
import tensorflow as tf

from kvae.base import places
from kvae.networks.fast_conv import Affine, FastConv
from kvae.networks.strips import Strip, Strips
from kvae.networks.tracing import compiled

EPSILON = 1e-6


class Step(Protocol):
    def apply(self, x: Strips, /) -> Strips: ...


def through(steps: Sequence[Step], x: Strips) -> Strips:
    for step in steps:
        x = step.apply(x)
    return x


class Block(keras.Layer):
    """It stays in float32, since some published weights overflow float16."""

    def __init__(self) -> None:
        super().__init__(dtype="float32")
        self.built = True


class Linear(Block):
    """A product with each pixel's channels. With `is_conv`, files hold it as a 1 x 1 kernel."""

    def __init__(self, inputs: int, outputs: int, is_conv: bool = False) -> None:
        super().__init__()
        shape = (1, 1, inputs, outputs) if is_conv else (inputs, outputs)
        self.weight = self.add_weight(shape, "zeros", name="weight")
        self.bias = self.add_weight((outputs,), "zeros", name="bias")

    def apply(self, x: tf.Tensor) -> tf.Tensor:
        *_, inputs, outputs = self.weight.shape
        flat = tf.reshape(x, [-1, inputs]) @ tf.reshape(self.weight, [inputs, outputs])
        return tf.reshape(tf.nn.bias_add(flat, self.bias), [*places.sides(x)[:-1], outputs])


class GroupNorm(Block):
    def __init__(self, channels: int, groups: int) -> None:
        super().__init__()
        self.groups = groups
        self.weight = self.add_weight((channels,), "ones", name="weight")
        self.bias = self.add_weight((channels,), "zeros", name="bias")

    def fitted_to(self, x: Strips) -> Affine:
        """What normalises each group of channels over the whole picture. It leaves `x` as it is."""
        means, variances = x.moments()
        mean = self._mean_in_groups(means)
        variance = self._mean_in_groups(variances + tf.square(means - mean))
        scale = tf.math.rsqrt(variance + EPSILON) * self.weight.value
        return Affine(scale, self.bias.value - mean * scale)

    def _mean_in_groups(self, values: tf.Tensor) -> tf.Tensor:
        size = self.weight.shape[0] // self.groups
        grouped = tf.reshape(values, [-1, self.groups, size])
        means = tf.reduce_mean(grouped, -1, keepdims=True) + tf.zeros(size)
        return tf.reshape(means, [-1, self.groups * size])


class ResnetBlock(Block):
    def __init__(self, inputs: int, outputs: int, groups: int) -> None:
        super().__init__()
        self.norm1 = GroupNorm(inputs, groups)
        self.conv1 = FastConv(inputs, outputs)
        self.norm2 = GroupNorm(outputs, groups)
        self.conv2 = FastConv(outputs, outputs)
        self.conv_shortcut = None if inputs == outputs else Linear(inputs, outputs, is_conv=True)

    def apply(self, x: Strips) -> Strips:
        hidden, skip = x.map_each([self.conv1.ready_for(x, self.norm1.fitted_to(x)), self._skip])
        return hidden.map(self.conv2.ready_for(hidden, self.norm2.fitted_to(hidden)), skip)

    def _skip(self, strip: Strip) -> tf.Tensor:
        return strip.rows if self.conv_shortcut is None else self.conv_shortcut.apply(strip.rows)


class Attention(Block):
    """One head, over all the places of a picture. Only one strip's scores exist at a time."""

    def __init__(self, channels: int, groups: int) -> None:
        super().__init__()
        self.channels = channels
        self.group_norm = GroupNorm(channels, groups)
        self.to_q = Linear(channels, channels)
        self.to_k = Linear(channels, channels)
        self.to_v = Linear(channels, channels)
        self.to_out = [Linear(channels, channels)]

    def apply(self, strips: Strips) -> Strips:
        scale, shift = self.group_norm.fitted_to(strips)
        use_xla = strips.may_compile
        x = strips.join()
        pictures, height, width, _ = places.sides(x)
        normed = x * scale[:, None, None] + shift[:, None, None]
        flat = tf.reshape(normed, [pictures, height * width, self.channels])
        keys = tf.linalg.matrix_transpose(self.to_k.apply(flat) / math.sqrt(self.channels))
        values = self.to_v.apply(flat)

        def attend(strip: Strip) -> tf.Tensor:
            count, rows, _, _ = places.sides(strip.rows)
            queries = tf.reshape(self.to_q.apply(strip.rows), [count, rows * width, self.channels])
            scores = _product(queries, strip.own(keys), use_xla=use_xla)
            mixed = _product(tf.nn.softmax(scores), strip.own(values), use_xla=use_xla)
            mixed = self.to_out[0].apply(mixed)
            return tf.reshape(mixed, [count, rows, width, self.channels])

        cost = 1 + height * width // self.channels  # its scores, against a pixel's own values
        return Strips.cut(x + Strips.cut(normed, cost).map(attend).join())


@compiled
def _product(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """XLA multiplies batches of matrices twice as fast as TensorFlow's own kernel does."""
    return left @ right


class MidBlock(Block):
    def __init__(self, channels: int, groups: int, has_attention: bool) -> None:
        super().__init__()
        self.resnets = [ResnetBlock(channels, channels, groups) for _ in range(2)]
        self.attentions = [Attention(channels, groups)] if has_attention else []

    def apply(self, x: Strips) -> Strips:
        first, last = self.resnets
        return through([first, *self.attentions, last], x)


class Downsample(Block):
    """A convolution of stride 2, with a row of zeros at the bottom and a column at the right."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = FastConv(channels, channels)  # for its weights

    def apply(self, x: Strips) -> Strips:
        return x.map(self._halved).recut()

    def _halved(self, strip: Strip) -> tf.Tensor:
        below = strip.below[:, :1]
        rows = tf.concat([strip.rows, below], 1)
        padding = [[0, 0], [0, 1 - places.sides(below)[1]], [0, 1], [0, 0]]
        halved = tf.nn.conv2d(tf.pad(rows, padding), self.conv.weight, 2, "VALID")
        return tf.nn.bias_add(halved, self.conv.bias)


class Upsample(Block):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = FastConv(channels, channels, zoom=2)

    def apply(self, x: Strips) -> Strips:
        x = self.conv.recut(x)
        return x.map(self.conv.ready_for(x))


class Level(Block):
    """The residual blocks at one size, and any step to the next size."""

    def __init__(self, inputs: int, outputs: int, depth: int, groups: int) -> None:
        super().__init__()
        widths = [inputs] + [outputs] * (depth - 1)
        self.resnets = [ResnetBlock(width, outputs, groups) for width in widths]
        self.downsamplers: list[Downsample] = []
        self.upsamplers: list[Upsample] = []

    def apply(self, x: Strips) -> Strips:
        return through([*self.resnets, *self.downsamplers, *self.upsamplers], x)
