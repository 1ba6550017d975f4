"""The base class of conditions."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy import linalg

from kvae.base.parts import Part
from kvae.base.summary import Summary


class NewClassError(ValueError):
    """A class that the model does not have. A trained model's `fit` catches it, and takes it on."""


class Widening(NamedTuple):
    """A condition with more classes.

    Attributes:
        mixing: [its features, the old ones]. An old class is itself, and a new one their mean.
        is_new: [its features].
        classes: The new ones, for a message.
    """

    condition: "Condition"
    mixing: np.ndarray
    is_new: np.ndarray
    classes: list[object]

    @classmethod
    def of_fields(
        cls, condition: "Condition", widths: Sequence[int], added: Sequence[list[Any]]
    ) -> Self | None:
        """For fields of so many old features, each with its `added` classes after those."""
        if not any(added):
            return None
        blocks = []
        is_new = []
        for width, classes in zip(widths, added, strict=True):
            blocks.append(np.vstack([np.eye(width), np.full((len(classes), width), 1 / width)]))
            is_new += [False] * width + [True] * len(classes)
        classes = [each for classes in added for each in classes]
        return cls(condition, linalg.block_diag(*blocks), np.array(is_new), classes)


class Condition(Part, abc.ABC):
    """Turns y into `size` features for each row."""

    size: int
    value_shape: tuple[int, ...]  # of y for one row
    value_dtype: str
    without_y = ""  # a remedy, for errors
    infer: bool | None = False  # whether the model can do without y
    is_amplified = True  # whether its features are made loud by default
    by_name = False  # whether y is a table, whose columns it takes as a dict

    def needs_data(self) -> bool:
        return not self.size

    def coded(self, y: Any, count: int) -> Any:
        """`y` for `count` rows in numbers, where the condition takes more than those."""
        return y

    def uncoded(self, y: np.ndarray) -> Any:
        """The reverse of `coded`, where the model's methods would not take those numbers."""
        return y

    def as_given(self, y: Any, count: int) -> Any:
        """Settles what a method's `condition=` means, where one value could be taken for many."""
        return y

    def coded_in_graph(self, y: Any) -> tf.Tensor:
        """`coded` for tensors, which it does not check. A dict of one stands for that one."""
        return next(iter(y.values())) if isinstance(y, Mapping) else y

    def vocabulary(self) -> list[str]:
        """The texts that `coded` has met so far. A new one may change the numbers of the others."""
        return []

    def forget(self) -> None:
        """Drops what `coded` noted of data to which the model was not fitted after all."""

    def widened(self, batches: Iterable[tuple[Any, int]]) -> Widening | None:
        """An unbuilt copy with the new classes, if any, of some batches' y and their row counts."""
        return None

    def rows(self, y: Any, count: int) -> np.ndarray:
        """Checks `y`, one value or one for each of `count` rows, and returns the latter."""
        y = self.coded(y, count)
        if y is None:
            raise ValueError(
                "A conditional model needs numbers to condition on: give `fit`, `evaluate` and "
                "`predict` data as (x, y), and other methods `condition=`." + self.without_y
            )
        y = next(iter(y.values())) if isinstance(y, Mapping) and len(y) == 1 else y
        masked = np.ma.is_masked(y)
        y = np.asarray(y)
        if y.dtype.kind not in "biuf":
            raise ValueError(
                f"A condition must be numbers. Received: {y.ravel()[:3].tolist()!r:.80}. For "
                "texts, use condition='label'."
            )
        if masked or not np.isfinite(y).all():
            raise ValueError("The condition must be finite; it cannot have missing values.")
        return self._rows(y, count)

    def changed(self, y: np.ndarray, to: Any) -> np.ndarray:
        """The conditions of some rows after an edit, from those before it."""
        return self.rows(self.as_given(to, len(y)), len(y))

    def input_spec(self) -> tf.TensorSpec | dict[str, tf.TensorSpec]:
        """What a SavedModel takes as y, for one row or for each."""
        return tf.TensorSpec(None, self.value_dtype)

    @abc.abstractmethod
    def _rows(self, y: np.ndarray, count: int) -> np.ndarray: ...

    @abc.abstractmethod
    def features(self, y: tf.Tensor) -> tf.Tensor:
        """[B, size] in float32."""

    def dials(self) -> tuple[int, ...]:
        """The places of the features that also turn the decoder's last layer up and down."""
        return ()

    @abc.abstractmethod
    def accepts(self, y: tf.Tensor) -> tf.Tensor:
        """Which values are valid, for the SavedModel's own check."""

    @abc.abstractmethod
    def plan(self, summary: Summary) -> None:
        """Settles `size` from the data, if it was not given."""

    def build(self, input_shape: Any) -> None:
        self.built = True

    def adapt(self, summary: Summary) -> None:
        """Sets any weights that are read off the data."""

    def typical(self, count: int) -> np.ndarray | None:
        """`count` values for a picture to show when none is asked for."""
        return None
