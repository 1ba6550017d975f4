"""What limits a model, in figures and in words."""

import contextlib
import math
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.hierarchical import kl_of_each
from kvae.data.sources import Source
from kvae.evaluation.codes import NoPriorError, fit_to_codes
from kvae.evaluation.evaluator import Evaluator
from kvae.evaluation.report import Report
from kvae.labels.supervised import Supervised
from kvae.likelihoods import Likelihood

ACTIVE_VARIANCE = 0.01  # of a latent's mean over the data, as in Burda et al. (2016)
IDLE_KL = 0.1  # nats: below it a latent, or all of z, carries next to nothing
FEW_EFFECTIVE_DRAWS = 3
MOMENT_DRAWS = 256
NOTABLE_GAIN = 0.25  # nats, of a fitted prior over the present one


def diagnose(run: Evaluator, source: Source, num_samples: int, seed: int | None) -> Report:
    run.inference.require_fixed_size("`diagnose`")
    likelihood = run.inference.likelihood
    estimates = run.estimates(source, num_samples, seed, "diagnose")
    rows = len(estimates.elbo)
    if rows < 2:
        raise ValueError("A diagnosis compares rows, so it needs at least two. Received: one")
    centres, kl, on_floor = run.over_rows(_describe, source, noise.make_seed(seed))
    log_prob = float(estimates.log_prob.mean())
    sizes = run.inference.encoder.group_sizes
    varies = centres.var(0) > ACTIVE_VARIANCE
    report = Report(
        elbo=float(estimates.elbo.mean()),
        elbo_error=float(estimates.elbo.std(ddof=1)) / math.sqrt(rows),
        log_prob=log_prob,
        log_prob_error=float(estimates.log_prob.std(ddof=1)) / math.sqrt(rows),
        rate=float((estimates.reconstruction - estimates.elbo).mean()),
        distortion=-float(estimates.reconstruction.mean()),
        kl_per_latent=kl.mean(0),
        active_units=int((varies & (kl.mean(0) > IDLE_KL)).sum()),
        num_samples=num_samples,
        effective_draws=estimates.effective_draws,
        on_floor=float(on_floor.mean()),
        bits_per_dim=likelihood.bits_per_dim(log_prob),
        kl_per_group=np.add.reduceat(kl.mean(0), np.cumsum([0, *sizes[:-1]])),
    )
    _explain(report, likelihood, collapsed=not varies.any() or report.rate < IDLE_KL)
    if run.inference.encoder.codebook:
        report.notes.append("For tokens, the log-likelihood given is the ELBO: a lower bound.")
        if run.inference.fitted_prior is None:
            report.warnings.append("All tokens are equally likely until you call `fit_prior`.")
    else:
        with contextlib.suppress(NoPriorError):
            _explain_prior(report, *fit_to_codes(run, source, seed).gain(run))
    return report


def _describe(model: Supervised, x: tf.Tensor, y: tf.Tensor, seed: tf.Tensor, index: int) -> Any:
    """For each row: its latents' centre, their KLs, and the share of its scales on the floor."""
    inference = model.inference
    seed = noise.fold(seed, index)
    y = model.likeliest(x, y)
    joint = inference.infer(inference.observe(x, y, seed))
    q = joint.q
    centre = inference.encoder.posterior.centre(joint.gaussian)
    if inference.closed_form_kl:
        noise.draw(q, 1, seed)  # for a ladder, whose groups depend on those above
        kl = kl_of_each(q, joint.prior)
    elif inference.encoder.codebook:  # a token's latents share its cost
        each = len(inference.encoder.codebook.levels)
        kl = tf.repeat(-joint.prior.prior.log_probs_of_latents(centre) / each, each, 1)
    else:
        from_prior = inference.sample_prior(16 * MOMENT_DRAWS, seed)
        draws = noise.draw(q, MOMENT_DRAWS, seed)[0], from_prior
        moments = (tf.nn.moments(z, [0]) for z in draws)
        kl = tfd.kl_divergence(*(tfd.Normal(mean, tf.sqrt(var)) for mean, var in moments))
    on_floor = inference.likelihood.on_floor(joint.params(centre))
    return centre, kl, tf.reduce_mean(tf.cast(on_floor, tf.float32), -1)


def _explain(report: Report, likelihood: Likelihood, collapsed: bool) -> None:
    latents = len(report.kl_per_latent)
    is_ladder = len(report.kl_per_group) > 1
    if collapsed:
        report.warnings.append(
            "The posterior has collapsed: z carries next to nothing about x. Try "
            "ELBO(warmup_steps=...) or ELBO(free_bits=...), a lower beta, a lower `min_scale`, or "
            "more epochs. Features that are independent of each other also look like this."
        )
    elif report.active_units < latents and not is_ladder:
        idle = latents - report.active_units
        report.notes.append(f"{idle} of the latents are idle, so more would not help.")
    if report.on_floor > 0.5:
        text = f"The scale sits on its floor for {report.on_floor:.0%} of the values"
        if likelihood.floor_is_deliberate():
            report.notes.append(
                f"{text}, as it should on data that piles up on one value. Compare likelihoods "
                "only at the same floor, or use a discrete likelihood."
            )
        else:
            report.warnings.append(f"{text}, which limits the model. Try a lower `min_scale`.")
    few_draws = np.median(report.effective_draws) < FEW_EFFECTIVE_DRAWS
    if few_draws and is_ladder:
        report.notes.append(
            "With this many latents a draw or two carry all the weight, so the true "
            "log-likelihood lies somewhat above the one given."
        )
    elif few_draws:
        report.warnings.append(
            "The log-likelihood should not be trusted: a draw or two carry all the weight, so "
            "the true value may be well above it. Try more `num_samples`, "
            "kvae.evaluation.annealed_log_prob, posterior='flow' or objective='iwae'."
        )


def _explain_prior(report: Report, gain: float, error: float) -> None:
    if gain > max(NOTABLE_GAIN, 2 * error):
        report.warnings.append(
            "The codes do not fill the prior, which lowers the likelihood. A prior fitted to "
            f"these rows gains {gain:.1f} nats on others. Call `fit_prior` on the training data."
        )
