"""The score of a ladder: how usual an example's cost is at each level. See docs/images.md."""

import math
from collections.abc import Sequence
from typing import Protocol

import tensorflow as tf

from kvae.base.hierarchical import AncestralSample
from kvae.base.parts import Part
from kvae.core.inference import Inference
from kvae.scores import maps
from kvae.scores.base import Score
from kvae.scores.draws import excess_cost, fixed_draws
from kvae.scores.specks import without_speck

# The statistics remember so many rows, or that share of all rows so far if it is fewer.
MEMORY = 4096
RECENT_SHARE = 1 / 16
MIN_VARIANCE = 1e-3
ERROR_WEIGHT = 32.0  # of a squared error in standard units, beside nats


class Level(Protocol):
    """`groups` groups of latents on a `grid`, with `latents` at each place."""

    @property
    def grid(self) -> tuple[int, int]: ...
    @property
    def groups(self) -> int: ...
    @property
    def latents(self) -> int: ...


def profile(
    walk: AncestralSample, levels: Sequence[Level], log_likelihood: tf.Tensor, mask: tf.Tensor
) -> tf.Tensor:
    """[B, levels + 1]: the log of each level's KL, and log p(x|z) for one value.

    An image with gaps is taken to go on as it is where it is seen.
    """
    seen = tf.maximum(tf.reduce_sum(tf.cast(mask, tf.float32), -1), 1)
    each = 0.5 * (tf.square(walk.loc) + tf.square(walk.scale) - 1) - tf.math.log(walk.scale)
    parts = _by_level(tf.reduce_mean(each, 0), levels)
    kls = [tf.reduce_sum(part, -1) * (mask.shape[-1] / seen) for part in parts]
    log_kls = [tf.math.log(1 + kl) for kl in kls]
    return tf.stack([*log_kls, log_likelihood / seen], -1)


class Typicality(Part):
    """The mean and covariance of the latest training rows' profiles, of `size` numbers each.

    They are kept up in each step, so a model that is saved in mid-run has them too.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.rows = self._statistic("rows", 1, 0, "float64")
        self.moments = self._statistic("moments", (size + 1) ** 2, 0, "float64")
        self.mean = self._statistic("mean", size, 0)
        self.precision = self._statistic("precision", size**2, 0)
        self.built = True

    def note(self, profiles: tf.Tensor) -> None:
        """Adds `profiles` [B, size] to the statistics. Those that are not finite are left out."""
        size = profiles.shape[-1]
        profiles = tf.cast(tf.stop_gradient(profiles), tf.float64)
        padded = tf.pad(profiles, [[0, 0], [1, 0]], constant_values=1)  # which counts the rows
        is_finite = tf.math.is_finite(tf.reduce_sum(padded, -1, keepdims=True))
        padded = tf.where(is_finite, padded, 0)
        sums = tf.reshape(tf.matmul(padded, padded, transpose_a=True), [-1])
        if tf.distribute.has_strategy():
            sums = tf.distribute.get_replica_context().all_reduce("sum", sums)
        rows = self.rows + sums[0]
        kept = tf.exp(-sums[0] / tf.clip_by_value(RECENT_SHARE * rows, 64, MEMORY))
        moments = kept * self.moments + sums
        self.rows.assign(rows)
        self.moments.assign(moments)

        moments = tf.reshape(tf.math.divide_no_nan(moments, moments[0]), [size + 1, size + 1])
        mean = moments[0, 1:]
        covariance = moments[1:, 1:] - mean * mean[:, None]
        precision = tf.linalg.inv(covariance + MIN_VARIANCE * tf.eye(size, dtype=tf.float64))
        self.mean.assign(tf.cast(mean, tf.float32))
        self.precision.assign(tf.cast(tf.reshape(precision, [-1]), tf.float32))

    def distance(self, profiles: tf.Tensor) -> tf.Tensor:
        """Half the squared Mahalanobis distance, [B]: the nats beyond the most usual profile."""
        away = profiles - self.mean
        precision = tf.reshape(self.precision, [profiles.shape[-1], -1])
        return tf.reduce_sum(away * tf.matmul(away, precision), -1) / 2


class Atypicality(Score):
    """How far an example's profile lies from the `usual` ones.

    The sums over its latents are so long that one draw is steady.
    """

    def __init__(self, levels: Sequence[Level], usual: Typicality) -> None:
        self.levels = levels
        self.usual = usual

    def anomaly_score(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        if model.encoder.data_kind == "image":
            x = without_speck(model, x, y)
        joint, z, _ = fixed_draws(model, x, y, 1)
        log_likelihood = joint.log_likelihood(z)[0]
        costs = profile(joint.q.drawn, self.levels, log_likelihood, joint.batch.mask)
        return self.usual.distance(costs)

    def explain(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """Adds what values and latents cost, and the squared error of the reconstruction."""
        likelihood = model.likelihood
        shape = likelihood.data_shape
        joint, z, _ = fixed_draws(model, x, y, 1)
        mask = joint.batch.mask
        of_values = maps.per_pixel(excess_cost(joint, z), shape)
        of_latents = _cost_of_latents(joint.q.drawn, self.levels, shape) / math.prod(shape[2:])
        # The model forgives a sharp edge by widening its scale, so the plain error counts too.
        centre = likelihood.standardise(likelihood.mean(joint.params(joint.q.loc)))
        errors = tf.where(mask, tf.square(centre - likelihood.standardise(joint.batch.x)), 0.0)
        image = tf.nn.relu(of_values + of_latents) + ERROR_WEIGHT * maps.per_pixel(errors, shape)
        if model.encoder.data_kind == "signal":
            values = tf.reshape(image, [-1, likelihood.size])
            return tf.reshape(maps.smoothed_in_time(values, mask, shape[0]), [-1, *shape])
        return maps.blurred(image, mask, shape)


def _by_level(latents: tf.Tensor, levels: Sequence[Level]) -> list[tf.Tensor]:
    sizes = [level.groups * math.prod(level.grid) * level.latents for level in levels]
    return tf.split(latents, sizes, -1)


def _cost_of_latents(
    walk: AncestralSample, levels: Sequence[Level], shape: tuple[int, ...]
) -> tf.Tensor:
    """[B, H, W, 1]: the latents' excess cost, shared among the pixels that each one paints."""
    excess = 0.5 * (tf.square(walk.loc[0]) + tf.square(walk.scale[0]) - 1)
    below_top = list(zip(levels, _by_level(excess, levels), strict=True))[1:]
    total = 0.0
    for depth, (level, part) in enumerate(reversed(below_top), 1):
        grid = tf.reshape(part, [-1, level.groups, *level.grid, level.latents])
        grid = tf.reduce_sum(grid, [1, 4])[..., None] / 4**depth
        larger = tf.image.resize(grid, [2**depth * side for side in level.grid], "nearest")
        total += larger[:, : shape[0], : shape[1]]
    return total
