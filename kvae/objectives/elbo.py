"""The evidence lower bound."""

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae import noise
from kvae.arguments import whole_number
from kvae.objectives.base import LogLikelihood, Objective, Terms, warmth
from kvae.parts import register


@register
class ELBO(Objective):
    """E_q[log p(x|z)] - KL(q(z|x) || p(z)).

    Args:
        num_samples: L, the number of draws of z for each example.
        kl: "analytic", or "monte_carlo" for the mean of log q(z|x) - log p(z) over the draws.
        warmup_steps: The KL's weight rises from 0 over this many training steps.
    """

    def __init__(self, num_samples: int = 1, kl: str = "analytic", warmup_steps: int = 0) -> None:
        if kl not in ("analytic", "monte_carlo"):
            raise ValueError(f"`kl` must be 'analytic' or 'monte_carlo'. Received: kl={kl!r}")
        self.num_samples = whole_number("num_samples", num_samples)
        self.kl = kl
        self.warmup_steps = whole_number("warmup_steps", warmup_steps, least=0)

    def __call__(
        self,
        q: tfd.Distribution,
        prior: tfd.Distribution,
        log_likelihood: LogLikelihood,
        seed: tf.Tensor,
        step: tf.Tensor | None = None,
    ) -> Terms:
        z, log_q = noise.draw(q, self.num_samples, seed)
        reconstruction = tf.reduce_mean(log_likelihood(z), 0)
        if self.kl == "analytic":
            kl = tfd.kl_divergence(q, prior)
        else:
            kl = tf.reduce_mean(log_q - prior.log_prob(z), 0)
        elbo = reconstruction - kl
        loss = warmth(step, self.warmup_steps) * kl - reconstruction
        return {"loss": loss, "elbo": elbo, "reconstruction": reconstruction, "kl": kl}
