"""The categorical likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.arguments import whole_number
from kvae.base.limits import MAX_CLASSES
from kvae.base.parts import register
from kvae.base.summary import Summary
from kvae.likelihoods.base import Likelihood, Params


@register
class Categorical(Likelihood):
    """Features that each take a class from 0 to `num_classes` - 1.

    Classes have no mean, so `decode`, `sample_mean` and `impute` give the likeliest one.

    Args:
        num_classes: By default, the data's largest value is the last class.
    """

    has_classes = True
    remedy = "Number the classes from 0, and pass Categorical(num_classes=...) if some are unseen."

    def __init__(self, num_classes: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        given = num_classes is not None
        self.classes = whole_number("num_classes", num_classes, most=MAX_CLASSES) if given else 0

    @property
    def support(self) -> str:  # type: ignore[override]
        return f"whole numbers from 0 to {(self.classes or MAX_CLASSES) - 1}"

    def needs_data(self) -> bool:
        return not self.classes

    def plan(self, summary: Summary) -> None:
        self.classes = self.classes or int(summary.high.max()) + 1

    def build(self, input_shape: Any, data_dtype: str = "float32") -> None:
        super().build(input_shape, data_dtype)
        self.base_logits = self._statistic("base_logits", self.size * self.classes, 0)

    def adapt(self, summary: Summary) -> None:
        super().adapt(summary)
        seen = (column[~np.isnan(column)].astype(int) for column in summary.sample.T)
        counts = np.array([np.bincount(column, minlength=self.classes) for column in seen]) + 0.5
        self.base_logits.assign(np.log(counts / counts.sum(1, keepdims=True)).ravel())

    def heads(self) -> dict[str, int]:
        return {"logits": self.size * self.classes}

    def logits(self, params: Params) -> tf.Tensor:
        """[..., D, classes]."""
        return self._by_class(params["logits"] + self.base_logits)

    def features(self, params: Params) -> tfd.Distribution:
        return tfd.Categorical(self.logits(params), dtype=tf.float32)

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.log_softmax(self.logits(params)) * self._one_hot(x), -1)

    def moments(self, params: Params) -> tf.Tensor:
        return self._flat(tf.nn.softmax(self.logits(params)))

    def best_guess(self, moments: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.argmax(self._by_class(moments), -1), tf.float32)

    def mean(self, params: Params) -> tf.Tensor:
        return self.best_guess(self.moments(params))

    def sample(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        logits = self.logits(params)
        drawn = noise.categorical(tf.reshape(logits, [-1, self.classes]), 1, seed)
        return tf.reshape(tf.cast(drawn, tf.float32), tf.shape(logits)[:-1])

    def from_noise(self, params: Params, u: Sequence[tf.Tensor]) -> tf.Tensor:
        return noise.pick(self.logits(params), u[0][..., None])

    def accepts(self, x: Any) -> Any:
        return (x >= 0) & (x < (self.classes or MAX_CLASSES)) & (x % 1 == 0)

    def inputs(self, x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        return self._flat(self._one_hot(x if mask is None else tf.where(mask, x, -tf.ones_like(x))))

    def _one_hot(self, x: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(tf.cast(x, tf.int32), self.classes)

    def _by_class(self, flat: tf.Tensor) -> tf.Tensor:
        return tf.reshape(flat, [*tf.unstack(tf.shape(flat))[:-1], self.size, self.classes])

    def _flat(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(values, [*tf.unstack(tf.shape(values))[:-2], self.size * self.classes])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_classes": self.classes or None}
