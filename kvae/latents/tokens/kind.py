"""Tokens as a kind of latents, and the way from tokens back to data."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from kvae.base.arguments import whole_number
from kvae.base.parts import register
from kvae.core import signals
from kvae.core.assembly import Parts
from kvae.data.sources import Source
from kvae.evaluation.evaluator import Evaluator
from kvae.latents.base import Latents, ready_bodies
from kvae.latents.optimizer import AveragingAdam
from kvae.latents.tokens import prior
from kvae.latents.tokens.networks import PatchDecoder, PatchEncoder, TokenEncoder
from kvae.likelihoods import Columns
from kvae.networks import Decoder, Encoder
from kvae.objectives import IWAE, MMD, TotalCorrelation
from kvae.posteriors import NormalPosterior
from kvae.priors import NormalPrior, Prior
from kvae.priors.tokens import UniformTokens

MAX_CODES = 2**14
FILTERS = 32
DEPTH = 2


@register
class Tokens(Latents):
    """Discrete latents, by finite scalar quantisation (Mentzer et al. 2023).

    An image has a token for each patch, and any other example has `latent_dim` tokens.

    Args:
        levels: A token is one latent for each entry, rounded to that many levels. So their product
            is the number of different tokens.
        patch: The side of a patch, in pixels.
    """

    def __init__(self, levels: Sequence[int] = (5, 5, 5), patch: int = 4) -> None:
        if np.ndim(levels) != 1 or not len(levels):
            raise TypeError(f"`levels` must be like (5, 5, 5). Received: levels={levels!r}")
        self.levels = tuple(whole_number("levels", count, least=2) for count in levels)
        if math.prod(self.levels) > MAX_CODES:
            raise ValueError(
                f"The product of `levels` may be {MAX_CODES:,} at most. Received: levels={levels}"
            )
        self.patch = whole_number("patch", patch, least=2, most=64)

    def prior(self, parts: Parts) -> Prior:
        if type(parts.prior) not in (NormalPrior, UniformTokens):
            raise ValueError(
                "Tokens bring their own prior. Leave out `prior`, and call `fit_prior`."
            )
        return UniformTokens(self.levels)

    def networks(self, parts: Parts) -> tuple[Encoder, Decoder]:
        if type(parts.posterior) is not NormalPosterior:
            raise ValueError("The posterior of tokens is a point. Leave out `posterior`.")
        if isinstance(parts.objective, IWAE | MMD | TotalCorrelation):
            raise ValueError(
                f"{type(parts.objective).__name__} needs latents that are drawn at random, which "
                "tokens are not. Leave out `objective`."
            )
        first, last = ready_bodies(parts)
        given = parts.encoder_body is not None or parts.decoder_body is not None
        if not (given or isinstance(parts.likelihood, Columns)):
            first = PatchEncoder(self.patch, FILTERS, DEPTH, dtype=parts.policy)
            last = PatchDecoder(self.patch, len(self.levels), FILTERS, DEPTH, dtype=parts.policy)
        shared = parts.likelihood, parts.condition
        return TokenEncoder(first, *shared, self.levels, parts.latent_dim), Decoder(last, *shared)

    def optimizer(self) -> keras.Optimizer:
        return AveragingAdam(4e-3)

    def batch_size(self, shape: tuple[int, ...]) -> int | None:
        return 16

    def score_draws(self, encoder: Encoder) -> int:
        return signals.DRAWS if encoder.data_kind == "signal" else 1

    def fit_prior(self, run: Evaluator, source: Source, seed: int, verbose: bool) -> Prior:
        return prior.fit(run, source, seed, verbose)


def latents_of(run: Evaluator, tokens: Any) -> np.ndarray:
    """[N, J], once `tokens` are seen to be the model's."""
    codebook = run.inference.codebook
    tokens = np.asarray(tokens)
    if tokens.shape[1:] not in (codebook.grid, (codebook.count,)):
        raise ValueError(
            f"Expected a batch of tokens of shape {codebook.grid}. Received: shape "
            f"{tokens.shape}. Use tokens[None] for one example."
        )
    if tokens.dtype.kind not in "iu":
        raise TypeError(f"Tokens must be integers. Received: {tokens.dtype}")
    bad = (tokens < 0) | (tokens >= codebook.size)
    if bad.any():
        raise ValueError(f"Tokens run from 0 to {codebook.size - 1}. Received: {tokens[bad][0]}")
    return codebook.latents(tokens.astype("int32")).numpy()
