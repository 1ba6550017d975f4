"""The base class of latents."""

import abc
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kvae.base.arguments import refuse
from kvae.base.files import PathLike
from kvae.base.parts import Settings
from kvae.core.assembly import Parts
from kvae.core.inference import Inference
from kvae.data.adapter import InputAdapter
from kvae.data.sources import Source
from kvae.evaluation.codes import fit_to_codes
from kvae.evaluation.evaluator import Evaluator
from kvae.networks import Decoder, Encoder
from kvae.objectives import ELBO
from kvae.priors import Prior
from kvae.scores import Score
from kvae.scores.defaults import score_for_data
from kvae.training.step import GradientFilter


class PriorJob(NamedTuple):
    """The arguments of `VAE.fit_prior`, and the model's seed."""

    x: Any
    y: Any
    max_steps: int | None
    checkpoint: PathLike | None
    verbose: bool
    seed: int

    def source(self, adapter: InputAdapter) -> Source:
        """The data, for a prior that takes the model's own condition and keeps no checkpoints."""
        refuse("checkpoint", self.checkpoint, "Only the prior of a grid takes long enough for one.")
        source = adapter.wrap(self.x, self.y)
        adapter.require_same_units(source)
        return source


class Latents(Settings, abc.ABC):
    """A kind of latents. It makes the two networks, and names the defaults that go with them."""

    code_prior = False  # whether `fit` leaves a mixture over the codes, for `sample` to draw from
    crop: int | None = None  # the side to which `fit` cuts larger pictures, if size is free

    @abc.abstractmethod
    def networks(self, parts: Parts) -> tuple[Encoder, Decoder]:
        """Makes the encoder and the decoder. `parts` has the arguments of the VAE, as objects."""

    def bodies(self, encoder: Encoder, decoder: Decoder) -> dict[str, keras.Layer]:
        """The VAE's arguments for its bodies, which a saved file hands to `networks` again."""
        named = {"encoder_body": encoder, "decoder_body": decoder}
        return {name: net.body for name, net in named.items() if net.photograph_body is None}

    # Defaults

    def prior(self, parts: Parts) -> Prior:
        """p(z) in training."""
        return parts.prior

    def fit_prior(self, run: Evaluator, job: PriorJob) -> Prior:
        """p(z) after `VAE.fit_prior`."""
        return fit_to_codes(run, job.source(run.adapter), job.seed).prior

    def elbo(self) -> ELBO:
        """What `objective="elbo"` stands for."""
        return ELBO()

    def optimizer(self) -> keras.Optimizer:
        """The default, for a model that is compiled without one."""
        return keras.optimizers.Adam(1e-3)

    def gradient_filter(self, model: keras.Layer) -> GradientFilter | None:
        """A function that the gradients pass through. It may add weights to `model`."""
        return None

    def batch_size(self, shape: tuple[int, ...]) -> int | None:
        """The default for examples of `shape`, if it should differ from the usual one."""
        return None

    def score_for(self, encoder: Encoder) -> Score:
        """The default for the data that `encoder` reads."""
        return score_for_data(encoder)

    def anomaly_score(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """That of a model without a `score`. It takes the arguments of `Score.anomaly_score`."""
        return self.score_for(model.encoder).anomaly_score(model, x, y)

    def explain(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """Likewise for `Score.explain`."""
        return self.score_for(model.encoder).explain(model, x, y)
