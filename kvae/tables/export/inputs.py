"""A table's columns as a SavedModel takes them: float64 with NaN for a gap, or text with ""."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from kvae.columns import Category, Column, Number, Schema, Span
from kvae.columns.levels import Levels
from kvae.export.saved_model import checked
from kvae.tables.network.levels import encode

NAN = np.float64("nan")


def spec(column: Column) -> tf.TensorSpec:
    is_text = isinstance(column, Category) and any(isinstance(n, str) for n in column.labels)
    return tf.TensorSpec((None,), tf.string if is_text else tf.float64)


def numbers(column: Column, raw: tf.Tensor) -> tf.Tensor:
    """A number as it is, or a category's code."""
    if not isinstance(column, Category):
        fine = ~tf.reduce_any(tf.math.is_inf(raw))
        return checked(raw, fine, f"Column {column.name!r} takes finite numbers, or NaN.")
    codes = dict(map(reversed, enumerate(column.labels)))  # type: ignore[arg-type, var-annotated]
    if raw.dtype == tf.string:
        forms = [
            (unicodedata.normalize(f, str(k)), v) for f in ("NFC", "NFD") for k, v in codes.items()
        ]
        codes = dict(forms) | {str(label): code for label, code in codes.items()}
    same = raw[:, None] == tf.constant(
        list(codes if raw.dtype == tf.string else map(float, codes)), raw.dtype
    )
    found = tf.gather(np.array(list(codes.values()), "float64"), tf.argmax(same, 1))
    is_gap = raw == "" if raw.dtype == tf.string else tf.math.is_nan(raw)
    return tf.where(tf.reduce_any(same, 1), found, tf.where(is_gap, NAN, len(column.labels)))


def cells(schema: Schema, raw: Mapping[str, tf.Tensor]) -> dict[Any, tf.Tensor]:
    """As `Schema.cells`."""
    found = {}
    for column in schema.columns:
        own = numbers(column, raw[str(column.name)])
        is_exact = isinstance(column, Number) and column.exact
        found[column.name] = encode(_float_levels(column), own) if is_exact else own
    for column in schema.derived:
        if isinstance(column, Span):
            found[column.name] = _rounded(found[column.name[1]] - found[column.name[2]], column)
        else:
            found[column.name] = tf.cast(tf.math.is_nan(found[column.name[1]]), tf.float64)
    return found


def codes(schema: Schema, cells: Mapping[Any, tf.Tensor]) -> tf.Tensor:
    """As `Schema.codes`."""
    each = (
        encode(c.levels, cells[c.name]) if isinstance(c, Number) and not c.exact else cells[c.name]
        for c in schema.features
    )
    return tf.cast(tf.stack(list(each), 1), tf.float32)


def _float_levels(column: Any) -> Levels:
    unit = 1e9 if column.is_time else 1
    values = [value / unit for value in column.levels.values]
    return Levels(values, [], [], column.levels.spread / unit, None, 1)


def _rounded(difference: tf.Tensor, span: Span) -> tf.Tensor:
    if span.decimals is None:
        return difference
    scale = np.float64(10**span.decimals)
    rounded = tf.math.divide_no_nan(tf.round(difference * scale), scale)
    return tf.where(abs(difference) < 2**53, rounded, difference)
