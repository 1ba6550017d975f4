"""A ladder of latents: its networks and its defaults."""

import math
from typing import cast

import keras

from kvae.base.arguments import whole_number
from kvae.base.parts import register
from kvae.base.shapes import has_grid
from kvae.core.assembly import Parts
from kvae.latents.base import Latents
from kvae.latents.ladder.bodies import BottomUp, TopDown
from kvae.latents.ladder.networks import LadderDecoder, LadderEncoder
from kvae.latents.optimizer import AveragingAdam, SpikeGuard
from kvae.networks import Decoder, Encoder
from kvae.objectives import TotalCorrelation
from kvae.posteriors import NormalPosterior
from kvae.priors import NormalPrior
from kvae.scores import Score
from kvae.scores.typicality import Atypicality

BATCH_PIXELS = 2**14


@register
class Ladder(Latents):
    """Groups of latents at each resolution of an image, each given the groups above it.

    The groups at the top have `latent_dim` latents each, and describe the whole example. A plain
    vector has only those, and twice as many of them.

    Args:
        width: The channels at the finest level. Coarser levels have up to four times as many.
        groups: The number of groups of latents at each level.
    """

    def __init__(self, width: int = 32, groups: int = 2) -> None:
        self.width = whole_number("width", width, most=1024)
        self.groups = whole_number("groups", groups, most=32)

    def networks(self, parts: Parts) -> tuple[Encoder, Decoder]:
        usual = {
            "prior": type(parts.prior) is NormalPrior,
            "posterior": type(parts.posterior) is NormalPosterior,
            "encoder_body": parts.encoder_body is None,
            "decoder_body": parts.decoder_body is None,
        }
        unusual = [name for name, fine in usual.items() if not fine]
        if unusual:
            raise ValueError(
                f"A ladder brings its own prior, posterior and networks. Leave out `{unusual[0]}`, "
                "and size it with kvae.latents.Ladder(width=..., groups=...)."
            )
        if isinstance(parts.objective, TotalCorrelation):
            raise ValueError(
                "A ladder's latents depend on each other by design, so it takes no objective='tc'. "
                "Use latents='single'."
            )
        sizes = {"width": self.width, "groups": self.groups, "top_latents": parts.latent_dim}
        down = TopDown(dtype=parts.policy)
        up = BottomUp(dtype=parts.policy)
        decoder = LadderDecoder(down, parts.likelihood, parts.condition, sizes)
        return LadderEncoder(up, decoder), decoder

    def bodies(self, encoder: Encoder, decoder: Decoder) -> dict[str, keras.Layer]:
        return {}

    def optimizer(self) -> keras.Optimizer:
        return AveragingAdam()

    def gradient_filter(self, model: keras.Layer) -> SpikeGuard:
        return SpikeGuard(model)

    def batch_size(self, shape: tuple[int, ...]) -> int | None:
        """Each patch of an image is an example to a convolution, so a few images are plenty."""
        images = min(max(BATCH_PIXELS // math.prod(shape[:2]), 4), 32)
        return images if has_grid(shape) else None

    def score_for(self, encoder: Encoder) -> Score:
        """A plain vector has one level, and so no profile."""
        ladder = cast(LadderEncoder, encoder)
        if len(ladder.levels) == 1:
            return super().score_for(encoder)
        return Atypicality(ladder.levels, ladder.typicality)
