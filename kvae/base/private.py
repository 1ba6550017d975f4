"""Every use of a private part of Keras or TensorFlow. `tests/base/test_private.py` watches each."""

import contextlib
from collections.abc import Callable, Iterator

import keras
import tensorflow as tf
from tensorflow.python.eager import context, record

# Pruning stays on, or else the optimiser would not run at all. It must, since it chooses between
# the two implementations of TFP's gamma sampler, in eager code too.
_REWRITES = (
    "arithmetic_optimization",
    "common_subgraph_elimination",
    "constant_folding",
    "dependency_optimization",
    "function_optimization",
    "layout_optimizer",
    "loop_optimization",
    "remapping",
    "shape_optimization",
)


def is_batched(dataset: tf.data.Dataset) -> bool | None:
    """Whether `dataset` yields batches, or None if the shapes along its chain cannot tell.

    An image of 28 x 28 and a batch of 28 rows have the same spec. What tells them apart is a
    step that added the leading axis, and tf.data has no public way to walk the steps.
    """

    def first(step: tf.data.Dataset) -> tf.TensorSpec:
        spec = tf.nest.flatten(step.element_spec)[0]
        return spec if isinstance(spec, tf.TensorSpec) else tf.TensorSpec(None)

    def stacks(inner: tf.TensorSpec, outer: tf.TensorSpec) -> bool:
        ranks = inner.shape.rank is not None and outer.shape.rank == inner.shape.rank + 1
        return ranks and inner.is_compatible_with(tf.TensorSpec(outer.shape[1:], outer.dtype))

    if first(dataset).shape.rank is None:
        return None
    if first(dataset).shape[:1].as_list() == [None]:
        return True
    while inputs := dataset._inputs():
        results = [function.output_structure for function in dataset._functions()]
        if any(isinstance(result, tf.data.DatasetSpec) for result in results):
            return None  # a generator or `interleave`, whose own steps are out of sight
        before = first(inputs[0])
        after = first(dataset)
        if stacks(before, after):
            return True
        if not results and before.dtype == after.dtype and before.shape != after.shape:
            return not stacks(after, before)  # `rebatch`, or else `unbatch`
        dataset = inputs[0]
    slices = first(dataset).shape.rank and dataset.cardinality() != 1
    return False if slices or first(dataset).dtype == tf.string else None


def is_recording() -> bool:
    """Whether a gradient tape is open in this thread."""
    return bool(record.could_possibly_record())


@contextlib.contextmanager
def graphs_unoptimised() -> Iterator[None]:
    """In this thread, graphs run the very operations that were traced, as eager code would."""
    state = context.context()
    usual = state.function_call_options
    config = tf.compat.v1.ConfigProto.FromString(usual.config_proto_serialized)
    rewriting = config.graph_options.rewrite_options
    rewriting.memory_optimization = rewriting.NO_MEM_OPT
    for name in _REWRITES:
        setattr(rewriting, name, rewriting.OFF)
    state.function_call_options = context.FunctionCallOptions(usual.executor_type, config)
    try:
        yield
    finally:
        state.function_call_options = usual


def supports_jit(layer: keras.Layer) -> bool:
    """Whether every layer inside `layer` says that XLA can compile it."""
    return all(inner.supports_jit for inner in layer._flatten_layers())


def layers_in_order(layer: keras.Layer) -> list[keras.Layer]:
    """`layer` and all those inside it, depth first and in the order in which they were added."""
    inner = layer._layers
    return [layer, *(each for child in inner for each in layers_in_order(child))]


def replace_layer(owner: keras.Layer, name: str, new: keras.Layer) -> None:
    """Sets that attribute, and gives `new` the old layer's place in the order of the weights."""
    owner._tracker.replace_tracked_value("layers", getattr(owner, name), new)
    setattr(owner, name, new)


def slot_index(optimizer: keras.Optimizer, variable: keras.Variable | tf.Variable) -> int:
    """Where `variable`, or a replica's copy of it, stands among those that `optimizer` knows."""
    return int(optimizer._get_variable_index(variable))


def replace_update(optimizer: keras.Optimizer, update: Callable[..., None]) -> None:
    """`update(gradients, weights, learning_rate)` comes after clipping and weight decay."""
    optimizer._backend_update_step = update


def moments(adam: keras.Optimizer, weight: tf.Variable) -> list[keras.Variable]:
    return [slots[slot_index(adam, weight)] for slots in (adam._momentums, adam._velocities)]


def optimized(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """The weights that `optimizer` was built for, some of which may since have been frozen."""
    return list(optimizer._trainable_variables)


def moving_averages(optimizer: keras.Optimizer) -> list[tuple[keras.Variable, keras.Variable]]:
    """Each weight with its average, under `use_ema`."""
    averages = optimizer._model_variables_moving_average if optimizer.use_ema else []
    pairs = zip(optimized(optimizer), averages, strict=False)
    return [(weight, average) for weight, average in pairs if average is not None]


def profiles_batches(callback: keras.callbacks.TensorBoard) -> bool:
    return bool(callback._should_trace)


def take_restored_epoch(model: keras.Model) -> int | None:
    """The epoch that `BackupAndRestore` has just restored, if any. It counts for one `fit`."""
    epoch = model._initial_epoch
    model._initial_epoch = None
    return epoch


# The attribute in which `SwapEMAWeights` notes that the averages are in the model.
EMA_SWAPPED = "_ema_weights_in_model"
