"""A prior that carries noise along a learned flow (Lipman et al. 2023; Liu et al. 2023)."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import devices, noise, spans
from kvae.base.parts import register
from kvae.conditions import Condition
from kvae.conditions.label import UNKNOWN, Label
from kvae.latents.grid.flow.network import Layout, Velocity
from kvae.latents.grid.flow.states import PLACES, States
from kvae.priors.base import Encode, Features, Prior, tempered

STEPS = 8  # of the midpoint rule
GUIDANCE = 1.0  # docs/drawing.md has the ablations
GUIDED_FROM = 0.2  # the time by which a draw has chosen what to show
CHUNK_TOKENS = 2**12
NUM_TURNS = 3  # the ways in which training turns a grid over. The network is told of each.


@register
class FlowMatching(Prior):
    """Draws whole grids. At time t, a state is t of the way from noise to that of a code.

    The `guide` is the `velocity` as it was early in training. It has the same faults, only larger,
    so a draw steers away from it (Karras et al. 2024).

    Args:
        picture_sides: The height and the width of the pictures that it draws.
        sides: Those of their grids.
        condition: What it draws them for, if anything.
    """

    has_density = False
    y: tf.Tensor | None = None

    def __init__(
        self,
        picture_sides: Sequence[int],
        sides: Sequence[int],
        condition: Condition | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.picture_sides = tuple(picture_sides)
        self.sides = tuple(sides)
        self.condition = condition

    def build(self, latent_dim: int, input_shape: Any) -> None:
        self.latent_dim = latent_dim
        if self.condition is not None:
            self.condition.is_amplified = False
            self.condition.build((None, latent_dim))
        self.states = States(latent_dim)
        self.velocity = self.new_network()
        self.guide = self.new_network()
        specs = tf.TensorSpec((None, *self.state_shape)), tf.TensorSpec((None, self.told_size))
        self._carry = tf.function(self._integrate, specs, autograph=False)

    def new_network(self) -> Velocity:
        return Velocity(self.layout, self.told_size + NUM_TURNS)

    @property
    def layout(self) -> Layout:
        height, width = self.sides
        return Layout((height, width), self.latent_dim)

    @property
    def state_shape(self) -> tuple[int, ...]:
        return *self.sides, self.layout.channels

    @property
    def told_size(self) -> int:
        return 0 if self.condition is None else self.condition.size + 1

    def told(self, y: tf.Tensor | None, rows: Any) -> tf.Tensor:
        """[rows, told_size]: the condition's features, and a one. Zeros stand for any condition."""
        if y is None or self.condition is None:
            return tf.zeros((rows, self.told_size))
        told = tf.pad(self.condition.features(y), [[0, 0], [0, 1]], constant_values=1.0)
        if isinstance(self.condition, Label):
            return tf.where(tf.reshape(y, [-1, 1]) == UNKNOWN, 0.0, told)
        return told

    def given(self, y: tf.Tensor | None, features: Features = tf.identity) -> Self:
        return self._view(y=y)

    def distribution(self, encode: Encode) -> tfd.Distribution:
        raise NotImplementedError("A flow-matching prior only draws.")

    def sample(self, encode: Encode, n: Any, seed: tf.Tensor, temperature: Any = None) -> tf.Tensor:
        """Draws z [n, h, w, channels]. A `temperature` multiplies the noise that they start as."""
        start = tempered(noise.normal([n, *self.state_shape], seed), temperature)
        size = max(devices.chunk(CHUNK_TOKENS) // self.layout.num_tokens, 1)
        spec = tf.TensorSpec((None, *self.state_shape))
        ends = spans.over_rows(self._carry, size, spec, start, self.told(self.y, n))
        return self.states.codes(ends)

    def _integrate(self, start: tf.Tensor, told: tf.Tensor) -> tf.Tensor:
        unturned = tf.pad(told, [[0, 0], [0, NUM_TURNS]])

        def guided(states: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
            times = tf.fill(tf.shape(states)[:1], time)
            velocity = self.velocity(states, times, unturned)

            def push() -> tf.Tensor:
                gain = velocity - self.guide(states, times, unturned)
                # What all places share would only make the colours garish.
                return GUIDANCE * (gain - tf.reduce_mean(gain, PLACES, keepdims=True))

            return tf.cond(time < GUIDED_FROM, lambda: velocity, lambda: velocity + push())

        return midpoint_rule(guided, start, STEPS)

    def get_config(self) -> dict[str, Any]:
        sizes = {"picture_sides": self.picture_sides, "sides": self.sides}
        condition = keras.saving.serialize_keras_object(self.condition)
        return super().get_config() | sizes | {"condition": condition}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        condition = keras.saving.deserialize_keras_object(config["condition"])
        return cls(**config | {"condition": condition})


def midpoint_rule(
    velocity: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], start: tf.Tensor, steps: int
) -> tf.Tensor:
    """Where the flow of `velocity(states, time)` carries `start`, from time 0 to time 1."""

    def half_step(count: tf.Tensor, anchor: tf.Tensor, states: tf.Tensor) -> tuple[tf.Tensor, ...]:
        # Both halves of a step pass through here, so that the graph holds the networks once.
        is_second = count % 2 == 1
        length = tf.where(is_second, 1 / steps, 0.5 / steps)
        moved = anchor + length * velocity(states, tf.cast(count, tf.float32) / (2 * steps))
        return count + 1, tf.where(is_second, moved, anchor), moved

    return tf.while_loop(lambda count, *_: count < 2 * steps, half_step, (0, start, start))[-1]
