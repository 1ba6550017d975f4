"""The two bodies of a ladder. Their sizes are settled once the data's shape is known."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import fft

from kvae.base.parts import register
from kvae.latents.ladder.levels import Level, View, enlarged, fold, unfold
from kvae.latents.ladder.rungs import Block, Guide, Mix, Rung, State

# From a group's number, the state and its prior's scale, to its whitened latents.
Pick = Callable[[int, State, tf.Tensor], tf.Tensor]


def _groups(levels: Sequence[Level]) -> Iterator[tuple[Level, np.ndarray, float]]:
    """Each group's level, and its first strokes and their scale.

    The strokes are cosines, coarse ones first, which nearly decorrelate a photograph's pixels.
    """
    for depth, level in enumerate(levels):
        shape = level.image if depth == 0 else (2, 2, level.image[2])
        # A change of colour is rarer than any change of brightness within a patch.
        roughness = sum(np.indices(shape)[:2]) + 2.5 * np.indices(shape)[2].clip(0, 1)
        count = level.groups * level.latents
        chosen = np.argsort(roughness.ravel(), kind="stable")[:count]
        impulses = np.zeros((len(chosen), level.values), "float32")
        impulses[np.arange(len(chosen)), chosen] = 1
        cosines = fft.idctn(impulses.reshape(-1, *shape), axes=(1, 2, 3), norm="ortho")
        strokes = np.resize(cosines, (level.groups, level.latents, level.values))
        scale = 1.0 if depth == 0 else 0.5 * 0.8 ** (depth - 1)
        for basis in strokes:
            yield level, basis, max(scale, 0.25)


class Body(keras.Layer):
    def get_config(self) -> dict[str, Any]:
        return {"dtype": self.dtype_policy.name}

    def get_build_config(self) -> None:
        """Its network lays it out."""


@register
class TopDown(Body):
    """From latents to a hidden state and a canvas at the finest level."""

    def lay_out(self, levels: Sequence[Level], condition_size: int) -> None:
        policy: dict[str, Any] = {"dtype": self.dtype_policy}
        self.start = Mix(1 + condition_size, levels[0].width, **policy)
        self.rungs = [Rung(*group, **policy) for group in _groups(levels)]
        self.steps = []
        for above, level in itertools.pairwise(levels):
            positions = math.prod(level.grid) if above is levels[0] else 4
            self.steps.append(Mix(above.width, level.width * positions, gain=0.7, **policy))
        self.built = True

    def walk(self, condition: tf.Tensor, pick: Pick) -> State:
        """Goes down for N rows of a `condition` [N, C], with each group as `pick` has it."""
        above = self.rungs[0].level
        steps = iter(self.steps)
        hidden = self.start(tf.pad(condition, [[0, 0], [1, 0]], constant_values=1)[:, None, None])
        state = State(hidden, tf.zeros((tf.shape(hidden)[0], 1, 1, above.values)))
        for number, rung in enumerate(self.rungs):
            if rung.level != above:
                hidden = unfold(next(steps)(state.hidden), above)
                state = State(hidden, enlarged(state.canvas, above))
                above = rung.level
            state, scale = rung.prior(state)
            state = rung.paint(state, scale, pick(number, state, scale))
        return state


@register
class BottomUp(Body):
    """From an example to features at each level, and a `Guide` for each group."""

    def lay_out(self, levels: Sequence[Level]) -> None:
        policy: dict[str, Any] = {"dtype": self.dtype_policy}
        below = [math.prod(levels[1].grid) * levels[1].width] if levels[1:] else []
        below += [4 * level.width for level in levels[2:]] + [0]
        self.steps = [
            Mix(level.values + more, level.width, gain=0.7, **policy)
            for level, more in zip(levels, below, strict=True)
        ]
        self.blocks = [Block(level, level.width, **policy) for level in levels]
        self.guides = [Guide(*group, **policy) for group in _groups(levels)]
        self.built = True

    def features(self, views: Sequence[View], levels: Sequence[Level]) -> list[tf.Tensor]:
        maps: list[tf.Tensor] = []
        for depth in reversed(range(len(levels))):
            inputs = tf.cast(views[depth].patches, self.dtype_policy.compute_dtype)
            if maps:
                inputs = tf.concat([inputs, fold(maps[0], levels[depth])], -1)
            hidden = self.steps[depth](inputs)
            maps.insert(0, hidden + self.blocks[depth](hidden))
        return maps
