"""Examples as tensors."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import tensorflow as tf

if TYPE_CHECKING:
    from kvae.labels.candidates import Candidates

CHANNELS_LAST = "kvae takes channels last, not channels_first: use np.moveaxis(x, 1, -1)."


class Batch(NamedTuple):
    """Examples as the model's parts see them."""

    x: tf.Tensor  # [B, D], flattened, in the user's units, with a harmless value in each gap
    mask: tf.Tensor | None  # [B, D], false in the gaps; None if there can be none
    condition: tf.Tensor | None  # [B, C], as features
    given: tf.Tensor  # [B, D], as it came
    classes: "Candidates | None" = None  # if the rows are repeated, once under each of these


def map_arrays(function: Callable[..., Any], *structures: Any) -> Any:
    """Applies `function` across nests of one structure. None stays None."""
    return tf.nest.map_structure(
        lambda *parts: None if parts[0] is None else function(*parts), *structures
    )
