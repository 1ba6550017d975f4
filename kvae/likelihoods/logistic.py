"""The discretised logistic likelihood, for 8-bit images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.parts import register
from kvae.base.special import logistic_mass, softplus
from kvae.likelihoods.base import Likelihood, Params
from kvae.likelihoods.levels import check_levels

TOP = 255.0
MIN_SCALE = 0.1  # in levels, at which one level holds 99% of the mass


def clipped_mean(loc: tf.Tensor, scale: tf.Tensor, top: float) -> tf.Tensor:
    """The mean of a logistic variable that is clipped to [0, `top`]."""
    return scale * (softplus(loc / scale) - softplus((loc - top) / scale))


@register
class DiscretisedLogistic(Likelihood):
    """A logistic distribution, rounded to the whole numbers 0 to 255. The ends take the tails.

    It gives probabilities and not densities, so a model with it also logs `bits_per_dim`.
    """

    support = "whole numbers from 0 to 255"
    reports_bits = True
    has_linear_means = True

    def heads(self) -> dict[str, int]:
        return {"loc": self.size, "scale": self.size}

    def features(self, params: Params) -> tfd.Distribution:
        loc, scale = self._in_levels(params)
        # TFP rounds up.
        return tfd.QuantizedDistribution(tfd.Logistic(loc - 0.5, scale), low=0.0, high=TOP)

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        loc, scale = self._in_levels(params)
        x = tf.cast(x, tf.float32)
        return logistic_mass((x - 0.5 - loc) / scale, 1 / scale, x <= 0, x >= TOP)

    def mean(self, params: Params) -> tf.Tensor:
        """The mean before rounding, which is within 0.2 of the mean after it."""
        return tf.clip_by_value(clipped_mean(*self._in_levels(params), TOP), 0, TOP)

    def sample(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        return self.from_noise(params, [noise.uniform(tf.shape(params["loc"]), seed)])

    def from_noise(self, params: Params, u: Sequence[tf.Tensor]) -> tf.Tensor:
        loc, scale = self._in_levels(params)
        return tf.clip_by_value(tf.round(loc + scale * noise.logit(u[0])), 0, TOP)

    def accepts(self, x: Any) -> Any:
        return (x >= 0) & (x <= TOP) & (x % 1 == 0)

    def check(self, x: np.ndarray) -> None:
        check_levels(self, x, TOP)

    def _in_levels(self, params: Params) -> tuple[tf.Tensor, tf.Tensor]:
        location = tf.cast(self.location, tf.float32)
        unit = tf.cast(self.unit, tf.float32)
        return params["loc"] * unit + location, softplus(params["scale"]) * unit + MIN_SCALE
