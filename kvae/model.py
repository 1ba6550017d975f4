"""The variational autoencoder. docs/mathematics.md has the formulas."""

import functools
from collections.abc import Container, Hashable
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae import conditions, likelihoods, objectives, posteriors, priors
from kvae.base import files, noise
from kvae.base.arguments import refuse, seed_or_random, whole_number
from kvae.base.limits import MAX_INT32
from kvae.base.parts import register, resolve
from kvae.core import assembly
from kvae.core.assembly import Parts
from kvae.core.inference import Footprint, Inference
from kvae.data.adapter import Feed, InputAdapter, as_source, split
from kvae.data.reservoir import Reservoir
from kvae.data.rows import NOT_IN_GRAPH
from kvae.data.sources import Source
from kvae.evaluation.diagnosis import diagnose
from kvae.evaluation.evaluator import Evaluator
from kvae.evaluation.ex_post import ExPost, has_footprint
from kvae.evaluation.report import Report
from kvae.export import ex_post, formats, keras_file
from kvae.labels.classifier import Classifier
from kvae.labels.inference import with_classifier
from kvae.labels.prediction import class_probabilities
from kvae.latents import NAMED as LATENTS
from kvae.latents import Latents
from kvae.latents.tokens.kind import latents_of
from kvae.objectives.base import Terms
from kvae.training import distribute, precision, survey
from kvae.training.callbacks import listed
from kvae.training.engine import Engine, Plan
from kvae.training.resuming import keep_dense_bodies, source_for_run

_NO_CLASSES = "A VAE has no classes to weigh, but it takes `sample_weight`."


