"""The Bernoulli likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.parts import register
from kvae.base.special import softplus
from kvae.base.summary import Summary
from kvae.likelihoods.base import Likelihood, Params

SURE_LOGIT = 4.0  # a chance of 98%


@register
class Bernoulli(Likelihood):
    """Independent features that are 0 or 1.

    Args:
        binarize: Take values from 0 to 1 as probabilities, and draw the 0s and 1s afresh at
            each use, as the literature does with MNIST.
    """

    has_linear_means = True
    remedy = (
        "Threshold the data; or scale it to [0, 1] and pass "
        "likelihood=kvae.likelihoods.Bernoulli(binarize=True); or use likelihood='gaussian'."
    )

    def __init__(self, binarize: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.binarize = binarize
        self.support = "values from 0 to 1" if binarize else "only 0 and 1"

    def build(self, input_shape: Any, data_dtype: str = "float32") -> None:
        super().build(input_shape, data_dtype)
        self.base_logits = self._statistic("base_logits", self.size, 0)

    def adapt(self, summary: Summary) -> None:
        super().adapt(summary)
        rate = np.clip(summary.mean, 1e-3, 1 - 1e-3)
        self.base_logits.assign(np.log(rate / (1 - rate)))

    def heads(self) -> dict[str, int]:
        return {"logits": self.size}

    def features(self, params: Params) -> tfd.Distribution:
        return tfd.Bernoulli(params["logits"] + self.base_logits, dtype=tf.float32)

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        logits = params["logits"] + self.base_logits
        return tf.cast(x, tf.float32) * logits - softplus(logits)

    def first_head_at(self, x: tf.Tensor) -> tf.Tensor:
        return SURE_LOGIT * (2 * tf.cast(x, tf.float32) - 1) - self.base_logits

    def sample(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        return _flip(self.mean(params), seed)

    def observe(self, x: tf.Tensor, seed: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.where(tf.math.is_nan(x), x, _flip(x, seed)) if self.binarize else x

    def observe_alike(self, x: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.math.is_nan(x), x, tf.cast(x > 0.5, x.dtype))

    def from_noise(self, params: Params, u: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.cast(u[0] < self.mean(params), tf.float32)

    def accepts(self, x: Any) -> Any:
        return (x >= 0) & (x <= 1) if self.binarize else (x == 0) | (x == 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "binarize": self.binarize}


def _flip(probability: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    uniform = tf.cast(noise.uniform(tf.shape(probability), seed), probability.dtype)
    return tf.cast(uniform < probability, probability.dtype)
