"""Tokens as a kind of latents."""

import math
from collections.abc import Sequence

import keras
import numpy as np

from kvae.base.arguments import whole_number
from kvae.base.parts import register
from kvae.core.assembly import Parts
from kvae.evaluation.evaluator import Evaluator
from kvae.latents.base import Latents, PriorJob
from kvae.latents.optimizer import AveragingAdam
from kvae.latents.single import resolve_bodies
from kvae.latents.tokens import prior
from kvae.latents.tokens.networks import PatchDecoder, PatchEncoder, TokenEncoder
from kvae.likelihoods import Columns
from kvae.networks import Decoder, Encoder
from kvae.objectives import IWAE, MMD, TotalCorrelation
from kvae.posteriors import NormalPosterior
from kvae.priors import NormalPrior, Prior
from kvae.priors.tokens import UniformTokens
from kvae.scores import Score
from kvae.scores.defaults import score_for_data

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
        encoder_body, decoder_body = resolve_bodies(parts)
        is_given = parts.encoder_body is not None or parts.decoder_body is not None
        if not (is_given or isinstance(parts.likelihood, Columns)):
            channels = len(self.levels)
            encoder_body = PatchEncoder(self.patch, FILTERS, DEPTH, dtype=parts.policy)
            decoder_body = PatchDecoder(self.patch, channels, FILTERS, DEPTH, dtype=parts.policy)
        shared = parts.likelihood, parts.condition
        encoder = TokenEncoder(encoder_body, *shared, self.levels, parts.latent_dim)
        return encoder, Decoder(decoder_body, *shared)

    def optimizer(self) -> keras.Optimizer:
        return AveragingAdam(4e-3)

    def batch_size(self, shape: tuple[int, ...]) -> int | None:
        return 16

    def score_for(self, encoder: Encoder) -> Score:
        """The posterior is a point, so one draw says all."""
        return score_for_data(encoder, draws=1)

    def fit_prior(self, run: Evaluator, job: PriorJob) -> Prior:
        return prior.fit(run, job)
