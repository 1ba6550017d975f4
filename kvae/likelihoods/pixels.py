"""A mixture of discretised logistics whose colours depend on each other."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.arguments import whole_number
from kvae.base.parts import register
from kvae.base.special import logistic_mass, softplus
from kvae.base.summary import Summary
from kvae.likelihoods.base import Likelihood, Params
from kvae.likelihoods.codes import Codes
from kvae.likelihoods.levels import check_levels
from kvae.likelihoods.logistic import clipped_mean

MIN_SCALE = 0.05  # in levels
MAX_CHANNELS = 4
Pair = tuple[tf.Tensor, tf.Tensor]


@register
class Pixels(Likelihood):
    """Whole numbers from 0 to 255, each from a narrow or a wide discretised logistic.

    The ends take the tails. Each colour of a pixel moves in proportion to the errors of the two
    before it, much as in Salimans et al. (2017). Where one of those is missing, the colour
    widens by as much instead, which is close to summing over it but not exact.

    Args:
        bits: Of one value, so that the highest is 2^bits - 1.
    """

    reports_bits = True

    def __init__(self, bits: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bits = whole_number("bits", bits, most=12)
        self.top = 2.0**self.bits - 1
        self.support = f"whole numbers from 0 to {self.top:.0f}"

    def build(self, input_shape: Any, data_dtype: str = "float32") -> None:
        super().build(input_shape, data_dtype)
        *rest, last = self.data_shape or (1,)
        self.channels = last if len(rest) != 1 and last <= MAX_CHANNELS else 1
        self.lags = tuple(range(1, min(self.channels, 3)))

    def adapt(self, summary: Summary) -> None:
        """All positions share their statistics, so that a convolution sees one picture."""
        seen = summary.sample[~np.isnan(summary.sample)]
        self.location.assign(np.full(self.size, seen.mean()))
        self.unit.assign(np.full(self.size, max(seen.std(), self.top / 50)))

    def heads(self) -> dict[str, int]:
        names = ["loc", "apart", "narrow", "wide", "weight", *(f"lag_{n}" for n in self.lags)]
        return dict.fromkeys(names, self.size)

    def features(self, params: Params) -> tfd.Distribution:
        return Codes(self, params)

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        return self.log_prob_of_seen(params, x, None)

    def log_prob_of_seen(self, params: Params, x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        x = tf.cast(x, tf.float32)
        offsets, scales = self._components(params)
        error = x - self._loc(params)
        if mask is not None and self.lags:
            error = tf.where(mask, error, 0.0)
            unknown = tf.where(mask, 0.0, tf.square(scales[0]))
            spread = self._carried({k: tf.square(params[k]) for k in params}, unknown)
            scales = tuple(tf.sqrt(tf.square(scale) + spread) for scale in scales)
        low = error - self._carried(params, error) - 0.5
        narrow, wide = (
            logistic_mass((low - offset) / scale, 1 / scale, x <= 0, x >= self.top)
            for offset, scale in zip(offsets, scales, strict=True)
        )
        # The log of (exp(narrow) + odds * exp(wide)) / (1 + odds).
        each = narrow + softplus(wide - narrow + params["weight"]) - softplus(params["weight"])
        return each if mask is None else tf.where(mask, each, 0.0)

    def mean(self, params: Params) -> tf.Tensor:
        """The mean before rounding. It leaves out what the ends cut off other colours' noise."""
        loc = self._loc(params)
        share = tf.sigmoid(params["weight"])
        narrow, wide = (
            clipped_mean(loc + offset, scale, self.top)
            for offset, scale in zip(*self._components(params), strict=True)
        )
        return tf.clip_by_value(narrow + share * (wide - narrow), 0, self.top)

    def sample(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        seeds = noise.fold(seed, 0), noise.fold(seed, 1)
        return self.from_noise(params, [noise.uniform(tf.shape(params["loc"]), s) for s in seeds])

    def from_noise(self, params: Params, u: Sequence[tf.Tensor]) -> tf.Tensor:
        loc = self._loc(params)
        offsets, scales = self._components(params)
        wide = u[1] < tf.sigmoid(params["weight"])
        offset, scale = (tf.where(wide, second, first) for first, second in (offsets, scales))
        drawn = loc + offset + scale * noise.logit(u[0])
        x = loc
        for _ in range(self.channels):  # each pass settles one more colour
            x = tf.clip_by_value(tf.round(drawn + self._carried(params, x - loc)), 0, self.top)
        return x

    def accepts(self, x: Any) -> Any:
        return (x >= 0) & (x <= self.top) & (x % 1 == 0)

    def check(self, x: np.ndarray) -> None:
        check_levels(self, x, self.top)

    def _loc(self, params: Params) -> tf.Tensor:
        location, unit = (tf.cast(each[0], tf.float32) for each in (self.location, self.unit))
        return params["loc"] * unit + location

    def _components(self, params: Params) -> tuple[Pair, Pair]:
        """Their offsets from `loc`, whose weighted mean is zero, and their scales, in levels."""
        unit = tf.cast(self.unit[0], tf.float32)
        apart = params["apart"] * (unit / 8)
        share = tf.sigmoid(params["weight"])
        narrow = softplus(params["narrow"] - math.log(12)) * unit + MIN_SCALE
        wide = softplus(params["wide"] - math.log(4)) * unit + MIN_SCALE
        return (-share * apart, (1 - share) * apart), (narrow, wide)

    def _carried(self, params: Params, values: tf.Tensor) -> tf.Tensor:
        """For each colour, the sum of the `values` of those before it, times their heads."""
        total = 0.0
        channel = np.arange(self.size) % self.channels
        for lag in self.lags:
            padding = [[0, 0]] * (len(values.shape) - 1) + [[lag, 0]]
            earlier = tf.pad(values[..., :-lag], padding) * (channel >= lag).astype("float32")
            total += params[f"lag_{lag}"] * earlier
        return total

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "bits": self.bits}
