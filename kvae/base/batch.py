"""Examples as tensors."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from kvae.base.shapes import without_ones

CHANNELS_LAST = "kvae takes channels last, not channels_first: use np.moveaxis(x, 1, -1)."


class Batch(NamedTuple):
    """Examples as the model's parts see them. Those of free size are [B, *places, D]."""

    x: tf.Tensor  # [B, D], flattened, in the user's units, with a harmless value in each gap
    mask: tf.Tensor | None  # [B, D], false in the gaps; None if there can be none
    condition: tf.Tensor | None  # [B, C], as features
    given: tf.Tensor  # [B, D], as it came
    y: Any = None  # as it came, for penalties
    clean: "Batch | None" = None  # for a denoiser, what the decoder is to make of x
    distinct_rows: tf.Tensor | None = None  # if all rows after so many are repeats of those

    @property
    def target(self) -> "Batch":
        """The examples whose likelihood is taken."""
        return self if self.clean is None else self.clean


def is_target(x: Any, y: Any) -> bool:
    """Whether the array or tensor `y` holds an example like each row of `x`, perhaps flattened."""
    shape = getattr(y, "shape", ())
    if len(shape) < 2 or None in shape[1:]:
        return False
    shorter, longer = sorted([without_ones(shape[1:]), without_ones(x.shape[1:])], key=len)
    return shorter in (longer, [math.prod(longer)])


def map_arrays(function: Callable[..., Any], *structures: Any) -> Any:
    """Applies `function` across nests of one structure. None stays None."""
    return tf.nest.map_structure(
        lambda *parts: None if parts[0] is None else function(*parts), *structures
    )
