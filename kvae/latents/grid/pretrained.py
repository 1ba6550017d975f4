"""The autoencoder of latent diffusion, as a grid. docs/grid.md has the guide."""

import json
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import heap
from kvae.base.parts import register
from kvae.base.summary import Summary
from kvae.core.assembly import Parts
from kvae.latents.grid.kind import Grid, Networks
from kvae.latents.grid.networks import GridDecoder, GridEncoder
from kvae.latents.optimizer import AveragingAdam
from kvae.likelihoods import Gaussian
from kvae.likelihoods.base import Params
from kvae.networks import Decoder, Encoder
from kvae.objectives import ELBO
from kvae.pretrained.autoencoder_kl.bodies import AutoencoderKLDown, AutoencoderKLUp
from kvae.pretrained.autoencoder_kl.config import Config

WHITE = 255.0
MAX_OF_OTHER_UNITS = 3.0  # that of pictures from 0 to 1, from -1 to 1, or standardised
LOG_VARIANCE_RANGE = -30.0, 20.0
FIRST_ERROR = 15.0  # levels of 255: the 24.5 dB that Stable Diffusion's model card gives
CROP = 128
LEARNING_RATE = 1e-4  # docs/grid.md has the ablation


@register
class AutoencoderKL(Grid):
    """The latents of `kvae.from_pretrained`.

    Args:
        settings: The text of diffusers' `config.json`.
        crop: `fit` cuts a larger picture to so many pixels a side.
    """

    def __init__(self, settings: str, crop: int = CROP) -> None:
        heap.start_with_a_pool()
        self.settings = settings
        super().__init__(self.sizes.latent_channels, self.sizes.patch, crop)

    @property
    def sizes(self) -> Config:
        return Config.from_json(json.loads(self.settings))

    @property
    def scaling_factor(self) -> float | None:
        """Diffusion models take (z - shift_factor) * scaling_factor. None if no file tells it."""
        return self._setting("scaling_factor")

    @property
    def shift_factor(self) -> float | None:
        """Zero where the config has none, and None if the `scaling_factor` is unknown too."""
        return None if self.scaling_factor is None else self._setting("shift_factor") or 0.0

    @property
    def latents_mean(self) -> list[float] | None:
        """What a few models take from each channel before they scale it."""
        return self._setting("latents_mean")

    @property
    def latents_std(self) -> list[float] | None:
        """What those then divide each channel by."""
        return self._setting("latents_std")

    def _setting(self, name: str) -> Any:
        return json.loads(self.settings).get(name)

    def networks(self, parts: Parts) -> Networks:
        down = AutoencoderKLDown(self.sizes)
        up = AutoencoderKLUp(self.sizes)
        encoder = MomentsEncoder(down, parts.likelihood, self.channels, self.patch)
        return encoder, PixelsDecoder(up, parts.likelihood, self.patch)

    def bodies(self, encoder: Encoder, decoder: Decoder) -> dict[str, keras.Layer]:
        return {}

    def elbo(self) -> ELBO:
        return ELBO()

    def optimizer(self) -> keras.Optimizer:
        return AveragingAdam(LEARNING_RATE)

    def get_config(self) -> dict[str, Any]:
        return {"settings": self.settings, "crop": self.crop}


@register
class FixedRange(Gaussian):
    """A Gaussian for pixels from 0 to 255, which the networks see as -1 to 1 whatever the data."""

    def __init__(self, min_scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(min_scale, **kwargs)

    def build(self, input_shape: Any, data_dtype: str = "float32") -> None:
        super().build(input_shape, data_dtype)
        middle = np.full(self.size, WHITE / 2)
        self.location.assign(middle)
        self.unit.assign(middle)
        self.floor.assign(self.min_scale / middle)
        self.mean_bounds.assign(np.outer([0, 2], middle))

    def adapt(self, summary: Summary) -> None:
        """The weights were trained for these units."""

    def has_bounds(self) -> bool:
        """None that data could widen."""
        return False

    def check(self, x: np.ndarray) -> None:
        if x.dtype == np.uint8 or not np.isfinite(x).any():
            return
        low = float(np.nanmin(x))
        high = float(np.nanmax(x))
        is_faint = max(high, -low) < MAX_OF_OTHER_UNITS and bool(np.nansum(x % 1) or low < 0)
        if is_faint or low < -WHITE / 2 or high > 1.5 * WHITE:  # which leaves room for noise
            raise ValueError(
                f"This model takes pixels from 0 to 255. Received: values from {low:.4g} to "
                f"{high:.4g}. Scale them so that black is 0 and white is 255."
            )


@register
class MomentsEncoder(GridEncoder):
    """Its body gives the means and the log-variances themselves, so it has no heads."""

    def _build_top(self, hidden: tuple[int, ...]) -> None:
        self.heads = []

    def gaussian_from(self, hidden: tf.Tensor) -> tfd.MultivariateNormalDiag:
        mean = hidden[..., : self.latent_dim]
        log_variance = tf.clip_by_value(hidden[..., self.latent_dim :], *LOG_VARIANCE_RANGE)
        return tfd.MultivariateNormalDiag(mean, tf.exp(log_variance / 2))


@register
class PixelsDecoder(GridDecoder):
    """Its body gives the means themselves. All pixels share one scale for each colour."""

    body: AutoencoderKLUp

    def _build_top(self) -> None:
        self.heads = []
        before_softplus = math.log(math.expm1(2 * FIRST_ERROR / WHITE))
        start = keras.initializers.Constant(before_softplus)
        self.scale = self.add_weight((self.width,), start, name="scale")

    def _params_from(self, hidden: tf.Tensor) -> Params:
        return {"loc": hidden, "scale": tf.zeros_like(hidden) + self.scale.value}

    @property
    def bytes_per_pixel(self) -> int:
        """A block's input and its first result at the full size, and a half more for the rest."""
        return 12 * self.body.sizes.block_out_channels[0]
