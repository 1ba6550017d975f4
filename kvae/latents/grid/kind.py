"""A grid as a kind of latents."""

import json
import math
from typing import Any, TypeAlias, cast

import keras

from kvae.base.arguments import whole_number
from kvae.base.parts import register
from kvae.core.assembly import Parts
from kvae.evaluation.evaluator import Evaluator
from kvae.latents.base import Latents, PriorJob
from kvae.latents.grid.bodies import GridDown, GridUp
from kvae.latents.grid.flow import fitting
from kvae.latents.grid.networks import GridDecoder, GridEncoder
from kvae.latents.optimizer import AveragingAdam, SpikeGuard
from kvae.likelihoods import Columns
from kvae.networks import Decoder, Encoder
from kvae.objectives import ELBO, MMD, TotalCorrelation
from kvae.posteriors import NormalPosterior
from kvae.priors import NormalPrior, Prior
from kvae.scores import Score
from kvae.scores.surprisal import Surprisal

BATCH_PIXELS = 2**14
MAX_BATCH = 32
KL_WARMUP_STEPS = 2000
Networks: TypeAlias = tuple[Encoder, Decoder]


@register
class PriorAtEachPlace(NormalPrior):
    """N(0, I) for each place of a grid by itself.

    Args:
        next_condition: The config, as JSON, of the condition that `fit_prior` is to take.
    """

    placeholder = (
        "Call `fit_prior(photos)` first. Until then a grid draws each place by itself, which gives "
        "a patchwork and no picture. Pass exact=True for such draws."
    )

    def __init__(self, next_condition: str = "null", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.next_condition = next_condition

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"next_condition": self.next_condition}


@register
class Grid(Latents):
    """Latents [h, w, channels], for pictures of any size. See docs/grid.md.

    Args:
        channels: The latents at each place. It takes the place of `latent_dim`.
        patch: The pixels along each side of a place: a power of two.
        crop: `fit` cuts a larger picture to so many pixels a side, at a new spot each time.
    """

    def __init__(self, channels: int = 16, patch: int = 8, crop: int = 64) -> None:
        self.channels = whole_number("channels", channels, most=1024)
        self.patch = whole_number("patch", patch, most=64)
        if self.patch.bit_count() != 1:
            raise ValueError(f"`patch` must be a power of two. Received: patch={patch}")
        self.crop: int = whole_number("crop", crop, least=self.patch)

    @property
    def scaling_factor(self) -> float | None:
        """What a diffusion model multiplies the latents by. `encode` and `decode` never do."""
        return 1.0

    def prior(self, parts: Parts) -> Prior:
        _refuse_other_parts(parts)
        if isinstance(parts.prior, PriorAtEachPlace) and parts.condition is None:
            return PriorAtEachPlace(parts.prior.next_condition)
        return PriorAtEachPlace(json.dumps(keras.saving.serialize_keras_object(parts.condition)))

    def networks(self, parts: Parts) -> Networks:
        down = parts.encoder_body or GridDown(self.patch, dtype=parts.policy)
        up = parts.decoder_body or GridUp(self.patch, dtype=parts.policy)
        if not (isinstance(down, keras.Layer) and isinstance(up, keras.Layer)):
            raise ValueError(
                "A grid's bodies take pictures of any size, which 'mlp' and 'conv' do not. Leave "
                "them out, or pass Keras models that only convolve."
            )
        encoder = GridEncoder(down, parts.likelihood, self.channels, self.patch)
        return encoder, GridDecoder(up, parts.likelihood, self.patch)

    def fit_prior(self, run: Evaluator, job: PriorJob) -> Prior:
        config = json.loads(cast(PriorAtEachPlace, run.inference.built_prior).next_condition)
        return fitting.fit(run, job, keras.saving.deserialize_keras_object(config))

    def elbo(self) -> ELBO:
        """The KL comes in slowly. At once, it would shut channels before they are of any use."""
        return ELBO(warmup_steps=KL_WARMUP_STEPS)

    def optimizer(self) -> keras.Optimizer:
        return AveragingAdam(2e-3)

    def gradient_filter(self, model: keras.Layer) -> SpikeGuard:
        return SpikeGuard(model)

    def batch_size(self, shape: tuple[int, ...]) -> int:
        """Each patch is an example to a convolution, so a few pictures are plenty."""
        pixels = math.prod(min(side, self.crop) for side in shape[:2])
        return min(max(BATCH_PIXELS // pixels, 1), MAX_BATCH)

    def score_for(self, encoder: Encoder) -> Score:
        """With so many latents, one draw has nearly all the weight of any number."""
        return Surprisal(draws=1)


def _refuse_other_parts(parts: Parts) -> None:
    is_usual = {
        "prior": type(parts.prior) in (NormalPrior, PriorAtEachPlace),
        "posterior": type(parts.posterior) is NormalPosterior,
        "objective": not isinstance(parts.objective, MMD | TotalCorrelation),
        "likelihood": not (isinstance(parts.likelihood, Columns) or parts.likelihood.size_factor),
    }
    unusual = [name for name, is_fine in is_usual.items() if not is_fine]
    if unusual:
        raise ValueError(
            f"This `{unusual[0]}` needs examples and latents of one size, and a grid's may have "
            "any. Leave it out, or use latents='single'."
        )
