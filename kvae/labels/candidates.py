"""A label as a discrete latent: the classes that a sum runs over, and their weights."""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from kvae.base import noise
from kvae.conditions.label import UNKNOWN


class Candidates(NamedTuple):
    """M classes for each of B rows, the likeliest first. A row with a label has M copies of it.

    Results for them come as [M * B, ...]: all the rows under their first class, and so on.
    """

    y: tf.Tensor  # [M, B]
    weight: tf.Tensor  # [M, B], in a mean over q(y|x)
    log_prior: tf.Tensor  # [M, B], in the sum of p(y) p(x|y)
    kl: tf.Tensor  # [B], of q(y|x) from p(y), and zero for a row with a label
    surprise: tf.Tensor  # [B], -log q(y|x) of a row's label, and zero without one
    rarity: tf.Tensor  # [B], likewise -log p(y)

    @classmethod
    def choose(
        cls, log_q: tf.Tensor, log_p: tf.Tensor, y: tf.Tensor, count: int, seed: tf.Tensor | None
    ) -> "Candidates":
        """Takes log q(y|x) [B, C], log p(y) [C] and the labels [B].

        If `count` is below C, the last candidate is drawn from the classes left over and stands
        for them all, which keeps both sums unbiased. Without a `seed` those are left out.
        """
        classes = log_q.shape[-1]
        known = (y != UNKNOWN)[:, None]
        top = tf.math.top_k(tf.stop_gradient(log_q), count).indices
        log_weight = tf.gather(log_q, top, batch_dims=1)
        log_prior = tf.gather(log_p, top)
        if count < classes and seed is not None:
            taken = tf.reduce_sum(tf.one_hot(top[:, :-1], classes), 1) > 0
            rest = tf.where(taken, -float("inf"), log_q)
            drawn = noise.categorical(rest, 1, seed)
            mass = tf.reduce_logsumexp(rest, -1, True)
            scaled = tf.gather(log_p, drawn) + mass - tf.gather(log_q, drawn, batch_dims=1)
            pairs = (top, drawn), (log_weight, mass), (log_prior, scaled)
            top, log_weight, log_prior = (tf.concat([a[:, :-1], b], -1) for a, b in pairs)
        kl = tf.reduce_sum(tf.exp(log_q) * (log_q - log_p), -1)
        label = tf.one_hot(y, classes)
        return cls(
            y=tf.transpose(tf.where(known, y[:, None], top)),
            weight=tf.transpose(tf.nn.softmax(tf.where(known, 0.0, log_weight))),
            log_prior=tf.transpose(tf.where(known, -tf.math.log(float(count)), log_prior)),
            kl=tf.where(known[:, 0], 0.0, kl),
            surprise=-tf.reduce_sum(label * log_q, -1),
            rarity=-tf.reduce_sum(label * log_p, -1),
        )

    @property
    def rows(self) -> tf.Tensor:
        return tf.shape(self.y)[1]

    @property
    def labels(self) -> tf.Tensor:
        """[M * B]: the class of each repeated row."""
        return tf.reshape(self.y, [-1])

    def tiled(self, values: tf.Tensor) -> tf.Tensor:
        """[B, D] to [M * B, D]. LiteRT's converter would take a `tile` for a broadcast."""
        return tf.concat([values] * self.y.shape[0], 0)

    def split(self, values: tf.Tensor) -> tf.Tensor:
        """[M * B, ...] to [M, B, ...]."""
        return tf.reshape(values, [self.y.shape[0], self.rows, *tf.unstack(tf.shape(values))[1:]])

    def mean(self, values: tf.Tensor, weight: tf.Tensor | None = None) -> tf.Tensor:
        """[M * B, ...] to [B, ...], by `weight` [M, B] or else by q(y|x)."""
        weight = tf.cast(self.weight if weight is None else weight, values.dtype)
        weight = weight[(..., *[None] * (values.shape.rank - 1))]
        return tf.reduce_sum(weight * self.split(values), 0)

    def log_joint(self, log_prob: tf.Tensor) -> tf.Tensor:
        """log p(x, y) [M, B] from log p(x|y) [M * B]."""
        return self.log_prior + self.split(log_prob)

    def marginal(self, log_prob: tf.Tensor) -> tf.Tensor:
        """log p(x) [B] from log p(x|y) [M * B]."""
        return tf.reduce_logsumexp(self.log_joint(log_prob), 0)

    def posterior(self, log_prob: tf.Tensor) -> tf.Tensor:
        """p(y|x) [M, B] from log p(x|y) [M * B]."""
        return tf.nn.softmax(self.log_joint(log_prob), 0)

    def bound(self, terms: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """An objective's terms for each row, from those under each class (Kingma et al. 2014)."""
        signs = {"loss": 1.0, "kl": 1.0, "elbo": -1.0, "iwae": -1.0}
        sums = {
            name: self.mean(term) + signs.get(name, 0) * self.kl for name, term in terms.items()
        }
        return sums | {"loss": sums["loss"] + self.rarity}
