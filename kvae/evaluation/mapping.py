"""`encode`, `decode` and `reconstruct`: arrays give arrays, and tensors give tensors."""

from typing import Any

import keras
import tensorflow as tf

from kvae.base.places import Shape
from kvae.data.adapter import InputAdapter
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource
from kvae.evaluation.evaluator import ChunkFunction, Evaluator
from kvae.labels.supervised import Supervised


def map_in_graph(
    model: Supervised, function: ChunkFunction, x: Any, condition: Any, latents: Shape | None
) -> tf.Tensor:
    """Inside `tf.function`, where tensors have no values yet, and so go unchecked.

    Args:
        latents: The shape of a row, if `x` holds latents and not examples.
    """
    adapter = InputAdapter(model.inference.likelihood, model.inference.decoder.condition)
    x = tf.convert_to_tensor(x if latents else adapter.facts.features_of(x))
    return function(model, x, adapter.traced_condition(condition, x))


def map_eagerly(
    run: Evaluator, function: ChunkFunction, x: Any, condition: Any, latents: Shape | None
) -> Any:
    """Tensors are checked as arrays are. The result is then computed from the tensors."""
    source = run.adapter.source(x, condition, latents)
    run = run.sized_for(source, of_latents=bool(latents))
    is_tensor = _is_tensor(x)
    if not (is_tensor or (_holds_tensor(condition) and isinstance(source, ArraySource))):
        return run.over_rows(function, source)
    checked = Rows.join(source.batches())
    x = tf.convert_to_tensor(x) if is_tensor else tf.constant(checked.x)
    y = checked.y
    kind = run.adapter.condition
    if kind is not None and y.dtype.kind == "f" and _holds_tensor(condition):
        coded = tf.cast(kind.coded_in_graph(condition), y.dtype)
        y = tf.broadcast_to(tf.reshape(coded, [-1, *kind.value_shape]), y.shape)
    return run.over_tensor(function, tf.cast(x, checked.x.dtype), y)


def _is_tensor(value: object) -> bool:
    return isinstance(value, tf.Tensor | tf.Variable | keras.Variable)


def _holds_tensor(condition: Any) -> bool:
    """Whether it is, or has an entry that is, a tensor of floats."""
    parts = condition.values() if isinstance(condition, dict) else [condition]
    return any(_is_tensor(part) and tf.as_dtype(part.dtype).is_floating for part in parts)
