"""A ladder and the "pixels" likelihood against exact answers."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import stats
from tensorflow_probability import distributions as tfd

import kvae
from kvae.base import noise
from kvae.base.summary import Summary
from kvae.latents import Ladder
from kvae.latents.ladder import levels
from kvae.latents.optimizer import AveragingAdam, SpikeGuard
from kvae.likelihoods import Pixels


@pytest.fixture(scope="module")
def linear():
    """Two groups of two latents, of which the second's mean is linear in the first.

    Returns the model, rows of five numbers, and their Gaussian. Blocks and heads start at zero, so
    a new ladder is linear; only its strokes are shaken here.
    """
    random = np.random.default_rng(0)
    model = kvae.VAE(2, latents=Ladder(2, groups=1), seed=0)
    model.compile(run_eagerly=True)
    model.adapt(x := random.normal(size=(7, 5)).astype("float32"))
    for rung in model.decoder.body.rungs:
        rung.strokes.assign_add(0.3 * random.normal(size=rung.strokes.shape))
    centre = model.decode(np.zeros((1, 4)))[0]
    loadings = model.decode(np.eye(4)) - centre
    spread = np.diag(model.decoder(np.zeros((1, 4))).variance()[0])
    return model, x, stats.multivariate_normal(centre, loadings.T @ loadings + spread)


def test_two_linear_layers_match_their_evidence(linear):
    model, x, exact = linear
    assert_allclose(model.log_prob(x, 8000), exact.logpdf(x), atol=0.05)
    assert (model.elbo(x, 2000) < exact.logpdf(x)).all()
    draws = model.sample(20_000, 0)
    assert_allclose(np.cov(draws.T), exact.cov, atol=0.04 * exact.cov.max())


def test_gaps_are_summed_over(linear):
    model, x, exact = linear
    x, own = np.where([0, 0, 0, 1, 1], np.nan, x[:2]), slice(3)
    marginal = stats.multivariate_normal(exact.mean[own], exact.cov[own, own])
    assert_allclose(model.log_prob(x, 2000), marginal.logpdf(x[:, own]), atol=0.05)
    gain = np.linalg.solve(marginal.cov, exact.cov[own, 3:])
    expected = exact.mean[3:] + (x[:, own] - marginal.mean) @ gain
    assert_allclose(model.impute(x, 2000)[:, 3:], expected, atol=0.1)


def test_the_analytic_kl_is_the_mean_of_the_sampled_one(linear):
    model, x, _ = linear
    q, prior = model.encoder(x), model.prior_distribution()
    with pytest.raises(ValueError, match="along draws"):
        tfd.kl_divergence(q, prior)
    z, log_q = noise.draw(q, 20_000, noise.make_seed(0))
    assert isinstance(q.drawn.gaussian, tfd.MultivariateNormalDiag)
    assert_allclose(tfd.kl_divergence(q, prior), np.mean(log_q - prior.log_prob(z), 0), atol=0.04)
    assert_allclose(q.log_prob(z[:3]), log_q[:3], atol=1e-4)


def test_a_draw_decodes_as_its_latents_alone_do():
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 9, 11, 2)).astype("float32")
    model = kvae.VAE(3, latents=Ladder(4), condition="label", seed=0)
    model.adapt(x, y := np.arange(3))
    for weight in model.trainable_weights:
        weight.assign_add(0.1 * random.normal(size=weight.shape))
    joint = model._inference.infer(model.encoder.batch(x, y))
    q = joint.q
    z, _ = noise.draw(q, 2, noise.make_seed(0))
    assert_allclose(joint.log_likelihood(z), joint.log_likelihood(z + 0), rtol=1e-5)
    nothing = model.encoder(x * np.nan, y)
    assert_allclose([nothing.mean(), nothing.stddev() - 1], 0, atol=1e-6)


def test_a_pyramid_holds_means_of_what_is_seen():
    image = np.arange(90, dtype="float32").reshape(1, 9, 10, 1)
    seen, plan = np.ones_like(image), levels.plan((9, 10, 1), 4, 1, 2)
    seen[0, 0, 0] = 0
    top, _, finest = levels.pyramid(image * seen, seen, plan)
    assert_allclose(levels.unfold(top.patches, plan[0])[0, 0, 0], image[0, :4, :4].sum() / 15)
    assert_allclose(levels.unfold(top.patches, plan[0])[0, 2, 2], 88.5)
    assert_allclose(levels.unfold(finest.patches, plan[2])[0, 0, :2, 0], [22 / 3, 1])


@pytest.fixture(scope="module")
def pixel():
    """The likelihood of one pixel of three 2-bit colours, its parameters, and all 64 colours."""
    colours = np.array([*itertools.product(range(4), repeat=3)], "float32")
    likelihood, summary = Pixels(bits=2), Summary((1, 1, 3))
    summary.add(colours)
    likelihood.build((None, 1, 1, 3))
    likelihood.adapt(summary.finish())
    random = np.random.default_rng(0)
    params = {name: random.normal(size=(1, 3)) for name in likelihood.heads()}
    params |= {"narrow": params["narrow"] + 1.5, "wide": params["wide"] + 1.5}
    return likelihood, {k: tf.constant(v, tf.float32) for k, v in params.items()}, colours


def test_pixels_sum_to_one_and_are_drawn_at_their_probabilities(pixel):
    likelihood, params, colours = pixel
    shares = np.exp(likelihood.log_prob(params, colours).numpy().sum(1))
    assert shares.sum() == pytest.approx(1, abs=1e-5)
    many = {name: tf.repeat(own, 100_000, 0) for name, own in params.items()}
    drawn = likelihood.sample(many, noise.make_seed(0)).numpy() @ [16, 4, 1]
    assert_allclose(np.bincount(drawn.astype(int), minlength=64) / 1e5, shares, atol=0.005)
    joint = shares.reshape(4, 4, 4).sum(2)
    assert abs(joint - np.outer(joint.sum(1), joint.sum(0))).max() > 0.01  # colours do depend


def test_a_missing_last_colour_is_summed_over(pixel):
    likelihood, params, colours = pixel
    shares = np.exp(likelihood.log_prob(params, colours).numpy().sum(1)).reshape(16, 4).sum(1)
    seen = likelihood.log_prob_of_seen(params, colours[::4], np.tile([True, True, False], (16, 1)))
    assert_allclose(np.exp(np.sum(seen, 1)), shares, atol=1e-5)


def test_pixels_among_columns_ignore_what_stands_in_a_gap():
    likelihood = kvae.likelihoods.Columns([("pixels", 3), ("gaussian", 1)])
    likelihood.build((None, 4))
    params = {name: tf.ones((2, size)) for name, size in likelihood.heads().items()}
    x, mask = np.float32([[0, 3, 2, 1], [9, 3, 2, 1]]), np.tile([False, True, True, True], (2, 1))
    assert_allclose(*likelihood.log_prob_of_seen(params, x, mask))


def test_the_guard_skips_a_spike_and_nan_but_not_the_way_back():
    guard = SpikeGuard(kvae.priors.NormalPrior())
    lengths = [1, 1.5, 1e6, 1, np.nan, 1, 1e6, 1e6]
    taken = [float(guard([tf.constant([float(n)]), None])[0][0]) for n in lengths]
    assert_allclose(taken, [1, 1.5, 0, 1, 0, 1, 0, 2.1], atol=0.05)


def test_the_optimiser_is_adam_and_ends_on_an_average():
    weight, optimizer = kvae.priors.NormalPrior().add_weight((), "zeros"), AveragingAdam(0.5)
    path = []
    for _ in range(48):
        optimizer.apply([tf.constant(3.0)], [weight])
        path.append(float(weight))
    assert_allclose(path, -0.5 * np.cumsum(np.arange(1, 49) / 50), rtol=1e-3)
    optimizer.finalize_variable_values([weight])
    assert path[-1] < float(weight) < path[-4]
