"""The variational autoencoder. docs/mathematics.md has the formulas."""

import contextlib
import math
import random
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae import conditions, export, likelihoods, networks, noise, objectives, posteriors, priors
from kvae.arguments import whole_number
from kvae.batch import Batch, Rows
from kvae.evaluation import generate
from kvae.evaluation.diagnosis import Report, diagnose
from kvae.evaluation.evaluator import Evaluator
from kvae.files import PathLike, check_version
from kvae.objectives.base import Terms
from kvae.parts import register, resolve
from kvae.summary import Summary
from kvae.training.trainer import Trainer

FORMAT_VERSION = 1
# Layers whose `trainable` a saved model keeps. Setting one sets all inside it, so outer ones lead.
_FREEZABLE = ("encoder", "decoder", "prior", "encoder.body", "decoder.body", "encoder.posterior")


@register
class VAE(Trainer):
    """A variational autoencoder: z ~ p(z), x ~ p(x|z), and q(z|x) to infer z.

    Every figure is in nats for one example, in the units of the data. Wherever a method takes
    `x`, that is an array, a batched `tf.data.Dataset` or a `PyDataset`, in which NaN means missing.

    Args:
        latent_dim: J, the size of z.
        likelihood: p(x|z): a name or an instance from `kvae.likelihoods`.
        prior: p(z): a name or an instance from `kvae.priors`.
        posterior: The family of q(z|x): a name or an instance from `kvae.posteriors`.
        objective: What training minimises: a name or an instance from `kvae.objectives`.
        condition: "label", "vector" or an instance from `kvae.conditions`, for a model of
            p(x|y). Its data is (x, y), and its methods take `condition=`, for one row or for each.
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
        condition: conditions.Condition | str | None = None,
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
        if condition is not None:
            condition = resolve("condition", condition, conditions.Condition, conditions.NAMED)
        self.encoder = networks.Encoder(
            self._body("encoder_body", encoder_body, networks.ENCODER_BODIES),
            likelihood,
            condition,
            posterior,
            self.latent_dim,
        )
        self.decoder = networks.Decoder(
            self._body("decoder_body", decoder_body, networks.DECODER_BODIES), likelihood, condition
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
        self.update_weights(tape.gradient(scaled, self.trainable_weights), data)
        return self.log(data, loss, terms)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        return self.log(data, *self._loss(data, training=False))

    def _loss(self, data: Any, training: bool) -> tuple[tf.Tensor, Terms]:
        """The mean loss for one example, and the objective's terms for each."""
        x, y, weight = keras.utils.unpack_x_y_sample_weight(data)
        seed, step = self._next_noise(training)
        batch = self.observed(x, y, seed, training)
        prior = self.prior_distribution()
        q = self.encoder.infer(batch, training)
        terms = self.objective(
            q, prior, lambda z: self.decoder.log_likelihood(batch, z, training), seed, step
        )
        terms["bits_per_dim"] = self.likelihood.bits_per_dim(terms["elbo"])
        return self.mean_loss(terms["loss"], weight), terms

    def call(self, x: tf.Tensor, condition: tf.Tensor | None = None) -> tf.Tensor:
        """The reconstruction of `x`."""
        return generate.reconstruct(self, x, condition)

    def predict_step(self, data: Any) -> tf.Tensor:
        return generate.reconstruct(self, *keras.utils.unpack_x_y_sample_weight(data)[:2])

    # Distributions

    @property
    def likelihood(self) -> likelihoods.Likelihood:
        return self.decoder.likelihood

    @property
    def condition(self) -> conditions.Condition | None:
        return self.decoder.condition

    def prior_distribution(self) -> tfd.Distribution:
        """p(z), with event shape [latent_dim]."""
        return self.prior.distribution(self.encoder.gaussian)

    def observed(
        self, x: tf.Tensor, y: Any, seed: tf.Tensor, training: bool = False, gaps: bool = True
    ) -> Batch:
        """The batch whose likelihood is taken, for data `x` and condition `y`."""
        seed = noise.fold(seed, -1)
        return self.encoder.batch(
            x, y, gaps=gaps, observe=lambda x: self.likelihood.observe(x, seed, training)
        )

    # Using a fitted model

    def sample(self, n: int, seed: int | None = None, *, condition: Any = None) -> np.ndarray:
        """Draws `n` new examples, [n, ...]. They are fresh unless `seed` is given."""
        return self.evaluator.sample(n, seed, condition, mean=False)

    def sample_mean(self, n: int, seed: int | None = None, *, condition: Any = None) -> np.ndarray:
        """The means of p(x|z) for `n` draws of z from the prior: `sample` without its noise."""
        return self.evaluator.sample(n, seed, condition, mean=True)

    def encode(self, x: Any, *, condition: Any = None) -> np.ndarray:
        """The means of q(z|x), [N, latent_dim]. A flow gives the image of its Gaussian's mean."""
        return self.evaluator.encode(self.evaluator.source(x, condition))

    def decode(self, z: Any, *, condition: Any = None) -> np.ndarray:
        """The means of p(x|z), [N, ...], for z [N, latent_dim]."""
        return self.evaluator.decode(self.evaluator.source(z, condition))

    def reconstruct(self, x: Any, *, condition: Any = None) -> np.ndarray:
        """`decode(encode(x))`."""
        return self.evaluator.reconstruct(self.evaluator.source(x, condition))

    def elbo(
        self, x: Any, num_samples: int = 1, seed: int | None = 0, *, condition: Any = None
    ) -> np.ndarray:
        """The ELBO of each example, [N], from `num_samples` draws of z."""
        source = self.evaluator.source(x, condition)
        return self.evaluator.estimates(source, num_samples, seed, refine=False).elbo

    def dataset_elbo(self, x: Any, dataset_size: int, *args: Any, **kwargs: Any) -> float:
        """N/M times the sum of `elbo(x, ...)`, for a minibatch of M from N = `dataset_size`."""
        elbo = self.elbo(x, *args, **kwargs)
        size = whole_number("dataset_size", dataset_size, least=len(elbo), most=2**63)
        return size / len(elbo) * float(elbo.sum(dtype="float64"))

    def log_prob(
        self,
        x: Any,
        num_samples: int = 1000,
        seed: int | None = 0,
        *,
        condition: Any = None,
        verbose: bool = True,
    ) -> np.ndarray:
        """log p(x) for each example, [N], by importance sampling.

        In expectation this is a lower bound that tightens as `num_samples` grows. With
        `verbose`, a run that takes more than a few seconds shows its progress.
        """
        source, progress = self.evaluator.source(x, condition), "log_prob" if verbose else None
        return self.evaluator.estimates(source, num_samples, seed, progress).log_prob

    def impute(
        self,
        x: Any,
        num_samples: int = 1000,
        seed: int | None = 0,
        *,
        num_draws: int | None = None,
        condition: Any = None,
    ) -> np.ndarray:
        """`x` with each NaN at its mean given the rest of its example, by importance sampling.

        With `num_draws`, that many versions [num_draws, N, ...] with the gaps drawn at random.
        """
        source = self.evaluator.source(x, condition)
        return self.evaluator.impute(source, num_draws, num_samples, seed, progress="impute")

    def diagnose(
        self, x: Any, num_samples: int = 1000, seed: int | None = 0, *, condition: Any = None
    ) -> Report:
        """A report on what limits the model on `x`, which should be held-out data."""
        return diagnose(self, self.evaluator.source(x, condition), num_samples, seed)

    def export(self, folder: PathLike) -> None:
        """Writes a SavedModel that needs TensorFlow alone. See docs/export.md."""
        self.require_fit()
        export.write(export.endpoints(self), folder, keep=self.is_chief)

    # Building and saving

    def _body(self, argument: str, body: keras.Layer | str | None, named: Any) -> keras.Layer:
        if isinstance(body, keras.Layer):
            return body
        ready: keras.Model = resolve(argument, "mlp" if body is None else body, keras.Model, named)
        ready.dtype_policy = self.dtype_policy
        return ready

    def _numbers(self, rows: Rows) -> np.ndarray:
        self.likelihood.check(rows.x)
        if self.condition is None:
            return rows.x
        y = self.condition.rows(rows.y, len(rows.x))
        return np.column_stack([rows.x.reshape(len(y), math.prod(rows.x.shape[1:])), y])

    def _plan(self, summary: Summary, shape: tuple[int, ...]) -> None:
        data, rest = summary.split(shape)
        self.data_dtype = data.dtype
        self.likelihood.plan(data)
        if self.condition is not None:
            self.condition.plan(rest)

    def build(self, input_shape: Any) -> None:
        if self.built:
            return
        for part in (self.likelihood, self.condition):
            if part is not None and part.needs_data():
                raise ValueError(
                    f"{type(part).__name__} takes a size from the data. Call `fit` or `adapt` "
                    "first, or give it `num_classes=` or `size=`."
                )
        shape = tuple(input_shape[1:])
        with _seeded(self.seed):
            self.likelihood.build((None, *shape), self.data_dtype)
            if self.condition is not None:
                self.condition.build()
            self.encoder.build((None, *shape))
            self.decoder.build((None, self.latent_dim))
            self.prior.build(self.latent_dim, (None, self.encoder.input_size))
        self.data_shape = shape

    def _learn(self, summary: Summary) -> None:
        data, rest = summary.split(self.encoder.data_shape)
        if data.dtype == "float64" != self.data_dtype:
            raise ValueError(
                "This data needs float64, and the model was built for float32 before it saw it. "
                "Make a new model, and call `fit` or `adapt` on it first."
            )
        self.likelihood.adapt(data)
        if self.condition is not None:
            self.condition.adapt(rest)
        examples = self.encoder.batch(data.sample.reshape(-1, *data.shape), rest.sample)
        self.prior.adapt(self.encoder.body_inputs(examples))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        parts = {
            "likelihood": self.likelihood,
            "prior": self.prior,
            "posterior": self.encoder.posterior,
            "condition": self.condition,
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
        check_version(config.pop("format_version"), FORMAT_VERSION)
        return cls(**keras.saving.deserialize_keras_object(config))

    def get_build_config(self) -> dict[str, Any] | None:
        if not self.built:
            return None
        trainable = {name: attrgetter(name)(self).trainable for name in _FREEZABLE}
        return {
            "data_shape": self.data_shape,
            "data_dtype": self.data_dtype,
            "trainable": trainable,
        }

    def build_from_config(self, config: dict[str, Any]) -> None:
        self.data_dtype = config["data_dtype"]
        self.build((None, *config["data_shape"]))
        for name, trainable in config.get("trainable", {}).items():
            layer = attrgetter(name)(self)
            if not (layer.trainable and trainable):
                layer.trainable = not trainable  # only a change reaches the layers built since
                layer.trainable = trainable


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the layers made inside it: Keras takes their seeds from Python's generator."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
