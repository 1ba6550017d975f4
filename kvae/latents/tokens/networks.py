"""The encoder of tokens, and the default bodies."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.codebook import Codebook
from kvae.base.parts import register
from kvae.base.shapes import has_grid, kind_of
from kvae.conditions import Condition
from kvae.likelihoods import Likelihood
from kvae.networks import MLP, ConvDecoder, Encoder
from kvae.networks.base import flatten
from kvae.networks.conv import ConvBody
from kvae.posteriors import NormalPosterior

MAX_TOKENS = 4096  # of one example


def _has_patches(shape: tuple[int, ...]) -> bool:
    return has_grid(shape) and kind_of(shape) != "signal"


@register
class TokenEncoder(Encoder):
    """q(z|x) is a point. A body that ends in a map [h, w, C] gives a token at each of its places.

    Any other gives `count` tokens.
    """

    heeds_gaps = True  # no Gaussian can stand in for a point
    gives_a_vector = False
    codebook: Codebook

    def __init__(
        self,
        body: keras.Layer,
        likelihood: Likelihood,
        condition: Condition | None,
        levels: Sequence[int],
        count: int,
    ) -> None:
        super().__init__(body, likelihood, condition, NormalPosterior(), count * len(levels))
        self.codebook = Codebook(tuple(levels), (count,))

    def _body_shape(self, size: int) -> tuple[int, ...]:
        if isinstance(self.body, PatchEncoder) and _has_patches(self.data_shape):
            return *self.data_shape[:2], size // math.prod(self.data_shape[:2])
        return (size,) if isinstance(self.body, PatchEncoder) else super()._body_shape(size)

    def _build_top(self, hidden: tuple[int, ...]) -> None:
        levels = self.codebook.levels
        self.codebook = Codebook(levels, hidden[:-1] or self.codebook.grid)
        if self.codebook.count > MAX_TOKENS:
            raise ValueError(
                f"An example may have {MAX_TOKENS:,} tokens, and these would have "
                f"{self.codebook.count:,}. Lower `latent_dim` or, for images, raise `patch` in "
                "kvae.latents.Tokens."
            )
        self.latent_dim = self.codebook.count * len(levels)
        self.hidden_size = self.codebook.count * max(hidden[-1], self.codebook.size, 512)
        if hidden[:-1]:
            self._build_heads(hidden[-1], {"loc": len(levels)}, gain=1)
        else:
            self._build_heads(self._joined(hidden[0]), {"loc": self.latent_dim}, gain=1)

    def gaussian_from(self, hidden: tf.Tensor) -> tfd.VectorDeterministic:
        (head,) = self.heads
        hidden = tf.reshape(hidden, [-1, head.kernel.shape[0]])
        # Features that may grow without bound can drive every latent to where tanh is flat.
        free = head(hidden * tf.math.rsqrt(1 + tf.reduce_mean(hidden**2, 1, keepdims=True)))
        return tfd.VectorDeterministic(
            self.codebook.quantised(tf.reshape(free, [-1, self.latent_dim]))
        )

    def get_config(self) -> dict[str, Any]:
        config = {
            k: v for k, v in super().get_config().items() if k not in ("posterior", "latent_dim")
        }
        return config | {"levels": list(self.codebook.levels), "count": self.codebook.count}


@register
class PatchEncoder(ConvBody):
    """From an image to features of each `patch` x `patch` pixels. For other data it is an `MLP`."""

    def __init__(self, patch: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.patch = patch

    def build(self, input_shape: Any) -> None:
        inputs = keras.Input(input_shape[1:])
        if len(input_shape) == 4:  # as `TokenEncoder` gives an image
            hidden = self._blocks(self._conv(self.filters, self.patch + 2, self.patch)(inputs))
        else:
            hidden = MLP(dtype=self.dtype_policy)(inputs)
        self.network = keras.Model(inputs, hidden)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "patch": self.patch}


@register
class PatchDecoder(ConvDecoder):
    """The way back, from a token's `channels` latents for each patch, and then any condition."""

    def __init__(self, patch: int, channels: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.patch = patch
        self.channels = channels

    def build(self, input_shape: Any) -> None:
        shape = tuple(self.image_shape or ())
        policy = {"dtype": self.dtype_policy}
        sides = shape[:2] if _has_patches(shape) else ()
        self.grid = tuple(-(-side // self.patch) for side in sides)
        inputs = keras.Input(self._on_grid(tf.zeros((1, input_shape[1]))).shape[1:])
        if self.grid:
            hidden = self._blocks(self._conv(self.filters)(inputs))
            height, width, *colours = shape
            hidden = self._upsampled(hidden, self.patch, height, width, 2 * math.prod(colours))
        else:
            hidden = MLP(**policy)(inputs)
        self.network = keras.Model(inputs, hidden)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.network(self._on_grid(x), training=training)

    def _on_grid(self, x: tf.Tensor) -> tf.Tensor:
        if not self.grid:
            return flatten(x)
        size = math.prod(self.grid) * self.channels
        z = tf.reshape(x[:, :size], [-1, *self.grid, self.channels])
        if x.shape[1] == size:
            return z
        return tf.concat([z, x[:, None, None, size:] + tf.zeros_like(z[..., :1])], -1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "patch": self.patch, "channels": self.channels}
