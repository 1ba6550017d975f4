"""Noticing data that is on another scale than the model learned, as 0 to 255 is for 0 to 1."""

import math
import warnings

import numpy as np
import tensorflow as tf

from kvae.base import places
from kvae.likelihoods import Likelihood

MAX_ROWS, MAX_VALUES = 64, 2**20  # that are looked at
FAR = 10.0  # deviations: by Chebyshev's inequality, under 1% of any data lies beyond
SPECK = 0.05  # of a feature's usual size
MIN_ROWS = 8  # below which one wild value could decide the median row
MIN_FAR_SHARE = 0.05  # of the values of fewer rows: a stroke covers more of a drawing
MIN_SPECK_VALUES = 16  # which are not all that near to zero by chance


def enough_rows(shape: tuple[int, ...]) -> int:
    """The examples of that `shape` which show the scale of some data."""
    return min(MAX_ROWS, max(MIN_ROWS, MAX_VALUES // max(math.prod(shape), 1)))


def spread_rows(x: np.ndarray) -> np.ndarray:
    """A few rows from all over `x`."""
    count = min(len(x), enough_rows(x.shape[1:]))
    return x[np.linspace(0, len(x) - 1, count).astype(int)]


def warn_of_other_units(x: np.ndarray, likelihood: Likelihood) -> None:
    """Warns if the examples `x` are on another scale than `likelihood` learned."""
    x = _some_rows(x, likelihood)
    if _has_other_units(x, likelihood):
        warnings.warn(
            f"{_cause(x)} Convert it to the earlier units or, to train on these, call `adapt` on "
            "it first.",
            stacklevel=2,
        )


def refuse_other_units(x: np.ndarray, likelihood: Likelihood) -> None:
    """Raises a `ValueError` where `warn_of_other_units` would warn."""
    x = _some_rows(x, likelihood)
    if _has_other_units(x, likelihood):
        raise ValueError(f"{_cause(x)} Convert it to the units of the training data.")


def has_other_units(x: np.ndarray, likelihood: Likelihood) -> bool:
    """Whether `warn_of_other_units` would warn."""
    return _has_other_units(_some_rows(x, likelihood), likelihood)


def _some_rows(x: np.ndarray, likelihood: Likelihood) -> np.ndarray:
    """Of pictures it takes many pixels, since a few could all be dark."""
    rows = places.as_rows(spread_rows(x), likelihood.data_shape)
    return rows[:: 1 + rows.size // MAX_VALUES] if likelihood.free_axes else rows


def _cause(x: np.ndarray) -> str:
    span = f"from {np.nanmin(x):.4g} to {np.nanmax(x):.4g}"
    return f"This data runs {span}, on another scale than the model learned."


@np.errstate(over="ignore", invalid="ignore")
def _has_other_units(x: np.ndarray, likelihood: Likelihood) -> bool:
    flat = x.astype(likelihood.data_dtype)
    flat[np.isinf(flat)] = np.nan  # an overload says nothing about units
    flat[:, list(likelihood.unseen)] = np.nan
    flat = flat[np.nan_to_num(flat).any(1)]  # a blank row is blank on any scale
    return len(flat) > 0 and (_is_far(flat, likelihood) or _is_speck(flat, likelihood))


def _is_far(x: np.ndarray, likelihood: Likelihood) -> bool:
    """Whether most rows lie far out, as the encoder sees them. A lone wild value is an anomaly."""
    seen = ~np.isnan(x)
    filled = np.where(seen, x, likelihood.location.numpy())
    inputs = likelihood.inputs(tf.constant(filled), tf.constant(seen))
    inputs = np.abs(np.asarray(inputs, "float64"))
    far_values = (inputs > FAR).sum()
    if len(x) < MIN_ROWS and far_values <= max(len(x), MIN_FAR_SHARE * seen.sum()):
        return False
    return bool(np.median(np.square(inputs).sum(1) / seen.sum(1)) > FAR**2)


def _is_speck(x: np.ndarray, likelihood: Likelihood) -> bool:
    """Whether the values vary, and yet have all shrunk to almost nothing."""
    if likelihood.size_factor:  # which takes rows of any sum
        return False
    values = x[~np.isnan(x)]
    if len(values) < MIN_SPECK_VALUES or values.min() == values.max():
        return False
    usual = np.hypot(likelihood.location.numpy(), likelihood.unit.numpy())
    return not (np.abs(x) >= SPECK * usual).any()
