"""The base class of likelihoods."""

import abc
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise, places
from kvae.base.parts import Part
from kvae.base.summary import Summary

Params = dict[str, tf.Tensor]


class Likelihood(Part, abc.ABC):
    """p(x|z): turns the decoder's heads into a distribution over D features.

    A subclass defines `heads` and `features`. The rest follows from those two, and may be
    overridden with faster forms. `params` maps each head's name to its output, [..., size].
    """

    support = "real numbers"  # in words, for errors
    remedy = "Use likelihood='gaussian' for real numbers."
    reports_bits = False
    has_classes = False  # whether a value may stand for a class, and not for an amount
    of_photographs = False  # whether a convolutional decoder draws photographs with it
    # Whether `first_head_at` holds, and it has at most one more head: a scale, by a softplus.
    has_linear_means = False
    size_factor = False  # whether it takes the sum of each row as given
    min_batch_size = 32  # of `fit`'s default for arrays
    free_axes = 0  # the first axes of an example whose size may vary
    data_dtype = "float32"
    unseen: tuple[int, ...] = ()  # the features that training has never shown
    cropped = False  # whether its images were cut to shape, as the command did before format 3

    @abc.abstractmethod
    def heads(self) -> dict[str, int]:
        """The name and size of each head that the decoder needs."""

    @abc.abstractmethod
    def features(self, params: Params) -> tfd.Distribution:
        """One scalar distribution for each feature, with batch shape [..., D]."""

    def distribution(self, params: Params) -> tfd.Distribution:
        """The distribution of a whole example, with event shape [D]."""
        return tfd.Independent(self.features(params), 1)

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        """log p(x|z) for each feature, [..., D] in float32."""
        features = self.features(params)
        return tf.cast(features.log_prob(tf.cast(x, features.dtype)), tf.float32)

    def log_prob_of_seen(self, params: Params, x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        """`log_prob`, and zero where `mask` is false."""
        each = self.log_prob(params, x)
        return each if mask is None else tf.where(mask, each, 0.0)

    def image_log_prob(self, params: Params, x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """What each value adds to minus an image's anomaly score. It need not be a density."""
        return self.log_prob_of_seen(params, x, mask)

    def given_row(self, params: Params, x: tf.Tensor, mask: tf.Tensor | None) -> Params:
        """`params`, with whatever the likelihood takes as given of each row of `x`."""
        return params

    def for_training(self, params: Params, mask: tf.Tensor | None) -> Params:
        """Parameters of the same distribution, with whatever gradient trains them best."""
        return params

    def constants(self) -> Hashable:
        """What a trace of a training step freezes."""
        return self.unseen

    def mean(self, params: Params) -> tf.Tensor:
        """The mean of each feature, [..., D]."""
        return tf.cast(self.features(params).mean(), self.data_dtype)

    def first_head_at(self, x: tf.Tensor) -> tf.Tensor:
        """The output of its first head at which the means are near `x` [B, D]."""
        return self.standardise(x)

    def moments(self, params: Params) -> Any:
        """What `impute` averages over z, for `best_guess`."""
        return self.mean(params)

    def best_guess(self, moments: Any) -> tf.Tensor:
        return moments

    def sample(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        """One draw of each feature, [..., D]."""
        return tf.cast(self.features(params).sample(seed=noise.fold(seed, 0)), self.data_dtype)

    def from_noise(self, params: Params, u: Sequence[tf.Tensor]) -> tf.Tensor:
        """`sample`, from two tensors of uniform noise. Exports without TensorFlow use it."""
        return tf.cast(self.features(params).quantile(u[0]), self.data_dtype)

    def accepts(self, x: Any) -> Any:
        """Which values of `x`, an array or a tensor, lie in the support."""
        return True

    def check(self, x: np.ndarray) -> None:
        """Raises a `ValueError` for values outside the support."""
        accepted = self.accepts(x)
        if not np.all(accepted) and (bad := ~accepted & ~np.isnan(x)).any():
            raise ValueError(
                f"The {type(self).__name__} likelihood takes {self.support}. Received: "
                f"{x[bad][0]}, in data from {np.nanmin(x)} to {np.nanmax(x)}. {self.remedy}"
            )

    def bits_per_dim(self, log_prob: Any, num_places: int = 1) -> Any:
        """`log_prob` as the bits that code one feature, or None unless `reports_bits` is set."""
        values = self.size * num_places
        return -log_prob / (values * math.log(2)) if self.reports_bits else None

    def on_floor(self, params: Params) -> tf.Tensor:
        """Which features' scales sit on a floor that the user could lower, [..., D]."""
        return tf.zeros_like(self.mean(params), tf.bool)

    def floor_is_deliberate(self) -> bool:
        """Whether that floor is there because most features pile up on one value."""
        return False

    def observe(self, x: tf.Tensor, seed: tf.Tensor, training: bool = False) -> tf.Tensor:
        """The values whose likelihood is taken, for data `x` [B, D], in which NaN is missing."""
        return x

    def observe_alike(self, x: tf.Tensor) -> tf.Tensor:
        """`observe`, for a score that should depend on nothing but its row."""
        return self.observe(x, tf.constant([0, 0]))

    def inputs(self, x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        """What the encoder sees of `x` [B, D], in float32. Missing values are zero in it."""
        return self.standardise(x) if mask is None else tf.where(mask, self.standardise(x), 0.0)

    def without_unseen(self, x: tf.Tensor) -> tf.Tensor:
        """`x` [..., D], with NaN for the features of which the model knows nothing."""
        if not self.unseen:
            return x
        return tf.where(np.isin(np.arange(self.size), self.unseen), tf.cast(np.nan, x.dtype), x)

    def standardise(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast((tf.cast(x, self.data_dtype) - self.location) / self.unit, tf.float32)

    def plan(self, summary: Summary) -> None:
        """Settles, before `build`, any setting that the data decides."""

    def build(self, input_shape: Any, data_dtype: str = "float32") -> None:
        """Adds the weights, and sets `size` to the number of features."""
        self.usual_shape = tuple(input_shape[1:])  # that of `sample`
        self.data_shape = places.freed(self.usual_shape, self.free_axes)
        self.size: int = places.num_features(self.data_shape)
        self.data_dtype = data_dtype
        self.location = self._statistic("location", self.size, 0, data_dtype)
        self.unit = self._statistic("unit", self.size, 1, data_dtype)

    def adapt(self, summary: Summary) -> None:
        """Learns the data's location and scale."""
        location, unit = summary.by_channel if self.of_photographs else (summary.mean, summary.unit)
        self.location.assign(location)
        self.unit.assign(unit)

    def has_bounds(self) -> bool:
        """Whether some means are held within the range of the data so far."""
        return False

    def widen_bounds(self, low: np.ndarray, high: np.ndarray) -> None:
        """Makes room for later data, in which each feature runs from `low` to `high`."""
