"""The importance-weighted bound."""

import math

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.arguments import whole_number
from kvae.base.parts import register
from kvae.objectives.base import LogLikelihood, Objective, Terms


@register
class IWAE(Objective):
    """log of the mean over K draws of w = p(x, z) / q(z|x) (Burda et al. 2016), logged as `iwae`.

    Args:
        num_samples: K, the draws of z for each example.
        doubly_reparameterised: Use the encoder gradient of Tucker et al. (2019). It has the same
            mean as the plain one, whose signal fades as K grows, and a lower variance.
    """

    terms = (*Objective.terms, "iwae")

    def __init__(self, num_samples: int = 10, doubly_reparameterised: bool = True) -> None:
        self.num_samples = whole_number("num_samples", num_samples)
        self.doubly_reparameterised = doubly_reparameterised

    def __call__(
        self,
        q: tfd.Distribution,
        prior: tfd.Distribution,
        log_likelihood: LogLikelihood,
        seed: tf.Tensor,
        step: tf.Tensor | None = None,
    ) -> Terms:
        @tf.custom_gradient
        def reweigh(z: tf.Tensor) -> tuple[tf.Tensor, object]:
            """Multiplies the gradient through z by its normalised weight, a second time."""
            spread = (..., *[None] * q.event_shape.rank)
            return tf.identity(z), lambda upstream: upstream * tf.nn.softmax(log_w, 0)[spread]

        z, log_q = noise.draw(q, self.num_samples, seed)
        if self.doubly_reparameterised:
            z = reweigh(z)
            # The difference is zero, and its gradient flows through z but not through q's weights.
            log_q = tf.stop_gradient(log_q) + (q.log_prob(z) - q.log_prob(tf.stop_gradient(z)))
        likelihood = log_likelihood(z)
        kl = log_q - prior.log_prob(z)
        log_w = likelihood - kl
        bound = tf.reduce_logsumexp(log_w, 0) - math.log(self.num_samples)
        means = {"elbo": log_w, "reconstruction": likelihood, "kl": kl}
        return {"loss": -bound, "iwae": bound} | {k: tf.reduce_mean(v, 0) for k, v in means.items()}
