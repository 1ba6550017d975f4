"""A table's columns as a SavedModel takes them: float64 with NaN for a gap, or text with ""."""

from collections.abc import Mapping
from typing import Any
from unicodedata import normalize

import numpy as np
import tensorflow as tf

from kvae.columns import Category, Column, Date, Number, Schema, Span
from kvae.columns.derived import MAX_SPAN
from kvae.columns.levels import Levels
from kvae.columns.number import MAX_FLOAT
from kvae.tables.levels import NAN, encode
from kvae.tables.rules.kinds import is_plain


def spec(column: Column) -> tf.TensorSpec:
    is_text = isinstance(column, Category) and any(isinstance(n, str) for n in column.labels)
    return tf.TensorSpec((None,), tf.string if is_text else tf.float64)


def numbers(column: Column, raw: tf.Tensor) -> tf.Tensor:
    """A number as it is, or a category's code."""
    if not isinstance(column, Category):
        raw = tf.where(tf.math.is_inf(raw), tf.sign(raw) * np.float64(MAX_FLOAT), raw)
        return shifted(column, raw, back=False)
    codes = {label: code for code, label in enumerate(column.labels)}
    is_text = raw.dtype == tf.string
    if is_text:
        texts = {str(label): code for label, code in codes.items()}
        codes = {normalize(f, t): code for f in ("NFC", "NFD") for t, code in texts.items()} | texts
    same = raw[:, None] == tf.constant(list(codes if is_text else map(float, codes)), raw.dtype)
    code = tf.gather(np.array(list(codes.values()), "float64"), tf.argmax(same, 1))
    is_gap = raw == "" if is_text else tf.math.is_nan(raw)
    return tf.where(tf.reduce_any(same, 1), code, tf.where(is_gap, NAN, column.unknown))


def shifted(column: Column, seconds: tf.Tensor, back: bool) -> tf.Tensor:
    """Dates from their column's own clock to the one that it is modelled on, or `back`."""
    if not isinstance(column, Date) or not column.clock:
        return seconds
    starts, ahead = column.clock_shifts()
    period = tf.maximum(tf.searchsorted(starts + back * ahead, seconds, "right") - 1, 0)
    return seconds + tf.gather(-ahead if back else ahead, period)


def cells(schema: Schema, raw: Mapping[str, tf.Tensor]) -> dict[Any, tf.Tensor]:
    """As `Schema.cells`."""
    by_name = {}
    for column in schema.columns:
        values = numbers(column, raw[str(column.name)])
        is_exact = isinstance(column, Number) and column.exact
        by_name[column.name] = encode(_float_levels(column), values) if is_exact else values
    for column in schema.derived:
        if isinstance(column, Span):
            _, later, earlier = column.name
            by_name[column.name] = _rounded(by_name[later] - by_name[earlier], column)
        else:
            by_name[column.name] = tf.cast(tf.math.is_nan(by_name[column.name[1]]), tf.float64)
    return by_name


def codes(schema: Schema, cells: Mapping[Any, tf.Tensor]) -> tf.Tensor:
    """As `Schema.codes`."""
    features = [(column, cells[column.name]) for column in schema.features]
    each = [encode(column.levels, x) if is_plain(column) else x for column, x in features]
    return tf.cast(tf.stack(each, 1), tf.float32)


def _float_levels(column: Any) -> Levels:
    unit = 1e9 if column.is_time else 1
    values = [value / unit for value in column.levels.values]
    return Levels(values, [], [], column.levels.spread / unit, None, 1)


def _rounded(difference: tf.Tensor, span: Span) -> tf.Tensor:
    """As `Span.rounded`."""
    limit = np.float64(MAX_SPAN)
    difference = tf.where(abs(difference) > limit, tf.sign(difference) * limit, difference)
    if span.decimals is None:
        return difference
    scale = np.float64(10**span.decimals)
    rounded = tf.math.divide_no_nan(tf.round(difference * scale), scale)
    return tf.where(abs(difference) < 2**53, rounded, difference)
