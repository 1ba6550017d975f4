"""The network of a flow: gated convolutions, and two layers of attention."""

import dataclasses
import math

import keras
import numpy as np
import tensorflow as tf

WIDTH = 64
HEAD_WIDTH = 32
CONTEXT_WIDTH = 64
FREQUENCIES = np.geomspace(1, 100, 16, dtype="float32")  # at which it sees the time
USUAL_TOKENS = 100
MAX_TOKENS = 1024
MAX_TOKEN_SIZE = 64
BORDER_LAYERS = "stem|context|modulation|head"  # the names of those that join it to the outside


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a grid of states is cut into tokens, of `patch` x `patch` places each."""

    sides: tuple[int, int]
    channels: int

    @property
    def patch(self) -> int:
        """Enough for the usual number of tokens, unless a token could not hold so many values."""
        wanted = math.ceil(math.sqrt(math.prod(self.sides) / USUAL_TOKENS))
        return max(min(wanted, math.isqrt(MAX_TOKEN_SIZE // self.channels)), 1)

    @property
    def token_sides(self) -> list[int]:
        return [-(-side // self.patch) for side in self.sides]

    @property
    def num_tokens(self) -> int:
        return math.prod(self.token_sides)

    @property
    def token_size(self) -> int:
        return self.patch**2 * self.channels

    @property
    def width(self) -> int:
        """A token's noise must pass through the network whole, with room to spare."""
        return max(WIDTH, HEAD_WIDTH * math.ceil(1.5 * self.token_size / HEAD_WIDTH))

    def tokens(self, states: tf.Tensor) -> tf.Tensor:
        if self.patch == 1:
            return states
        padding = [[0, -side % self.patch] for side in self.sides]
        return tf.nn.space_to_depth(tf.pad(states, [[0, 0], *padding, [0, 0]]), self.patch)

    def states(self, tokens: tf.Tensor) -> tf.Tensor:
        if self.patch == 1:
            return tokens
        height, width = self.sides
        return tf.nn.depth_to_space(tokens, self.patch)[:, :height, :width]


class Velocity(keras.Layer):
    """Maps states [B, h, w, C] at times [B], and what is given [B, G], to their velocities.

    Its convolutions are written as matrix products, which XLA runs fast on any CPU.
    """

    def __init__(self, layout: Layout, given_size: int) -> None:
        super().__init__(dtype="float32")
        self.layout = layout
        width = layout.width
        self.read_context = Linear(2 * len(FREQUENCIES) + given_size, CONTEXT_WIDTH, "context")
        self.mix_context = Linear(CONTEXT_WIDTH, CONTEXT_WIDTH, "context_mix")
        self.stem = Linear(9 * layout.token_size, width, "stem")
        faint = keras.initializers.RandomNormal(stddev=0.02)
        self.positions = self.add_weight((*layout.token_sides, width), faint, name="positions")
        kinds = Local, Local, Attention, Local, Local, Attention, Local
        self.blocks = [kind(width) for kind in kinds]
        self.norm = Modulation(width)
        self.head = Linear(width, layout.token_size, "head", starts_at_zero=True)
        self.built = True

    def call(self, states: tf.Tensor, times: tf.Tensor, given: tf.Tensor) -> tf.Tensor:
        layout = self.layout
        context = self._context(times, given)
        hidden = self.stem(_neighbourhoods(layout.tokens(states))) + self.positions
        for block in self.blocks:
            hidden += block(hidden, context)
        learned = layout.states(self.head(self.norm(hidden, context)))
        return _towards_normal(states, times) + learned

    def _context(self, times: tf.Tensor, given: tf.Tensor) -> tf.Tensor:
        angles = times[:, None] * FREQUENCIES
        inputs = tf.concat([tf.sin(angles), tf.cos(angles), given], -1)
        return tf.nn.silu(self.mix_context(tf.nn.silu(self.read_context(inputs))))


class Linear(keras.Layer):
    """A dense layer that multiplies two matrices, whatever the leading axes."""

    def __init__(self, inputs: int, outputs: int, name: str, starts_at_zero: bool = False) -> None:
        super().__init__(dtype="float32", name=name)
        start = "zeros" if starts_at_zero else "lecun_normal"
        self.kernel = self.add_weight((inputs, outputs), start, name=f"{name}_kernel")
        self.bias = self.add_weight((outputs,), "zeros", name=f"{name}_bias")
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        inputs, outputs = self.kernel.shape
        rows = tf.reshape(x, [-1, inputs]) @ self.kernel.value + self.bias
        return tf.reshape(rows, [-1, *x.shape[1:-1], outputs])


class Modulation(keras.Layer):
    """Normalises each token. The context then scales and shifts it."""

    def __init__(self, width: int) -> None:
        super().__init__(dtype="float32")
        self.linear = Linear(CONTEXT_WIDTH, 2 * width, "modulation", starts_at_zero=True)
        self.built = True

    def call(self, hidden: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        hidden *= tf.math.rsqrt(tf.reduce_mean(tf.square(hidden), -1, keepdims=True) + 1e-6)
        scale, shift = tf.split(self.linear(context)[:, None, None], 2, -1)
        return hidden * (1 + scale) + shift


class Local(keras.Layer):
    """Lets each token look at its neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__(dtype="float32")
        self.norm = Modulation(width)
        self.convolve = Linear(9 * width, 2 * width, "convolve")
        self.mix = Linear(width, width, "mix", starts_at_zero=True)
        self.built = True

    def call(self, hidden: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        gate, value = tf.split(self.convolve(_neighbourhoods(self.norm(hidden, context))), 2, -1)
        return self.mix(tf.nn.silu(gate) * value)


class Attention(keras.Layer):
    """Lets each token look at all the others."""

    def __init__(self, width: int) -> None:
        super().__init__(dtype="float32")
        self.norm = Modulation(width)
        self.qkv = Linear(width, 3 * width, "qkv")
        self.mix = Linear(width, width, "mix", starts_at_zero=True)
        self.built = True

    def call(self, hidden: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        _, rows, columns, width = hidden.shape
        by_head = [-1, rows * columns, 3, width // HEAD_WIDTH, HEAD_WIDTH]
        heads = tf.reshape(self.qkv(self.norm(hidden, context)), by_head)
        q, k, v = tf.unstack(tf.transpose(heads, [2, 0, 3, 1, 4]))
        attention = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / math.sqrt(HEAD_WIDTH))
        seen = tf.transpose(attention @ v, [0, 2, 1, 3])
        return self.mix(tf.reshape(seen, [-1, rows, columns, width]))


def _neighbourhoods(grids: tf.Tensor) -> tf.Tensor:
    """[B, h, w, 9 C]: the 3 x 3 places around each of [B, h, w, C], with zeros beyond the edge."""
    _, height, width, _ = grids.shape
    padded = tf.pad(grids, [[0, 0], [1, 1], [1, 1], [0, 0]])
    shifts = [padded[:, top : top + height, left : left + width] for top, left in np.ndindex(3, 3)]
    return tf.concat(shifts, -1)


def _towards_normal(states: tf.Tensor, times: tf.Tensor) -> tf.Tensor:
    """The exact velocity if the data is N(0, I). The network learns the rest."""
    t = times[:, None, None, None]
    return states * (2 * t - 1) / (t**2 + (1 - t) ** 2)
