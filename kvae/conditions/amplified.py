"""Making a condition louder than z, so that the decoder heeds it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kvae.base.arguments import real_number
from kvae.conditions.base import Condition

# The length of a condition's features, and its ratio to that of a standardised example.
# docs/gaps-and-conditions.md has the ablation.
MAX_LENGTH = 35.0
LENGTH_RATIO = 1.25
STRENGTH_WEIGHT = "strength"  # the name of a weight that files before format 4 lack


def strength_in_format_3(infers_labels: bool | None) -> np.ndarray:
    """What the weights of a file without a strength were trained with."""
    return np.full(1, 10 if infers_labels else 1, "float32")


class Amplified(Condition):
    """A condition whose features are multiplied by `strength`, which is saved as a weight.

    Beside hundreds of values of x, the networks hardly notice features of size one. Then z learns
    to carry what y says, and the decoder comes to ignore y. So by default y is about as loud as x.
    """

    def __init__(self, strength: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._given_strength = None if strength is None else real_number("strength", strength)

    def squared_length(self) -> int:
        """That of its features at a strength of one, on average."""
        return 1

    def default_strength(self, data_size: int) -> float:
        if not self.is_amplified:
            return 1.0
        length = min(LENGTH_RATIO * math.sqrt(data_size), MAX_LENGTH)
        return max(length / math.sqrt(self.squared_length()), 1.0)

    def build(self, input_shape: Any) -> None:
        """A subclass adds its own weights first."""
        strength = self._given_strength or self.default_strength(math.prod(input_shape[1:]))
        self.strength = self._statistic(STRENGTH_WEIGHT, 1, strength)
        self.built = True

    def load_own_variables(self, store: Mapping[str, np.ndarray]) -> None:
        arrays = {key: store[key] for key in store.keys()}  # noqa: SIM118
        if self.built:
            last = str(len(self.variables) - 1)
            arrays.setdefault(last, strength_in_format_3(self.infer))
        super().load_own_variables(arrays)

    def get_config(self) -> dict[str, Any]:
        given = {} if self._given_strength is None else {"strength": self._given_strength}
        return super().get_config() | given
