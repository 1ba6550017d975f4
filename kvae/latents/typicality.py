"""How usual an image's cost is at each level of a ladder."""

from collections.abc import Sequence

import tensorflow as tf

from kvae.base.hierarchical import AncestralSample
from kvae.base.parts import Part
from kvae.latents.levels import Level

MEMORY, RECENT_SHARE = 4096, 1 / 16  # in rows, and of all rows so far: the less of the two counts
MIN_VARIANCE = 1e-3


def profile(
    walk: AncestralSample, levels: Sequence[Level], log_likelihood: tf.Tensor, mask: tf.Tensor
) -> tf.Tensor:
    """[B, levels + 1]: the log of each level's KL, and log p(x|z) for one value.

    An image with gaps is taken to go on as it is where it is seen.
    """
    seen = tf.maximum(tf.reduce_sum(tf.cast(mask, tf.float32), -1), 1)
    each = 0.5 * (tf.square(walk.loc) + tf.square(walk.scale) - 1) - tf.math.log(walk.scale)
    parts = tf.split(tf.reduce_mean(each, 0), [n.groups * n.group_size for n in levels], -1)
    kls = [tf.reduce_sum(part, -1) * (mask.shape[-1] / seen) for part in parts]
    return tf.stack([*(tf.math.log(1 + kl) for kl in kls), log_likelihood / seen], -1)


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
        padded = _after_one(tf.stop_gradient(profiles))
        padded = tf.where(tf.math.is_finite(tf.reduce_sum(padded, -1, True)), padded, 0)
        sums = tf.reshape(tf.matmul(padded, padded, transpose_a=True), [-1])
        if tf.distribute.has_strategy():
            sums = tf.distribute.get_replica_context().all_reduce("sum", sums)
        rows = self.rows + sums[0]
        kept = tf.exp(-sums[0] / tf.clip_by_value(RECENT_SHARE * rows, 64, MEMORY))
        self.rows.assign(rows)
        moments = kept * self.moments + sums
        self.moments.assign(moments)
        size = profiles.shape[-1]
        moments = tf.reshape(tf.math.divide_no_nan(moments, moments[0]), [size + 1, size + 1])
        mean = moments[0, 1:]
        least = MIN_VARIANCE * tf.eye(size, dtype=tf.float64)
        precision = tf.linalg.inv(moments[1:, 1:] - mean * mean[:, None] + least)
        self.mean.assign(tf.cast(mean, tf.float32))
        self.precision.assign(tf.cast(tf.reshape(precision, [-1]), tf.float32))

    def distance(self, profiles: tf.Tensor) -> tf.Tensor:
        """Half the squared Mahalanobis distance, [B]: the nats beyond the most usual profile."""
        away = profiles - self.mean
        precision = tf.reshape(self.precision, [profiles.shape[-1], -1])
        return tf.reduce_sum(away * tf.matmul(away, precision), -1) / 2


def _after_one(profiles: tf.Tensor) -> tf.Tensor:
    return tf.pad(tf.cast(profiles, tf.float64), [[0, 0], [1, 0]], constant_values=1)
