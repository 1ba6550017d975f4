"""Bodies that users bring: what they end in, and whether they can read what they are given."""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from kvae.base import noise, private
from kvae.base.shapes import without_ones

# The first head starts as the identity, times a gain. docs/make-it-your-own.md has the ablation.
LINEAR_GAIN = 3.0
SIGMOID_GAIN = 4 * LINEAR_GAIN  # since a sigmoid's slope is a quarter
# Before a softplus. Under wide noise a decoder ignores z at first, and the encoder's ReLUs die.
NARROW_START = -3.0

_ONE_HOT = (
    "The {role}'s body takes whole numbers, as an `Embedding` does, and kvae gives it floats: "
    "standardised values, one-hot rows for classes, or latents. Use a `Dense` layer in its place. "
    "On one-hot rows that is an embedding."
)
_RAW_VALUES = (
    "The encoder's body has the layer {name!r}, which expects raw values, and kvae gives it "
    "standardised ones. Leave that layer out. For a pretrained network that needs values from 0 "
    "to 255, put keras.layers.Rescaling(64, offset=128) before it."
)


def ends_in_data(output: Sequence[int], data: Sequence[int], head_size: int) -> bool:
    """Whether a body's `output` is laid out as the `data` is, for a first head of `head_size`."""
    size = math.prod(data)
    layouts = [size], without_ones((*data, head_size // size))
    return math.prod(output) == head_size and without_ones(output) in layouts


def pass_through(head: keras.layers.Dense, body: keras.Layer, input_size: int) -> None:
    """Makes the output of `body` the start of `head`, which by itself would take long to grow.

    The data then lies in the steep middle of a sigmoid. Were its range the data's, the sigmoid
    would go flat on the background, and learning would stop there.
    """
    gain = SIGMOID_GAIN if _ends_in_sigmoid(body, input_size) else LINEAR_GAIN
    middle = np.mean(np.asarray(body(tf.zeros((1, input_size))), "float32"))
    head.set_weights([gain * np.eye(head.units), np.full(head.units, -gain * middle)])


def _ends_in_sigmoid(body: keras.Layer, input_size: int) -> bool:
    """Whether even huge latents give values from 0 to 1, which are not all zero."""
    values = np.asarray(body(1e3 * noise.normal([8, input_size], noise.make_seed(0))), "float32")
    return bool(values.any() and values.min() >= 0 and values.max() <= 1)


def require_reads_floats(body: keras.Layer, shape: Sequence[int], role: str) -> None:
    """Refuses a body that rounds its input of `shape`, and so would learn next to nothing."""
    quarter, third, above_one = (
        np.asarray(tf.nest.flatten(body(tf.fill((1, *shape), value)))[0])
        for value in (0.25, 0.35, 1.25)
    )
    if np.array_equal(quarter, third) and not np.array_equal(third, above_one):
        raise ValueError(_ONE_HOT.format(role=role))


def require_reads_standard_units(body: keras.Layer) -> None:
    """Refuses an encoder's body whose first scaling is meant for the data as it came."""
    for layer in private.layers_in_order(body):
        if isinstance(layer, keras.layers.Rescaling):
            expects_raw = np.abs(layer.scale).max() < 0.1
        elif isinstance(layer, keras.layers.Normalization):
            spread = np.sqrt(np.median(layer.variance))
            expects_raw = np.median(np.abs(layer.mean)) > 3 or not 0.1 < spread < 10
        else:
            continue
        if expects_raw:
            raise ValueError(_RAW_VALUES.format(name=layer.name))
        return
