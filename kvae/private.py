"""Every use of a private part of Keras or TensorFlow. `tests/test_private.py` watches each."""

import keras
import tensorflow as tf


def is_unbatched(dataset: tf.data.Dataset) -> bool:
    """Whether `dataset` yields single examples.

    An image of 28 x 28 and a batch of 28 rows have the same spec. Only the chain of
    transformations tells them apart, and tf.data has no public way to walk it.
    """
    shape = tf.nest.flatten(dataset.element_spec)[0].shape
    if shape.rank is None or (shape.rank > 0 and shape[0] is None):
        return False
    while inputs := dataset._inputs():
        if any(word in type(dataset).__name__.lower() for word in ("batch", "flatmap", "leave")):
            return False
        dataset = inputs[0]
    return any(word in type(dataset).__name__ for word in ("TensorSlice", "TFRecord"))


def take_restored_epoch(model: keras.Model) -> int | None:
    """The epoch that `BackupAndRestore` has just restored, if any. It counts for one `fit`."""
    epoch, model._initial_epoch = model._initial_epoch, None
    return epoch


# The attribute in which `SwapEMAWeights` notes that the averages are in the model.
EMA_SWAPPED = "_ema_weights_in_model"
