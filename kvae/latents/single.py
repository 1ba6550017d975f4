"""One vector of latents: the classic kind."""

import functools

import keras

from kvae import networks
from kvae.base.parts import register, resolve
from kvae.core.assembly import Parts
from kvae.latents.base import Latents
from kvae.likelihoods import Columns
from kvae.networks import Decoder, Encoder
from kvae.networks.bilinear import Bilinear


@register
class Single(Latents):
    """One vector of `latent_dim` latents: the classic model.

    Args:
        code_prior: Whether `sample` draws z from where the codes of the training data lie. Without
            it, `fit` keeps no rows in memory for that, and files hold nothing about the codes.
    """

    def __init__(self, code_prior: bool = True) -> None:
        self.code_prior = code_prior

    def networks(self, parts: Parts) -> tuple[Encoder, Decoder]:
        likelihood = parts.likelihood
        condition = parts.condition
        encoder_body, decoder_body = resolve_bodies(parts)
        encoder = Encoder(encoder_body, likelihood, condition, parts.posterior, parts.latent_dim)
        decoder = Decoder(decoder_body, likelihood, condition)
        may_convolve = not (likelihood.size_factor or isinstance(likelihood, Columns))
        if may_convolve and parts.encoder_body is None:
            encoder.photograph_body = functools.partial(networks.ConvEncoder, dtype=parts.policy)
        if may_convolve and parts.decoder_body is None:
            decoder.photograph_body = functools.partial(networks.ConvDecoder, dtype=parts.policy)
        return encoder, decoder


def resolve_bodies(parts: Parts) -> tuple[keras.Layer, keras.Layer]:
    """The encoder's body and the decoder's, with a default for one that was not given."""

    def body(name: str, named: dict[str, type[keras.Model]], default: keras.Layer) -> keras.Layer:
        given = getattr(parts, name)
        if isinstance(given, keras.Layer):
            return given
        ready = default if given is None else resolve(name, given, keras.Model, named)
        ready.dtype_policy = parts.policy
        return ready

    default_encoder, default_decoder = _default_bodies(parts)
    encoder = body("encoder_body", networks.ENCODER_BODIES, default_encoder)
    decoder = body("decoder_body", networks.DECODER_BODIES, default_decoder)
    if isinstance(encoder, networks.ConvEncoder) and isinstance(decoder, networks.ConvDecoder):
        encoder.axes = encoder.axes or decoder.axes
        decoder.axes = decoder.axes or encoder.axes
    return encoder, decoder


def _default_bodies(parts: Parts) -> tuple[keras.Layer, keras.Layer]:
    if parts.likelihood.size_factor:
        return networks.MLP(128, 1, dropout=0.5), Bilinear(parts.latent_dim)
    return networks.MLP(), networks.MLP()
