"""The one place where the prior, q(z|x) and the joint density are put together."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import keras
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise, spans
from kvae.base.batch import Batch, map_arrays
from kvae.base.candidates import UNKNOWN, Candidates
from kvae.core.joint import Joint
from kvae.latents.levels import Level
from kvae.latents.networks import LadderEncoder
from kvae.likelihoods import Likelihood
from kvae.networks import Decoder, Encoder
from kvae.networks.classifier import Classifier
from kvae.priors.base import Conditioned, Prior

CHUNK_VALUES = 2**24  # the most in one array
MOST_CANDIDATES, CANDIDATE_VALUES = 32, 2**16  # classes in one row's sum, and values over them


class Inferred(NamedTuple):
    """What the model makes of a batch. `gaussian` is the encoder's, from which `q` is made."""

    joint: Joint
    q: tfd.Distribution
    gaussian: tfd.MultivariateNormalDiag


@dataclasses.dataclass(frozen=True)
class Inference:
    """A VAE on tensors, with no optimiser. Training, scoring and export all run this."""

    encoder: Encoder
    decoder: Decoder
    prior: Prior
    sampled_kl: bool = False  # even where it has a closed form
    classifier: Classifier | None = None  # if a label may be unknown

    @property
    def likelihood(self) -> Likelihood:
        return self.decoder.likelihood

    @property
    def latent_dim(self) -> int:
        return self.encoder.latent_dim

    @property
    def closed_form_kl(self) -> bool:
        """For a ladder that holds of each group, given those above it."""
        return self.prior.diagonal_gaussian and self.encoder.posterior.diagonal_gaussian

    @property
    def levels(self) -> list[Level]:
        """A ladder's, from the top down. A single vector of latents has none."""
        return self.encoder.levels if isinstance(self.encoder, LadderEncoder) else []

    @property
    def variables(self) -> list[keras.Variable]:
        layers = filter(None, (self.prior, self.encoder, self.decoder, self.classifier))
        return list({id(v): v for layer in layers for v in layer.variables}.values())

    def prior_given(self, y: tf.Tensor | None) -> Conditioned:
        return self.prior.given(y, self.decoder.condition_features)

    def prior_distribution(self, y: tf.Tensor | None = None) -> tfd.Distribution:
        return self.prior_given(y).distribution(self.encoder.gaussian)

    def observe(
        self,
        x: tf.Tensor,
        y: tf.Tensor | None,
        seed: tf.Tensor,
        training: bool = False,
        gaps: bool = True,
    ) -> Batch:
        """The batch whose likelihood is taken, for data `x` and condition `y`."""
        own = noise.fold(seed, -1)
        options = {"gaps": gaps, "observe": lambda x: self.likelihood.observe(x, own, training)}
        return self.batch(x, y, seed, training, **options)

    def batch(
        self,
        x: tf.Tensor,
        y: tf.Tensor | None,
        seed: tf.Tensor | None = None,
        training: bool = False,
        **options: Any,
    ) -> Batch:
        """`Encoder.batch` or, if a label may be unknown, its rows under each likely class."""
        if self.classifier is None:
            return self.encoder.batch(x, y, **options)
        y, seed = _labels(y, tf.shape(x)[0]), None if seed is None else noise.fold(seed, -4)
        log_q, log_p = self.log_q_classes(x, training), self.classifier.log_shares()
        classes = Candidates.choose(log_q, log_p, y, self.candidates, seed)
        batch = self.encoder.batch(x, y, **options)._replace(condition=None)
        features = self.encoder.condition_features(classes.y)
        return map_arrays(classes.tiled, batch)._replace(condition=features, classes=classes)

    def infer(self, batch: Batch, training: bool = False) -> Inferred:
        prior = self.prior.given(batch.condition).distribution(self.encoder.gaussian)
        gaussian = self.encoder.gaussian_for(batch, training)
        q = self.encoder.posterior.distribution(gaussian)
        return Inferred(Joint(prior, self.decoder, batch, training, q), q, gaussian)

    def encode(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self._over_classes(self.encoder.means, x, y)

    def decode(self, z: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self.decoder.shaped(self.likelihood.mean(self.decoder.params_for(z, y)))

    def reconstruct(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self._over_classes(lambda x, y: self.decode(self.encoder.means(x, y), y), x, y)

    def latents(
        self,
        n: int | tf.Tensor,
        seed: tf.Tensor,
        temperature: tf.Tensor | None = None,
        y: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Draws z [n, J] from the prior, given n known conditions or none."""
        given = self.encoder.gaussian, n, noise.fold(seed, -1)
        if temperature is None:
            return self.prior_given(y).sample(*given)
        return self.prior_given(y).tempered(*given, temperature)

    def sample(
        self,
        n: int | tf.Tensor,
        y: tf.Tensor | None,
        seed: tf.Tensor,
        temperature: tf.Tensor | None = None,
        mean: bool = False,
    ) -> tf.Tensor:
        """Draws z from the prior, then x from p(x|z) or, with `mean`, takes its mean."""
        y = self.drawn_labels(n, y, seed)
        return self.generate(self.latents(n, seed, temperature, y), y, seed, mean)

    def drawn_labels(
        self, n: int | tf.Tensor, y: tf.Tensor | None, seed: tf.Tensor
    ) -> tf.Tensor | None:
        """`y`, with a draw for each unknown label."""
        if self.classifier is None:
            return y
        shares, y = self.classifier.log_shares()[None], _labels(y, n)
        return tf.where(y == UNKNOWN, noise.categorical(shares, n, noise.fold(seed, -4))[0], y)

    def generate(self, z: tf.Tensor, y: tf.Tensor | None, seed: tf.Tensor, mean: bool) -> tf.Tensor:
        def chunk(index: tf.Tensor, span: slice) -> tf.Tensor:
            params = spans.padded(self.decoder.params_for, z[span], None if y is None else y[span])
            if mean:
                return self.likelihood.mean(params)
            return self.likelihood.sample(params, noise.fold(seed, index))

        spec = tf.TensorSpec((None, self.likelihood.size), self.likelihood.data_dtype)
        return self.decoder.shaped(spans.in_chunks(chunk, tf.shape(z)[0], self.chunk_size, spec))

    # Labels that may be unknown

    @property
    def given_labels(self) -> "Inference":
        """The model of p(x|y) alone."""
        return dataclasses.replace(self, classifier=None)

    @property
    def candidates(self) -> int:
        """The classes in one row's sum: all, unless they are many or the examples are large."""
        if self.classifier is None:
            return 1
        return min(self.classifier.classes, MOST_CANDIDATES, max(2, CANDIDATE_VALUES // self.width))

    def class_inputs(self, x: tf.Tensor) -> tf.Tensor:
        batch = self.encoder.batch(x, tf.constant(UNKNOWN))
        return self.likelihood.inputs(batch.x, batch.mask)

    def log_q_classes(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return cast(Classifier, self.classifier)(self.class_inputs(x), training=training)

    def predict_proba(self, x: tf.Tensor, y: tf.Tensor | None = None) -> tf.Tensor:
        return tf.exp(self.log_q_classes(x))

    def likeliest(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor | None:
        """`y`, with a guess for each unknown label."""
        if self.classifier is None:
            return y
        y = _labels(y, tf.shape(x)[0])
        return tf.where(y == UNKNOWN, tf.argmax(self.log_q_classes(x), -1, tf.int32), y)

    def _over_classes(
        self, function: Callable[..., tf.Tensor], x: tf.Tensor, y: tf.Tensor | None
    ) -> tf.Tensor:
        """The mean of `function(x, y)` over q(y|x)."""
        if self.classifier is None:
            return function(x, y)
        classes = cast(Candidates, (batch := self.batch(x, y)).classes)
        copies = tf.reshape(batch.given, [-1, *self.likelihood.data_shape])
        return classes.mean(function(copies, tf.reshape(classes.y, [-1])))

    # Sizes

    @property
    def width(self) -> int:
        """The most values that one pass through the networks holds in one array."""
        hidden = (8 * level.width * math.prod(level.grid) for level in self.levels)
        own = sum(self.likelihood.heads().values()), self.encoder.input_size, self.latent_dim
        return max(*own, *hidden)

    @property
    def chunk_size(self) -> int:
        """Passes in one chunk: enough for fast matrix products, few enough for the cache."""
        passes = min(1024, 2**20 // self.likelihood.size, CHUNK_VALUES // self.width)
        return max(1, passes // self.candidates)

    @property
    def most_samples(self) -> int:
        """The largest n that `sample` takes: 2^30 values, and as many latents."""
        return 2**30 // max(self.likelihood.size, self.latent_dim)


def _labels(y: Any, rows: tf.Tensor) -> tf.Tensor:
    """int32 [rows], from one label, one for each row, or None."""
    (y,) = tf.nest.flatten(y) if isinstance(y, dict) else [UNKNOWN if y is None else y]
    return tf.reshape(tf.cast(y, tf.int32), [-1]) + tf.zeros([rows], tf.int32)
