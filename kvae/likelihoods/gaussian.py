"""The Gaussian likelihood, and how it learns data that piles up on one value."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.arguments import real_number
from kvae.base.parts import register
from kvae.base.special import softplus
from kvae.base.summary import Summary
from kvae.likelihoods.base import Likelihood, Params

SMOOTH_FLOOR, PILED_FLOOR = 0.002, 0.02  # of a feature's unit
FEW_FEATURES = 64  # docs/samples.md has the ablation
# For the score of an image with piled features. docs/mathematics.md has the ablation.
MAX_DEVIATIONS = 5.0
WIDE_SCALE = 0.2  # of a feature's unit
SCALE_WEIGHT = 0.25
MEAN_BOUNDS = "mean_bounds"  # the name of a weight that files before format 3 lack


def no_bounds(shape: Sequence[int], dtype: str) -> np.ndarray:
    """[2, D]: the lowest and the highest number."""
    return np.outer([-1, 1], np.full(shape[1], np.finfo(dtype).max)).astype(dtype)


def _raised(bounds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Upper `bounds` that cover `values`. Equal ones, as those of pixels are, stay equal."""
    distinct, group = np.unique(bounds, return_inverse=True)
    np.maximum.at(distinct, group, values.astype(bounds.dtype))
    return distinct[group]


