"""The ELBO with a further charge for codes that do not fill the prior."""

from typing import Any

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.arguments import real_number
from kvae.base.parts import register
from kvae.objectives.base import MAX_COMPARED, LogLikelihood, Terms, others
from kvae.objectives.elbo import ELBO


@register
class MMD(ELBO):
    """The ELBO's loss, plus `weight` times the maximum mean discrepancy (Zhao et al. 2019).

    The squared discrepancy between a batch's codes and the prior is logged as `mmd`. Its kernel is
    2 J / (2 J + |a - b|^2) for J latents. It also takes the arguments of `ELBO`, and `beta=0`
    leaves out the KL.
    """

    terms = (*ELBO.terms, "mmd")

    def __init__(self, weight: float = 1000.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight = real_number("weight", weight, zero=True)

    def __call__(
        self,
        q: tfd.Distribution,
        prior: tfd.Distribution,
        log_likelihood: LogLikelihood,
        seed: tf.Tensor,
        step: tf.Tensor | None = None,
    ) -> Terms:
        z, log_q = noise.draw(q, self.num_samples, seed)
        terms = self.at_draws(z, log_q, q, prior, log_likelihood, step)
        drawn = prior.sample(tf.maximum(tf.shape(z)[1], 1), seed=noise.fold(seed, 1))
        mmd = _discrepancy(z[0], tf.stop_gradient(drawn[: tf.shape(z)[1]]))
        return terms | {"mmd": mmd, "loss": terms["loss"] + self.weight * mmd}


def _discrepancy(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """[B], each unbiased for the squared MMD between the sources of `a` and `b`, both [B, J]."""
    width = 2.0 * a.shape[-1]
    is_other = tf.cast(others(a), tf.float32)

    def kernel(u: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
        v = v[:MAX_COMPARED]
        lengths = tf.reduce_sum(u**2, 1)[:, None] + tf.reduce_sum(v**2, 1)
        return width / (width + tf.nn.relu(lengths - 2 * tf.matmul(u, v, transpose_b=True)))

    pairs = is_other * (kernel(a, a) + kernel(b, b) - kernel(a, b) - kernel(b, a))
    return tf.reduce_sum(pairs, 1) / tf.maximum(tf.reduce_sum(is_other, 1), 1.0)
