"""A label that is not given, against a mixture of linear-Gaussian models with exact answers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import special, stats

import kvae
from kvae.conditions import Label
from kvae.conditions.label import INFERRED_STRENGTH
from tests.helpers import without_units


class Mixture:
    """x = z W + the class's mean + noise. `model` has that decoder and the exact q(z|x, y).

    Its q(y|x) is the true posterior to the power of `sharpness`. B=7, D=5, J=2.
    """

    def __init__(self, classes=3, sharpness=1.0, **kwargs):
        self.random = random = np.random.default_rng(0)
        self.w = np.linalg.qr(random.normal(size=(5, 2)))[0].T * [[1.5], [0.8]]
        self.means, self.shares = 0.6 * random.normal(size=(classes, 5)), 1 + np.arange(classes)
        self.shares = self.shares / self.shares.sum()
        self.covariance = self.w.T @ self.w + 0.7**2 * np.eye(5)
        self.x, self.y = self.draw(7)
        variance = 1 / (1 + (self.w**2).sum(1) / 0.7**2)
        self.gain = self.w.T / 0.7**2 * variance

        bodies = {name: keras.layers.Identity() for name in ("encoder_body", "decoder_body")}
        bodies["encoder_body"] = kvae.networks.MLP(64, 0)
        self.model = model = kvae.VAE(2, condition=Label(classes, infer=True), **bodies, **kwargs)
        model.adapt(self.x)
        without_units(model)
        loc, scale = model.decoder.heads
        means = self.means / INFERRED_STRENGTH
        loc.set_weights([np.vstack([self.w, means]), np.zeros(5)])
        scale.set_weights([np.zeros((2 + classes, 5)), np.full(5, np.log(np.expm1(0.7)))])
        loc, scale = model.encoder.heads
        undo = np.linalg.pinv(model.encoder.body.get_weights()[0])
        loc.set_weights([undo @ np.vstack([self.gain, -means @ self.gain]), np.zeros(2)])
        scale.set_weights([np.zeros((64, 2)), np.log(np.expm1(variance**0.5))])
        slopes = np.linalg.solve(self.covariance, self.means.T)
        offsets = np.log(self.shares) - (self.means.T * slopes).sum(0) / 2
        undo = np.linalg.pinv(model._classifier.body.get_weights()[0])
        model._classifier.head.set_weights([sharpness * undo @ slopes, sharpness * offsets])
        model._classifier.share_logits.assign(np.log(self.shares))

    def draw(self, count):
        y = self.random.choice(len(self.shares), count, p=self.shares)
        spread = self.random.multivariate_normal(np.zeros(5), self.covariance, count)
        return (self.means[y] + spread).astype("float32"), y

    def log_joint(self, x, seen=slice(None)):
        normal = stats.multivariate_normal(cov=self.covariance[seen, seen])
        return normal.logpdf((x[:, None] - self.means)[..., seen]) + np.log(self.shares)


@pytest.fixture(scope="module")
def exact():
    return Mixture()


def test_the_evidence_and_the_classes_are_exact(exact):
    model, joint = exact.model, exact.log_joint(exact.x)
    assert_allclose(model.log_prob(exact.x, 3), special.logsumexp(joint, 1), atol=1e-3)
    assert_allclose(-model.anomaly_score(exact.x), special.logsumexp(joint, 1), atol=1e-3)
    assert_allclose(model.elbo(exact.x, 20_000), special.logsumexp(joint, 1), atol=0.04)
    for draws in None, 2:
        assert_allclose(model.predict_proba(exact.x, draws), special.softmax(joint, 1), atol=1e-3)


def test_a_label_that_is_given_is_conditioned_on(exact):
    joint, y = exact.log_joint(exact.x), np.where(np.arange(7) % 2, exact.y, -1)
    given = (joint - np.log(exact.shares))[np.arange(7), exact.y]
    assert_allclose(exact.model.log_prob(exact.x, 3, condition=exact.y), given, atol=1e-3)
    expected = np.where(y < 0, special.logsumexp(joint, 1), given)
    assert_allclose(exact.model.log_prob(exact.x, 3, condition=y), expected, atol=1e-3)


def test_encoding_averages_over_the_classes(exact):
    centre = special.softmax(exact.log_joint(exact.x), 1) @ exact.means
    assert_allclose(exact.model.encode(exact.x), (exact.x - centre) @ exact.gain, atol=1e-3)


@pytest.mark.parametrize("classes", [3, 50])
def test_a_poor_classifier_costs_the_bound_its_kl_and_the_evidence_nothing(classes):
    objective = kvae.objectives.ELBO(kl="monte_carlo")
    own = Mixture(classes, sharpness=0.3, objective=objective)
    joint, x = own.log_joint(own.x), np.tile(own.x, (300, 1))
    evidence, log_q = special.logsumexp(joint, 1), special.log_softmax(0.3 * joint, 1)
    bound = (np.exp(log_q) * (joint - log_q)).sum(1)
    assert (bound < evidence - 0.01).any()
    assert own.model._supervised.num_candidates == min(classes, 32)
    room = 1e-3 if classes == 3 else 0.05  # beyond 32 classes, one is drawn for the rest
    assert_allclose(own.model.elbo(x).reshape(300, 7).mean(0), bound, atol=room)
    found = special.logsumexp(own.model.log_prob(x, 1).reshape(300, 7), 0, 1 / 300)
    assert_allclose(found, evidence, atol=room)
    logged = own.model.evaluate(x, verbose=0, return_dict=True)
    assert_allclose([logged["elbo"], -logged["loss"]], bound.mean(), atol=room)


def test_gaps_are_filled_under_the_posterior_of_the_class(exact):
    x, seen = exact.x.copy(), slice(0, 3)
    x[:, 3:] = np.nan
    joint = exact.log_joint(x, seen)
    slope = np.linalg.solve(exact.covariance[:3, :3], exact.covariance[:3, 3:])
    each = exact.means[:, 3:] + (x[:, None, :3] - exact.means[:, :3]) @ slope
    mean = np.einsum("bc,bcd->bd", special.softmax(joint, 1), each)
    assert_allclose(exact.model.log_prob(x, 4000), special.logsumexp(joint, 1), atol=0.04)
    assert_allclose(exact.model.impute(x, 4000), np.hstack([x[:, :3], mean]), atol=0.05)
    assert_allclose(exact.model.impute(x, 4000, num_draws=4000).mean(0)[:, 3:], mean, atol=0.09)


def test_samples_follow_the_shares(exact):
    assert_allclose(exact.model.sample(40_000, 0).mean(0), exact.shares @ exact.means, atol=0.025)
    assert_allclose(exact.model.sample(40_000, 0, condition=0).mean(0), exact.means[0], atol=0.025)


def test_the_saved_model_does_the_same(exact, tmp_path):
    model, x, y = exact.model, tf.constant(exact.x), tf.constant(exact.y, "int32")
    model.export(tmp_path / "m")
    saved = tf.saved_model.load(str(tmp_path / "m"))
    served = saved.signatures
    pairs = [
        (saved.sample(4, seed=1), model.sample(4, 1)),
        (saved.sample(4, 2, seed=1), model.sample(4, 1, condition=2)),
        (saved.log_prob(x), model.log_prob(x)),
        (saved.log_prob(x, y), model.log_prob(x, condition=y)),
        (saved.anomaly_score(x), model.anomaly_score(x)),
        (served["encode"](x=x)["z"], model.encode(x)),
        (served["encode_labelled"](x=x, condition=y)["z"], model.encode(x, condition=y)),
        (served["predict_proba"](x=x)["probabilities"], model.predict_proba(x)),
        (saved.classes(), [0, 1, 2]),
    ]
    for found, expected in pairs:
        assert_allclose(found, expected, atol=1e-4)
    assert served["serving_default"](n=tf.constant(2))["x"].shape == (2, 5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="condition"):
        saved.decode(saved.encode(x), -1)


def test_so_does_litert(exact, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    exact.model.export(tmp_path / "m.tflite", "litert")
    runner = Interpreter(str(tmp_path / "m.tflite")).get_signature_runner
    joint, y = exact.log_joint(exact.x), np.full(7, -1, "int32")
    found = runner("predict_proba")(x=exact.x)["probabilities"]
    assert_allclose(found, special.softmax(joint, 1), atol=1e-3)
    found = runner("anomaly_score")(x=exact.x)["anomaly_score"]
    assert_allclose(-found, special.logsumexp(joint, 1), atol=1e-3)
    found = runner("encode_labelled")(x=exact.x, condition=y)["z"]
    assert_allclose(found, exact.model.encode(exact.x), atol=1e-3)
    noise = np.random.default_rng(0).random((40_000, 16), "float32")
    drawn = runner("sample")(noise=noise)["x"]
    assert_allclose(drawn.mean(0), exact.shares @ exact.means, atol=0.025)


def test_training_finds_the_mixture(exact):
    (x, y), (held, _) = exact.draw(4000), exact.draw(1000)
    model = kvae.VAE(2, condition="label", seed=0)
    model.fit(x, np.where(np.arange(4000) < 400, y, -1), batch_size=128, epochs=30, verbose=0)
    joint = exact.log_joint(held)
    assert abs(model.predict_proba(held) - special.softmax(joint, 1)).mean() < 0.06
    assert (special.logsumexp(joint, 1) - model.log_prob(held, 100)).mean() < 0.1
    assert_allclose(model.predict_proba(model.sample(4000, 0)).mean(0), exact.shares, atol=0.05)
