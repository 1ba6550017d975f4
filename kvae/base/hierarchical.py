"""A distribution whose groups of variables are drawn one after another."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd

# From a group's place in the event, and its mean and scale [K, B, size], to its value.
Choose = Callable[[slice, tf.Tensor, tf.Tensor], tf.Tensor]


class AncestralSample(NamedTuple):
    """K ways through the groups for each of B rows. Each tensor is [K, B, J]."""

    z: tf.Tensor
    loc: tf.Tensor
    scale: tf.Tensor
    params: Callable[[], dict[str, tf.Tensor]]  # of p(x|z), from what the walk has computed

    @property
    def gaussian(self) -> tfd.MultivariateNormalDiag:
        """Each group's q given the groups above it, side by side, with batch shape [K, B]."""
        return tfd.MultivariateNormalDiag(self.loc, self.scale)

    @property
    def log_prob(self) -> tf.Tensor:
        return log_density((self.z - self.loc) / self.scale, self.scale)


def log_density(eps: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """A diagonal Gaussian's, at `eps` scales from its mean."""
    each = -0.5 * tf.square(eps) - tf.math.log(scale) - 0.5 * math.log(2 * math.pi)
    return tf.reduce_sum(each, -1)


class Hierarchical(tfd.Distribution):
    """q(z|x) of a ladder, with batch shape [B] and event shape [J].

    `walk(choose, K)` goes through the groups. The latest draw is kept in `drawn`, so that its
    KL and its decoding cost no second pass.
    """

    drawn: AncestralSample | None = None

    def __init__(
        self, walk: Callable[[Choose, tf.Tensor], AncestralSample], x: tf.Tensor, size: int
    ) -> None:
        self._walk = walk
        self._x = x
        self._size = size
        super().__init__(tf.float32, tfd.FULLY_REPARAMETERIZED, False, True, name="Hierarchical")

    def draw(self, eps: tf.Tensor) -> AncestralSample:
        """The walk that standard normal `eps` [K, B or 1, J] leads to."""
        self.drawn = self._walk(lambda span, loc, scale: loc + scale * eps[..., span], _count(eps))
        return self.drawn

    def given(self, z: tf.Tensor) -> AncestralSample:
        """The walk through `z` [K, B, J]."""
        return self._walk(lambda span, loc, scale: z[..., span] + tf.zeros_like(loc), _count(z))

    @property
    def loc(self) -> tf.Tensor:
        """[B, J]: each group at its mean, given the groups above at theirs."""
        return self._walk(lambda span, loc, scale: loc, 1).z[0]

    def _mean(self) -> tf.Tensor:
        return self.loc

    def _stddev(self) -> tf.Tensor:
        return self._walk(lambda span, loc, scale: loc, 1).scale[0]

    def _log_prob(self, z: tf.Tensor) -> tf.Tensor:
        z += tf.zeros((tf.shape(self._x)[0], 1))
        stacked = tf.reshape(z, [-1, tf.shape(self._x)[0], self._size])
        return tf.reshape(self.given(stacked).log_prob, tf.shape(z)[:-1])

    def _sample_n(self, n: tf.Tensor, seed: tf.Tensor | int | None = None) -> tf.Tensor:
        shape = [n, tf.shape(self._x)[0], self._size]
        return self.draw(tf.random.stateless_normal(shape, tfp.random.sanitize_seed(seed))).z

    def _batch_shape(self) -> tf.TensorShape:
        return self._x.shape[:1]

    def _batch_shape_tensor(self) -> tf.Tensor:
        return tf.shape(self._x)[:1]

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([self._size])

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.constant([self._size])


def _count(draws: tf.Tensor) -> int | tf.Tensor:
    return draws.shape[0] or tf.shape(draws)[0]


def kl_of_each(q: tfd.MultivariateNormalDiag | Hierarchical, prior: tfd.Distribution) -> tf.Tensor:
    """The analytic KL of each latent, [B, J].

    A ladder's is given the latest draws of the groups above, which makes it an unbiased estimate.
    """
    p = tfd.Normal(prior.mean(), prior.stddev())
    if not isinstance(q, Hierarchical):
        return tfd.kl_divergence(tfd.Normal(q.mean(), q.stddev()), p)
    return tf.reduce_mean(tfd.kl_divergence(tfd.Normal(_latest(q).loc, _latest(q).scale), p), 0)


@tfd.RegisterKL(Hierarchical, tfd.MultivariateNormalDiag)
def _kl(q: Hierarchical, prior: tfd.MultivariateNormalDiag, name: str | None = None) -> tf.Tensor:
    return tf.reduce_mean(tfd.kl_divergence(_latest(q).gaussian, prior), 0)


def _latest(q: Hierarchical) -> AncestralSample:
    if q.drawn is None:
        raise ValueError("A ladder's KL is taken along draws of z. Call `kvae.noise.draw` first.")
    return q.drawn
