"""The evidence lower bound."""

import copy
from typing import Any, Self

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise, places
from kvae.base.arguments import real_number, whole_number
from kvae.base.hierarchical import kl_of_each
from kvae.base.parts import register
from kvae.base.replaced_prior import ReplacedPrior
from kvae.objectives.base import LogLikelihood, Objective, Terms


@register
class ELBO(Objective):
    """E_q[log p(x|z)] - KL(q(z|x) || p(z)).

    The last three arguments change the loss alone. What is logged as `elbo` is the true bound.

    Args:
        num_samples: L, the number of draws of z for each example.
        kl: "analytic", or "monte_carlo" for the mean of log q(z|x) - log p(z) over the draws.
            If it is left out, the VAE's constructor settles it: analytic if the prior and the
            posterior are diagonal Gaussians. `model.objective.kl` shows the choice.
        beta: The KL's weight.
        warmup_steps: That weight rises from 0 over this many training steps.
        free_bits: The nats that each latent may use at no cost, on average over a batch. A Monte
            Carlo KL does not split by latent, so there the latents pool their allowances.
    """

    _live_beta: tf.Variable | None = None  # in a model, so that annealing needs no new trace

    def __init__(
        self,
        num_samples: int = 1,
        kl: str | None = None,
        *,
        beta: float = 1.0,
        warmup_steps: int = 0,
        free_bits: float = 0.0,
    ) -> None:
        if kl not in (None, "analytic", "monte_carlo"):
            raise ValueError(f"`kl` must be 'analytic' or 'monte_carlo'. Received: kl={kl!r}")
        self.num_samples = whole_number("num_samples", num_samples)
        self.kl = kl
        self.beta = real_number("beta", beta, zero=True)
        self.warmup_steps = whole_number("warmup_steps", warmup_steps, least=0)
        self.free_bits = real_number("free_bits", free_bits, zero=True)

    @property
    def beta(self) -> float:
        """The KL's weight. Set `model.objective.beta` at any time, from a callback too."""
        return self._beta

    @beta.setter
    def beta(self, value: float) -> None:
        self._beta = real_number("beta", value, zero=True)
        if self._live_beta is not None:
            self._live_beta.assign(self._beta)

    def __call__(
        self,
        q: tfd.Distribution,
        prior: tfd.Distribution,
        log_likelihood: LogLikelihood,
        seed: tf.Tensor,
        step: tf.Tensor | None = None,
    ) -> Terms:
        z, log_q = noise.draw(q, self.num_samples, seed)
        return self.at_draws(z, log_q, q, prior, log_likelihood, step)

    def at_draws(
        self,
        z: tf.Tensor,
        log_q: tf.Tensor,
        q: tfd.Distribution,
        prior: tfd.Distribution,
        log_likelihood: LogLikelihood,
        step: tf.Tensor | None,
    ) -> Terms:
        reconstruction = tf.reduce_mean(log_likelihood(z), 0)
        if self.kl == "monte_carlo":
            kl = tf.reduce_mean(log_q - prior.log_prob(z), 0)
        else:
            kl = tfd.kl_divergence(q, prior)
        return self.weigh(reconstruction, kl, q, prior, step)

    @property
    def is_classic(self) -> bool:
        """Whether its loss only weighs the two terms of the ELBO, with the analytic KL."""
        return self.kl == "analytic" and type(self).__call__ is ELBO.__call__

    def weigh(
        self,
        reconstruction: tf.Tensor,
        kl: tf.Tensor,
        q: tfd.Distribution,
        prior: tfd.Distribution,
        step: tf.Tensor | None,
    ) -> Terms:
        """The bound and its terms, and the loss: by default, minus the bound."""
        beta = self.beta if self._live_beta is None else self._live_beta
        if step is not None and self.warmup_steps:
            beta = beta * tf.minimum(tf.cast(step + 1, tf.float32) / self.warmup_steps, 1.0)
        terms = {"elbo": reconstruction - kl, "reconstruction": reconstruction, "kl": kl}
        return {"loss": beta * self._charged(kl, q, prior) - reconstruction, **terms}

    def _charged(self, kl: tf.Tensor, q: tfd.Distribution, prior: tfd.Distribution) -> tf.Tensor:
        """The KL [B], with a constant in place of each group of latents within its allowance."""
        if not self.free_bits:
            return kl
        if self.kl == "monte_carlo" or isinstance(prior, ReplacedPrior):
            groups = kl[:, None]
            allowance = self.free_bits * q.event_shape.num_elements()
        else:
            groups = kl_of_each(q, prior)
            allowance = self.free_bits
        excess = tf.stop_gradient(tf.reduce_sum(groups - allowance, 0))
        excess = tf.distribute.get_replica_context().all_reduce("sum", excess)
        return places.totals(tf.where(excess > 0, groups, allowance), 1)

    def settle(self, closed_form_kl: bool) -> Self:
        if self.kl == "analytic" and not closed_form_kl:
            raise ValueError(
                "The KL has a closed form only if the prior and the posterior are both 'normal'. "
                "Pass kl='monte_carlo' to the ELBO, or leave `kl` out."
            )
        settled = copy.copy(self)
        settled.kl = self.kl or ("analytic" if closed_form_kl else "monte_carlo")
        settled._live_beta = tf.Variable(self.beta, trainable=False)
        return settled

    def constants(self) -> dict[str, object]:
        constants = super().constants()
        if type(self) is ELBO:  # a subclass may read `beta` as a number
            del constants["_beta"]
        return constants

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), "beta": self.beta}
        return {name: value for name, value in config.items() if not name.endswith("_beta")}