def _straight_through(value: tf.Tensor, head: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """`value`, whose gradient goes to `head`, times `weight`."""
    return tf.stop_gradient(value) + tf.stop_gradient(weight) * (head - tf.stop_gradient(head))


@register
class Gaussian(Likelihood):
    """A diagonal Gaussian in the units of the data.

    Where many rows share one exact value, such as the black of an image, a scale can shrink
    without limit, and the gradient there drowns the rest. So scales have a floor. The means of
    such features learn as if they shared one scale, and stop at the ends of the data's range.
    docs/mathematics.md has the formulas.

    Args:
        min_scale: A floor of your own, in the units of the data. With it, no feature is treated
            as piled: the means are free, and follow the ELBO's own gradient.
    """

    has_linear_means = True

    def __init__(self, min_scale: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.min_scale = None if min_scale is None else real_number("min_scale", min_scale)

    def build(self, input_shape: Any, data_dtype: str = "float32") -> None:
        super().build(input_shape, data_dtype)
        # In standardised units, like the heads.
        self.floor = self._statistic("floor", self.size, self.min_scale or SMOOTH_FLOOR)
        shape = (2, self.size)
        self.mean_bounds = self.add_weight(
            shape, no_bounds, dtype=data_dtype, trainable=False, autocast=False, name=MEAN_BOUNDS
        )

    def adapt(self, summary: Summary) -> None:
        super().adapt(summary)
        bounds = no_bounds(self.mean_bounds.shape, self.data_dtype)
        if self.min_scale is None:
            self.floor.assign(SMOOTH_FLOOR + summary.pile * (PILED_FLOOR - SMOOTH_FLOOR))
            bounds = np.where(np.isfinite(summary.limits), summary.limits, bounds)
        else:
            self.floor.assign(self.min_scale / self.unit.numpy())
        self.mean_bounds.assign(bounds)

    def has_bounds(self) -> bool:
        return bool((abs(self.mean_bounds.numpy()) < np.finfo(self.data_dtype).max).any())

    def widen_bounds(self, low: np.ndarray, high: np.ndarray) -> None:
        lower, upper = self.mean_bounds.numpy()
        self.mean_bounds.assign(np.stack([-_raised(-lower, -low), _raised(upper, high)]))

    def set_min_scale(self, min_scale: float) -> None:
        """Moves the floor of a model that has seen its data. The means stay as they are."""
        self.min_scale = real_number("min_scale", min_scale)
        self.floor.assign(self.min_scale / self.unit.numpy())

    def heads(self) -> dict[str, int]:
        return {"loc": self.size, "scale": self.size}

    def features(self, params: Params) -> tfd.Distribution:
        return tfd.Normal(self.mean(params), self._scale(params))

    def distribution(self, params: Params) -> tfd.Distribution:
        return tfd.MultivariateNormalDiag(self.mean(params), self._scale(params))

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        # Standardising first keeps float32 accurate whatever the data's offset.
        scale = self._standard_scale(params)
        error = (self.standardise(x) - self._standard_loc(params)) / scale
        log_unit = tf.cast(tf.math.log(self.unit), tf.float32)
        return self._standard_log_prob(error) - tf.math.log(scale) - log_unit

    def image_log_prob(self, params: Params, x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """For a piled feature, the error and the scale both count for less than in the density.

        On the pile the scale is at its floor. So the faintest mark there would outweigh a whole
        stroke elsewhere, and the sum of the log scales would mostly measure the amount of ink.
        """
        pile = self._pile()
        scale = self._standard_scale(params)
        error = tf.abs(self.standardise(x) - self._standard_loc(params))
        deviations = error / scale
        limited = tf.minimum(deviations, tf.maximum(error / WIDE_SCALE, MAX_DEVIATIONS))
        fit = self._standard_log_prob(tf.where(pile > 0, limited, deviations))
        log_scale = (1 - pile * (1 - SCALE_WEIGHT)) * tf.math.log(scale)
        log_unit = tf.cast(tf.math.log(self.unit), tf.float32)
        return tf.where(mask, fit - log_scale - log_unit, 0.0)

    def _pile(self) -> tf.Tensor:
        """[D]: how piled each feature is, from 0 to 1. The floor rises with it, so it tells."""
        if self.min_scale is not None:
            return tf.zeros(self.size)
        return tf.clip_by_value((self.floor - SMOOTH_FLOOR) / (PILED_FLOOR - SMOOTH_FLOOR), 0, 1)

    def _standard_log_prob(self, error: tf.Tensor) -> tf.Tensor:
        return -0.5 * tf.square(error) - 0.5 * math.log(2 * math.pi)

    def mean(self, params: Params) -> tf.Tensor:
        low, high = tf.unstack(self.mean_bounds.value)
        return tf.clip_by_value(self._in_units(params["loc"]) + self.location, low, high)

    def sample(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        return self._at(params, noise.normal(tf.shape(params["loc"]), seed))

    def from_noise(self, params: Params, u: Sequence[tf.Tensor]) -> tf.Tensor:
        return self._at(params, noise.box_muller(*u))

    def _at(self, params: Params, eps: tf.Tensor) -> tf.Tensor:
        return self.mean(params) + self._in_units(self._standard_scale(params) * eps)

    def for_training(self, params: Params, mask: tf.Tensor | None) -> Params:
        """Beta-NLL with beta = 1 (Seitzer et al. 2022), for the features that pile up.

        A weight of variance / shared variance turns the mean's gradient, error / variance, into
        error / shared variance. The best scale for a given mean stays where it was.

        All the pixels of a batch of photographs share one, or a calm sea would drown every town.
        """
        if self.min_scale is not None:
            return params
        pile = tf.ones(self.size) if self.of_photographs else self._pile()
        if mask is not None:
            pile = tf.where(mask, pile, 0.0)
        variance = pile * tf.square(self._standard_scale(params))
        count = tf.reduce_sum(pile, -1, keepdims=True)
        summed = tf.reduce_sum(variance, -1, keepdims=True)
        if self.of_photographs:
            count = tf.reduce_mean(count)
            summed = tf.reduce_mean(summed)
        # Many features, as pixels are, err together, and so tell less than their number suggests.
        inflation = tf.maximum(tf.math.log(count / FEW_FEATURES), 1.0)
        weight = 1 - pile + variance * tf.math.divide_no_nan(count, inflation * summed)

        # The gradient passes the bounds, so that a mean which is stuck at one can come back.
        loc = _straight_through(self._standard_loc(params), params["loc"], weight)
        scale = _straight_through(params["scale"], params["scale"], weight)
        return params | {"loc": loc, "scale": scale}

    def constants(self) -> Hashable:
        return super().constants(), self.min_scale is None

    def on_floor(self, params: Params) -> tf.Tensor:
        return self._standard_scale(params) < 1.2 * self.floor

    def floor_is_deliberate(self) -> bool:
        return self.min_scale is None and bool(np.median(self.floor) > 2 * SMOOTH_FLOOR)

    def _standard_loc(self, params: Params) -> tf.Tensor:
        return tf.clip_by_value(params["loc"], *tf.unstack(self.standardise(self.mean_bounds)))

    def _standard_scale(self, params: Params) -> tf.Tensor:
        return softplus(params["scale"]) + self.floor

    def _scale(self, params: Params) -> tf.Tensor:
        return self._in_units(self._standard_scale(params))

    def _in_units(self, value: tf.Tensor) -> tf.Tensor:
        return tf.cast(value, self.data_dtype) * self.unit

    def load_own_variables(self, store: Mapping[str, np.ndarray]) -> None:
        arrays = [store[str(number)] for number in range(len(store.keys()))]
        place = list(map(id, self.variables)).index(id(self.mean_bounds))
        shape = (2, self.size)
        if place == len(arrays) or arrays[place].shape != shape:
            arrays.insert(place, no_bounds(shape, self.data_dtype))
        super().load_own_variables({str(number): array for number, array in enumerate(arrays)})

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "min_scale": self.min_scale}
