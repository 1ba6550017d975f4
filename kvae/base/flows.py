"""A normalising flow: TFP's RealNVP bijectors, with their weights in Keras 3 layers."""

import functools
import itertools
from typing import Any

import keras
import tensorflow as tf
from tensorflow_probability import bijectors as tfb

from kvae.base.arguments import whole_number
from kvae.base.parts import Part

MAX_LOG_SCALE = 3.0  # for one coupling


class Flow(Part):
    """Affine couplings, which take turns to move each half of z given the other.

    Both directions take one pass. The flow starts as the identity.

    Args:
        couplings: The number of couplings.
        width: The size of the two hidden layers in each.
    """

    min_latents = 2

    def __init__(self, couplings: int = 4, width: int = 128, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.couplings = whole_number("couplings", couplings)
        self.width = whole_number("width", width)

    def _build_couplings(self, latent_dim: int, context_size: int) -> None:
        self._half = latent_dim // 2
        dense = functools.partial(keras.layers.Dense, dtype="float32")

        def network() -> keras.Model:
            hidden = [dense(self.width, "silu") for _ in range(2)]
            last = dense(2 * (latent_dim - self._half), kernel_initializer="zeros")
            model = keras.Sequential([keras.Input((self._half + context_size,)), *hidden, last])
            model.dtype_policy = "float32"
            return model

        self.networks = [network() for _ in range(self.couplings)]

    def bijector(self, context: tf.Tensor | None = None) -> tfb.Bijector:
        """The flow, for z [..., B, J]. Each coupling also sees `context` [B, C], if given."""
        affines = (functools.partial(_affine, network, context) for network in self.networks)
        halves = itertools.cycle([self._half, -self._half])
        return tfb.Chain([tfb.RealNVP(next(halves), bijector_fn=affine) for affine in affines])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "couplings": self.couplings, "width": self.width}


def _affine(
    network: keras.Model, context: tf.Tensor | None, fixed: tf.Tensor, size: int
) -> tfb.Bijector:
    leading = tf.unstack(tf.shape(fixed))[:-1]
    if context is not None:
        fixed = tf.concat([fixed, tf.broadcast_to(context, [*leading, context.shape[-1]])], -1)
    outputs = network(tf.reshape(fixed, [-1, fixed.shape[-1]]))
    shift, log_scale = tf.split(tf.reshape(outputs, [*leading, 2 * size]), 2, -1)
    log_scale = MAX_LOG_SCALE * tf.tanh(log_scale / MAX_LOG_SCALE)
    # In one piece, since LiteRT's converter garbles the constant Jacobian of TFP's `Shift`.
    return tfb.Inline(
        lambda x: x * tf.exp(log_scale) + shift,
        lambda y: (y - shift) * tf.exp(-log_scale),
        inverse_log_det_jacobian_fn=lambda y: -log_scale,
        forward_log_det_jacobian_fn=lambda x: log_scale,
        forward_min_event_ndims=0,
    )
