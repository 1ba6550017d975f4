"""A ladder of latents: its networks, its way of training, and its score."""

import math
from typing import cast

import keras
import tensorflow as tf

from kvae.base.arguments import whole_number
from kvae.base.hierarchical import AncestralSample
from kvae.base.parts import register
from kvae.base.shapes import has_grid
from kvae.core import anomalies, signals, specks
from kvae.core.assembly import Parts
from kvae.core.inference import Inference
from kvae.latents.base import Latents
from kvae.latents.bodies import BottomUp, TopDown
from kvae.latents.levels import Level
from kvae.latents.networks import LadderDecoder, LadderEncoder
from kvae.latents.optimizer import AveragingAdam, SpikeGuard
from kvae.latents.typicality import profile
from kvae.networks import Decoder, Encoder
from kvae.objectives import TotalCorrelation
from kvae.posteriors import NormalPosterior
from kvae.priors import NormalPrior

BATCH_PIXELS = 2**14
MISFIT = 32.0  # the weight of a squared error in standard units, beside nats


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

    def score_draws(self, encoder: Encoder) -> int:
        """The sums over an image's latents are so long that one draw is steady."""
        return 1 if _levels(encoder)[1:] else anomalies.DRAWS

    def anomaly_score(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """For an image, how unusual the costs at its levels are."""
        levels = _levels(model.encoder)
        if len(levels) == 1:
            return super().anomaly_score(model, x, y)
        y = model.likeliest(x, y)
        if model.encoder.data_kind == "image":
            x = specks.without_speck(model.given_labels, x, y)
        joint, z, _ = anomalies.fixed_draws(model.given_labels, x, y, 1)
        costs = profile(joint.q.drawn, levels, joint.log_likelihood(z)[0], joint.batch.mask)
        return cast(LadderEncoder, model.encoder).typicality.distance(costs)

    def explain(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """For an image, adds what its latents cost, and the squared error of its reconstruction."""
        levels = _levels(model.encoder)
        if len(levels) == 1:
            return super().explain(model, x, y)
        joint, z, _ = anomalies.fixed_draws(model, x, y, 1)
        likelihood = model.likelihood
        shape = likelihood.data_shape
        mask = joint.batch.mask
        image = anomalies.per_pixel(anomalies.excess_cost(joint, z), shape)
        image = tf.nn.relu(image + _of_latents(joint.q.drawn, levels) / math.prod(shape[2:]))
        # The model forgives a sharp edge by widening its scale, so the plain error counts too.
        centre = likelihood.standardise(likelihood.mean(joint.params(joint.q.loc)))
        errors = tf.where(mask, tf.square(centre - likelihood.standardise(joint.batch.x)), 0.0)
        image += MISFIT * anomalies.per_pixel(errors, shape)
        if model.encoder.data_kind == "signal":
            values = tf.reshape(image, [-1, likelihood.size])
            return tf.reshape(signals.smoothed(values, mask, shape[0]), [-1, *shape])
        return anomalies.blurred_map(image, mask, shape)


def _levels(encoder: Encoder) -> list[Level]:
    return cast(LadderEncoder, encoder).levels


def _of_latents(draw: AncestralSample, levels: list[Level]) -> tf.Tensor:
    """[B, H, W, 1]: the latents' excess cost, shared among the pixels that each one paints."""
    excess = 0.5 * (tf.square(draw.loc[0]) + tf.square(draw.scale[0]) - 1)
    parts = tf.split(excess, [level.groups * level.group_size for level in levels], -1)
    rows, columns, _ = levels[-1].image
    total = 0.0
    for depth, (level, part) in enumerate(zip(levels[:0:-1], parts[:0:-1], strict=True), 1):
        grid = tf.reshape(part, [-1, level.groups, *level.grid, level.latents])
        grid = tf.reduce_sum(grid, [1, 4])[..., None] / 4**depth
        larger = tf.image.resize(grid, [2**depth * side for side in level.grid], "nearest")
        total += larger[:, :rows, :columns]
    return total
