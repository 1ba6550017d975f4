"""A VAE on tensors: what training, scoring and the exports share."""

import dataclasses
import functools
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import devices, noise, places
from kvae.base.batch import Batch, is_target
from kvae.base.limits import MAX_SAMPLED_VALUES
from kvae.base.replaced_prior import ReplacedPrior
from kvae.conditions import Condition
from kvae.core.joint import Joint
from kvae.core.tones import ToneCurve
from kvae.likelihoods import Likelihood
from kvae.networks import Decoder, Encoder
from kvae.priors.base import Prior

CHUNK_PLACES = 2**18  # in one chunk of examples whose size is free
CHUNK_VALUES = 2**24  # the most in one array


class Footprint(NamedTuple):
    """Where the training data lies. `sample` keeps to it, and no density depends on it."""

    code_prior: Prior | None = None  # which follows the data's codes
    tones: ToneCurve | None = None  # if the data is pictures


@dataclasses.dataclass(frozen=True)
class Inference:
    """The networks and the prior, with no optimiser. y is a known condition, or None."""

    encoder: Encoder
    decoder: Decoder
    built_prior: Prior  # which training sees
    fitted_prior: Prior | None
    sampled_kl: bool  # even where it has a closed form
    footprint: Footprint = dataclasses.field(default=Footprint(), kw_only=True, compare=False)
    # Of the examples that chunks are sized for, if not of the usual ones.
    given_places: int | None = dataclasses.field(default=None, kw_only=True)

    @property
    def likelihood(self) -> Likelihood:
        return self.decoder.likelihood

    @property
    def latent_dim(self) -> int:
        return self.encoder.latent_dim

    @property
    def latent_shape(self) -> places.Shape:
        return (None,) * self.likelihood.free_axes + (self.latent_dim,)

    @property
    def has_free_size(self) -> bool:
        return self.likelihood.free_axes > 0

    def require_fixed_size(self, feature: str) -> None:
        if self.has_free_size:
            raise ValueError(
                f"{feature} needs examples of one size, and this model takes any. "
                "Make the model with latents='single'."
            )

    @property
    def prior(self) -> Prior:
        """That of every density."""
        fitted = self.fitted_prior
        return fitted if fitted is not None and fitted.has_density else self.built_prior

    @property
    def prior_of_draws(self) -> Prior:
        """That of `sample`, unless it is asked for an exact draw."""
        return self.fitted_prior or self.footprint.code_prior or self.built_prior

    @property
    def condition_of_draws(self) -> Condition | None:
        return self.prior_of_draws.condition or self.decoder.condition

    @property
    def sides_of_draws(self) -> tuple[int, ...]:
        """The sizes of a draw along the free axes."""
        likelihood = self.likelihood
        return self.prior_of_draws.picture_sides or likelihood.usual_shape[: likelihood.free_axes]

    @property
    def closed_form_kl(self) -> bool:
        """For groups of latents that holds of each group, given those before it."""
        return self.prior.diagonal_gaussian and self.encoder.posterior.diagonal_gaussian

    @property
    def variables(self) -> list[keras.Variable]:
        layers = self.prior, self.encoder, self.decoder, self.prior_of_draws
        return list({id(v): v for layer in layers for v in layer.variables}.values())

    def prior_given(self, y: tf.Tensor | None, features: Any = None) -> Prior:
        """p(z|y), which differs from p(z) only for a fitted prior."""
        return self.prior.given(y, features or self.decoder.condition_features)

    def prior_distribution(self, y: tf.Tensor | None = None) -> tfd.Distribution:
        return self.prior_given(y).distribution(self.encoder.gaussian)

    def _prior_of(self, batch: Batch, prior: Prior) -> tfd.Distribution:
        """`prior`, at each place of the latents of `batch`."""
        grid = self.encoder.places_of_latents(places.sides(batch.x)[1:])
        return places.repeated(prior.distribution(self.encoder.gaussian), grid)

    def prior_of_step(self, batch: Batch, seed: tf.Tensor, training: bool) -> tfd.Distribution:
        """The p(z) that the objective sees. Outside training, that is the fitted one if any."""
        encode = self.encoder.gaussian
        built = self._prior_of(batch, self.built_prior)
        if training or self.prior is self.built_prior:
            return built
        fitted = self.prior.given(batch.condition)
        draw = functools.partial(fitted.sample, encode)
        return ReplacedPrior(built, fitted.distribution(encode), draw, seed)

    def observe(
        self, x: tf.Tensor, y: Any, seed: tf.Tensor, training: bool = False, gaps: bool = True
    ) -> Batch:
        """The batch of a step, which a likelihood may draw from the data.

        Without a condition, a `y` of the shape of `x` is the clean version of it.
        """

        def observe(x: tf.Tensor) -> tf.Tensor:
            return self.likelihood.observe(x, noise.fold(seed, -1), training)

        batch = self.encoder.batch(x, y, gaps=gaps, observe=observe)._replace(y=y)
        if batch.condition is not None or not is_target(x, y):
            return batch
        clean = tf.reshape(y, places.sides(x))
        return batch._replace(clean=self.encoder.batch(clean, gaps=gaps, observe=observe))

    def infer(self, batch: Batch) -> Joint:
        prior = self._prior_of(batch, self.prior_given(batch.condition, tf.identity))
        gaussian = self.encoder.gaussian_for(batch)
        q = self.encoder.posterior.distribution(gaussian)
        return Joint(prior, self.decoder, batch, q, gaussian)

    def encode(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self.encoder.means(x, y)

    def decode(self, z: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self.decoder.shaped(self.likelihood.mean(self.decoder.params_for(z, y)))

    def reconstruct(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        params = self.decoder.params_for(self.encode(x, y), y)
        params = self.decoder.given(self.encoder.batch(x, y), params)
        return places.like(self.decoder.shaped(self.likelihood.mean(params)), x)

    def sample_prior(self, n: tf.Tensor, seed: tf.Tensor, y: tf.Tensor = None) -> tf.Tensor:
        """Draws z [n, J] from p(z), given n known conditions or none."""
        return self.prior_given(y).sample(self.encoder.gaussian, n, noise.fold(seed, -1), None)

    # Sizes

    @property
    def width(self) -> int:
        """The most values that one pass through the networks holds in one array."""
        heads = sum(self.likelihood.heads().values())
        encoder = self.encoder
        return max(heads, encoder.input_size, encoder.hidden_size, encoder.latent_dim)

    @property
    def num_values(self) -> int:
        """Of one example."""
        return self.likelihood.size * (self.given_places or math.prod(self.sides_of_draws))

    @property
    def chunk_size(self) -> int:
        """Passes in one chunk, on the device that is there."""
        return self._passes(devices.chunk(1))

    @property
    def draws_in_chunk(self) -> int:
        """The same on every device, since the noise that a seed gives depends on it."""
        return self._passes(1)

    def _passes(self, factor: int) -> int:
        """Enough for fast matrix products, and few enough for `factor` times a CPU's cache."""
        if self.has_free_size:  # which memory bounds
            return max(1, CHUNK_PLACES * self.likelihood.size // self.num_values)
        passes = min(1024 * factor, 2**20 * factor // self.num_values, CHUNK_VALUES // self.width)
        return max(1, passes)

    @property
    def max_samples(self) -> int:
        return MAX_SAMPLED_VALUES // max(self.num_values, self.latent_dim)

    def constants(self) -> Hashable:
        """What a trace of a step freezes."""
        return self.likelihood.constants(), self.fitted_prior
