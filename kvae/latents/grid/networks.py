"""The encoder and the decoder of a grid. Their heads work on each place by itself."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import limits, places
from kvae.base.batch import CHANNELS_LAST
from kvae.base.parts import register
from kvae.base.shapes import Kind, looks_channels_first
from kvae.likelihoods import Likelihood
from kvae.likelihoods.base import Params
from kvae.networks import Decoder, Encoder
from kvae.networks.own_bodies import NARROW_START
from kvae.posteriors import NormalPosterior

FREE_AXES = 2
PROBE = 2, 3  # the places of a grid by which a body's sizes are read off


@register
class GridEncoder(Encoder):
    """Maps pictures [B, H, W, ...] to q(z|x), with event shape [h, w, channels].

    A side that is no multiple of the `patch` is padded, by repeating its last pixels.
    """

    gives_a_vector = False
    convolves = True

    def __init__(
        self, body: keras.Layer, likelihood: Likelihood, channels: int, patch: int
    ) -> None:
        super().__init__(body, likelihood, None, NormalPosterior(), channels)
        self.patch = patch
        likelihood.free_axes = FREE_AXES

    def settle_body(self, shape: Sequence[int]) -> None:
        if len(shape) not in (2, 3) or (len(shape) == 3 and looks_channels_first(shape)):
            raise ValueError(
                "A grid takes pictures of shape (H, W) or (H, W, C). Received: examples of shape "
                f"{tuple(shape)}. {CHANNELS_LAST} For other data, use latents='single'."
            )

    def build(self, input_shape: Any) -> None:
        self.row_shape = tuple(input_shape[1:])
        self.data_shape = self.likelihood.data_shape
        pixel = tf.zeros((1, self.likelihood.size), self.likelihood.data_dtype)
        self.input_size = self.likelihood.inputs(pixel, None).shape[-1]
        self.body_shape = (*(side * self.patch for side in PROBE), self.input_size)
        self._build_top(self._build_body(self.body_shape))
        self.posterior.build(self.latent_dim)

    def _build_top(self, hidden: tuple[int, ...]) -> None:
        _require_sides(self.name, self.body_shape, hidden, PROBE)
        self._build_heads(hidden[-1], {"loc": self.latent_dim, "scale": self.latent_dim})
        _, scale = self.heads
        scale.bias.assign(np.full(self.latent_dim, NARROW_START))

    @property
    def data_kind(self) -> Kind:
        return "image"

    def places_of_latents(self, example_shape: Sequence[Any]) -> list[Any]:
        return [-(-side // self.patch) for side in example_shape[:FREE_AXES]]

    def gaussian(self, inputs: tf.Tensor, training: bool = False) -> tfd.MultivariateNormalDiag:
        sides = [side * self.patch for side in self.places_of_latents(places.sides(inputs)[1:])]
        hidden = self.body(_padded(inputs, sides), training=training)
        return self.gaussian_from(tf.cast(self._joined_outputs(hidden), tf.float32))

    def _joined_outputs(self, outputs: Any) -> Any:
        return outputs

    def call(
        self, x: tf.Tensor, condition: tf.Tensor | None = None, training: bool = False
    ) -> tfd.MultivariateNormalDiag:
        """The Gaussian at each place, with batch shape [B, h, w]."""
        return self.gaussian_for(self.batch(x), training)

    def compute_output_shape(self, input_shape: Any) -> Any:
        sides = [side and -(-side // self.patch) for side in input_shape[1:3]]
        return input_shape[0], *sides, self.latent_dim

    def get_config(self) -> dict[str, Any]:
        parts = {"body": self.body, "likelihood": self.likelihood}
        sizes = {"channels": self.latent_dim, "patch": self.patch}
        return keras.saving.serialize_keras_object(parts) | sizes


@register
class GridDecoder(Decoder):
    """Maps z [B, h, w, channels] to p(x|z) at each pixel, with batch shape [B, H, W]."""

    convolves = True

    def __init__(self, body: keras.Layer, likelihood: Likelihood, patch: int) -> None:
        super().__init__(body, likelihood, None)
        self.patch = patch
        self.places_per_latent = patch**FREE_AXES
        likelihood.free_axes = FREE_AXES

    def build(self, input_shape: Any) -> None:
        self.latent_dim = self.input_size = input_shape[-1]
        self.row_shape = (*PROBE, self.latent_dim)
        self.data_shape = self.likelihood.data_shape
        self.head_sizes = tuple(self.likelihood.heads().items())
        hidden = self._build_body(self.row_shape)
        _require_sides(self.name, self.row_shape, hidden, [side * self.patch for side in PROBE])
        self.width = hidden[-1]
        self._build_top()

    def _build_top(self) -> None:
        self.likelihood.of_photographs = True
        self._build_heads(self.width, dict(self.head_sizes), gain=1)

    def check_body(self) -> None:
        """Its sizes were checked as it was built."""

    def params(
        self, z: tf.Tensor, condition: tf.Tensor | None = None, training: bool = False
    ) -> Params:
        """The heads' outputs, each [..., B, H, W, size], for z [..., B, h, w, channels]."""
        if z.shape.rank < 4 or z.shape[-1] not in (self.latent_dim, None):
            raise ValueError(
                f"Expected latents of shape (rows, height, width, {self.latent_dim}). "
                f"Received: shape {z.shape}"
            )
        *leading, height, width, _ = places.sides(z)
        grids = tf.reshape(tf.cast(z, tf.float32), [-1, height, width, self.latent_dim])
        hidden = tf.cast(self.body(grids, training=training), tf.float32)
        shape = [*leading, height * self.patch, width * self.patch, self.width]
        return self._params_from(tf.reshape(hidden, shape))

    def _params_from(self, hidden: tf.Tensor) -> Params:
        return {head.name: head(hidden) for head in self.heads}

    def cut_to(self, params: Params, example_shape: Sequence[Any]) -> Params:
        height, width = example_shape[:FREE_AXES]
        return {name: value[..., :height, :width, :] for name, value in params.items()}

    @property
    def bytes_per_pixel(self) -> int:
        """The least that it needs at once: its features, its heads' outputs, and a copy of each."""
        return 8 * (self.width + sum(size for _, size in self.head_sizes))

    def require_memory(self, num_places: int) -> None:
        needed = num_places * self.bytes_per_pixel
        if needed > limits.memory():
            most = limits.memory() // self.bytes_per_pixel
            raise ValueError(
                f"A picture of {num_places:,} pixels needs {needed / 1e9:.1f} GB in this model, "
                f"and there are {limits.memory() / 1e9:.1f} GB. Scale it down, or cut it into "
                f"pieces of well under {most:,} pixels."
            )

    def compute_output_shape(self, input_shape: Any) -> Any:
        sides = [side and side * self.patch for side in input_shape[1:3]]
        return input_shape[0], *sides, self.likelihood.size

    def get_config(self) -> dict[str, Any]:
        parts = {"body": self.body, "likelihood": self.likelihood}
        return keras.saving.serialize_keras_object(parts) | {"patch": self.patch}


def _padded(x: tf.Tensor, sides: Sequence[Any]) -> tf.Tensor:
    """Pictures [B, H, W, C] with those longer `sides`."""
    for axis, side in enumerate(sides, 1):
        given = places.sides(x)[axis]
        if tf.is_tensor(given) or given != side:
            x = tf.gather(x, tf.minimum(tf.range(side), given - 1), axis=axis)
    return x


def _require_sides(
    role: str, given: Sequence[int], output: Sequence[int], sides: Sequence[int]
) -> None:
    if len(output) != 3 or tuple(output[:2]) != tuple(sides):
        raise ValueError(
            f"For this `patch`, the {role}'s body must turn the shape {tuple(given)} into "
            f"({sides[0]}, {sides[1]}, features). Received: {tuple(output)}. Pass "
            "kvae.latents.Grid(patch=...) with the body's own."
        )
