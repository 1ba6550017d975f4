"""The base class of latents, and the classic kind."""

import abc
import functools

import keras
import tensorflow as tf

from kvae import networks
from kvae.base.parts import Settings, register, resolve
from kvae.core import anomalies, signals, specks
from kvae.core.assembly import Parts
from kvae.core.inference import Inference
from kvae.data.sources import Source
from kvae.evaluation.codes import fit_to_codes
from kvae.evaluation.evaluator import Evaluator
from kvae.likelihoods import Columns, Likelihood
from kvae.networks import Decoder, Encoder
from kvae.networks.bilinear import Bilinear
from kvae.priors import Prior
from kvae.training.step import GradientFilter


class Latents(Settings, abc.ABC):
    """A kind of latents. It makes the two networks, and brings its own defaults and score."""

    code_prior = False  # whether `fit` leaves a mixture over the codes, for `sample` to draw from

    @abc.abstractmethod
    def networks(self, parts: Parts) -> tuple[Encoder, Decoder]:
        """Makes the encoder and the decoder. `parts` has the arguments of the VAE, as objects."""

    def prior(self, parts: Parts) -> Prior:
        """p(z) in training."""
        return parts.prior

    def fit_prior(self, run: Evaluator, source: Source, seed: int, verbose: bool) -> Prior:
        """p(z) after `VAE.fit_prior`."""
        return fit_to_codes(run, source, seed).prior

    def bodies(self, encoder: Encoder, decoder: Decoder) -> dict[str, keras.Layer]:
        """The VAE's arguments for its bodies, which a saved file hands to `networks` again."""
        named = {"encoder_body": encoder, "decoder_body": decoder}
        return {name: net.body for name, net in named.items() if net.photograph_body is None}

    def optimizer(self) -> keras.Optimizer:
        """The default, for a model that is compiled without one."""
        return keras.optimizers.Adam(1e-3)

    def gradient_filter(self, model: keras.Layer) -> GradientFilter | None:
        """A function that the gradients pass through. It may add weights to `model`."""
        return None

    def batch_size(self, shape: tuple[int, ...]) -> int | None:
        """The default for examples of `shape`, if it should differ from the usual one."""
        return None

    def score_draws(self, encoder: Encoder) -> int:
        """The draws of z that the two scores take for a row, which bounds the rows in a chunk."""
        return anomalies.DRAWS

    def anomaly_score(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """How strange each row of `x` is under the condition `y`. By default, minus log p(x).

        `model` works on tensors, with `encoder`, `decoder` and `reconstruct(x, y)`.
        """
        if model.encoder.data_kind == "signal":
            return signals.score(*signals.misfit(model.given_labels, x, model.likeliest(x, y)))
        if model.likelihood.size_factor:  # with which minus log p(x) would grow with the sum
            squares, mask = anomalies.squared_residuals(
                model.given_labels, x, model.likeliest(x, y)
            )
            seen = tf.reduce_sum(tf.cast(mask, tf.float32), 1)
            return tf.reduce_sum(squares, 1) / tf.maximum(seen, 1.0)
        if model.encoder.data_kind == "image":
            x = specks.without_speck(model.given_labels, x, model.likeliest(x, y))
        return anomalies.negative_log_prob(model, x, y, self.score_draws(model.encoder))

    def explain(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """Where each row is strange, shaped like `x`."""
        shape = model.likelihood.data_shape
        if model.encoder.data_kind == "signal":
            return tf.reshape(signals.misfit(model, x, y)[0], [-1, *shape])
        if model.likelihood.size_factor:
            return tf.reshape(anomalies.squared_residuals(model, x, y)[0], [-1, *shape])
        joint, z, _ = anomalies.fixed_draws(model, x, y, self.score_draws(model.encoder))
        excess = anomalies.excess_cost(joint, z)
        if model.encoder.data_kind == "vector":
            return tf.reshape(excess, [-1, *shape])
        return anomalies.blurred_map(anomalies.per_pixel(excess, shape), joint.batch.mask, shape)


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
        encoder_body, decoder_body = ready_bodies(parts)
        shared = parts.likelihood, parts.condition
        encoder = Encoder(encoder_body, *shared, parts.posterior, parts.latent_dim)
        decoder = Decoder(decoder_body, *shared)
        may_convolve = not (parts.likelihood.size_factor or isinstance(parts.likelihood, Columns))
        if may_convolve and parts.encoder_body is None:
            encoder.photograph_body = functools.partial(networks.ConvEncoder, dtype=parts.policy)
        if may_convolve and parts.decoder_body is None:
            decoder.photograph_body = functools.partial(networks.ConvDecoder, dtype=parts.policy)
        return encoder, decoder


def ready_bodies(parts: Parts) -> tuple[keras.Layer, keras.Layer]:
    """The encoder's and the decoder's, with a default for one that was not given."""

    def body(name: str, named: dict[str, type[keras.Model]], default: keras.Layer) -> keras.Layer:
        given = getattr(parts, name)
        if isinstance(given, keras.Layer):
            return given
        ready = default if given is None else resolve(name, given, keras.Model, named)
        ready.dtype_policy = parts.policy
        return ready

    first, last = _default_bodies(parts.likelihood, parts.latent_dim)
    first = body("encoder_body", networks.ENCODER_BODIES, first)
    last = body("decoder_body", networks.DECODER_BODIES, last)
    if isinstance(first, networks.ConvEncoder) and isinstance(last, networks.ConvDecoder):
        first.axes, last.axes = first.axes or last.axes, last.axes or first.axes
    return first, last


def _default_bodies(likelihood: Likelihood, latent_dim: int) -> tuple[keras.Layer, keras.Layer]:
    if likelihood.size_factor:
        return networks.MLP(128, 1, dropout=0.5), Bilinear(latent_dim)
    return networks.MLP(), networks.MLP()
