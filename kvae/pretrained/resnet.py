"""The first layers of ResNet-18 (He et al. 2016), with the weights of Wightman et al. (2021)."""

import functools
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from kvae.pretrained import hub

WEIGHTS = hub.Pinned(
    repository="timm/resnet18.a1_in1k",
    file="model.safetensors",
    revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
    sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
)
NORM_EPSILON = 1e-5


class Convolution(NamedTuple):
    """A convolution, with the batch normalisation after it folded in."""

    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def folded(cls, weights: Mapping[str, np.ndarray], prefix: str, number: int) -> Self:
        kernel = weights[f"{prefix}conv{number}.weight"].transpose(2, 3, 1, 0)
        norm = f"{prefix}bn{number}."
        gain = weights[norm + "weight"] / np.sqrt(weights[norm + "running_var"] + NORM_EPSILON)
        return cls(kernel * gain, weights[norm + "bias"] - gain * weights[norm + "running_mean"])

    def __call__(self, x: tf.Tensor, stride: int = 1) -> tf.Tensor:
        padding = _border(len(self.kernel) // 2)
        return tf.nn.bias_add(tf.nn.conv2d(x, self.kernel, stride, padding), self.bias)


class EarlyLayers:
    """The stem and the first stage. Its weights are constants, which no model trains or saves."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._stem = Convolution.folded(weights, "", 1)
        self._blocks = [
            [Convolution.folded(weights, f"layer1.{block}.", number) for number in (1, 2)]
            for block in range(2)
        ]

    def __call__(self, pictures: tf.Tensor) -> list[tf.Tensor]:
        """The features after each, at a half and a quarter of the size of standardised pictures."""
        stem = tf.nn.relu(self._stem(pictures, stride=2))
        hidden = tf.nn.max_pool2d(tf.pad(stem, _border(1)), 3, 2, "VALID")
        for first, second in self._blocks:
            hidden = tf.nn.relu(hidden + second(tf.nn.relu(first(hidden))))
        return [stem, hidden]


@functools.cache
def pretrained() -> EarlyLayers:
    remedy = "Try again with a network, or train without the perceptual penalty."
    return EarlyLayers(hub.extra("safetensors.numpy").load_file(WEIGHTS.download(remedy)))


def _border(width: int) -> list[list[int]]:
    """PyTorch pads both sides alike, which TensorFlow's "SAME" does not at a stride of two."""
    return [[0, 0], [width, width], [width, width], [0, 0]]
