"""`fit_prior`: the mixture is exact, and is the model's prior wherever one is used."""

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import kvae
from kvae.base import noise
from kvae.data.adapter import as_source
from kvae.evaluation import annealed_log_prob, codes
from tests.core.test_parts import assert_density_matches
from tests.helpers import COMBINATIONS, LinearGaussian, grid, photographs, small_ladder, small_vae


class Clustered(LinearGaussian):
    """A linear decoder under a fitted mixture, which makes x a mixture of Gaussians too."""

    def __init__(self):
        super().__init__()
        random = np.random.default_rng(1)
        centres = np.array([[-1.2, 1.0], [1.5, 0.5], [0, -1.5]])
        z = centres[random.choice(3, 3000, p=[0.5, 0.3, 0.2])]
        self.train = z @ self.w + self.b + 0.3 * self.noise * random.normal(size=(3000, 5))
        self.x = self.train[:7].astype("float32")
        self.model.fit_prior(self.train)
        prior = self.model.prior_distribution()
        self.weights = prior.mixture_distribution.probs_parameter().numpy()
        self.means = prior.components_distribution.mean().numpy() @ self.w + self.b
        spreads = prior.components_distribution.covariance().numpy()
        self.covariances = self.w.T @ spreads @ self.w + np.diag(self.noise**2)

    def joint(self, seen=slice(None)):
        """log p(component, x[seen]), [M, B]."""
        parts = zip(self.means[:, seen], self.covariances[:, seen, seen], strict=True)
        each = [stats.multivariate_normal(*part).logpdf(self.x[:, seen]) for part in parts]
        return np.log(self.weights)[:, None] + each

    def evidence(self):
        return special.logsumexp(self.joint(), 0)


@pytest.fixture(scope="module")
def clustered():
    return Clustered()


def with_prior(data):
    model = small_vae(eager=True)
    model.fit(data, verbose=0)
    model.fit_prior(data)
    return model


def is_standard(model):
    z = np.array([[0.3, -1.0], [2.0, 0.5]], "float32")
    return np.allclose(model.prior_distribution().log_prob(z), stats.norm.logpdf(z).sum(1))


def test_it_integrates_to_one_and_matches_the_models_draws(clustered):
    model = clustered.model
    z = model._inference.sample_prior(60_000, noise.make_seed(0)).numpy()
    assert len(clustered.weights) > 1
    assert_density_matches(model.prior_distribution().log_prob, z)
    assert_allclose(model.sample_mean(60_000, 0), model.decode(z), atol=1e-4)


def test_it_has_the_moments_of_the_codes_with_their_spread(clustered):
    q, prior = clustered.model.encoder(clustered.train), clustered.model.prior_distribution()
    spread = np.cov(q.mean().numpy().T) + np.diag(q.variance().numpy().mean(0))
    assert_allclose(prior.mean(), q.mean().numpy().mean(0), atol=0.03)
    assert_allclose(prior.covariance(), spread, atol=0.05)


def test_every_estimate_of_the_evidence_uses_it(clustered):
    model, x, exact = clustered.model, clustered.x, clustered.evidence()
    assert np.abs(exact - clustered.log_prob()).max() > 0.5  # under N(0, I)
    assert_allclose(model.log_prob(x, 20_000), exact, atol=0.03)
    assert_allclose(annealed_log_prob(model, x, num_steps=100, num_chains=64), exact, atol=0.15)
    assert_allclose(-model.anomaly_score(x), exact, atol=0.35)
    elbo = model.elbo(x, 20_000)
    assert (elbo < exact).all()
    logs = model.evaluate(np.tile(x, (3000, 1)), batch_size=7000, verbose=0, return_dict=True)
    assert_allclose(logs["elbo"], elbo.mean(), atol=0.05)


def test_impute_gives_the_mixtures_conditional_mean(clustered):
    x, means, covariances = clustered.x.copy(), clustered.means, clustered.covariances
    gains = np.linalg.solve(covariances[:, :2, :2], covariances[:, :2, 2:])
    each = means[:, None, 2:] + (x[:, :2] - means[:, None, :2]) @ gains
    exact = (special.softmax(clustered.joint(slice(2)), 0)[..., None] * each).sum(0)
    x[:, 2:] = np.nan
    assert_allclose(clustered.model.impute(x, 20_000)[:, 2:], exact, atol=0.06)


def test_the_keras_file_and_the_saved_model_hold_it(clustered, tmp_path):
    model, x = clustered.model, clustered.x
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert_array_equal(loaded.sample(9, 0), model.sample(9, 0))
    loaded.export(tmp_path / "export")
    exported = tf.saved_model.load(str(tmp_path / "export"))
    assert_allclose(exported.sample(9, 0), model.sample(9, 0), atol=1e-4)
    assert_allclose(exported.sample(9, 0, 0.5), model.sample(9, 0, temperature=0.5), atol=1e-4)
    assert_allclose(exported.log_prob(x, 20_000), clustered.evidence(), atol=0.03)
    assert_allclose(exported.anomaly_score(x), model.anomaly_score(x), atol=1e-3)
    assert exported.sample(0).shape == (0, 5)


