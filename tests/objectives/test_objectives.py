"""Objectives other than the plain ELBO, and annealed importance sampling, on an exact model."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow_probability import distributions as tfd

from kvae import evaluation
from kvae.base import noise
from kvae.objectives import ELBO, IWAE
from tests.helpers import LinearGaussian


@pytest.fixture(scope="module")
def exact():
    return LinearGaussian()


def test_beta_weighs_the_kl_in_the_loss_alone(exact):
    terms = exact.terms(ELBO(beta=4))
    assert_allclose(terms["loss"], 4 * exact.kl() - terms["reconstruction"], rtol=1e-4)
    assert_allclose(terms["elbo"], exact.terms(ELBO())["elbo"])


def test_free_bits_spare_the_latents_within_their_allowance(exact):
    each = 0.5 * (exact.q_mean**2 + exact.q_scale**2 - 1 - np.log(exact.q_scale**2))
    allowance = float(each.mean())  # between the two latents' own means
    terms = exact.terms(ELBO(free_bits=allowance))
    charged = each[:, each.mean(0).argmax()] + allowance
    assert_allclose(terms["loss"] + terms["reconstruction"], charged, rtol=1e-4)
    pooled = exact.terms(ELBO(kl="monte_carlo", free_bits=50.0))
    assert_allclose(pooled["loss"] + pooled["reconstruction"], 100, rtol=1e-5)


def test_the_iwae_bound_rises_from_the_elbo_to_the_evidence(exact):
    copies = np.tile(exact.x, (1000, 1))
    terms = [exact.terms(IWAE(k), x=copies) for k in (1, 3, 10, 200)]
    bounds = [np.mean(each["iwae"]) for each in terms]
    assert (np.diff(bounds) > 0.01).all()
    assert_allclose(bounds[0], exact.elbo().mean(), atol=0.05)
    assert_allclose(bounds[-1], exact.log_prob().mean(), atol=0.01)
    assert_allclose(np.mean(terms[-1]["elbo"]), exact.elbo().mean(), atol=0.01)


def test_the_two_iwae_gradients_agree_in_the_mean_and_dreg_varies_less(exact):
    rows, decoder = 100_000, exact.model.decoder
    batch = exact.model.encoder.batch(np.repeat(exact.x[:1], rows, 0))
    start = np.tile(np.concatenate([exact.q_mean[0] + 0.2, exact.q_scale]), (rows, 1))

    def gradients(objective):
        own = tf.Variable(start, dtype=tf.float32)  # a copy for each row: one estimate each
        with tf.GradientTape() as tape:
            loss = objective(
                tfd.MultivariateNormalDiag(own[:, :2], own[:, 2:]),
                exact.model.prior_distribution(),
                exact.model._inference.infer(batch).log_likelihood,
                noise.make_seed(0),
            )["loss"]
        return [g.numpy() for g in tape.gradient(loss, [own, decoder.heads[0].kernel])]

    (plain, plain_decoder), (dreg, dreg_decoder) = (gradients(IWAE(6, d)) for d in (False, True))
    error = plain.std(0) / rows**0.5
    assert (np.abs(dreg.mean(0)) > 10 * error).all()
    assert (np.abs(dreg.mean(0) - plain.mean(0)) < 4 * error).all()
    assert (dreg.var(0) < plain.var(0) / 3).all()
    assert_allclose(dreg_decoder, plain_decoder, rtol=1e-3)


def test_ais_brackets_the_evidence_where_importance_sampling_fails():
    exact = LinearGaussian()
    exact.model.encoder.heads[0].bias.assign_add([2.5, -2.5])

    def misses(num_steps):
        bounds = evaluation.annealed_bounds(exact.model, 200, num_steps, num_chains=4)
        truth = exact.log_prob(bounds.x)
        return np.mean(truth - bounds.lower), np.mean(bounds.upper - truth)

    few, many = misses(10), misses(1000)
    assert min(few) > 0.2
    assert_allclose(many, 0, atol=0.1)
    assert (exact.log_prob() - exact.model.log_prob(exact.x)).mean() > 2
    annealed = evaluation.annealed_log_prob(exact.model, exact.x, 2000, 32)
    assert_allclose(annealed, exact.log_prob(), atol=0.25)
