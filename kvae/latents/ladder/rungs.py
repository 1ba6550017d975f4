"""One group of a ladder's latents: its prior in `Rung`, and its posterior in `Guide`.

The way down keeps a hidden state and a canvas, which is the picture so far. A group's latents are
strokes on that canvas. Its prior says how large they are likely to be, and its posterior weighs
that against what the canvas still lacks, as Bayes's rule does for Gaussians. So an untrained
ladder already codes its input, and training only has to learn what is predictable.
"""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kvae.latents.ladder.levels import Level, View

LIMIT = 4.0  # of a log scale, and of all that feeds the hidden state: so nothing can run away
PACE = 6  # inputs, whose weights' steps may add up


class Mix(keras.Layer):
    """An affine map of the channels of [N, h, w, C] over `size` x `size` positions.

    Adam moves all weights alike, so a wide map would move by far more than a narrow one. The
    kernel is kept enlarged by its number of inputs, which evens that out for any optimiser.
    """

    def __init__(self, into: int, out: int, size: int = 1, gain: float = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pace = min(1.0, PACE / (size**2 * into))
        start = keras.initializers.VarianceScaling((gain / self.pace) ** 2) if gain else "zeros"
        shape = (into, out) if size == 1 else (size, size, into, out)
        self.kernel = self.add_weight(shape, start, name="kernel")
        self.bias = self.add_weight((out,), "zeros", name="bias")
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        kernel = self.pace * self.kernel
        mixed = tf.nn.conv2d(x, kernel, 1, "SAME") if len(kernel.shape) == 4 else _times(x, kernel)
        return tf.nn.bias_add(mixed, self.bias)


def _times(x: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    """A 1 x 1 convolution as a matrix product."""
    product = tf.matmul(tf.reshape(x, [-1, x.shape[-1]]), matrix)
    return tf.reshape(product, [-1, *x.shape[1:-1], product.shape[-1]])


def _starting_at(layer: keras.Layer, value: np.ndarray, name: str) -> keras.Variable:
    return layer.add_weight(value.shape, lambda *_, **__: value, name=name, autocast=False)


def _squashed(x: tf.Tensor) -> tf.Tensor:
    return LIMIT * tf.tanh(x / LIMIT)


class Block(keras.Layer):
    """From `level`'s hidden state to `out` channels, over `size` x `size`. It starts at zero."""

    def __init__(self, level: Level, out: int, size: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        size = 1 if level.grid == (1, 1) else size
        self.inner = Mix(level.width, level.width, size, **kwargs)
        self.outer = Mix(level.width, out, gain=0, **kwargs)
        self.built = True

    def call(self, hidden: tf.Tensor) -> tf.Tensor:
        return self.outer(tf.nn.relu6(self.inner(hidden)))


class State(NamedTuple):
    hidden: tf.Tensor  # [N, h, w, width]
    canvas: tf.Tensor  # [N, h, w, values], in float32


class Rung(keras.Layer):
    """p(group | the groups above), for `strokes` [latents, values] of about `scale`."""

    def __init__(self, level: Level, strokes: np.ndarray, scale: float, **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.level = level
        self.scale = scale
        self.block = Block(level, level.width, **kwargs)
        self.head = Mix(level.width, level.values + level.latents, gain=0, **kwargs)
        self.feed = Mix(2 * level.latents, level.width, gain=0.5, **kwargs)
        self.strokes = _starting_at(self, strokes, "strokes")
        self.built = True

    def prior(self, state: State) -> tuple[State, tf.Tensor]:
        """Paints what is predictable, and returns the scale of what is not."""
        hidden = state.hidden + self.block(state.hidden)
        both = tf.cast(self.head(hidden), tf.float32)
        change, raw = tf.split(both, [self.level.values, self.level.latents], -1)
        scale = tf.exp(_squashed(raw))
        return State(hidden, state.canvas + self.scale * change), scale

    def paint(self, state: State, scale: tf.Tensor, z: tf.Tensor) -> State:
        """Adds the group `z`, which is whitened: under the prior it is standard normal."""
        sized = scale * z
        hidden = state.hidden + self.feed(tf.concat([_squashed(sized), tf.tanh(z)], -1))
        return State(hidden, state.canvas + _times(sized, self.scale * self.strokes))


class Guide(keras.Layer):
    """q(group | the groups above, x)."""

    def __init__(self, level: Level, strokes: np.ndarray, scale: float, **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.scale = scale
        self.feed = Mix(level.values, level.width, gain=0.5, **kwargs)
        self.block = Block(level, 2 * level.latents, 1, **kwargs)
        self.gauge = _starting_at(self, strokes.T, "gauge")
        self.built = True

    def posterior(
        self, state: State, scale: tf.Tensor, view: View, features: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The whitened group's mean and scale. Where nothing is seen, they are the prior's."""
        lack = (view.patches - state.canvas) * (view.seen / self.scale)
        both = self.block(state.hidden + features + self.feed(_squashed(lack)))
        change, raw = tf.split(tf.cast(both, tf.float32), 2, -1)
        trust = tf.exp(2 * _squashed(raw))
        trust *= tf.reduce_mean(view.seen, -1, keepdims=True)
        variance = 1 / (1 + trust * tf.square(scale))
        return variance * trust * scale * (_times(lack, self.gauge) + change), tf.sqrt(variance)
