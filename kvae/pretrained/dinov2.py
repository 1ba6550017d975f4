"""DINOv2-small (Oquab et al. 2023) as a Keras model, with its makers' weights."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kvae.base import files
from kvae.base.parts import register
from kvae.pretrained import hub

REPOSITORY = "facebook/dinov2-small"
FILE = "model.safetensors"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
_PAGE = f"https://huggingface.co/{REPOSITORY}/tree/{REVISION}"
PATCH = 14
WIDTH = 384
HEADS = 6
DEPTH = 12
TRAINED_GRID = 37
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of the colours that it learned on
TAPPED = 6, 9, 12  # the blocks whose outputs are averaged

_UNUSED = {
    "embeddings.mask_token",
    "layernorm.weight",
    "layernorm.bias",
}  # for training, and on top

Weights = dict[str, np.ndarray]  # from which a layer removes those that it takes


def _dense(inputs: int, outputs: int) -> keras.Layer:
    layer = keras.layers.Dense(outputs, kernel_initializer="zeros", dtype="float32")
    layer.build((None, inputs))
    return layer


def _normalised(x: tf.Tensor) -> tf.Tensor:
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-6)


def _bicubic(size: tf.Tensor) -> tf.Tensor:
    """[size, TRAINED_GRID]: PyTorch's resizing. Its kernel has a = -3/4, and TensorFlow's -1/2."""
    count = tf.cast(size, tf.float32)
    place = (tf.range(count)[:, None] + 0.5) * TRAINED_GRID / count - 0.5
    taps = tf.floor(place) + tf.range(-1.0, 3.0)
    d = tf.abs(taps - place)
    kernel = tf.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    sources = tf.cast(tf.clip_by_value(taps, 0, TRAINED_GRID - 1), tf.int32)
    return tf.reduce_sum(kernel[..., None] * tf.one_hot(sources, TRAINED_GRID), 1)


class Block(keras.Layer):
    """A transformer's block. The norms' gains and the layer scales are folded into its matrices."""

    def __init__(self) -> None:
        super().__init__(dtype="float32")
        self.qkv = _dense(WIDTH, 3 * WIDTH)
        self.mix = _dense(WIDTH, WIDTH)
        self.widen = _dense(WIDTH, 4 * WIDTH)
        self.narrow = _dense(4 * WIDTH, WIDTH)
        self.built = True

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        shape = tf.shape(tokens)
        x = tf.reshape(tokens, [-1, WIDTH])
        heads = tf.reshape(self.qkv(_normalised(x)), [shape[0], -1, 3, HEADS, WIDTH // HEADS])
        q, k, v = tf.unstack(tf.transpose(heads, [2, 0, 3, 1, 4]))
        attention = tf.nn.softmax(tf.matmul(q * (WIDTH // HEADS) ** -0.5, k, transpose_b=True))
        x += self.mix(tf.reshape(tf.transpose(attention @ v, [0, 2, 1, 3]), [-1, WIDTH]))
        x += self.narrow(tf.nn.gelu(self.widen(_normalised(x))))
        return tf.reshape(x, [shape[0], -1, WIDTH])

    def take(self, weights: Weights, prefix: str) -> None:
        def linear(*names: str) -> list[np.ndarray]:
            kernels = [weights.pop(f"{prefix}{name}.weight").T for name in names]
            biases = [weights.pop(f"{prefix}{name}.bias") for name in names]
            return [np.concatenate(kernels, -1), np.concatenate(biases)]

        def after(norm: str, kernel: np.ndarray, bias: np.ndarray) -> list[np.ndarray]:
            gain, shift = linear(norm)
            return [gain[:, None] * kernel, shift @ kernel + bias]

        def scaled(scale: str, name: str) -> list[np.ndarray]:
            gain = weights.pop(f"{prefix}{scale}.lambda1")
            return [part * gain for part in linear(name)]

        qkv = linear(*(f"attention.attention.{name}" for name in ("query", "key", "value")))
        self.qkv.set_weights(after("norm1", *qkv))
        self.mix.set_weights(scaled("layer_scale1", "attention.output.dense"))
        self.widen.set_weights(after("norm2", *linear("mlp.fc1")))
        self.narrow.set_weights(scaled("layer_scale2", "mlp.fc2"))


@register
class DINOv2(keras.Model):
    """Maps colours from 0 to 255, [N, 14 h, 14 w, 3], to features [N, h, w, 384].

    A patch's features are the mean of the `TAPPED` blocks' outputs, each normalised.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.projection = _dense(PATCH * PATCH * 3, WIDTH)
        self.class_token = self.add_weight((1, WIDTH), "zeros")
        self.positions = self.add_weight((TRAINED_GRID, TRAINED_GRID, WIDTH), "zeros")
        self.blocks = [Block() for _ in range(DEPTH)]
        self.built = True

    def call(self, photos: tf.Tensor) -> tf.Tensor:
        count, rows, columns = tf.unstack(tf.shape(photos)[:3] // [1, PATCH, PATCH])
        outputs = self.block_outputs(photos)
        tapped = [_normalised(outputs[number - 1][:, 1:]) for number in TAPPED]
        return tf.reshape(tf.add_n(tapped) / len(tapped), [count, rows, columns, WIDTH])

    def block_outputs(self, photos: tf.Tensor) -> list[tf.Tensor]:
        """Each block's tokens [N, 1 + h w, 384], of which the first is the class token."""
        count, rows, columns = tf.unstack(tf.shape(photos)[:3] // [1, PATCH, PATCH])
        x = tf.nn.space_to_depth((photos / 255 - MEAN) / DEVIATION, PATCH)
        positions = tf.tensordot(_bicubic(rows), self.positions.value, 1)
        x = self.projection(x) + _bicubic(columns) @ positions
        x = tf.reshape(x, [count, -1, WIDTH])
        x = tf.concat([self.class_token + tf.zeros_like(x[:, :1]), x], 1)
        outputs = []
        for block in self.blocks:
            x = block(x)
            outputs.append(x)
        return outputs

    def take(self, weights: Weights) -> None:
        """Sets its weights from those of the `transformers` library, and refuses any others."""
        weights = dict(weights)
        kernel = weights.pop("embeddings.patch_embeddings.projection.weight").transpose(2, 3, 1, 0)
        bias = weights.pop("embeddings.patch_embeddings.projection.bias")
        self.projection.set_weights([kernel.reshape(-1, WIDTH), bias])
        (positions,) = weights.pop("embeddings.position_embeddings")
        self.class_token.assign(weights.pop("embeddings.cls_token")[0] + positions[0])
        self.positions.assign(positions[1:].reshape(self.positions.shape))
        for number, block in enumerate(self.blocks):
            block.take(weights, f"encoder.layer.{number}.")
        unknown = sorted(weights.keys() - _UNUSED)
        if unknown:
            raise ValueError(f"it has weights that this network lacks: {unknown!r:.200}")


def pretrained(folder: files.PathLike | None = None) -> DINOv2:
    """With the weights in `folder`, or else those on the Hugging Face Hub."""
    safetensors = hub.extra("safetensors")
    model = DINOv2()
    path = _downloaded() if folder is None else files.local(folder)
    path = path if path.is_file() else path / FILE
    try:
        model.take(hub.extra("safetensors.numpy").load_file(path))
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise ValueError(
            f"{path} does not hold the weights of DINOv2-small. Copy {FILE} to it from "
            f"{_PAGE}. The cause: {error}"
        ) from error
    return model


def class_tokens() -> Callable[[tf.Tensor], tf.Tensor]:
    """A function from what `DINOv2` takes to its makers' summary of each picture, [N, 384]."""
    weights = hub.extra("safetensors.numpy").load_file(_downloaded())
    model = DINOv2()
    model.take(weights)
    gain = tf.constant(weights["layernorm.weight"])
    shift = tf.constant(weights["layernorm.bias"])

    def summarise(photos: tf.Tensor) -> tf.Tensor:
        return _normalised(model.block_outputs(photos)[-1][:, 0]) * gain + shift

    return summarise


def _downloaded() -> Path:
    """The pinned weights. The Hub's client makes no request for a revision that it has cached."""
    remedy = (
        f"Try again with a network, or copy {FILE} from {_PAGE} into a folder, and pass that as "
        "`backbone=` or --backbone."
    )
    return hub.Pinned(REPOSITORY, FILE, REVISION, SHA256).download(remedy)