def test_litert_holds_it(clustered, tmp_path):
    runtime = pytest.importorskip("ai_edge_litert.interpreter")
    clustered.model.export(tmp_path / "m.tflite", format="litert")
    runner = runtime.Interpreter(str(tmp_path / "m.tflite")).get_signature_runner
    drawn = runner("sample")(noise=np.random.default_rng(0).random((20_000, 15), "float32"))["x"]
    assert_allclose(drawn.mean(0), clustered.weights @ clustered.means, atol=0.05)
    assert_allclose(np.cov(drawn.T), np.cov(clustered.model.sample(20_000, 0).T), atol=0.2)
    scores = runner("anomaly_score")(x=clustered.x)["anomaly_score"]
    assert_allclose(scores, clustered.model.anomaly_score(clustered.x), atol=1e-2)


def test_a_file_of_weights_brings_its_own_prior_or_none(data, tmp_path):
    fitted, plain = with_prior(data), small_vae(eager=True)
    plain.fit(data, verbose=0)
    drawn = fitted.sample(5, 0)
    fitted.save_weights(tmp_path / "fitted.weights.h5")
    plain.save_weights(tmp_path / "plain.weights.h5")
    with (
        h5py.File(tmp_path / "fitted.weights.h5") as first,
        h5py.File(tmp_path / "plain.weights.h5") as second,
    ):
        assert list(first) == list(second)  # the prior is among the model's own arrays, once
    fitted.load_weights(tmp_path / "plain.weights.h5")
    plain.load_weights(tmp_path / "fitted.weights.h5")
    assert is_standard(fitted)
    assert_array_equal(plain.sample(5, 0), drawn)


@pytest.mark.parametrize("eager", [True, False])
def test_a_later_fit_trains_as_if_no_prior_had_been_fitted(data, eager):
    first, second = small_vae(eager=eager), small_vae(eager=eager)
    for model in first, second:
        model.fit(data, verbose=0)
    first.fit_prior(data)
    assert first.evaluate(data, verbose=0) != second.evaluate(data, verbose=0)
    logs = [model.fit(data, validation_data=data, verbose=0).history for model in (first, second)]
    assert logs[0] == logs[1]
    assert is_standard(first)
    assert_array_equal(first.sample(5, 0), second.sample(5, 0))


def test_what_fails_leaves_the_prior_as_it_was(data):
    model = with_prior(data)
    drawn = model.sample(5, 0)
    with pytest.raises(ValueError, match=r"at least 20 rows.*Received: 19"):
        model.fit_prior(data[:19])
    with pytest.raises(ValueError, match="shape"):
        model.fit_prior(data[:, :2])
    with pytest.raises(ValueError, match="shape"):
        model.fit(data[:, :2], verbose=0)
    assert_array_equal(model.sample(5, 0), drawn)


def test_a_ladder_and_a_model_without_data_are_refused(data):
    with pytest.raises(RuntimeError, match="Call `fit` first"):
        small_vae().fit_prior(data)
    ladder = small_ladder(True)
    ladder.adapt(photographs(30))
    with pytest.raises(ValueError, match="one vector of latents"):
        ladder.fit_prior(photographs(30))


@pytest.mark.parametrize("name", COMBINATIONS)
def test_it_goes_with_every_part(name, tmp_path):
    parts, x = COMBINATIONS[name]()
    model = small_vae(3, eager=True, **parts)
    model.fit(x, verbose=0)
    before = model.elbo(x, 200).mean()
    model.fit_prior(x, verbose=False)
    assert model._inference.prior is not model.prior
    assert model.elbo(x, 200).mean() > before - 0.1  # a learned prior may be as good
    assert np.isfinite(model.evaluate(x, verbose=0)).all()
    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    assert_allclose(loaded.sample(5, 0), model.sample(5, 0), atol=1e-4)
    loaded.train_on_batch(x)
    assert loaded._inference.prior is loaded.prior


@pytest.mark.parametrize(
    ("condition", "y"),
    [("label", [0, 1, 2]), ("label", ["a", None, "b"]), ("vector", [[0.5], [2.0]])],
)
def test_a_conditional_model(data, condition, y):
    model, y = small_vae(eager=True, condition=condition), np.array((y * 70)[:70])
    model.fit(data, y, verbose=0)
    before = model.elbo(data, 200, condition=y).mean()
    model.fit_prior(data, y)
    assert model.elbo(data, 200, condition=y).mean() > before
    assert model.sample(3, condition=y[0]).shape == (3, 4, 3)


