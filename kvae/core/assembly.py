"""A VAE's parts, and sizing them to its data."""

import contextlib
import random
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np

from kvae import conditions, likelihoods, objectives, posteriors, priors
from kvae.base.arguments import whole_number
from kvae.base.batch import CHANNELS_LAST
from kvae.base.callers import user_level
from kvae.base.parts import resolve
from kvae.base.shapes import MIN_SIDE, is_photograph, looks_channels_first
from kvae.base.summary import Summary
from kvae.core.inference import CHUNK_VALUES, Inference


class Parts(NamedTuple):
    """A VAE's arguments."""

    latent_dim: int
    likelihood: likelihoods.Likelihood
    prior: priors.Prior
    posterior: posteriors.Posterior
    objective: objectives.Objective
    condition: conditions.Condition | None
    encoder_body: keras.Layer | str | None
    decoder_body: keras.Layer | str | None
    policy: keras.DTypePolicy

    def check(self) -> None:
        """Refuses parts that cannot go together."""
        for part in self.prior, self.posterior:
            if self.latent_dim < part.min_latents:
                raise ValueError(
                    f"{type(part).__name__} needs at least {part.min_latents} latents. Received: "
                    f"latent_dim={self.latent_dim}. Raise it, or choose another part."
                )


def resolve_parts(
    latent_dim: int,
    likelihood: likelihoods.Likelihood | str,
    prior: priors.Prior | str,
    posterior: posteriors.Posterior | str,
    objective: objectives.Objective | str,
    condition: conditions.Condition | str | None,
    encoder_body: keras.Layer | str | None,
    decoder_body: keras.Layer | str | None,
    policy: keras.DTypePolicy,
) -> Parts:
    """Turns names into parts. The bodies are left to whoever makes the networks."""
    if condition is not None:
        condition = resolve("condition", condition, conditions.Condition, conditions.NAMED)
    parts = Parts(
        whole_number("latent_dim", latent_dim, most=2**16),
        resolve("likelihood", likelihood, likelihoods.Likelihood, likelihoods.NAMED),
        resolve("prior", prior, priors.Prior, priors.NAMED),
        resolve("posterior", posterior, posteriors.Posterior, posteriors.NAMED),
        resolve("objective", objective, objectives.Objective, objectives.NAMED),
        condition,
        encoder_body,
        decoder_body,
        policy,
    )
    parts.check()
    return parts


def plan(inference: Inference, data: Summary, conditions: Summary) -> None:
    """Settles whatever decides the shapes of the weights, before they exist."""
    _check_channels(inference, data.example_shape)
    inference.likelihood.data_dtype = data.dtype
    inference.likelihood.plan(data)
    if inference.decoder.condition is not None:
        inference.decoder.condition.plan(conditions)


def _check_channels(inference: Inference, shape: tuple[int, ...]) -> None:
    """Channels that come first defeat a convolution. Dense bodies only score and explain worse."""
    axes = inference.encoder.axes
    if not looks_channels_first(shape) or axes == len(shape):  # as for a grey image with axes=2
        return
    kind = "signals" if len(shape) == 2 else "images"
    message = f"Examples of shape {shape} look like {kind} with their channels first. "
    message += f"Transpose them: {CHANNELS_LAST}"
    if len(shape) == 2:
        message += " If they are grey images, add their channel with x[..., None]."
    convolves = inference.encoder.convolves or inference.decoder.convolves
    may_be_meant = axes == 1 and shape[0] >= MIN_SIDE  # a short signal of many channels
    if convolves and not may_be_meant:
        raise ValueError(message)
    warnings.warn(message, stacklevel=user_level())


def build(inference: Inference, shape: tuple[int, ...]) -> None:
    """Makes the weights, for examples of `shape`. Call it inside `seeded`."""
    likelihood = inference.likelihood
    condition = inference.decoder.condition
    for part in (likelihood, condition):
        if part is not None and part.needs_data():
            raise ValueError(
                f"{type(part).__name__} takes a size from the data. Call `fit` or `adapt` "
                "first, or give that size to its constructor."
            )
    inference.encoder.settle_body(shape)
    inference.decoder.settle_body(shape)
    likelihood.build((None, *shape), likelihood.data_dtype)
    if condition is not None:
        # A loud batch of cells would blur their kinds, and their decoder heeds it anyway.
        condition.is_amplified = not likelihood.size_factor
        condition.build((None, *shape))
    inference.encoder.build((None, *shape))
    convolves_a_vector = inference.encoder.gives_a_vector and inference.decoder.convolves
    likelihood.of_photographs = convolves_a_vector and is_photograph(shape)
    inference.decoder.build((None, inference.latent_dim))
    inference.built_prior.build(inference.latent_dim, (None, inference.encoder.input_size))


def check_bodies(inference: Inference) -> None:
    """Refuses bodies that cannot read what they are given. A saved model opens regardless."""
    inference.encoder.check_body()
    inference.decoder.check_body()


def adapt(inference: Inference, data: Summary, conditions: Summary) -> None:
    """Sets the weights that are read off the data."""
    encoder = inference.encoder
    adapt_likelihood(inference.likelihood, data)
    if encoder.condition is not None:
        encoder.condition.adapt(conditions)
    few = slice(max(1, CHUNK_VALUES // encoder.input_size))
    examples = encoder.batch(data.sample[few].reshape(-1, *data.shape), conditions.sample[few])
    inference.built_prior.adapt(encoder.body_inputs(examples))


def adapt_likelihood(likelihood: likelihoods.Likelihood, data: Summary) -> None:
    if data.dtype == "float64" != likelihood.data_dtype:
        raise ValueError(
            "This data needs float64, and the model was built for float32 before it saw it. "
            "Make a new model, and call `fit` or `adapt` on it first."
        )
    likelihood.unseen = tuple(np.flatnonzero(data.unseen).tolist())
    likelihood.adapt(data)
    unseen = likelihood.unseen
    if unseen:
        warnings.warn(
            f"{len(unseen)} of the features are NaN in every row, the first at position "
            f"{tuple(map(int, np.unravel_index(unseen[0], data.shape)))}. The model passes "
            "over them, and gives NaN for them, until a `fit` shows it their values.",
            stacklevel=user_level(),
        )


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the layers made inside it: Keras takes their seeds from Python's generator."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
