"""Classes and numbers, by name, as the condition."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kvae.base import frames
from kvae.base.arguments import whole_number
from kvae.base.limits import MAX_CLASSES
from kvae.base.parts import register
from kvae.base.summary import Summary
from kvae.conditions import fields
from kvae.conditions.amplified import Amplified
from kvae.conditions.base import Widening
from kvae.conditions.fields import Class

MAX_WHOLE_CLASSES = 32  # integers with more different values are taken for a number


@register
class Attributes(Amplified):
    """A DataFrame or a dict, such as {"kind": "boot", "brightness": 0.8}.

    Texts, booleans and pandas's categories are classes, and floats are numbers. Integers are
    classes if they have at most 32 different values. After `fit`, `fields` maps each name to its
    classes, or to None for a number.

    Args:
        classes: The names of attributes that are classes, whatever their type.
        numbers: Likewise those that are numbers.
        strength: What the networks see of a class, or of a number's standard deviation.
    """

    value_dtype = "float32"  # a row holds each number, and the place of each class
    by_name = True

    def __init__(
        self,
        *,
        classes: Sequence[str] = (),
        numbers: Sequence[str] = (),
        strength: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(strength, **kwargs)
        self._stated = _Stated(classes, numbers)
        self._known = _Known()
        self.size = 0

    @property
    def fields(self) -> dict[str, list[Class] | None]:
        return self._known.fields

    def forget(self) -> None:
        if not self.size:
            self._known = _Known()

    def vocabulary(self) -> list[str]:
        return [repr(field) for field in self.fields.items()]

    def coded(self, y: Any, count: int) -> Any:
        if y is None:
            names = f" They are {list(self.fields)!r:.400}." if self.fields else ""
            raise ValueError(
                "The model needs attributes: give `fit`, `evaluate` and `predict` data as (x, y), "
                f"and other methods `condition=`.{names}"
            )
        if not isinstance(y, Mapping):  # it is coded already
            return y
        columns = _columns(y, count)
        if not self.size:
            self._note(columns)
        _require_names(columns, self.fields, partial=False)
        return self._written(np.empty((count, len(self.fields))), columns)

    def uncoded(self, y: np.ndarray) -> dict[str, np.ndarray]:
        columns = {}
        for place, (name, classes) in enumerate(self.fields.items()):
            values = y[..., place]
            columns[name] = values if classes is None else np.array(classes)[values.astype(int)]
        return columns

    def changed(self, y: np.ndarray, to: Any) -> np.ndarray:
        """The attributes that `to` leaves out stay as they are."""
        columns = _columns(to, len(y))
        _require_names(columns, self.fields, partial=True)
        return self._written(y.copy(), columns)

    def widened(self, batches: Iterable[tuple[Any, int]]) -> Widening | None:
        known = {name: classes for name, classes in self.fields.items() if classes is not None}
        new: dict[str, set[Class]] = {name: set() for name in self.fields}
        for y, count in batches:
            columns = _columns(y, count)
            for name, classes in known.items():
                new[name] |= fields.new_among(name, columns[name], classes)
                fields.in_order(name, new[name] | set(classes))  # which refuses a mixture of types
        added = [sorted(classes) for classes in new.values()]
        wider = zip(self.fields.items(), added, strict=True)
        found = [[name, classes and classes + more] for (name, classes), more in wider]
        condition = type(self).from_config(self.get_config() | {"fields": found})
        return Widening.of_fields(condition, self._widths(), added)

    def _note(self, columns: Mapping[str, np.ndarray]) -> None:
        """Learns the names and the classes from some more of the first data."""
        if not self.fields:
            _require_names(dict.fromkeys(self._stated.names), columns, partial=True)
            self.fields.update({name: [] for name in sorted(columns)})
        _require_names(columns, self.fields, partial=False)
        for name, values in columns.items():
            known = self.fields[name]
            if known is not None:
                self.fields[name] = self._classes_with(name, known, values)

    def _classes_with(
        self, name: str, known: list[Class], values: np.ndarray
    ) -> list[Class] | None:
        """None for a number."""
        is_class = name in self._stated.classes or not fields.is_real(values)
        if name in self._stated.numbers or not (is_class or known or fields.is_whole(values)):
            return None
        classes = fields.in_order(name, fields.distinct(name, values) | set(known))
        if not is_class and len(classes) > MAX_WHOLE_CLASSES:
            return None
        whole_number(f"the number of classes of {name!r}", len(classes), most=MAX_CLASSES)
        return classes

    def _written(self, rows: np.ndarray, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        for place, (name, classes) in enumerate(self.fields.items()):
            if name in columns and classes is None:
                rows[:, place] = fields.reals(name, columns[name])
            elif name in columns and classes is not None:
                rows[:, place] = fields.places(name, columns[name], classes)
        return rows.astype(self.value_dtype)

    def _rows(self, y: np.ndarray, count: int) -> np.ndarray:
        return np.broadcast_to(y, (count, len(self.fields))).astype(self.value_dtype)

    def accepts(self, y: tf.Tensor) -> tf.Tensor:
        counts = np.array([len(classes or ()) for classes in self.fields.values()], "float32")
        is_place = (y >= 0) & (y < counts) & (y % 1 == 0)
        return tf.math.is_finite(y) & (is_place | (counts == 0))

    def input_spec(self) -> dict[str, tf.TensorSpec]:
        types = {name: fields.dtype_of(classes) for name, classes in self.fields.items()}
        return {name: tf.TensorSpec(None, dtype) for name, dtype in types.items()}

    def coded_in_graph(self, y: Any) -> tf.Tensor:
        if not isinstance(y, Mapping):
            return y
        _require_names(y, self.fields, partial=False)
        columns = []
        for name, classes in self.fields.items():
            column = y[name] if classes is None else fields.places_in_graph(y[name], classes)
            columns.append(tf.reshape(tf.cast(column, tf.float32), [-1]))
        zeros = sum(map(tf.zeros_like, columns))  # one value may stand for all rows
        return tf.stack([column + zeros for column in columns], 1)

    def features(self, y: tf.Tensor) -> tf.Tensor:
        y = tf.reshape(tf.cast(y, tf.float32), [-1, len(self.fields)])
        standard = (y - self.location) / self.unit
        parts = []
        for place, classes in enumerate(self.fields.values()):
            if classes is None:
                parts.append(standard[:, place, None])
            else:
                parts.append(tf.one_hot(tf.cast(y[:, place], tf.int32), len(classes)))
        return tf.concat(parts, 1) * self.strength

    def dials(self) -> tuple[int, ...]:
        ends = np.cumsum(self._widths())
        kinds = zip(ends, self.fields.values(), strict=True)
        return tuple(int(end) - 1 for end, classes in kinds if classes is None)

    def typical(self, count: int) -> np.ndarray:
        """Each class in turn, with every number at its mean."""
        rows = np.tile(self.location.numpy(), (count, 1))
        for place, classes in enumerate(self.fields.values()):
            if classes is not None:
                rows[:, place] = np.arange(count) % len(classes)
        return rows

    def plan(self, summary: Summary) -> None:
        self._count_features()

    def _count_features(self) -> None:
        self.size = sum(self._widths())

    def _widths(self) -> list[int]:
        """The number of features of each attribute."""
        return [1 if classes is None else len(classes) for classes in self.fields.values()]

    def squared_length(self) -> int:
        """That of the classes or of the numbers, so that neither kind quietens the other."""
        numbers = len(self.dials())
        return max(len(self.fields) - numbers, numbers)

    def build(self, input_shape: Any) -> None:
        self.value_shape = (len(self.fields),)
        self.location = self._statistic("location", len(self.fields), 0)
        self.unit = self._statistic("unit", len(self.fields), 1)
        super().build(input_shape)

    def adapt(self, summary: Summary) -> None:
        self.location.assign(summary.mean)
        self.unit.assign(summary.unit)

    def get_config(self) -> dict[str, Any]:
        stated = {"classes": list(self._stated.classes), "numbers": list(self._stated.numbers)}
        found = [[name, classes] for name, classes in self.fields.items()] if self.size else []
        return super().get_config() | stated | {"fields": found}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Attributes":
        config = dict(config)
        found = config.pop("fields")
        attributes = cls(**config)
        attributes.fields.update(found)
        attributes._count_features()
        return attributes


class _Stated:
    """What the user said of some attributes."""

    def __init__(self, classes: Sequence[str], numbers: Sequence[str]) -> None:
        if isinstance(classes, str | Mapping) or isinstance(numbers, str | Mapping):
            raise TypeError("`classes` and `numbers` each take a list of names of attributes.")
        self.classes = tuple(map(str, classes))
        self.numbers = tuple(map(str, numbers))
        self.names = self.classes + self.numbers
        both = set(self.classes) & set(self.numbers)
        if both:
            raise ValueError(f"{min(both)!r} is among both `classes` and `numbers`.")


class _Known:
    """Holds the fields, since Keras would wrap and track a dict that is a layer's attribute."""

    def __init__(self) -> None:
        self.fields: dict[str, list[Class] | None] = {}


def _columns(y: Mapping[Any, Any], count: int) -> dict[str, np.ndarray]:
    """Each attribute's values: one for all rows, or one for each."""
    if not y:
        raise ValueError("The attributes are empty. Give at least one column.")
    columns = {str(name): frames.as_array(values) for name, values in y.items()}
    for name, values in columns.items():
        if values.shape not in ((), (1,), (count,), (count, 1)):
            raise ValueError(
                f"The attribute {name!r} needs one value, or {count} of them. Received: shape "
                f"{values.shape}"
            )
    return {name: values.ravel() for name, values in columns.items()}


def _require_names(given: Mapping[str, Any], known: Mapping[str, Any], partial: bool) -> None:
    unknown = [name for name in given if name not in known]
    if unknown:
        raise ValueError(
            f"There is no attribute {unknown[0]!r:.80}. There are {list(known)!r:.400}."
        )
    lacking = [name for name in known if name not in given]
    if lacking and not partial:
        raise ValueError(
            f"The condition lacks {lacking!r:.200}. Give a value for each of {list(known)!r:.400}."
        )
