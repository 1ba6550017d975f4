"""The negative binomial likelihood, for counts."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.parts import register
from kvae.base.summary import Summary
from kvae.likelihoods.base import Likelihood, Params
from kvae.likelihoods.raw_counts import transformation_of

MAX_LOG_CHANGE = 15.0  # keeps the exponentials of the heads finite
MIN_MEAN = 1e-3
KEPT_SUMS = 64  # quantiles of the training rows' sums


def _bounded(head: tf.Tensor) -> tf.Tensor:
    return MAX_LOG_CHANGE * tf.tanh(tf.cast(head, tf.float64) / MAX_LOG_CHANGE)


@register
class NegativeBinomial(Likelihood):
    """Counts with mean m and variance m + m^2 / r, which tend to a Poisson's as r grows.

    It works in float64, because its terms are of the size of x log x and nearly cancel. Counts
    may have fractions, as after a correction. Logged or scaled ones are refused.

    Args:
        size_factor: Take each row's sum as given, as for the sequencing depth of a cell. The
            decoder gives shares, m is the sum times the share, and each feature has one r. The
            encoder sees only the row's shares. See docs/counts.md.
    """

    support = "counts of zero or more"
    remedy = "Give it raw counts, neither logged nor scaled."

    def __init__(self, size_factor: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(size_factor, bool):
            raise TypeError(
                "`size_factor` must be True or False; the factor itself is each row's sum. "
                f"Received: {size_factor!r:.80}"
            )
        self.size_factor = size_factor
        if size_factor:
            self.min_batch_size = 64

    def build(self, input_shape: Any, data_dtype: str = "float32") -> None:
        super().build(input_shape, data_dtype)
        if self.size_factor:
            self.log_shape = self.add_weight((self.size,), "zeros", name="log_shape")
            self.sums = self._statistic("sums", KEPT_SUMS, 1)
            self.input_mean = self._statistic("input_mean", self.size, 0)
            self.input_unit = self._statistic("input_unit", self.size, 1)

    def adapt(self, summary: Summary) -> None:
        super().adapt(summary)
        self.location.assign(np.maximum(summary.mean, MIN_MEAN))
        if self.size_factor:
            x = summary.sample.astype("float32")[~np.isnan(summary.sample).all(1)]
            seen = ~np.isnan(x)
            sums = self._depth(x, seen).numpy() * self.location.numpy().sum()
            self.sums.assign(np.quantile(sums, (np.arange(KEPT_SUMS) + 0.5) / KEPT_SUMS))
            logs = np.ma.array(self._log_normalised(x, seen), mask=~seen)
            self.input_mean.assign(logs.mean(0).filled(0))
            self.input_unit.assign(np.maximum(logs.std(0).filled(1), 0.1))

    def heads(self) -> dict[str, int]:
        if self.size_factor:
            return {"log_mean": self.size}
        return {"log_mean": self.size, "log_shape": self.size}

    def given_row(self, params: Params, x: tf.Tensor, mask: tf.Tensor | None) -> Params:
        """With gaps the sum is an estimate, from the values that are there.

        Sums that have a gamma distribution of shape k tell as much as k counts would. Those count
        by the share that is missing, so a row that is whole keeps its own sum.
        """
        if not self.size_factor:
            return params
        if mask is None:
            return self._summing_to(
                tf.reduce_sum(tf.cast(x, tf.float64), -1, keepdims=True), params
            )
        unscaled = tf.exp(self._log_unscaled(params))
        missing = tf.reduce_sum(unscaled * tf.cast(~mask, tf.float64), -1, keepdims=True)
        missing /= tf.reduce_sum(unscaled, -1, keepdims=True)
        x = tf.cast(tf.where(mask, x, tf.zeros_like(x)), tf.float64)
        mean = self._mean_sum()
        variance = tf.cast(tf.math.reduce_variance(self.sums.value), tf.float64)
        counts = missing * mean**2 / (variance + mean)
        total = (tf.reduce_sum(x, -1, keepdims=True) + counts) / (1 - missing + counts / mean)
        return self._summing_to(total, params)

    def _summing_to(self, total: tf.Tensor, params: Params) -> Params:
        unscaled = tf.reduce_sum(tf.exp(self._log_unscaled(params)), -1, keepdims=True)
        return params | {"log_factor": tf.math.log(tf.maximum(total, MIN_MEAN) / unscaled)}

    def _mean_sum(self) -> tf.Tensor:
        return tf.cast(tf.maximum(tf.reduce_mean(self.sums), MIN_MEAN), tf.float64)

    def _log_unscaled(self, params: Params) -> tf.Tensor:
        return _bounded(params["log_mean"]) + tf.math.log(tf.cast(self.location, tf.float64))

    def _logs(self, params: Params) -> tuple[tf.Tensor, tf.Tensor]:
        """Of m and r."""
        if not self.size_factor:
            return self._log_unscaled(params), _bounded(params["log_shape"])
        if "log_factor" not in params:
            params = self._summing_to(self._mean_sum(), params)
        return self._log_unscaled(params) + params["log_factor"], _bounded(self.log_shape)

    def features(self, params: Params) -> tfd.Distribution:
        log_mean, log_shape = self._logs(params)
        return tfd.NegativeBinomial(
            tf.exp(log_shape), log_mean - log_shape, require_integer_total_count=False
        )

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        log_m, log_r = self._logs(params)
        x = tf.cast(x, tf.float64)
        r = tf.exp(log_r)
        log_sum = tf.math.log(tf.exp(log_m) + r)
        ways = tf.math.lgamma(x + r) - tf.math.lgamma(r) - tf.math.lgamma(x + 1)
        return tf.cast(ways + r * (log_r - log_sum) + x * (log_m - log_sum), tf.float32)

    def sample(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        if self.size_factor and "log_factor" not in params:
            u = noise.uniform(tf.shape(params["log_mean"][..., :1]), noise.fold(seed, 1))
            total = tf.gather(self.sums, tf.cast(KEPT_SUMS * u, tf.int32))
            params = self._summing_to(tf.cast(total, tf.float64), params)
        return super().sample(params, seed)

    def accepts(self, x: Any) -> Any:
        return x >= 0

    def check(self, x: np.ndarray) -> None:
        """Counts need not be whole, but they must be on the scale of counts."""
        super().check(x)
        if x.dtype.kind != "f":
            return
        done = transformation_of(x.reshape(len(x), math.prod(x.shape[1:])))
        if done:
            raise ValueError(
                f"The {type(self).__name__} likelihood takes counts, and these seem to have been "
                f"{done}. Received: data from {np.nanmin(x):.4g} to {np.nanmax(x):.4g}. "
                f"{self.remedy} If they are counts, round them."
            )

    def standardise(self, x: tf.Tensor) -> tf.Tensor:
        """Counts span orders of magnitude, so the encoder sees their logarithms."""
        return tf.cast(tf.math.log((1 + x) / (1 + self.location)), tf.float32)

    def inputs(self, x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        if not self.size_factor:
            return super().inputs(x, mask)
        seen = tf.ones_like(x, tf.bool) if mask is None else mask
        standard = (self._log_normalised(x, seen) - self.input_mean) / self.input_unit
        return tf.where(seen, standard, 0.0)

    def _depth(self, x: tf.Tensor, seen: tf.Tensor) -> tf.Tensor:
        """[B, 1]: each row's sum over that of the mean row, in the features that it has."""
        parts = (tf.where(seen, tf.cast(part, tf.float32), 0.0) for part in (x, self.location))
        return tf.math.divide_no_nan(*(tf.reduce_sum(part, -1, keepdims=True) for part in parts))

    def _log_normalised(self, x: tf.Tensor, seen: tf.Tensor) -> tf.Tensor:
        return tf.math.log(1 + tf.math.divide_no_nan(tf.cast(x, tf.float32), self._depth(x, seen)))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size_factor": self.size_factor}
