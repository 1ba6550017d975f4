"""Every part, through fit, save, load and export; and the densities of priors and posteriors."""

import importlib
import inspect
import pkgutil
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow_probability import distributions as tfd

import kvae
from kvae import likelihoods, objectives, posteriors, priors
from kvae.base import noise
from kvae.latents.grid.flow.prior import FlowMatching
from kvae.latents.grid.kind import PriorAtEachPlace
from kvae.latents.grid.pretrained import FixedRange
from kvae.networks.mlp import Dropout
from kvae.priors.autoregressive import AutoregressivePrior
from kvae.priors.fitted import FittedMixture
from kvae.priors.mixture import GaussianMixture
from kvae.priors.tokens import UniformTokens
from kvae.tables import TableModel
from kvae.tables.network.likelihood import Row
from tests.helpers import COMBINATIONS, ROOT, grid, small_vae

FAMILIES = {
    "likelihood": (likelihoods, likelihoods.Likelihood),
    "prior": (priors, priors.Prior),
    "posterior": (posteriors, posteriors.Posterior),
    "objective": (objectives, objectives.Objective),
}


def descendants(base):
    children = [cls for cls in base.__subclasses__() if cls.__module__.startswith("kvae.")]
    return {*children, *(cls for child in children for cls in descendants(child))}


@pytest.mark.parametrize("family", FAMILIES)
def test_no_part_is_left_out(family):
    module, base = FAMILIES[family]
    for found in pkgutil.iter_modules(module.__path__, f"{module.__name__}."):
        importlib.import_module(found.name)  # a file that the package does not import counts too
    concrete = {cls for cls in descendants(base) if not inspect.isabstract(cls)}
    table = TableModel.load(ROOT / "tests/formats/v1/table.kvae").vae.likelihood
    concrete -= {Row, *map(type, (table, *table.parts))}  # which `tests/tables` covers
    concrete -= {UniformTokens}  # which tokens bring with them
    concrete -= {PriorAtEachPlace, FixedRange}  # which a grid and a pretrained one bring
    concrete -= {AutoregressivePrior, FittedMixture, FlowMatching}  # which `fit_prior` makes
    exported = {getattr(module, name) for name in module.__all__}
    assert concrete == exported - {base} >= set(module.NAMED.values())
    chosen = [make()[0].get(family) for make in COMBINATIONS.values()]
    assert concrete == {
        module.NAMED.get(part) if isinstance(part, str) else type(part) for part in chosen if part
    }


@pytest.mark.parametrize("name", COMBINATIONS)
def test_fit_save_load_and_export(name, tmp_path):
    parts, x = COMBINATIONS[name]()
    model = small_vae(3, **parts)
    model.adapt(x)
    before = [weight.numpy() for weight in model.trainable_weights]
    model.fit(x, batch_size=10, epochs=2, verbose=0)
    for weight, start in zip(model.trainable_weights, before, strict=True):
        assert not np.array_equal(weight.numpy(), start), weight.path
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.objective.get_config() == model.objective.get_config()
    loaded.export(tmp_path / "export")
    exported = tf.saved_model.load(str(tmp_path / "export"))
    model.run_eagerly = True
    assert_allclose(exported.log_prob(x, 20), model.log_prob(x, 20), rtol=1e-3)
    exact = name == "tokens"  # which have no other draws before `fit_prior`
    assert_allclose(exported.sample(5, 1, exact=exact), model.sample(5, 1, exact=exact), atol=1e-4)
    assert_allclose(exported.decode(exported.encode(x)), model.decode(model.encode(x)), atol=1e-3)
    model.likelihood.check(model.sample(50, exact=True))


def shaken(**parts):
    """A model with random weights, so that no flow is the identity."""
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 5)).astype("float32")
    model = small_vae(**parts)
    model.adapt(x)
    for weight in model.trainable_weights:
        weight.assign(weight + random.normal(size=weight.shape) * 0.5 / weight.shape[0] ** 0.5)
    return model, x


def assert_density_matches(log_prob, samples):
    z, log_volume = grid(2, limit=12, points=480)
    mass = np.exp(log_prob(z).numpy().ravel() + log_volume)
    assert_allclose(mass.sum(), 1, atol=2e-3)
    edges = [[-20, -1.0, 0, 1.0, 20]] * 2
    expected = np.histogram2d(*z.T, edges, weights=mass)[0]
    assert_allclose(np.histogram2d(*samples.T, edges)[0] / len(samples), expected, atol=0.007)


