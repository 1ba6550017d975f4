"""Adding a model's penalties to its loss."""

import types
from collections.abc import Container, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise, places
from kvae.base.batch import Batch, map_arrays
from kvae.core.inference import Inference
from kvae.likelihoods.base import Likelihood, Params
from kvae.objectives.base import Terms
from kvae.penalties import NAMED, Penalty, Step

BLANK_ROWS = 2  # on which penalties make their weights
_NO_Y = "This batch has no y, or one that is not numbers. If the penalty reads it, pass (x, y)."


def checked_penalties(given: Sequence[Penalty | str], logs: Container[str]) -> list[Penalty]:
    """The argument `penalties` as a list. Their names must differ from the other `logs`."""
    listed: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    penalties = [_resolved(penalty) for penalty in listed]
    names: list[str] = []
    for penalty in penalties:
        name = penalty.name
        if name in names or name in logs or name.startswith("val_"):
            raise ValueError(f"Another log is named {name!r}. Give this penalty its own `name=`.")
        names.append(name)
    return penalties


def _resolved(penalty: object) -> Penalty:
    if isinstance(penalty, str) and penalty in NAMED:
        return NAMED[penalty]()
    if not isinstance(penalty, Penalty):
        raise TypeError(
            "`penalties` must list instances of subclasses of kvae.penalties.Penalty, or names "
            f"from {list(NAMED)}. Received: {penalty!r}"
        )
    return penalty


class Penalising:
    """Builds and runs `penalties`. It is no layer: the model itself holds their weights."""

    def __init__(self, penalties: Sequence[Penalty]) -> None:
        self.penalties = penalties
        self._blank_y: Any = None

    @property
    def is_built(self) -> bool:
        return all(penalty.built for penalty in self.penalties)

    def added(
        self,
        terms: Terms,
        likelihood: Likelihood,
        batch: Batch,
        q: tfd.Distribution,
        z: tf.Tensor,
        params: Params,
        training: bool,
    ) -> Terms:
        """`terms`, with the penalties at the first of the draws z [K, B, J] and its `params`."""
        if not self.penalties:
            return terms
        step = _step(likelihood, batch, q, z, params)
        values = {penalty.name: _value(penalty, step, training) for penalty in self.penalties}
        return terms | values | {"loss": terms["loss"] + sum(values.values())}

    def build(self, inference: Inference, y: Any) -> None:
        """Makes the weights of the penalties and of their layers, for batches with such a `y`."""
        self._blank_y = map_arrays(lambda a: np.zeros((BLANK_ROWS, *a.shape[1:]), a.dtype), y)
        batch = blank_batch(inference, self._blank_y)
        q = inference.encoder.distribution(batch)
        z, _ = noise.draw(q, 1, noise.make_seed(0))
        params = inference.decoder.params_of(batch, q, z)
        step = _step(inference.likelihood, batch, q, z, params)
        for penalty in self.penalties:
            if not penalty.built:
                penalty.build(_shapes(step))
            if penalty.has_weights:
                _value(penalty, step, training=False)

    def get_config(self) -> dict[str, Any] | None:
        """What `build_from_config` needs, if there is anything to build."""
        if not (self.penalties and self.is_built):
            return None
        return {"y": keras.saving.serialize_keras_object(self._blank_y)}

    def build_from_config(self, inference: Inference, config: dict[str, Any] | None) -> None:
        if config is not None:
            self.build(inference, keras.saving.deserialize_keras_object(config["y"]))


def blank_batch(inference: Inference, y: Any) -> Batch:
    """Rows that are all gaps, beside an array or a nest `y` of as many rows."""
    x = tf.fill((BLANK_ROWS, *inference.likelihood.usual_shape), np.nan)
    return inference.observe(x, map_arrays(tf.constant, y), noise.make_seed(0))


def _step(
    likelihood: Likelihood, batch: Batch, q: tfd.Distribution, z: tf.Tensor, params: Params
) -> Step:
    shape = likelihood.data_shape
    mean = places.to_examples(likelihood.mean(params)[0], shape)
    mask = places.to_examples(batch.mask, shape)
    x = tf.where(mask, places.to_examples(batch.x, shape), tf.stop_gradient(mean))
    return Step(x=x, y=batch.y, q=q, z=z[0], mean=mean, mask=mask, spread=_spread(likelihood))


def _spread(likelihood: Likelihood) -> tf.Tensor:
    within = tf.reduce_mean(tf.square(likelihood.unit))
    return tf.sqrt(within + tf.math.reduce_variance(likelihood.location))


def _shapes(step: Step) -> types.SimpleNamespace:
    tensors = {"x": step.x, "y": step.y, "z": step.z, "mean": step.mean}
    return types.SimpleNamespace(**map_arrays(lambda t: (None, *t.shape[1:]), tensors))


def _value(penalty: Penalty, step: Step, training: bool) -> tf.Tensor:
    """[B], in float32."""
    try:
        value = tf.cast(penalty(step, training=training), tf.float32)
    except Exception as error:
        if step.y is None:
            error.add_note(_NO_Y)
        raise
    # A mean over the batch would be weighed wrongly, and [B, 1] would broadcast against the loss.
    if value.shape.rank != 1 or not value.shape.is_compatible_with(step.z.shape[:1]):
        raise ValueError(
            f"The penalty {penalty.name!r} must give one number for each example, of shape "
            f"(rows,). Received: shape {value.shape}. Sum over every axis but the first."
        )
    return value
