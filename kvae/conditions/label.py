"""A class as the condition."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kvae.base.arguments import whole_number
from kvae.base.callers import user_level
from kvae.base.limits import MAX_CLASSES
from kvae.base.parts import register
from kvae.base.summary import Summary
from kvae.base.text import composed
from kvae.conditions.amplified import Amplified
from kvae.conditions.base import NewClassError, Widening

UNKNOWN = -1
INFERRED_STRENGTH = 10.0  # with which the figures of docs/few-labels.md were found
UNKNOWN_TEXT = ("", "-1", "nan")  # what NumPy and tf.data make of a gap among texts


@register
class Label(Amplified):
    """A class: a text, a number from 0, or a one-hot row.

    -1, NaN and None mean unknown. See docs/few-labels.md.

    Args:
        num_classes: By default the data's largest label is the last. With no labels at all, the
            model finds this many clusters.
        classes: Their names, in order. By default the data's texts, sorted.
        infer: Whether the model learns q(y|x), and so works without labels. By default it does if
            the first data has a row without one.
        one_hot: Whether `condition=[0, 1, 0]` is one label and not three. By default it is if the
            first data's labels are one-hot.
        strength: What the networks see in the place of the one in a one-hot row.
    """

    value_shape = ()
    value_dtype = "int32"
    counts = np.zeros(1, int)
    without_y = " To do without labels, make the model with Label(num_classes=..., infer=True)."

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        classes: Sequence[str] | None = None,
        infer: bool | None = None,
        one_hot: bool | None = None,
        strength: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(strength, **kwargs)
        self.one_hot = one_hot
        self._one_hot_width = 0  # of the first data
        given = num_classes is not None
        self.size = whole_number("num_classes", num_classes, most=MAX_CLASSES) if given else 0
        self.infer = infer
        self._stated = classes is not None
        self.names = np.array([_text(name) for name in (() if classes is None else classes)], str)
        if classes is not None:
            texts = not isinstance(classes, str) and all(isinstance(n, str) for n in classes)
            if not texts or len({*self.names} - {*UNKNOWN_TEXT}) < len(self.names):
                raise ValueError(
                    f"`classes` must list different texts, and none of {UNKNOWN_TEXT}. For labels "
                    f"that are numbers, give `num_classes`. Received: {classes!r:.200}"
                )
            self._count_names()

    @property
    def classes(self) -> np.ndarray:
        """What each column of `predict_proba` stands for: a name, or else a number."""
        return self.names if len(self.names) else np.arange(self.size)

    def forget(self) -> None:
        self.names = self.names if self._stated or self.built else self.names[:0]
        self._one_hot_width = 0

    def vocabulary(self) -> list[str]:
        return self.names.tolist()

    def coded(self, y: Any, count: int) -> Any:
        if y is None:
            return np.full(count, UNKNOWN, "int32") if self.size and self.infer is not False else y
        if isinstance(y, Mapping) and len(y) == 1:
            return {name: self.coded(labels, count) for name, labels in y.items()}
        if np.ma.is_masked(y):
            y = np.ma.filled(y.astype(object), np.nan)
        y = np.asarray(y)
        if y.dtype.kind == "V":
            raise ValueError(f"Expected one label for each of the {count} rows, and got others.")
        if y.dtype.kind in "biuf" and y.ndim == 2 and y.shape[1] > 1:
            return self._from_one_hot(y, count)
        if y.dtype.kind in "OSUT":
            y = self._numbered(y)
        return np.where(np.isnan(y), UNKNOWN, y) if y.dtype.kind == "f" else y

    def coded_in_graph(self, y: Any) -> tf.Tensor:
        y = tf.convert_to_tensor(super().coded_in_graph(y))
        is_one_hot = y.shape.rank == 2 and y.shape[1] == self.size > 1
        return tf.argmax(tf.cast(y, tf.float32), 1, tf.int32) if is_one_hot else y

    def widened(self, batches: Iterable[tuple[Any, int]]) -> Widening | None:
        reader = Label(infer=True)  # which takes any class
        size = self.size
        for y, count in batches:
            size = max(size, reader.rows(y, count).max(initial=0) + 1, reader._one_hot_width)
        config = self.get_config()
        if len(self.names):
            added = np.setdiff1d(reader.names, self.names).tolist()
            config["classes"] = [*self.names.tolist(), *added]
        else:
            added = [] if len(reader.names) else list(range(self.size, size))
        config["num_classes"] = self.size + len(added)
        return Widening.of_fields(type(self).from_config(config), [self.size], [added])

    def _from_one_hot(self, y: np.ndarray, count: int) -> np.ndarray:
        """A row of NaN is an unknown label."""
        is_known = ~np.isnan(y).all(1)
        if not are_one_hot(y[is_known]):
            raise ValueError(
                f"Expected one label for each of the {count} rows, or rows that hold one 1 among "
                f"zeros. Received: shape {y.shape}. For several labels, use "
                "condition='attributes', and for numbers condition='vector'."
            )
        if self.size not in (0, y.shape[1]):
            raise NewClassError(
                f"The model has {self.size} classes, so a one-hot label has that many values. "
                f"Received: shape {y.shape}"
            )
        if not self.built:
            self._one_hot_width = y.shape[1]
        labels = np.where(is_known, y.argmax(1), UNKNOWN).astype("int32")
        return labels.repeat(count) if len(labels) == 1 else labels

    def uncoded(self, y: np.ndarray) -> np.ndarray:
        """As a column, which `as_given` cannot take for one one-hot row."""
        return y[:, None] if self.one_hot and y.ndim == 1 else y

    def as_given(self, y: Any, count: int) -> Any:
        """A lone one-hot row looks like labels that are 0 or 1, which only a user's word may be."""
        row = np.asarray(y) if self.one_hot and np.ndim(y) == 1 else np.zeros(0)
        if len(row) != self.size or row.dtype.kind not in "biuf" or not are_one_hot(row[None]):
            return y
        if self.size == count == 2:
            raise ValueError(
                f"{row.tolist()} may be one one-hot label, or two labels. Give one-hot rows, as "
                f"[{row.tolist()}]."
            )
        return row[None]

    def _numbered(self, y: np.ndarray) -> np.ndarray:
        texts = np.array([_text(value) for value in y.flat], str).reshape(y.shape)
        known = ~np.isin(texts, UNKNOWN_TEXT)
        is_text = np.array([isinstance(value, str | bytes) for value in y[known]], bool)
        if not is_text.all() or not is_text.size:
            if is_text.any() or not all(np.isscalar(value) for value in y[known]):
                raise ValueError(
                    "Labels must be all numbers or all texts, with -1, NaN or None for unknown. "
                    f"Received: {y[known][~is_text][0]!r:.80} among them."
                )
            return np.where(known, y.astype(object), UNKNOWN).astype(float)
        if not (self._stated or self.built):
            self.names = np.union1d(self.names, texts[known])
            whole_number("the number of classes", len(self.names), most=MAX_CLASSES)
        new = np.setdiff1d(texts[known], self.names)
        if len(new):
            raise NewClassError(
                f"The model has no class {str(new[0])!r:.80}. It has {self.classes.tolist()!r:.200}"
                ". Train it on that class, or name them all with Label(classes=[...])."
            )
        order = np.argsort(self.names)
        codes = order[np.searchsorted(self.names[order], texts) % len(order)]
        return np.where(known, codes, UNKNOWN).astype("int32")

    def _rows(self, y: np.ndarray, count: int) -> np.ndarray:
        top = (self.size or MAX_CLASSES) - 1
        if y.ndim == 2 and len(y) == count and y.shape[1] > 1:
            raise ValueError(
                f"Expected one label for each of the {count} rows. Received: shape {y.shape}. For "
                "several labels, use condition='attributes'."
            )
        if y.shape not in ((), (count,), (count, 1)):
            raise ValueError(f"Expected one label, or {count} of them. Received: shape {y.shape}")
        if self.infer is False and (y == UNKNOWN).any():
            raise ValueError(
                f"Labels are whole numbers from 0 to {top}, and one is unknown. A model that began "
                "with every label known needs them all, unless it is made with Label(infer=True)."
            )
        bad = (y < UNKNOWN) | (y > top) | (y % 1 != 0)
        if bad.any():
            is_new = (y[bad] > top).all() and (y % 1 == 0).all() and not _wrapped(y)
            raise (NewClassError if is_new else ValueError)(
                f"Labels are whole numbers from 0 to {top}. Received: {y[bad][0]}. If the training "
                "rows lack the last class, make the model with Label(num_classes=...)."
                + " An unsigned array cannot hold -1: use .astype(int) first."
                * _wrapped(y)
            )
        return np.broadcast_to(y.ravel(), count).astype("int32")

    def features(self, y: tf.Tensor) -> tf.Tensor:
        y = tf.reshape(tf.cast(y, tf.int32), [-1])
        return tf.one_hot(y, self.size) * self.strength

    def typical(self, count: int) -> np.ndarray:
        return np.arange(count) % self.size

    def accepts(self, y: tf.Tensor) -> tf.Tensor:
        return (y >= (UNKNOWN if self.infer else 0)) & (y < self.size)

    def plan(self, summary: Summary) -> None:
        if len(self.names):
            self._count_names()
        self.size = self.size or self._one_hot_width
        self.one_hot = bool(self._one_hot_width) if self.one_hot is None else self.one_hot
        if not self.size and summary.high[0] == UNKNOWN:
            raise ValueError("No label is known. To find clusters, use Label(num_classes=...).")
        if not self.size and summary.high[0] == 255 and len(np.unique(summary.sample)) < 128:
            warnings.warn(
                "The largest label is 255, so there will be 256 classes. If it stands for unknown: "
                "uint8 cannot hold -1, so use .astype(int) first.",
                stacklevel=user_level(),
            )
        self.size = self.size or int(summary.high[0]) + 1
        self.infer = bool(summary.low[0] == UNKNOWN) if self.infer is None else self.infer

    def _count_names(self) -> None:
        if self.size not in (0, len(self.names)):
            raise ValueError(
                f"num_classes is {self.size}, and there are {len(self.names)} names: "
                f"{self.names.tolist()!r:.200}. Give them all, with Label(classes=[...])."
            )
        self.size = whole_number("the number of classes", len(self.names), most=MAX_CLASSES)

    def build(self, input_shape: Any) -> None:
        self.infer = bool(self.infer)
        super().build(input_shape)

    def default_strength(self, data_size: int) -> float:
        return INFERRED_STRENGTH if self.infer else super().default_strength(data_size)

    def adapt(self, summary: Summary) -> None:
        known = summary.sample[summary.sample != UNKNOWN].astype(int)
        self.counts = np.bincount(known, minlength=self.size)

    def shares(self) -> np.ndarray:
        """Of the labels in a sample of the first data. Equal, if a file did not keep them."""
        counts = self.counts + np.ones(self.size)
        return counts / counts.sum()

    def get_config(self) -> dict[str, Any]:
        optional = {"classes": self.names.tolist(), "infer": self.infer, "one_hot": self.one_hot}
        chosen = {name: value for name, value in optional.items() if value}
        return {**super().get_config(), "num_classes": self.size or None, **chosen}


def _text(value: object) -> str:
    """A label as text, which is empty for None, pandas's NA and -1.0."""
    if isinstance(value, str | bytes):
        return composed(value.decode() if isinstance(value, bytes) else value)
    return "" if str(value) in ("None", "<NA>", "-1.0") else str(value)


def are_one_hot(rows: np.ndarray) -> bool:
    return bool(((rows == 0) | (rows == 1)).all() and (rows.sum(1) == 1).all())


def _wrapped(y: np.ndarray) -> bool:
    return y.dtype.kind == "u" and bool(y.max() == np.iinfo(y.dtype).max)