@register
class VAE(keras.Model):
    """A variational autoencoder: z ~ p(z), x ~ p(x|z), and q(z|x) to infer z.

    It is a `keras.Model`, and every figure is in nats for one example, in the units of the data.
    `x` is an array, a batched `tf.data.Dataset` or a `PyDataset`. In it, NaN or a masked value is
    missing, and a dict of one feature stands for that feature. A model that was fitted on a
    DataFrame matches the columns of later ones by name, and so does its condition.

    The attributes `latents`, `likelihood`, `prior`, `objective`, `condition`, `latent_dim`, `seed`,
    `data_shape`, `data_dtype` and `feature_names` show what was settled. `encoder` and `decoder`
    are Keras models that return TFP distributions or, on a `keras.Input`, their means.

    Args:
        latent_dim: J, the size of z. For a ladder, the size of each group at its top. For tokens of
            anything but images, their number.
        latents: "single", "ladder" or "tokens". A part is a name, or an instance from its module.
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
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        precision.require_wide_policy(self.dtype_policy)
        self.seed = seed_or_random(seed)
        self.latents = resolve("latents", latents, Latents, LATENTS)
        chosen = likelihood, prior, posterior, objective, condition, encoder_body, decoder_body
        parts = Parts.from_arguments(latent_dim, *chosen, self.dtype_policy)
        # These four names, and their order, are part of the saved formats.
        self.prior = self.latents.prior(parts)
        self.encoder, self.decoder = self.latents.networks(parts)
        self._classifier: Classifier | None = None
        self.latent_dim = parts.latent_dim
        closed_form_kl = self.prior.diagonal_gaussian and self.encoder.posterior.diagonal_gaussian
        self.objective = parts.objective.settle(closed_form_kl)
        logged = self.objective.terms + ("bits_per_dim",) * self.likelihood.reports_bits
        self._engine = Engine(self, self.seed, logged, self._constants)
        self._engine.least_batch_size = self.likelihood.least_batch_size
        self._engine.stepper.gradient_filter = self.latents.gradient_filter(self)
        self._given_seed = seed and self.seed
        self._given_latent_dim = self.latent_dim
        self._ex_post = ExPost()

    # A step

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """One step of gradient descent on the loss. `fit` honours a subclass's override."""
        with tf.GradientTape() as tape:
            loss, terms = self._loss(data, training=True)
            scaled = self.optimizer.scale_loss(loss)
        self._engine.stepper.update(tape.gradient(scaled, self.trainable_weights), data)
        return self._engine.stepper.log(data, loss, terms)

    def _terms(self, x: tf.Tensor, y: Any, seed: tf.Tensor, step: tf.Tensor | None) -> Terms:
        """Each example's ELBO = E_q[log p(x|z)] - KL(q(z|x) || p(z)), its terms, and its loss."""
        training = step is not None
        batch = self._inference.observe(x, y, seed, training)
        prior = self._inference.prior_of_step(batch, seed, training)  # by default N(0, I)
        q = self.encoder.distribution(batch, training)  # by default a MultivariateNormalDiag
        log_prob = functools.partial(self.decoder.log_prob, batch, q, training=training)
        classic = self.objective.as_classic()
        if classic:
            z, _ = noise.draw(q, classic.num_samples, seed)  # q.mean() + q.stddev() * noise
            reconstruction = tf.reduce_mean(log_prob(z), 0)
            kl = tfd.kl_divergence(q, prior)
            terms = classic.weigh(reconstruction, kl, q, prior, step)  # loss = kl - reconstruction
        else:  # another estimator, such as IWAE, makes its own draws
            terms = self.objective(q, prior, log_prob, seed, step)
        return self._inference.conclude(terms, q, batch, seed, training)

    def _loss(self, data: Any, training: bool) -> tuple[tf.Tensor, Terms]:
        x, y, weight = keras.utils.unpack_x_y_sample_weight(data)
        terms = self._terms(x, y, *self._engine.progress.advance(training))
        terms["bits_per_dim"] = self.likelihood.bits_per_dim(terms["elbo"])
        return self._engine.stepper.mean_loss(terms["loss"], weight), terms

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        """The logs of one batch, with no update."""
        return self._engine.stepper.log(data, *self._loss(data, training=False))

    def call(self, x: tf.Tensor, condition: tf.Tensor | None = None) -> tf.Tensor:
        """The reconstruction of `x`."""
        return self._inference.reconstruct(x, condition)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        x = args[0] if args else kwargs.get("x")
        args, kwargs = self._adapter.facts.call_arguments(args, kwargs)
        return self._adapter.in_given_order(super().__call__(*args, **kwargs), x)

    def predict_step(self, data: Any) -> tf.Tensor:
        return self._inference.reconstruct(*keras.utils.unpack_x_y_sample_weight(data)[:2])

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
        source = self._adapter.source(np.zeros((1, self.latent_dim)), condition, self.latent_dim)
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
            RuntimeError: For tokens before `fit_prior`, unless the draw is `exact`.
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

    def encode(self, x: Any, *, condition: Any = None) -> np.ndarray:
        """The means of q(z|x), [N, latent_dim]. A flow gives the image of its Gaussian's mean."""
        return self._map("encode", x, condition)

    def decode(self, z: Any, *, condition: Any = None) -> np.ndarray:
        """The means of p(x|z), [N, ...], for z [N, latent_dim].

        Inside `tf.function` it gives a tensor, as do `encode` and `reconstruct`.
        """
        return self._map("decode", z, condition, self.latent_dim)

    def reconstruct(self, x: Any, *, condition: Any = None) -> np.ndarray:
        """`decode(encode(x))`. With a size factor, it is scaled to each row's own sum."""
        return self._adapter.in_given_order(self._map("reconstruct", x, condition), x)

    def edit(self, x: Any, *, to: Any, condition: Any = None) -> np.ndarray:
        """`x` as it would be under another condition: `decode(encode(x, condition), to)`.

        With `condition="attributes"`, those that `to` leaves out stay as they are.
        """
        return self._adapter.in_given_order(self._evaluator.edit(x, condition, to), x)

    def tokenize(self, x: Any, *, condition: Any = None) -> np.ndarray:
        """With `latents="tokens"`, the tokens: int32 [N, h, w] for images, and else [N, T]."""
        return self._map("tokenize", x, condition)

    def detokenize(self, tokens: Any, *, condition: Any = None) -> np.ndarray:
        """The means of p(x|tokens), [N, ...]. Each example's tokens may also come as one row."""
        return self.decode(latents_of(self._evaluator, tokens), condition=condition)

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

        The kind of latents decides the score. By default it is minus log p(x), from 32 fixed
        draws. Images, signals and counts with a size factor each have their own; see their pages.
        It is always finite, and huge for an overload, such as a reading of 9.9e37 or infinity.
        """
        source = self._adapter.source(x, condition, scoring=True)
        progress = "anomaly_score" if verbose else None
        return self._evaluator.score("anomaly_score", source, progress)

    def explain(self, x: Any, *, condition: Any = None) -> np.ndarray:
        """Where each example is strange, shaped like `x`. Higher is stranger."""
        source = self._adapter.source(x, condition, scoring=True)
        return self._adapter.in_given_order(self._evaluator.score("explain", source), x)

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
            format: "saved_model", or "litert" for one `.tflite` file at that path.
            batch_size: For LiteRT, a fixed number of rows, which its runtime for browsers needs.
        """
        formats.write(self._drawing().inference, folder, format, batch_size, self._is_chief)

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
            refuse(name, kwargs.get(name), "A VAE's loss comes from `objective` and `likelihood`.")
        with distribute.scope(self.distribute_strategy):
            optimizer = self.latents.optimizer() if optimizer is None else optimizer
            super().compile(optimizer, jit_compile=jit_compile != "auto" and jit_compile, **kwargs)
        compares = bool(kwargs.get("metrics") or kwargs.get("weighted_metrics"))
        self._engine.configure(steps_per_execution, jit_compile, compares)

    def adapt(self, x: Any, y: Any = None) -> None:
        """Builds the model and learns the data's location and scale, as the first `fit` does."""
        self._adapt(self._feed(self._adapter.wrap(x, y), same_units=False))
        self._ex_post.reset()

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

        Args:
            checkpoint: A folder for a checkpoint after each epoch. If it holds one, training goes
                on from there. See docs/long-runs.md.

        Raises:
            FloatingPointError: If the loss stops being finite. That epoch is undone.
        """
        refuse("class_weight", class_weight, _NO_CLASSES)
        if checkpoint is not None:
            files.require_writable(files.local(checkpoint) / "epoch")
            keep_dense_bodies(self.encoder, self.decoder, checkpoint)
        span = range(initial_epoch, whole_number("epochs", epochs, least=0))
        wrap = functools.partial(as_source, x, y, sample_weight, batch_size)
        source = source_for_run(wrap, self._adapter.facts, checkpoint)
        held_size = validation_batch_size or batch_size
        source, held = split(source, validation_split if validation_data is None else 0, held_size)
        if batch_size is None:
            self._engine.choose_batch_size(source, self.latents.batch_size, checkpoint)
        is_trained = self._engine.progress.steps > 0
        train = self._feed(source, steps_per_epoch, "steps_per_epoch", same_units=is_trained)
        self._meet(train, widen=len(span) > 0)
        self._inference.prepare(train, is_trained)
        if validation_data is not None:  # only now are the names of the columns known
            held = self._adapter.wrap_validation(validation_data, held_size)
        validation = self._feed(held, validation_steps, "validation_steps") if held else None
        reservoir = self._new_reservoir()
        plan = Plan(train, validation, span, shuffle, validation_freq, reservoir)
        pace = {"epochs": epochs, "steps": train.length, "validation_freq": validation_freq}
        callbacks = listed(self, callbacks, verbose, True, **pace)
        saved = None
        if checkpoint is not None:
            facts = self._adapter.facts
            saved = self._engine.checkpoints(checkpoint, plan, callbacks, self._run_parts(), facts)
        with self._ex_post.training(reservoir, lambda: self._engine.steps_taken):
            self._engine.fit(plan, callbacks, saved)
        return self.history

    def fit_prior(self, x: Any, y: Any = None, *, verbose: bool = True) -> None:
        """Fits p(z) to the codes of the training data, which raises the likelihood.

        The new prior is a mixture of Gaussians, whose size is chosen on held-out codes. For tokens
        it is an autoregressive network, whose progress `verbose` shows, and `sample` needs it.
        Every method and export uses it until the next `fit`, which goes back to `self.prior`. It
        encodes a sample of at most 50,000 rows. See docs/samples.md.

        Raises:
            ValueError: For a ladder, too few rows, or data on another scale than the model
                learned. The model then stays as it was.
        """
        evaluator = self._evaluator
        source = self._adapter.wrap(x, y)
        self._adapter.require_same_units(source)
        self._ex_post.set_prior(self.latents.fit_prior(evaluator, source, self.seed, verbose))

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
        self._engine.get_ready(self._evaluator.inference.likelihood.data_shape)
        feed = self._feed(self._adapter.wrap(x, y, sample_weight, batch_size), steps, "steps")
        logs = self._engine.evaluate(feed, listed(self, callbacks, verbose, steps=feed.length))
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
        source = self._adapter.wrap(x, y, sample_weight, MAX_INT32)
        feed = self._feed(source, same_units=self._engine.progress.steps > 0)
        self._meet(feed)
        self.reset_metrics()
        reservoir = self._ex_post.reservoir or self._new_reservoir()
        batches = feed.epoch() if reservoir is None else reservoir.watching(feed.epoch())
        with self._ex_post.training(
            reservoir, lambda: self._engine.steps_taken, is_whole_fit=False
        ):
            logs = self._engine.train(batches, 1, listed(self, None, 0))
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
        step = functools.partial(self._evaluator.run, self._predicted, jit=False)
        source = self._adapter.wrap(x, batch_size=batch_size)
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
        priors = self.prior, self._ex_post.prior
        inference = Inference(self.encoder, self.decoder, self.latents, *priors, sampled_kl)
        return with_classifier(inference, self._classifier)

    @property
    def _adapter(self) -> InputAdapter:
        return InputAdapter(self.likelihood, self.condition)

    @property
    def _evaluator(self) -> Evaluator:
        if tf.inside_function():
            raise RuntimeError(NOT_IN_GRAPH)
        if not self._has_seen_data:
            raise RuntimeError("The model has seen no data yet. Call `fit` first.")
        return Evaluator(self._inference, self._engine.mode, self._ex_post.traces)

    def _drawing(self) -> Evaluator:
        """The evaluator with the footprint. As a property, Keras's walks would set off its fit."""
        return self._ex_post.with_footprint(self._evaluator, self._engine.progress.steps, self.seed)

    def _new_reservoir(self) -> Reservoir | None:
        return Reservoir(self._adapter, self.seed) if has_footprint(self._inference) else None

    @property
    def _has_seen_data(self) -> bool:
        return self.built and self._engine.progress.has_seen_data

    @property
    def _is_chief(self) -> bool:
        return distribute.is_chief(self.distribute_strategy)

    @tf.autograph.experimental.do_not_convert
    def _map(self, method: str, x: Any, condition: Any, latents: int | None = None) -> Any:
        """A method of `Inference` over the rows of `x`. Inside `tf.function` it gives a tensor."""
        if not (tf.inside_function() and self.built):
            return self._evaluator.map(method, self._adapter.source(x, condition, latents))
        x = tf.convert_to_tensor(x if latents else self._adapter.facts.features_of(x))
        return getattr(self._inference, method)(x, self._adapter.traced_condition(condition, x))

    def _predicted(self, inference: Inference, data: Any) -> Any:
        return self.predict_step(data)

    def _constants(self) -> Hashable:
        return id(self.objective), *self.objective.constants().items(), self._inference.constants()

    def _feed(
        self,
        source: Source,
        steps: int | None = None,
        argument: str | None = None,
        same_units: bool = True,
    ) -> Feed:
        feed = self._adapter.feed(source, steps, argument, same_units=same_units)
        return distribute.share(self.distribute_strategy, feed)

    def _meet(self, feed: Feed, widen: bool = True) -> None:
        """Gets ready to train on `feed`, which may be the first data or show new features."""
        if not self._has_seen_data:
            self._adapt(feed)
        elif widen:
            survey.widen(feed, self.likelihood, self.distribute_strategy)
            self._adapter.remember(feed.source)
        self._engine.get_ready(self.likelihood.data_shape)

    def _adapt(self, feed: Feed) -> None:
        data, given = survey.summarise(feed, self.condition, self.distribute_strategy)
        with distribute.scope(self.distribute_strategy):
            if not self.built:
                assembly.plan(self._inference, data, given)
                self.build((None, *data.shape))
            assembly.adapt(self._inference, data, given)
            self._engine.progress.note_data()
        self._adapter.remember(feed.source)

    def _run_parts(self) -> dict[str, object]:
        """Without a seed, a checkpoint brings that of its first run."""
        sizes = {"seed": self._given_seed, "latent_dim": self.latent_dim}
        roles = {"encoder": self.encoder, "decoder": self.decoder, "classifier": self._classifier}
        return self._parts() | sizes | {"dtype": self.dtype_policy.name} | roles

    # Building and saving

    def build(self, input_shape: Any) -> None:
        if not self.built:
            self._classifier = Classifier.for_condition(self.condition, self.dtype_policy)
            assembly.build(self._inference, tuple(input_shape[1:]), self.seed)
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
            **self.latents.bodies(self.encoder, self.decoder),
        }

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": keras_file.FORMAT_VERSION,
            "name": self.name,
            "dtype": self.dtype_policy.name,
            "latent_dim": self._given_latent_dim,
            "seed": self.seed,
            **keras.saving.serialize_keras_object(self._parts()),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        files.check_version(config.pop("format_version"), keras_file.FORMAT_VERSION)
        config["dtype"] = precision.widened(config["dtype"])
        return cls(**keras.saving.deserialize_keras_object(config))

    def get_build_config(self) -> dict[str, Any] | None:
        sizes = {"least_batch_size": self._engine.least_batch_size}
        return keras_file.state_of(self._inference) | sizes if self.built else None

    def build_from_config(self, config: dict[str, Any]) -> None:
        self.likelihood.data_dtype = config["data_dtype"]
        self.build((None, *config["data_shape"]))
        keras_file.restore(self._inference, config)
        self._engine.least_batch_size = config.get("least_batch_size", Engine.least_batch_size)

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


def load(path: files.PathLike) -> VAE:
    """Like `keras.saving.load_model` in safe mode, but first checks that the file is whole."""
    keras_file.check(path)
    return keras.saving.load_model(path)