@pytest.mark.parametrize("name", priors.NAMED)
def test_a_prior_integrates_to_one_and_matches_the_models_draws(name):
    model, _ = shaken(prior=priors.VampPrior(3) if name == "vamp" else name)
    z = model._inference.sample_prior(60_000, noise.make_seed(0)).numpy()
    assert_density_matches(model.prior_distribution().log_prob, z)
    assert_allclose(model.sample_mean(60_000, 0), model.decode(z), atol=1e-4)


@pytest.mark.parametrize("name", posteriors.NAMED)
def test_a_posterior_integrates_to_one_and_matches_its_draws(name):
    model, x = shaken(posterior=name)
    q = model.encoder(x[:1])
    z, log_q = noise.draw(q, 60_000, noise.make_seed(0))
    assert_density_matches(lambda z: q.log_prob(z[:, None]), z.numpy()[:, 0])
    assert_allclose(q.log_prob(z.numpy()), log_q, atol=1e-3)


@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3])
def test_the_fast_mixture_equals_tfps_in_value_and_gradient(scale):
    random = np.random.default_rng(0)
    logits, loc = random.normal(size=4), 3 * random.normal(size=(4, 3))
    z = np.stack([loc + scale * random.normal(size=loc.shape), 0 * loc, loc, 50 * loc])
    scales = scale * random.uniform(1, 2, loc.shape)
    inputs = [tf.constant(part, tf.float32) for part in (logits, loc, scales, z)]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        ours = GaussianMixture(*inputs[:3]).log_prob(inputs[3])
        components = tfd.MultivariateNormalDiag(*inputs[1:3])
        theirs = tfd.MixtureSameFamily(tfd.Categorical(inputs[0]), components).log_prob(inputs[3])
    assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
    for a, b in zip(tape.gradient(ours, inputs), tape.gradient(theirs, inputs), strict=True):
        assert_allclose(a, b, rtol=1e-3, atol=1e-3)


def test_dropout_drops_units_at_its_rate_and_without_a_pattern():
    layer, ones = Dropout(0.25, seed=0), tf.ones((20_000, 8))
    first, second = (layer(ones, training=True).numpy() for _ in range(2))
    assert_allclose(np.unique(first), [0, 4 / 3])
    assert_allclose(first.mean(0), 1, atol=0.02)
    assert_allclose(np.corrcoef(np.hstack([first, second]).T), np.eye(16), atol=0.04)
    assert_allclose(layer(ones), 1)


def test_the_form_of_the_kl_is_settled_in_plain_sight():
    shared = objectives.ELBO()
    assert kvae.VAE(objective=shared).objective.kl == "analytic"
    assert kvae.VAE(objective=shared, prior="mixture").objective.kl == "monte_carlo"


@pytest.mark.parametrize(
    ("parts", "remedy"),
    [
        ({"prior": "vamp", "objective": objectives.ELBO(kl="analytic")}, "kl='monte_carlo'"),
        ({"posterior": "flow", "objective": objectives.ELBO(kl="analytic")}, "kl='monte_carlo'"),
        ({"objective": "tc", "prior": "mixture"}, "objective='mmd'"),
        ({"objective": "tc", "posterior": "flow"}, "objective='mmd'"),
        ({"objective": "tc", "latents": "ladder"}, "latents='single'"),
        *(
            ({"latents": "tokens", "objective": o}, "out `objective`")
            for o in ("iwae", "tc", "mmd")
        ),
        ({"latents": "tokens", "prior": "flow"}, "fit_prior"),
        ({"latents": "tokens", "posterior": "flow"}, "out `posterior`"),
        ({"latents": "tokens", "objective": objectives.ELBO(kl="analytic")}, "kl='monte_carlo'"),
        ({"prior": "flow", "latent_dim": 1}, "at least 2 latents"),
        ({"posterior": "flow", "latent_dim": 1}, "at least 2 latents"),
    ],
)
def test_invalid_pairs_are_refused(parts, remedy):
    with pytest.raises(ValueError, match=remedy):
        kvae.VAE(**parts)


def test_bits_per_dimension_are_logged_and_reported():
    x = np.random.default_rng(0).integers(256, size=(9, 2, 3))
    model = small_vae(eager=True, likelihood="logistic")
    logs = model.fit(x, verbose=0).history
    assert_allclose(logs["bits_per_dim"][0], -logs["elbo"][0] / 6 / np.log(2), rtol=1e-5)
    report = model.diagnose(x, 20)
    assert_allclose(report.bits_per_dim, -report.log_prob / 6 / np.log(2))


def test_the_core_names_no_label_and_no_kind_of_latents():
    for path in (ROOT / "kvae/core").glob("*.py"):
        words = re.findall(r"label|classifier|token|ladder|codebook", path.read_text().lower())
        assert not words, path