@pytest.mark.parametrize("kind", ["label", "few labels", "vector"])
def test_draws_follow_a_condition_that_only_z_holds(kind, tmp_path):
    random, side = np.random.default_rng(0), np.arange(600) % 2
    x = (6.0 * side[:, None] - 3 + random.normal(size=(600, 5))).astype("float32")
    y, one = (50.0 * side[:, None], [50.0]) if kind == "vector" else (side, 1)
    bodies = {"encoder_body": kvae.networks.MLP(8, 0), "decoder_body": keras.layers.Identity()}
    condition = "vector" if kind == "vector" else kvae.conditions.Label(infer=kind != "label")
    model = kvae.VAE(2, condition=condition, seed=0, **bodies)
    model.adapt(x, y)
    for weight in (*model.encoder.trainable_weights, *model.decoder.trainable_weights):
        weight.assign(np.zeros(weight.shape))
    model.encoder.body.weights[0].assign(np.eye(5 + model.condition.size, 8))
    model.encoder.heads[0].kernel.assign(np.outer(np.arange(8) < 5, [0.2, 0]))
    model.encoder.heads[1].bias.assign([-1.0, 0.5])
    model.decoder.heads[0].kernel.assign(np.eye(2 + model.condition.size, 1) * np.ones(5))
    model.fit_prior(x, y)
    assert np.mean(model.sample_mean(1000, 0, condition=one) > 0) > 0.97

    z, log_volume = grid(2, limit=6)
    given = model._adapter.conditions(one, len(z))
    log_p = model.decoder(z, given).log_prob(x[1]) + model.prior_distribution(
        condition=one
    ).log_prob(z)
    exact = special.logsumexp(log_p) + log_volume
    assert_allclose(model.log_prob(x[1:2], 20_000, condition=one), exact, atol=0.05)
    logs = model.evaluate(x, y, verbose=0, return_dict=True)
    assert_allclose(logs["elbo"], model.elbo(x, 50, condition=y).mean(), atol=0.2)

    model.save(tmp_path / "m.keras")
    kvae.load(tmp_path / "m.keras").export(tmp_path / "export")
    exported = tf.saved_model.load(str(tmp_path / "export"))
    assert_allclose(exported.sample(9, one, 0), model.sample(9, 0, condition=one), atol=1e-4)
    assert_allclose(exported.log_prob(x[1:2], one, 20_000), exact, atol=0.05)
    assert_allclose(-exported.anomaly_score(x[1:2], one), exact, atol=0.4)
    pytest.importorskip("ai_edge_litert")
    model.export(tmp_path / "m.tflite", format="litert")  # which compares it with the model


def test_a_wild_cell_does_not_widen_it(clustered):
    model, x = LinearGaussian().model, clustered.train.copy()
    x[0, 0] = -9999
    model.fit_prior(x)
    expected = clustered.model.prior_distribution().stddev()
    assert_allclose(model.prior_distribution().stddev(), expected, rtol=0.03)


def test_it_is_an_ordinary_tfp_distribution(clustered, caplog):
    prior = clustered.model.prior_distribution()
    z = prior.sample(5, seed=[0, 0])
    assert_allclose(prior.copy().log_prob(z), prior.log_prob(z), atol=1e-4)
    assert_allclose(tf.function(lambda p: p.log_prob(z))(prior), prior.log_prob(z), atol=1e-4)
    assert "_parameter_properties" not in caplog.text


def test_one_latent_and_rows_that_are_all_alike():
    model, x = small_vae(1, eager=True), np.ones((40, 1))
    model.fit(x, verbose=0)
    model.fit_prior(x)
    q, prior = model.encoder(x[:1]), model.prior_distribution()
    assert_allclose(prior.mean(), q.mean()[0], atol=0.3 * q.stddev()[0, 0])
    assert_allclose(prior.stddev(), q.stddev()[0], rtol=0.3)


@pytest.mark.parametrize("kind", ["array", "dataset", "endless"])
def test_it_reads_a_bounded_sample_of_all_of_sorted_data(kind, monkeypatch):
    monkeypatch.setattr(codes, "MAX_ROWS", 400)
    linear = LinearGaussian()
    x = (np.repeat([[-3.0, 0], [3.0, 0]], 1000, 0) @ linear.w + linear.b).astype("float32")
    x += np.random.default_rng(0).normal(0, 0.1, x.shape).astype("float32")
    dataset = tf.data.Dataset.from_tensor_slices(x)
    given = {
        "array": x,
        "dataset": dataset.batch(50),
        "endless": dataset.shuffle(2000, seed=0).repeat().batch(50),
    }
    linear.model.fit_prior(given[kind])
    z = linear.model.prior_distribution().sample(5000, seed=[0, 0]).numpy()
    assert_allclose(np.mean(z[:, 0] > 0), 0.5, atol=0.08)
    found = codes.fit_to_codes(linear.model._evaluator, as_source(given[kind]), 0)
    assert len(found.held_codes) <= 400 * codes.MAX_DRAWS_EACH / codes.HELD_OUT


def test_diagnose_names_it_until_it_is_called():
    clustered, plain = Clustered(), LinearGaussian()
    assert "fit_prior" in str(plain.model.diagnose(clustered.train[:300] * 2, 10))
    assert "fit_prior" not in str(clustered.model.diagnose(clustered.train[:300], 10))
