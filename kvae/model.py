"""The variational autoencoder. docs/mathematics.md has the formulas."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae import conditions, likelihoods, objectives, posteriors, priors
from kvae.base import files, noise, private
from kvae.base.arguments import refuse, seed_or_random, whole_number
from kvae.base.batch import Batch
from kvae.base.limits import MAX_INT32
from kvae.base.parts import register, resolve
from kvae.conditions.base import NewClassError, Widening
from kvae.core import assembly
from kvae.core.inference import Footprint, Inference
from kvae.core.penalising import Penalising, checked_penalties
from kvae.data.adapter import Feed, InputAdapter
from kvae.data.rows import NOT_IN_GRAPH
from kvae.evaluation import mapping
from kvae.evaluation.classes import class_probabilities
from kvae.evaluation.diagnosis import diagnose
from kvae.evaluation.evaluator import ChunkFunction, Evaluator
from kvae.evaluation.ex_post import ExPost
from kvae.evaluation.report import Report
from kvae.export import ex_post, formats, keras_file
from kvae.fitting import habits, new_classes
from kvae.fitting.preparing import Preparer
from kvae.fitting.trainer import Data, Schedule, Trainer, Validation
from kvae.labels.classifier import Classifier
from kvae.labels.semi_supervised import with_classifier
from kvae.labels.supervised import Supervised
from kvae.latents import NAMED as LATENTS
from kvae.latents import Latents
from kvae.latents.base import PriorJob
from kvae.latents.tokens import coding
from kvae.objectives.base import Terms
from kvae.penalties import Penalty
from kvae.scores import Score, scoring, thresholds
from kvae.training import distribute, precision
from kvae.training.callbacks import listed
from kvae.training.engine import Engine

_NO_CLASSES = "A VAE has no classes to weigh, but it takes `sample_weight`."

_NO_LOSS = "A VAE's loss comes from `likelihood`, `objective` and `penalties`."


@register
class VAE(keras.Model):
    """A variational autoencoder: z ~ p(z), x ~ p(x|z), and q(z|x) to infer z.

    It is a `keras.Model`, and every figure is in nats for one example, in the units of the data.
    `x` is an array, a batched `tf.data.Dataset` or a `PyDataset`. In it, NaN or a masked value is
    missing, and a dict of one feature stands for that feature. A model that was fitted on a
    DataFrame matches the columns of later ones by name, and so does its condition.

    The attributes `latents`, `likelihood`, `prior`, `objective`, `penalties`, `score`, `condition`,
    `latent_dim`, `seed`, `data_shape`, `data_dtype` and `feature_names` show what was settled.
    `encoder` and `decoder` are Keras models that return TFP distributions or, on a `keras.Input`,
    their means.

    Args:
        latent_dim: J, the size of z. For a ladder, the size of each group at its top. For tokens of
            anything but images, their number. A grid has its own `channels` instead.
        latents: "single", "grid", "ladder" or "tokens". Each part is a name, or an instance from
            its module.
        likelihood: p(x|z): "gaussian", "bernoulli", "logistic", "pixels", "categorical", "counts"
            or "student_t".
        prior: p(z) in training: "normal", "mixture", "vamp" or "flow". See also `fit_prior`.
        posterior: The family of q(z|x): "normal" or "flow".
        objective: What training minimises: "elbo", "iwae", "tc" or "mmd".
        condition: "label", "vector" or "attributes", for a model of p(x|y). Its data is (x, y), and
            its methods take `condition=`: one value, or one for each row. Labels may be few.
        encoder_body: "mlp", "conv", or any Keras model from standardised examples to a tensor.
            By default "conv" for colour images and large grey ones, and otherwise "mlp".
        decoder_body: The same, from latents to a tensor. kvae adds the heads to both.
        seed: Decides the first weights, the order of the data and the noise of training.
        penalties: More terms in the loss: "perceptual", or layers. See docs/make-it-your-own.md.
        score: What `anomaly_score` and `explain` compute. By default the latents choose.
    """

    def __init__(
        self,
        latent_dim: int = 16,
        *,
        latents: Latents | str = "single",
        likelihood: likelihoods.Likelihood | str = "gaussian",
        prior: priors.Prior | str = "normal",
        posterior: posteriors.Posterior | str = "normal",
        objective: objectives.Objective | str = "elbo",
        condition: conditions.Condition | str | None = None,
        encoder_body: keras.Layer | str | None = None,
        decoder_body: keras.Layer | str | None = None,
        seed: int | None = None,
        penalties: Sequence[Penalty | str] = (),
        score: Score | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        precision.require_wide_policy(self.dtype_policy)
        self.seed = seed_or_random(seed)
        self.latents = resolve("latents", latents, Latents, LATENTS)
        self.score = None if score is None else resolve("score", score, Score, {})
        parts = assembly.resolve_parts(
            latent_dim,
            likelihood,
            prior,
            posterior,
            self.latents.elbo() if objective == "elbo" else objective,
            condition,
            encoder_body,
            decoder_body,
            self.dtype_policy,
        )
        # These five names, and their order, are part of the saved formats.
        self.prior = self.latents.prior(parts)
        self.encoder, self.decoder = self.latents.networks(parts)
        self._classifier: Classifier | None = None
        self.penalties = checked_penalties(
            penalties, ("loss", "bits_per_dim", *parts.objective.terms)
        )
        self.latent_dim = parts.latent_dim
        closed_form_kl = self.prior.diagonal_gaussian and self.encoder.posterior.diagonal_gaussian
        self.objective = parts.objective.settle(closed_form_kl)
        self._given_seed = seed and self.seed
        self._given_latent_dim = self.latent_dim
        self._penalising = Penalising(self.penalties)
        self._ex_post = ExPost(self.latents.code_prior)
        logged = self.objective.terms + ("bits_per_dim",) * self.likelihood.reports_bits
        self._engine = Engine(self, self.seed, logged, self._constants)
        self._engine.min_batch_size = self.likelihood.min_batch_size
        self._engine.stepper.may_denoise = self.condition is None
        self._engine.stepper.gradient_filter = self.latents.gradient_filter(self)

    # A step

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """One step of gradient descent on the loss. `fit` honours a subclass's override."""
        with tf.GradientTape() as tape:
            loss, terms = self._loss(data, training=True)
            scaled = self.optimizer.scale_loss(loss)
        self._engine.stepper.update(tape.gradient(scaled, self.trainable_weights), data)
        return self._engine.stepper.log(data, loss, terms)

    def _terms(self, batch: Batch, seed: tf.Tensor, step: tf.Tensor | None) -> Terms:
        """Each example's ELBO = E_q[log p(x|z)] - KL(q(z|x) || p(z)), its terms, and its loss."""
        objective = self.objective
        if not (isinstance(objective, objectives.ELBO) and objective.is_classic):
            return self._terms_of_other_objective(batch, seed, step)
        training = step is not None
        prior = self._inference.prior_of_step(batch, seed, training)  # by default N(0, I)
        q = self.encoder.distribution(batch, training)  # by default a MultivariateNormalDiag
        z, _ = noise.draw(q, objective.num_samples, seed)  # q.mean() + q.stddev() * noise
        params = self.decoder.params_of(batch, q, z, training)  # of p(x|z)
        reconstruction = tf.reduce_mean(self.decoder.log_prob(batch, params, training), 0)
        kl = tfd.kl_divergence(q, prior)
        terms = objective.weigh(reconstruction, kl, q, prior, step)  # loss = kl - reconstruction
        if training:
            self.encoder.note(q, batch, terms)
        return self._penalising.added(terms, self.likelihood, batch, q, z, params, training)

    def _terms_of_other_objective(
        self, batch: Batch, seed: tf.Tensor, step: tf.Tensor | None
    ) -> Terms:
        """Another estimator, such as IWAE, makes its own draws. Penalties then get one more."""
        training = step is not None
        prior = self._inference.prior_of_step(batch, seed, training)
        q = self.encoder.distribution(batch, training)
        log_likelihood = functools.partial(self.decoder.log_likelihood, batch, q, training=training)
        terms = self.objective(q, prior, log_likelihood, seed, step)
        if training:
            self.encoder.note(q, batch, terms)
        if not self.penalties:
            return terms
        z, _ = noise.draw(q, 1, seed)
        params = self.decoder.params_of(batch, q, z, training)
        return self._penalising.added(terms, self.likelihood, batch, q, z, params, training)

    def _loss(self, data: Any, training: bool) -> tuple[tf.Tensor, Terms]:
        habits.refuse_uncalled_overrides(self, VAE)
        x, y, weight = keras.utils.unpack_x_y_sample_weight(data)
        seed, step = self._engine.progress.advance(training)
        terms = self._supervised.terms(self._terms, x, y, seed, step)
        num_places = math.prod(x.shape[1 : 1 + self.likelihood.free_axes])
        terms["bits_per_dim"] = self.likelihood.bits_per_dim(terms["elbo"], num_places)
        return self._engine.stepper.mean_loss(terms["loss"], weight), terms

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        """The logs of one batch, with no update."""
        loss, terms = self._loss(data, training=False)
        return self._engine.stepper.log(data, loss, terms)

    def call(self, x: tf.Tensor, condition: tf.Tensor | None = None) -> tf.Tensor:
        """The reconstruction of `x`."""
        return self._supervised.reconstruct(x, condition)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        x = args[0] if args else kwargs.get("x")
        args, kwargs = self._adapter.facts.call_arguments(args, kwargs)
        return self._adapter.in_given_order(super().__call__(*args, **kwargs), x)

    def predict_step(self, data: Any) -> tf.Tensor:
        x, y, _ = keras.utils.unpack_x_y_sample_weight(data)
        return self._supervised.reconstruct(x, y)

    # Parts

    @property
    def likelihood(self) -> likelihoods.Likelihood:
        return self.decoder.likelihood

    @property
    def condition(self) -> conditions.Condition | None:
        return self.decoder.condition

    @property
    def data_shape(self) -> tuple[int, ...] | None:
        return self._adapter.shape

    @property
    def data_dtype(self) -> str:
        return self.likelihood.data_dtype

    @property
    def feature_names(self) -> list[str] | None:
        """The columns of the DataFrame that it was fitted on, in the order of `sample`."""
        names = self._adapter.facts.feature_names
        return None if names is None else list(names)

    def prior_distribution(self, *, condition: Any = None) -> tfd.Distribution:
        """p(z), with event shape [latent_dim]. After `fit_prior` it is the fitted one.

        Given one known `condition`, it is p(z|y), which differs from p(z) after `fit_prior`.
        """
        if condition is None:
            return self._inference.prior_distribution()
        source = self._adapter.source(np.zeros((1, self.latent_dim)), condition, (self.latent_dim,))
        return self._inference.prior_distribution(next(source.batches()).y)

    # Using a fitted model

    def sample(
        self,
        n: int,
        seed: int | None = None,
        *,
        condition: Any = None,
        temperature: float = 1.0,
        exact: bool = False,
    ) -> np.ndarray:
        """Draws `n` new examples, [n, ...]. They are fresh unless `seed` is given.

        z comes from where the codes of the training data lie. An image is the mean of p(x|z),
        with the data's contrast and range. Other data has the noise of p(x|z). See docs/samples.md.

        Args:
            temperature: Below 1, it narrows the prior by that factor, for more typical examples.
            exact: Draws z ~ p(z) and x ~ p(x|z): from the density that `log_prob` measures.

        Raises:
            RuntimeError: For tokens or a grid before `fit_prior`, unless the draw is `exact`.
        """
        run = self._evaluator if exact else self._drawing()
        return run.sample(n, seed, condition, temperature, mean=False, exact=exact)

    def sample_mean(
        self,
        n: int,
        seed: int | None = None,
        *,
        condition: Any = None,
        temperature: float = 1.0,
        exact: bool = False,
    ) -> np.ndarray:
        """The means of p(x|z), for the `n` draws of z that `sample` makes."""
        run = self._evaluator if exact else self._drawing()
        return run.sample(n, seed, condition, temperature, mean=True, exact=exact)

    def encode(self, x: Any, *, condition: Any = None) -> Any:
        """The means of q(z|x), [N, latent_dim]. A flow gives the image of its Gaussian's mean.

        A grid gives [N, h, w, channels].
        An array gives an array. A tensor gives a tensor that has a gradient, eagerly and inside
        `tf.function`. That holds for `decode` and `reconstruct` too.
        """
        return self._map(Supervised.encode, x, condition)

    def decode(self, z: Any, *, condition: Any = None) -> Any:
        """The means of p(x|z), [N, ...], for z [N, latent_dim] or a grid's [N, h, w, channels]."""
        return self._map(Supervised.decode, z, condition, of_latents=True)

    def reconstruct(self, x: Any, *, condition: Any = None) -> Any:
        """`decode(encode(x))`. With a size factor, it is scaled to each row's own sum."""
        return self._adapter.in_given_order(self._map(Supervised.reconstruct, x, condition), x)

    def edit(self, x: Any, *, to: Any, condition: Any = None) -> np.ndarray:
        """`x` as it would be under another condition: `decode(encode(x, condition), to)`.

        With `condition="attributes"`, those that `to` leaves out stay as they are.
        """
        return self._adapter.in_given_order(self._evaluator.edit(x, condition, to), x)

    def tokenize(self, x: Any, *, condition: Any = None) -> Any:
        """With `latents="tokens"`, the tokens: int32 [N, h, w] for images, and else [N, T]."""
        return self._map(coding.tokenize, x, condition)

    def detokenize(self, tokens: Any, *, condition: Any = None) -> np.ndarray:
        """The means of p(x|tokens), [N, ...]. Each example's tokens may also come as one row."""
        return self.decode(
            coding.latents_of(self._evaluator.inference.encoder, tokens), condition=condition
        )

    def elbo(
        self, x: Any, num_samples: int = 1, seed: int | None = 0, *, condition: Any = None
    ) -> np.ndarray:
        """The ELBO of each example, [N], from `num_samples` draws of z."""
        source = self._adapter.source(x, condition, scoring=True)
        return self._evaluator.estimates(source, num_samples, seed, refine=False).elbo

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
        source = self._adapter.source(x, condition, scoring=True)
        progress = "log_prob" if verbose else None
        return self._evaluator.estimates(source, num_samples, seed, progress).log_prob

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
        source = self._adapter.source(x, condition)
        filled = self._evaluator.impute(source, num_draws, num_samples, seed, progress="impute")
        return self._adapter.in_given_order(filled, x)

    def anomaly_score(self, x: Any, *, condition: Any = None, verbose: bool = True) -> np.ndarray:
        """How strange each example is, [N]. Higher is stranger.

        By default it is minus log p(x), from 32 fixed draws. Images, signals, counts with a size
        factor and ladders each have their own score; see their pages. `score=` replaces any.
        It is always finite, and huge for an overload, such as a reading of 9.9e37 or infinity.
        """
        source = self._adapter.source(x, condition, scoring=True)
        progress = "anomaly_score" if verbose else None
        return self._evaluator.score(scoring.anomaly_score, source, progress)

    def threshold(self, false_alarm_rate: float, x: Any, *, condition: Any = None) -> float:
        """The score that a new normal example exceeds with a chance of at most that rate.

        `x` holds normal examples that the model was not trained on.
        """
        return thresholds.conformal(self.anomaly_score(x, condition=condition), false_alarm_rate)

    def explain(self, x: Any, *, condition: Any = None) -> np.ndarray:
        """Where each example is strange, shaped like `x`. Higher is stranger."""
        source = self._adapter.source(x, condition, scoring=True)
        return self._adapter.in_given_order(self._evaluator.score(scoring.explain, source), x)

    def predict_proba(self, x: Any, num_samples: int | None = None) -> np.ndarray:
        """The probability of each of `condition.classes` for each example, [N, classes].

        This is q(y|x). With `num_samples`, or if the model was given every label and so has no
        q(y|x), it is p(y|x) by Bayes' rule, from that many draws (by default 32) for each class.
        """
        return class_probabilities(self._evaluator, x, num_samples)

    def diagnose(
        self, x: Any, num_samples: int = 1000, seed: int | None = 0, *, condition: Any = None
    ) -> Report:
        """A report on what limits the model on `x`, which should be held-out data."""
        return diagnose(self._evaluator, self._adapter.source(x, condition), num_samples, seed)

    def export(
        self, folder: files.PathLike, format: str = "saved_model", *, batch_size: int | None = None
    ) -> None:
        """Writes the model for use without kvae. See docs/export.md.

        Args:
            format: "saved_model"; "litert" for one `.tflite` file at that path; or "diffusers", for
                a model from `kvae.from_pretrained`.
            batch_size: For LiteRT, a fixed number of rows, which its runtime for browsers needs.
        """
        run = self._drawing()
        exported = formats.Exported(run.model, run.scorer, self.latents)
        formats.write(exported, folder, format, batch_size, self._is_chief)

    # Training

    def compile(
        self,
        optimizer: keras.Optimizer | str | None = None,
        *,
        steps_per_execution: int | str = "auto",
        jit_compile: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        """Optional. Takes the arguments of `keras.Model.compile`, apart from `loss`.

        Args:
            optimizer: By default Adam with a learning rate of 0.001. A ladder has its own.
            steps_per_execution: The most steps in one block. See docs/speed.md for "auto".
            jit_compile: Whether to use XLA. "auto" uses it wherever it is the faster way.
            **kwargs: `run_eagerly`, and `metrics`, which compare x with its reconstruction.
                To them, a missing value is reconstructed without error.
        """
        for name in "loss", "loss_weights":
            refuse(name, kwargs.get(name), _NO_LOSS)
        with distribute.scope(self.distribute_strategy):
            optimizer = self.latents.optimizer() if optimizer is None else optimizer
            super().compile(optimizer, jit_compile=jit_compile != "auto" and jit_compile, **kwargs)
        compares = bool(kwargs.get("metrics") or kwargs.get("weighted_metrics"))
        compares |= habits.overrides(self, VAE, "compute_metrics")
        self._engine.configure(steps_per_execution, jit_compile, compares)

    def adapt(self, x: Any, y: Any = None) -> None:
        """Builds the model and learns the data's location and scale, as the first `fit` does.

        A trained model stays as it is. Only for data in other units, such as 0 to 255 after 0 to 1,
        does it learn them anew, and then it does in those units what it did in the old ones.
        """
        self._trainer.adapt(Data(x, y))

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: dict[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | Container[int] = 1,
        *,
        checkpoint: files.PathLike | None = None,
    ) -> keras.callbacks.History:
        """Trains the model. The arguments are those of `keras.Model.fit`.

        `x` is an array, a batched `tf.data.Dataset` or a `PyDataset`. The first call builds the
        model and learns the data's location and scale, which takes one more pass over the data.
        Without a condition, a `y` of the shape of `x` is its clean version, and trains a denoiser.
        A trained model takes on any new class in `y`. See docs/gaps-and-conditions.md.

        Args:
            checkpoint: A folder for a checkpoint after each epoch. If it holds one, training goes
                on from there. See docs/long-runs.md.

        Raises:
            FloatingPointError: If the loss stops being finite. That epoch is undone.
        """
        refuse("class_weight", class_weight, _NO_CLASSES)
        data = Data(x, y, sample_weight, batch_size)
        validation = Validation(
            validation_split,
            validation_data,
            validation_steps,
            validation_batch_size,
            validation_freq,
        )
        schedule = Schedule(initial_epoch, epochs, steps_per_epoch, shuffle)
        job = data, validation, schedule, callbacks, verbose, checkpoint
        try:
            self._trainer.fit(*job)
        except NewClassError as error:
            feed = self._trainer.unchecked(data, steps_per_epoch)
            with self._new_classes(feed, error) as trainer:
                trainer.fit(*job)
        return self.history

    def fit_prior(
        self,
        x: Any,
        y: Any = None,
        *,
        max_steps: int | None = None,
        checkpoint: files.PathLike | None = None,
        verbose: bool = True,
    ) -> None:
        """Fits p(z) to the codes of the training data. It lasts until the next `fit`.

        For one vector of latents it is a mixture of Gaussians, and for tokens an autoregressive
        network. Every method and export uses those, which raises the likelihood. For a grid it is
        a flow, given `y` if there is one. That serves `sample` alone, and densities keep to
        N(0, I). It encodes at most 50,000 rows. See docs/samples.md and docs/drawing.md.

        Args:
            max_steps: For a network, which stops earlier if held-out codes stop gaining.
            checkpoint: For a grid, a folder from which a stopped run goes on. It may be that of
                `fit`.
            verbose: Whether a network's training shows its progress.

        Raises:
            ValueError: For a ladder, too few rows, or data on another scale than the model
                learned. The model then stays as it was.
        """
        max_steps = None if max_steps is None else whole_number("max_steps", max_steps)
        job = PriorJob(x, y, max_steps, checkpoint, verbose, self.seed)
        self._ex_post.set_prior(self.latents.fit_prior(self._evaluator, job))

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """Returns the means of `loss`, `elbo`, `reconstruction` and `kl`, as Keras would."""
        self._require_data()
        logs = self._trainer.evaluate(
            Data(x, y, sample_weight, batch_size), steps, callbacks, verbose
        )
        return self._engine.in_keras_order(logs, return_dict)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: None = None,
        return_dict: bool = False,
    ) -> Any:
        """Takes one training step."""
        refuse("class_weight", class_weight, _NO_CLASSES)
        logs = self._trainer.train_on_batch(Data(x, y, sample_weight))
        return self._engine.in_keras_order(logs, return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        """Evaluates one batch."""
        return self.evaluate(x, y, MAX_INT32, 0, sample_weight, return_dict=return_dict)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        """Returns reconstructions."""
        step = functools.partial(self._evaluator.run, self._predicted)
        source = self._trainer.batched(Data(x, batch_size=batch_size))
        feed = self._adapter.feed(source, steps, "steps", same_units=True)
        callbacks = listed(self, callbacks, verbose, steps=feed.length)
        return self._adapter.in_given_order(self._engine.predict(step, feed, callbacks), x)

    def predict_on_batch(self, x: Any) -> Any:
        return self.predict(x, MAX_INT32, verbose=0)

    @property
    def metrics(self) -> list[keras.Metric]:
        others = super().metrics
        stepper = self._engine.stepper
        first = self.compiled + stepper.compares  # the loss, and what `compile` was given
        return [*others[:first], *stepper.trackers, *others[first:]]

    def reset_metrics(self) -> None:
        super().reset_metrics()
        self._engine.progress.test_steps.reset_state()

    # What the layers below are handed

    @property
    def _inference(self) -> Inference:
        sampled_kl = getattr(self.objective, "kl", None) == "monte_carlo"
        return Inference(self.encoder, self.decoder, self.prior, self._ex_post.prior, sampled_kl)

    @property
    def _supervised(self) -> Supervised:
        return with_classifier(self._inference, self._classifier)

    @property
    def _adapter(self) -> InputAdapter:
        return InputAdapter(self.likelihood, self.condition)

    @property
    def _trainer(self) -> Trainer:
        preparer = Preparer(
            model=lambda: self._supervised,
            adapter=self._adapter,
            engine=self._engine,
            objective=self.objective,
            penalising=self._penalising,
            seed=self.seed,
        )
        reads_y = bool(self.penalties) or habits.overrides(self, VAE, "train_step")
        return Trainer(preparer, self._ex_post, self.latents, self._run_parts, reads_y)

    @property
    def _evaluator(self) -> Evaluator:
        self._require_data()
        scorer = self.score or self.latents
        return Evaluator(self._supervised, scorer, self._engine.mode, self._ex_post.traces)

    def _require_data(self) -> None:
        if tf.inside_function():
            raise RuntimeError(NOT_IN_GRAPH)
        if not self._has_seen_data:
            raise RuntimeError("The model has seen no data yet. Call `fit` first.")

    def _drawing(self) -> Evaluator:
        """The evaluator with the footprint. As a property, Keras's walks would set off its fit."""
        return self._ex_post.with_footprint(self._evaluator, self._engine.progress.steps, self.seed)

    @property
    def _has_seen_data(self) -> bool:
        return self.built and self._engine.progress.has_seen_data

    @property
    def _is_chief(self) -> bool:
        return distribute.is_chief(self.distribute_strategy)

    @tf.autograph.experimental.do_not_convert
    def _map(
        self, function: ChunkFunction, x: Any, condition: Any, of_latents: bool = False
    ) -> Any:
        latents = self._inference.latent_shape if of_latents else None
        if tf.inside_function() and self.built:
            return mapping.map_in_graph(self._supervised, function, x, condition, latents)
        return mapping.map_eagerly(self._evaluator, function, x, condition, latents)

    def _predicted(self, model: Supervised, data: Any) -> Any:
        return self.predict_step(data)

    def _constants(self) -> Hashable:
        parts = id(self.objective), *map(id, self.penalties)
        return *parts, *self.objective.constants().items(), self._supervised.constants()

    def _run_parts(self) -> dict[str, object]:
        """Without a seed, a checkpoint brings that of its first run."""
        sizes = {"seed": self._given_seed, "latent_dim": self.latent_dim}
        roles = {"encoder": self.encoder, "decoder": self.decoder, "classifier": self._classifier}
        return self._parts() | sizes | {"dtype": self.dtype_policy.name} | roles

    # New classes

    @contextlib.contextmanager
    def _new_classes(self, feed: Feed, error: NewClassError) -> Iterator[Trainer]:
        """Takes on those of `feed`, or else raises `error`. Yields a trainer for them."""
        can_grow = self._has_seen_data and distribute.num_workers(self.distribute_strategy) == 1
        batches = ((rows.y, len(rows.x)) for rows in feed.survey())
        wider = self.condition.widened(batches) if self.condition and can_grow else None
        if wider is None:
            raise error
        twin, grown = self._twin(wider)
        counts = new_classes.rows_with_features(wider.condition, feed)
        new_classes.count_rows(wider, counts)
        keeps_old = new_classes.must_keep_old(wider, counts)
        drawing = self._drawing().inference
        code_prior = new_classes.widened_prior(
            self._ex_post.prior or drawing.footprint.code_prior, wider
        )
        for name in "prior", "encoder", "decoder", "_classifier":
            if getattr(twin, name) is not None:
                private.replace_layer(self, name, getattr(twin, name))
        self._ex_post.reset()
        self._ex_post.restore(None, Footprint(code_prior, drawing.footprint.tones))
        self._engine.renew_optimizer()
        self._engine.get_ready(self.likelihood.usual_shape)
        with new_classes.learning_only_new(grown if keeps_old else []):
            yield dataclasses.replace(self._trainer, keeps_old=keeps_old)

    def _twin(self, wider: Widening) -> tuple["VAE", list[new_classes.Grown]]:
        """A model with the `wider` condition, and this one's weights."""
        with new_classes.explaining_failure(), distribute.scope(self.distribute_strategy):
            parts = new_classes.unbuilt(self._parts(), wider)
            twin = VAE(self._given_latent_dim, **parts, seed=self.seed, dtype=self.dtype_policy)
            twin.build_from_config(keras_file.state_of(self._inference))
            return twin, new_classes.take_weights(twin._supervised, self._supervised, wider)

    # Building and saving

    def build(self, input_shape: Any) -> None:
        if self.built:
            return
        self._classifier = Classifier.for_condition(self.condition, self.dtype_policy)
        with assembly.seeded(self.seed):
            assembly.build(self._inference, tuple(input_shape[1:]))
            if self._classifier is not None:
                self._classifier.build((None, self.encoder.input_size))
        self.latent_dim = self.encoder.latent_dim

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def save(self, filepath: files.PathLike, overwrite: bool = True, **kwargs: Any) -> None:
        """Writes a `.keras` file. If that fails, an earlier file of that name stays intact."""
        with files.replacing_keras(filepath, keep=self._is_chief, overwrite=overwrite) as draft:
            super().save(draft, **kwargs)

    def save_weights(self, filepath: files.PathLike, overwrite: bool = True, **kwargs: Any) -> None:
        """As in Keras, and whole or not at all."""
        with files.replacing(filepath, keep=self._is_chief, overwrite=overwrite) as draft:
            super().save_weights(draft, **kwargs)

    def load_weights(self, filepath: files.PathLike, *args: Any, **kwargs: Any) -> None:
        """As in Keras, which would pass over the weights of a penalty that has none yet."""
        if not self._penalising.is_built:
            raise ValueError("The penalties have no weights yet. Call `adapt(x, y)` first.")
        super().load_weights(filepath, *args, **kwargs)

    def set_weights(self, weights: list[np.ndarray]) -> None:
        super().set_weights(weights)
        self._ex_post.mark_stale()

    def save_own_variables(self, store: ex_post.Store) -> None:
        super().save_own_variables(store)
        footprint = self._drawing().inference.footprint if self._has_seen_data else Footprint()
        ex_post.write(store, self._ex_post.prior, footprint)

    def load_own_variables(self, store: ex_post.Store) -> None:
        input_shape = None, self.encoder.input_size if self.built else 0
        saved = ex_post.read(store, ex_post.Sizes(self.latent_dim, input_shape))
        super().load_own_variables(saved.variables)
        self._ex_post.restore(saved.fitted_prior, saved.footprint)

    def _parts(self) -> dict[str, object]:
        return {
            "likelihood": self.likelihood,
            "prior": self.prior,
            "posterior": self.encoder.posterior,
            "condition": self.condition,
            "objective": self.objective,
            "latents": self.latents,
            "penalties": list(self.penalties),
            **self.latents.bodies(self.encoder, self.decoder),
        }

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": keras_file.FORMAT_VERSION,
            "name": self.name,
            "dtype": self.dtype_policy.name,
            "latent_dim": self._given_latent_dim,
            "seed": self.seed,
            **keras.saving.serialize_keras_object(self._parts() | {"score": self.score}),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        files.check_version(config.pop("format_version"), keras_file.FORMAT_VERSION)
        config["dtype"] = precision.widened(config["dtype"])
        return cls(**keras.saving.deserialize_keras_object(config))

    def get_build_config(self) -> dict[str, Any] | None:
        if not self.built:
            return None
        return keras_file.state_of(self._inference) | {
            "least_batch_size": self._engine.min_batch_size,
            "penalties": self._penalising.get_config(),
        }

    def build_from_config(self, config: dict[str, Any]) -> None:
        self.likelihood.data_dtype = config["data_dtype"]
        self.build((None, *config["data_shape"]))
        self._penalising.build_from_config(self._inference, config.get("penalties"))
        keras_file.restore(self._inference, config)
        self._engine.min_batch_size = config.get("least_batch_size", Engine.min_batch_size)

    def get_compile_config(self) -> dict[str, Any]:
        steps = self._engine.block_steps or "auto"
        jit = self._engine.jit_choice
        if not self.compiled:
            return {}
        chosen = {"steps_per_execution": steps, "jit_compile": jit, "built": self.optimizer.built}
        return super().get_compile_config() | chosen

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras skips this for a model that overrides `compile`.
        config = dict(config)
        has_state = config.pop("built", True)
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and has_state:
            self.optimizer.build(self.trainable_weights)
