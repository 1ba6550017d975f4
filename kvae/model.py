"""The variational autoencoder. docs/mathematics.md has the formulas."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae import export, likelihoods, networks, noise, objectives, posteriors, priors
from kvae.arguments import whole_number
from kvae.batch import Batch
from kvae.evaluation import generate
from kvae.evaluation.diagnosis import Report, diagnose
from kvae.evaluation.evaluator import Evaluator
from kvae.files import PathLike
from kvae.objectives.base import Terms
from kvae.parts import register, resolve
from kvae.summary import Summary
from kvae.training.trainer import Trainer

FORMAT_VERSION = 1


@register
class VAE(Trainer):
    """A variational autoencoder: z ~ p(z), x ~ p(x|z), and q(z|x) to infer z.

    Every figure is in nats for one example, in the units of the data. Wherever a method takes
    `x`, that is an array, a batched `tf.data.Dataset` or a `PyDataset`.

    Args:
        latent_dim: J, the size of z.
        likelihood: p(x|z): a name or an instance from `kvae.likelihoods`.
        prior: p(z): a name or an instance from `kvae.priors`.
        posterior: The family of q(z|x): a name or an instance from `kvae.posteriors`.
        objective: What training minimises: a name or an instance from `kvae.objectives`.
        encoder_body: A name, or any Keras model from a batch of standardised examples to a
            tensor. kvae adds the heads.
        decoder_body: A name, or any Keras model from a batch of latents to a tensor.
        seed: Decides the first weights, the order of the data and the noise of training.
    """

    def __init__(
        self,
        latent_dim: int = 16,
        *,
        likelihood: likelihoods.Likelihood | str = "gaussian",
        prior: priors.Prior | str = "normal",
        posterior: posteriors.Posterior | str = "normal",
        objective: objectives.Objective | str = "elbo",
        encoder_body: keras.Layer | str | None = None,
        decoder_body: keras.Layer | str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, **kwargs)
        self.latent_dim = whole_number("latent_dim", latent_dim, most=2**16)
        likelihood = resolve("likelihood", likelihood, likelihoods.Likelihood, likelihoods.NAMED)
        self.prior = resolve("prior", prior, priors.Prior, priors.NAMED)
        posterior = resolve("posterior", posterior, posteriors.Posterior, posteriors.NAMED)
        objective = resolve("objective", objective, objectives.Objective, objectives.NAMED)
        for part in (self.prior, posterior):
            if self.latent_dim < part.least_latents:
                raise ValueError(
                    f"{type(part).__name__} needs at least {part.least_latents} latents. Received: "
                    f"latent_dim={latent_dim}. Raise it, or choose another part."
                )
        self.closed_form_kl = self.prior.diagonal_gaussian and posterior.diagonal_gaussian
        self.objective = objective.settle(self.closed_form_kl)
        self.encoder = networks.Encoder(
            self._body("encoder_body", encoder_body, networks.ENCODER_BODIES),
            likelihood,
            posterior,
            self.latent_dim,
        )
        self.decoder = networks.Decoder(
            self._body("decoder_body", decoder_body, networks.DECODER_BODIES), likelihood
        )
        logged = self.objective.terms + ("bits_per_dim",) * likelihood.reports_bits
        self.trackers = [keras.metrics.Mean(name=name) for name in logged]
        self.data_dtype = "float32"
        self.evaluator = Evaluator(self)

    # Training

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """One step of gradient descent on the objective, for the encoder and the decoder."""
        with tf.GradientTape() as tape:
            loss, terms = self._loss(data, training=True)
            scaled = self.optimizer.scale_loss(loss)
        self.update_weights(tape.gradient(scaled, self.trainable_weights))
        return self.log(data, loss, terms)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        return self.log(data, *self._loss(data, training=False))

    def _loss(self, data: Any, training: bool) -> tuple[tf.Tensor, Terms]:
        """The mean loss for one example, and the objective's terms for each."""
        x, _, weight = keras.utils.unpack_x_y_sample_weight(data)
        seed, step = self._next_noise(training)
        batch = self.observed(x, seed)
        prior = self.prior_distribution()
        q = self.encoder.infer(batch, training)
        terms = self.objective(
            q, prior, lambda z: self.decoder.log_likelihood(batch, z, training), seed, step
        )
        terms["bits_per_dim"] = self.likelihood.bits_per_dim(terms["elbo"])
        return self.mean_loss(terms["loss"], weight), terms

    def call(self, x: tf.Tensor) -> tf.Tensor:
        """The reconstruction of `x`."""
        return generate.reconstruct(self, x)

    # Distributions

    @property
    def likelihood(self) -> likelihoods.Likelihood:
        return self.decoder.likelihood

    def prior_distribution(self) -> tfd.Distribution:
        """p(z), with event shape [latent_dim]."""
        return self.prior.distribution(self.encoder.gaussian)

    def observed(self, x: tf.Tensor, seed: tf.Tensor) -> Batch:
        """The batch whose likelihood is taken, for data `x`."""
        batch = self.encoder.batch(x)
        return batch._replace(x=self.likelihood.observe(batch.x, noise.fold(seed, -1)))

    # Using a fitted model

    def sample(self, n: int, seed: int | None = None) -> np.ndarray:
        """Draws `n` new examples, [n, ...]. They are fresh unless `seed` is given."""
        return self.evaluator.sample(n, seed, mean=False)

    def sample_mean(self, n: int, seed: int | None = None) -> np.ndarray:
        """The means of p(x|z) for `n` draws of z from the prior: `sample` without its noise."""
        return self.evaluator.sample(n, seed, mean=True)

    def encode(self, x: Any) -> np.ndarray:
        """The means of q(z|x), [N, latent_dim]."""
        return self.evaluator.encode(x)

    def decode(self, z: Any) -> np.ndarray:
        """The means of p(x|z), [N, ...], for z [N, latent_dim]."""
        return self.evaluator.decode(z)

    def reconstruct(self, x: Any) -> np.ndarray:
        """`decode(encode(x))`."""
        return self.evaluator.reconstruct(x)

    def elbo(self, x: Any, num_samples: int = 1, seed: int | None = 0) -> np.ndarray:
        """The ELBO of each example, [N], from `num_samples` draws of z."""
        return self.evaluator.estimates(x, num_samples, seed).elbo

    def dataset_elbo(
        self, x: Any, dataset_size: int, num_samples: int = 1, seed: int | None = 0
    ) -> float:
        """Estimates the summed ELBO of N = `dataset_size` examples from a minibatch `x` of M."""
        elbo = self.elbo(x, num_samples, seed)
        size = whole_number("dataset_size", dataset_size, least=len(elbo), most=2**63)
        return size / len(elbo) * float(elbo.sum(dtype="float64"))

    def log_prob(
        self, x: Any, num_samples: int = 1000, seed: int | None = 0, *, verbose: bool = True
    ) -> np.ndarray:
        """log p(x) for each example, [N], by importance sampling from q(z|x).

        In expectation this is a lower bound that tightens as `num_samples` grows. With
        `verbose`, a run that takes more than a few seconds shows its progress.
        """
        progress = "log_prob" if verbose else None
        return self.evaluator.estimates(x, num_samples, seed, progress).log_prob

    def diagnose(self, x: Any, num_samples: int = 1000, seed: int | None = 0) -> Report:
        """A report on what limits the model on `x`, which should be held-out data."""
        return diagnose(self, x, num_samples, seed)

    def export(self, folder: PathLike) -> None:
        """Writes a SavedModel that needs TensorFlow alone. See docs/export.md."""
        self.require_fit()
        export.write(export.endpoints(self), folder)

    # Building and saving

    def _body(self, argument: str, body: keras.Layer | str | None, named: Any) -> keras.Layer:
        if isinstance(body, keras.Layer):
            return body
        return resolve(argument, "mlp" if body is None else body, keras.Model, named)

    def _check_support(self, x: np.ndarray) -> None:
        self.likelihood.check(x)

    def _plan(self, summary: Summary) -> None:
        self.data_dtype = summary.dtype
        self.likelihood.plan(summary)

    def build(self, input_shape: Any) -> None:
        if self.built:
            return
        shape = tuple(input_shape[1:])
        with _seeded(self.seed):
            self.likelihood.build((None, *shape), self.data_dtype)
            self.encoder.build((None, *shape))
            self.decoder.build((None, self.latent_dim))
            self.prior.build(self.latent_dim, (None, self.encoder.input_size))
        self.data_shape = shape

    def _learn(self, summary: Summary) -> None:
        self.likelihood.adapt(summary)
        examples = self.encoder.batch(summary.sample.reshape(-1, *summary.shape))
        self.prior.adapt(self.encoder.body_inputs(examples))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        parts = {
            "likelihood": self.likelihood,
            "prior": self.prior,
            "posterior": self.encoder.posterior,
            "objective": self.objective,
            "encoder_body": self.encoder.body,
            "decoder_body": self.decoder.body,
        }
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "dtype": self.dtype_policy.name,
            "latent_dim": self.latent_dim,
            "seed": self.seed,
            **keras.saving.serialize_keras_object(parts),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        if (version := config.pop("format_version")) > FORMAT_VERSION:
            raise ValueError(
                f"This model was saved in format {version} by a newer kvae; this one reads up "
                f"to format {FORMAT_VERSION}. Upgrade kvae."
            )
        return cls(**keras.saving.deserialize_keras_object(config))

    def get_build_config(self) -> dict[str, Any] | None:
        return (
            {"data_shape": self.data_shape, "data_dtype": self.data_dtype} if self.built else None
        )

    def build_from_config(self, config: dict[str, Any]) -> None:
        self.data_dtype = config["data_dtype"]
        self.build((None, *config["data_shape"]))


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the layers made inside it: Keras takes their seeds from Python's generator."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
