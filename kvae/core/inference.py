"""A VAE on tensors: what training, scoring and the exports share."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.batch import Batch
from kvae.base.codebook import Codebook
from kvae.base.limits import MAX_SAMPLED_VALUES
from kvae.base.replaced_prior import ReplacedPrior
from kvae.core.joint import Joint
from kvae.core.tones import ToneCurve
from kvae.likelihoods import Likelihood
from kvae.networks import Decoder, Encoder
from kvae.objectives.base import Terms
from kvae.priors.base import Prior

if TYPE_CHECKING:
    from kvae.data.adapter import Feed
    from kvae.latents import Latents

CHUNK_VALUES = 2**24  # the most in one array


class Footprint(NamedTuple):
    """Where the training data lies. `sample` keeps to it, and no density depends on it."""

    code_prior: Prior | None = None  # which follows the data's codes
    tones: ToneCurve | None = None  # if the data is pictures


@dataclasses.dataclass(frozen=True)
class Inference:
    """The networks and the prior, with no optimiser. y is a condition, or None without one."""

    encoder: Encoder
    decoder: Decoder
    latents: "Latents"
    built_prior: Prior  # which training sees
    fitted_prior: Prior | None
    sampled_kl: bool  # even where it has a closed form
    footprint: Footprint = dataclasses.field(default=Footprint(), kw_only=True, compare=False)

    @property
    def likelihood(self) -> Likelihood:
        return self.decoder.likelihood

    @property
    def latent_dim(self) -> int:
        return self.encoder.latent_dim

    @property
    def prior(self) -> Prior:
        return self.fitted_prior or self.built_prior

    @property
    def prior_of_draws(self) -> Prior:
        """That of `sample`, unless it is asked for an exact draw."""
        return self.fitted_prior or self.footprint.code_prior or self.built_prior

    @property
    def codebook(self) -> Codebook:
        if self.encoder.codebook is None:
            raise ValueError("This model has no tokens. Make it with latents='tokens'.")
        return self.encoder.codebook

    @property
    def closed_form_kl(self) -> bool:
        """For groups of latents that holds of each group, given those before it."""
        return self.prior.diagonal_gaussian and self.encoder.posterior.diagonal_gaussian

    @property
    def variables(self) -> list[keras.Variable]:
        layers = self.prior, self.encoder, self.decoder, *self.other_layers, self.prior_of_draws
        return list({id(v): v for layer in layers for v in layer.variables}.values())

    def prior_given(self, y: tf.Tensor | None, features: Any = None) -> Prior:
        """p(z|y), which differs from p(z) only for a fitted prior."""
        return self.prior.given(y, features or self.decoder.condition_features)

    def prior_distribution(self, y: tf.Tensor | None = None) -> tfd.Distribution:
        return self.prior_given(y).distribution(self.encoder.gaussian)

    def prior_of_step(self, batch: Batch, seed: tf.Tensor, training: bool) -> tfd.Distribution:
        """The p(z) that the objective sees. Outside training, that is the fitted one if any."""
        encode = self.encoder.gaussian
        built = self.built_prior.distribution(encode)
        if training or self.fitted_prior is None:
            return built
        fitted = self.fitted_prior.given(batch.condition)
        draw = functools.partial(fitted.sample, encode)
        return ReplacedPrior(built, fitted.distribution(encode), draw, seed)

    def observe(
        self, x: tf.Tensor, y: Any, seed: tf.Tensor, training: bool = False, gaps: bool = True
    ) -> Batch:
        """The batch whose likelihood is taken, which a likelihood may draw from the data."""

        def observe(x: tf.Tensor) -> tf.Tensor:
            return self.likelihood.observe(x, noise.fold(seed, -1), training)

        return self.batch(x, y, seed, training, gaps=gaps, observe=observe)

    def batch(
        self, x: tf.Tensor, y: Any, seed: tf.Tensor = None, training: bool = False, **options: Any
    ) -> Batch:
        return self.encoder.batch(x, y, **options)

    def infer(self, batch: Batch) -> Joint:
        prior = self.prior_given(batch.condition, tf.identity).distribution(self.encoder.gaussian)
        gaussian = self.encoder.gaussian_for(batch)
        q = self.encoder.posterior.distribution(gaussian)
        return Joint(prior, self.decoder, batch, q, gaussian)

    def conclude(
        self, terms: Terms, q: tfd.Distribution, batch: Batch, seed: tf.Tensor, training: bool
    ) -> Terms:
        """A step's terms for each example, from those of the objective."""
        if training:
            self.encoder.note(q, batch, terms)
        return terms

    def encode(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self.encoder.means(x, y)

    def decode(self, z: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self.decoder.shaped(self.likelihood.mean(self.decoder.params_for(z, y)))

    def reconstruct(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        params = self.decoder.params_for(self.encode(x, y), y)
        params = self.decoder.given(self.encoder.batch(x, y), params)
        return self.decoder.shaped(self.likelihood.mean(params))

    def tokenize(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        tokens = self.codebook.tokens(self.encoder.means(x, self.likeliest(x, y)))
        return tf.reshape(tokens, [-1, *self.codebook.grid])

    def anomaly_score(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self.latents.anomaly_score(self, x, y)

    def explain(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self.latents.explain(self.given_labels, x, self.likeliest(x, y))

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
    def chunk_size(self) -> int:
        """Passes in one chunk: enough for fast matrix products, few enough for the cache."""
        passes = min(1024, 2**20 // self.likelihood.size, CHUNK_VALUES // self.width)
        return max(1, passes // self.candidates)

    @property
    def most_samples(self) -> int:
        return MAX_SAMPLED_VALUES // max(self.likelihood.size, self.latent_dim)

    # Here every condition is known. labels/inference.py overrides these for labels that are not.

    @property
    def other_layers(self) -> list[keras.Layer]:
        """Any more that read the examples, as the encoder's body does."""
        return []

    @property
    def given_labels(self) -> "Inference":
        """The model of p(x|y) alone."""
        return self

    @property
    def candidates(self) -> int:
        """The classes that one row is summed over."""
        return 1

    def likeliest(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor | None:
        """`y`, with a guess for each unknown label."""
        return y

    def drawn_labels(self, n: tf.Tensor, y: tf.Tensor | None, seed: tf.Tensor) -> tf.Tensor | None:
        """`y`, with a draw for each unknown label."""
        return y

    def prepare(self, feed: "Feed", trained: bool) -> None:
        """Looks at the data before a `fit`."""

    def constants(self) -> Hashable:
        """What a trace of a step freezes."""
        return self.likelihood.constants(), self.fitted_prior
