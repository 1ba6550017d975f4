"""What limits a model, in figures and in words."""

import dataclasses
import math
import textwrap
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from kvae import noise
from kvae.sources import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ACTIVE_VARIANCE = 0.01  # of a latent's mean over the data, as in Burda et al. (2016)
COLLAPSED_RATE = 0.1  # nats
FEW_EFFECTIVE_DRAWS = 3
MOMENT_DRAWS = 256


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """Means over the rows, in nats for one example. Print it, or call `plot`.

    Attributes:
        elbo_error, log_prob_error: Standard errors of those means.
        rate: The KL from q(z|x) to the prior.
        distortion: Minus the expected log p(x|z).
        kl_per_latent: [J]. Exact for diagonal Gaussians. For other parts it is the KL between
            Gaussians of the same marginal moments, which need not sum to the rate.
        active_units: The number of latents whose mean varies over the data.
        effective_draws: [N], the effective sample size of each row's importance weights.
        on_floor: The share of the decoder's scales that sit on their floor.
        bits_per_dim: For likelihoods of 8-bit data.
        warnings: What is wrong, and what to try. It is empty for a healthy model.
        notes: What is worth knowing and is no fault.
    """

    elbo: float
    elbo_error: float
    log_prob: float
    log_prob_error: float
    rate: float
    distortion: float
    kl_per_latent: np.ndarray
    active_units: int
    num_samples: int
    effective_draws: np.ndarray
    on_floor: float
    bits_per_dim: float | None
    warnings: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def gap(self) -> float:
        """log p(x) minus the ELBO: the KL from q(z|x) to the true posterior."""
        return self.log_prob - self.elbo

    def __repr__(self) -> str:
        largest = " ".join(f"{kl:.2f}" for kl in np.sort(self.kl_per_latent)[::-1][:10])
        typical = np.median(self.effective_draws)
        rows = {
            "ELBO": f"{self.elbo:.2f} +- {self.elbo_error:.2f}",
            "log-likelihood": f"{self.log_prob:.2f} +- {self.log_prob_error:.2f}",
            "gap": f"{self.gap:.2f}",
            "bits per dimension": self.bits_per_dim and f"{self.bits_per_dim:.3f}",
            "rate": f"{self.rate:.2f}",
            "distortion": f"{self.distortion:.2f}",
            "KL of each latent": largest + " ..." * (len(self.kl_per_latent) > 10),
            "active units": f"{self.active_units} of {len(self.kl_per_latent)}",
            "effective draws": f"{typical:.1f} of {self.num_samples} (median)",
        }
        lines = [f"{len(self.effective_draws)} rows, in nats for one example"]
        lines += [f"  {name:<20}{value}" for name, value in rows.items() if value]
        said = [f"Warning: {text}" for text in self.warnings] or ["No problems found."]
        said += [f"Note: {text}" for text in self.notes]
        return "\n".join(lines + [textwrap.fill(text, 80, subsequent_indent="  ") for text in said])

    def plot(self) -> "Figure":
        """Draws the KL of each latent, the effective draws, and what makes up the ELBO."""
        from kvae.plots import diagnosis

        return diagnosis(self)


def diagnose(model: keras.Model, source: Source, num_samples: int, seed: int | None) -> Report:
    run = model.evaluator
    estimates = run.estimates(source, num_samples, seed, "diagnose")
    rows = len(estimates.elbo)
    if rows < 2:
        raise ValueError("A diagnosis compares rows, so it needs at least two. Received: one")
    describe = run.compiled(_describe, jit=False)
    centres, kl, on_floor = run.over_rows(describe, source, seed=noise.make_seed(seed))
    log_prob = float(estimates.log_prob.mean())
    report = Report(
        elbo=float(estimates.elbo.mean()),
        elbo_error=float(estimates.elbo.std(ddof=1)) / math.sqrt(rows),
        log_prob=log_prob,
        log_prob_error=float(estimates.log_prob.std(ddof=1)) / math.sqrt(rows),
        rate=float((estimates.reconstruction - estimates.elbo).mean()),
        distortion=-float(estimates.reconstruction.mean()),
        kl_per_latent=kl.mean(0),
        active_units=int((centres.var(0) > ACTIVE_VARIANCE).sum()),
        num_samples=num_samples,
        effective_draws=estimates.effective_draws,
        on_floor=float(on_floor.mean()),
        bits_per_dim=model.likelihood.bits_per_dim(log_prob),
    )
    _explain(report, model)
    return report


def _describe(model: keras.Model, x: tf.Tensor, y: Any, seed: tf.Tensor, index: Any) -> Any:
    """For each row: its latents' centre, their KLs, and the share of its scales on the floor."""
    seed = noise.fold(seed, index)
    batch = model.observed(x, y, seed)
    gaussian = model.encoder.gaussian_for(batch)
    centre = model.encoder.posterior.centre(gaussian)
    q, prior = model.encoder.posterior.distribution(gaussian), model.prior_distribution()
    if model.closed_form_kl:
        moments = [(each.mean(), each.variance()) for each in (q, prior)]
    else:
        from_prior = model.prior.sample(model.encoder.gaussian, 16 * MOMENT_DRAWS, seed)
        moments = [
            tf.nn.moments(z, [0]) for z in (noise.draw(q, MOMENT_DRAWS, seed)[0], from_prior)
        ]
    (mean, variance), (prior_mean, prior_variance) = moments
    ratio = variance / prior_variance
    kl = 0.5 * (tf.square(mean - prior_mean) / prior_variance + ratio - 1 - tf.math.log(ratio))
    on_floor = model.likelihood.on_floor(model.decoder.params(centre, batch.condition))
    return centre, kl, tf.reduce_mean(tf.cast(on_floor, tf.float32), -1)


def _explain(report: Report, model: keras.Model) -> None:
    latents = len(report.kl_per_latent)
    if report.active_units == 0 or report.rate < COLLAPSED_RATE:
        report.warnings.append(
            "The posterior has collapsed: z carries next to nothing about x. Try "
            "ELBO(warmup_steps=...) or ELBO(free_bits=...), a lower beta, a lower `min_scale`, or "
            "more epochs. Features that are independent of each other also look like this."
        )
    elif report.active_units < latents:
        report.notes.append(
            f"{latents - report.active_units} latents are idle; more would not help."
        )
    if report.on_floor > 0.5:
        text = f"The scale sits on its floor for {report.on_floor:.0%} of the values"
        if model.likelihood.floor_is_deliberate():
            report.notes.append(
                f"{text}, as it should on data that piles up on one value. Compare likelihoods "
                "only at the same floor, or use a discrete likelihood."
            )
        else:
            report.warnings.append(
                f"{text}, so the floor limits the model. Try a lower `min_scale`."
            )
    if np.median(report.effective_draws) < FEW_EFFECTIVE_DRAWS:
        report.warnings.append(
            "The log-likelihood should not be trusted: a draw or two carry all the weight, so "
            "the true value may be well above it. Try more `num_samples`, "
            "kvae.evaluation.annealed_log_prob, posterior='flow' or objective='iwae'."
        )
