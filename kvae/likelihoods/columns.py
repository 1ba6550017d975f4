"""A likelihood made of other likelihoods, each over a slice of the features."""

import collections
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae import likelihoods
from kvae.base import noise
from kvae.base.arguments import whole_number
from kvae.base.parts import register, resolve
from kvae.base.summary import Summary
from kvae.likelihoods.base import Likelihood, Params


def _merged(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{name}_{i}": value for i, part in enumerate(parts) for name, value in part.items()}


@register
class Columns(Likelihood):
    """Mixed features, as in `Columns([("gaussian", 3), ("bernoulli", 2), ("counts", 1)])`.

    Args:
        slices: Each likelihood with the number of features that it covers, in their order.
    """

    has_classes = True
    support = "values that the likelihood of each column takes"

    def __init__(self, slices: Sequence[tuple[Likelihood | str, int]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parts = [resolve("slices", part, Likelihood, likelihoods.NAMED) for part, _ in slices]
        if len(set(map(id, self.parts))) < max(len(slices), 1):
            raise ValueError(
                "`slices` needs at least one slice, each with a likelihood of its own."
            )
        self.sizes = tuple(whole_number("a slice's size", size) for _, size in slices)

    def _spans(self) -> Iterator[tuple[Likelihood, slice]]:
        bounds = itertools.pairwise([0, *itertools.accumulate(self.sizes)])
        return zip(self.parts, itertools.starmap(slice, bounds), strict=True)

    def split(self, params: Params) -> Iterator[tuple[Likelihood, slice, Params]]:
        """Each likelihood, with its features and its heads."""
        by_part: dict[str, Params] = collections.defaultdict(dict)
        for name, value in params.items():
            head, _, index = name.rpartition("_")
            by_part[index][head] = value
        for number, (part, span) in enumerate(self._spans()):
            yield part, span, by_part[str(number)]

    def needs_data(self) -> bool:
        return any(part.needs_data() for part in self.parts)

    def plan(self, summary: Summary) -> None:
        for part, span in self._spans():
            part.plan(summary.select(span))

    def build(self, input_shape: Any, data_dtype: str = "float32") -> None:
        super().build(input_shape, data_dtype)
        for part, size in zip(self.parts, self.sizes, strict=True):
            part.build((None, size), data_dtype)

    def adapt(self, summary: Summary) -> None:
        super().adapt(summary)
        for part, span in self._spans():
            part.adapt(summary.select(span))

    def has_bounds(self) -> bool:
        return any(part.has_bounds() for part in self.parts)

    def widen_bounds(self, low: np.ndarray, high: np.ndarray) -> None:
        for part, span in self._spans():
            part.widen_bounds(low[span], high[span])

    def heads(self) -> dict[str, int]:
        return _merged(part.heads() for part in self.parts)

    def features(self, params: Params) -> tfd.Distribution:
        """The features are of several families, so they can only be had as one event."""
        blocks = [part.distribution(heads) for part, _, heads in self.split(params)]
        return tfd.Blockwise(blocks, dtype_override=self.data_dtype)

    distribution = features

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        return self.log_prob_of_seen(params, x, None)

    def log_prob_of_seen(self, params: Params, x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        each = [
            part.log_prob_of_seen(heads, x[..., span], None if mask is None else mask[..., span])
            for part, span, heads in self.split(params)
        ]
        return tf.concat(each, -1)

    def given_row(self, params: Params, x: tf.Tensor, mask: tf.Tensor | None) -> Params:
        return _merged(
            part.given_row(heads, x[:, span], None if mask is None else mask[:, span])
            for part, span, heads in self.split(params)
        )

    def for_training(self, params: Params, mask: tf.Tensor | None) -> Params:
        return _merged(
            part.for_training(heads, None if mask is None else mask[:, span])
            for part, span, heads in self.split(params)
        )

    def constants(self) -> Hashable:
        return super().constants(), *(part.constants() for part in self.parts)

    def mean(self, params: Params) -> tf.Tensor:
        return self._joined([part.mean(heads) for part, _, heads in self.split(params)])

    def moments(self, params: Params) -> Any:
        return [part.moments(heads) for part, _, heads in self.split(params)]

    def best_guess(self, moments: Any) -> tf.Tensor:
        return self._joined([p.best_guess(m) for p, m in zip(self.parts, moments, strict=True)])

    def sample(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        parts = enumerate(self.split(params))
        return self._joined([p.sample(heads, noise.fold(seed, i)) for i, (p, _, heads) in parts])

    def from_noise(self, params: Params, u: Sequence[tf.Tensor]) -> tf.Tensor:
        parts = self.split(params)
        return self._joined([p.from_noise(heads, [n[:, s] for n in u]) for p, s, heads in parts])

    def observe_alike(self, x: tf.Tensor) -> tf.Tensor:
        return self._joined([part.observe_alike(x[:, span]) for part, span in self._spans()])

    def on_floor(self, params: Params) -> tf.Tensor:
        return tf.concat([part.on_floor(heads) for part, _, heads in self.split(params)], -1)

    def floor_is_deliberate(self) -> bool:
        return any(part.floor_is_deliberate() for part in self.parts)

    def observe(self, x: tf.Tensor, seed: tf.Tensor, training: bool = False) -> tf.Tensor:
        parts = enumerate(self._spans())
        values = [p.observe(x[:, s], noise.fold(seed, i), training) for i, (p, s) in parts]
        return self._joined(values)

    def inputs(self, x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        seen = [p.inputs(x[:, s], None if mask is None else mask[:, s]) for p, s in self._spans()]
        return tf.concat(seen, -1)

    def accepts(self, x: Any) -> Any:
        flat = tf.reshape(x, [-1, sum(self.sizes)])
        each = [p.accepts(flat[:, s]) & tf.ones_like(flat[:, s], bool) for p, s in self._spans()]
        return tf.reshape(tf.concat(each, -1), tf.shape(x))

    def check(self, x: np.ndarray) -> None:
        flat = x.reshape(len(x), math.prod(x.shape[1:]))
        if flat.shape[1] != sum(self.sizes):
            raise ValueError(
                f"The slices cover {sum(self.sizes)} features. Received: {flat.shape[1]} features"
            )
        for part, span in self._spans():
            part.check(flat[:, span])

    def _joined(self, values: list[tf.Tensor]) -> tf.Tensor:
        return tf.concat([tf.cast(value, self.data_dtype) for value in values], -1)

    def get_config(self) -> dict[str, Any]:
        parts = map(keras.saving.serialize_keras_object, self.parts)
        slices = [[part, size] for part, size in zip(parts, self.sizes, strict=True)]
        return {**super().get_config(), "slices": slices}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        slices = keras.saving.deserialize_keras_object(config["slices"])
        return cls(**{**config, "slices": slices})
