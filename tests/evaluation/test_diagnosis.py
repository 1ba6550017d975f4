import io

import keras
import numpy as np
from numpy.testing import assert_allclose

import kvae
from tests.helpers import LinearGaussian, small_vae

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 2)) @ RANDOM.normal(size=(2, 6)) + 0.3 * RANDOM.normal(size=(600, 6))


def report_of(**parts):
    model = small_vae(3, optimizer=keras.optimizers.Adam(0.01), **parts)
    model.fit(X[:500], batch_size=50, epochs=80, verbose=0)
    return model.diagnose(X[500:], 200)


def test_the_figures_are_the_exact_ones():
    exact = LinearGaussian()
    report = exact.model.diagnose(exact.x, 20_000)
    expected = {
        "elbo": exact.elbo().mean(),
        "elbo_error": exact.elbo().std(ddof=1) / 7**0.5,
        "log_prob": exact.log_prob().mean(),
        "gap": (exact.log_prob() - exact.elbo()).mean(),
        "rate": exact.kl().mean(),
        "distortion": -exact.reconstruction().mean(),
    }
    for name, value in expected.items():
        assert_allclose(getattr(report, name), value, atol=0.02, err_msg=name)
    assert_allclose(report.kl_per_latent.sum(), report.rate, rtol=1e-4)
    report.plot().savefig(io.BytesIO())


def test_a_healthy_model_passes():
    report = report_of()
    assert report.warnings == []
    assert report.active_units >= 2
    assert "No problems found" in str(report)


def test_a_model_collapsed_on_purpose_is_flagged():
    report = report_of(objective=kvae.objectives.ELBO(beta=100), prior="normal")
    assert report.active_units == 0
    assert "posterior has collapsed" in str(report)


def test_a_floor_that_binds_is_flagged():
    assert "floor" in report_of(likelihood=kvae.likelihoods.Gaussian(0.8)).warnings[0]


def test_a_poor_proposal_is_flagged():
    exact = LinearGaussian(prior="mixture")
    exact.model.encoder.heads[0].bias.assign_add([4.0, -4.0])
    assert "should not be trusted" in exact.model.diagnose(exact.x, 100).warnings[0]


def test_a_latent_whose_mean_varies_but_carries_next_to_nothing_is_idle():
    exact = LinearGaussian()
    loc, scale = exact.model.encoder.heads
    (kernel, bias), shrink = loc.get_weights(), [1, 0.2 / exact.q_mean[:, 1].std()]
    loc.set_weights([kernel * shrink, (bias - [0, exact.q_mean[:, 1].mean()]) * shrink])
    scale.bias.assign([scale.bias[0], np.log(np.expm1(1))])
    report = exact.model.diagnose(exact.x, 10)
    assert_allclose(report.kl_per_latent[1], 0.02, rtol=1e-3)  # half the mean's variance
    assert report.active_units == 1
    assert "1 of the latents are idle" in str(report)
