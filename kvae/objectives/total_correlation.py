"""The ELBO with a further charge for latents that depend on each other."""

from typing import Self

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.arguments import real_number
from kvae.base.parts import register
from kvae.objectives.base import MAX_COMPARED, LogLikelihood, Objective, Terms, others


@register
class TotalCorrelation(Objective):
    """Minus the ELBO, plus (beta - 1) KL(q(z) || product of q(z_j)) (Chen et al. 2018).

    That KL is the total correlation, and is logged as `tc`. q(z) is the mean of q(z|x) over the
    batch.

    Args:
        beta: The total correlation's weight. The ELBO's own KL already holds it once.
    """

    terms = (*Objective.terms, "tc")

    def __init__(self, beta: float = 12.0) -> None:
        self.beta = real_number("beta", beta, zero=True)

    def __call__(
        self,
        q: tfd.Distribution,
        prior: tfd.Distribution,
        log_likelihood: LogLikelihood,
        seed: tf.Tensor,
        step: tf.Tensor | None = None,
    ) -> Terms:
        z, _ = noise.draw(q, 1, seed)
        reconstruction = log_likelihood(z)[0]
        kl = tfd.kl_divergence(q, prior)
        elbo = reconstruction - kl
        tc = _total_correlation(z[0], q.mean(), q.stddev())
        terms = {"elbo": elbo, "reconstruction": reconstruction, "kl": kl, "tc": tc}
        return {"loss": (self.beta - 1) * tc - elbo, **terms}

    def settle(self, closed_form_kl: bool) -> Self:
        if not closed_form_kl:
            raise ValueError(
                "The total correlation needs independent latents, so the prior and the posterior "
                "must both be 'normal'. Leave them out, or use objective='mmd'."
            )
        return self


def _total_correlation(z: tf.Tensor, loc: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """log q(z) - sum of log q(z_j), [B], for one draw z [B, J] from each row's Gaussian."""

    def log_density(z: tf.Tensor, loc: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
        return -0.5 * tf.square((z - loc) / scale) - tf.math.log(scale)  # the constant cancels

    is_other = others(z)
    of_others = log_density(z[:, None], loc[:MAX_COMPARED], scale[:MAX_COMPARED])
    of_others = tf.where(is_other[..., None], of_others, -1e30)
    each = tf.concat([log_density(z, loc, scale)[:, None], of_others], 1)  # [B, 1 + M, J]
    log_count = tf.math.log(1 + tf.reduce_sum(tf.cast(is_other, tf.float32), 1))
    joint = tf.reduce_logsumexp(tf.reduce_sum(each, 2), 1) - log_count
    return joint - tf.reduce_sum(tf.reduce_logsumexp(each, 1) - log_count[:, None], 1)
