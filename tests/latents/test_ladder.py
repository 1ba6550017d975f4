"""All that a single vector of latents does, a ladder does too."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import ndimage
from sklearn.metrics import roc_auc_score

import kvae
from kvae.latents import Ladder
from tests.helpers import (
    ROOT,
    assert_same_weights,
    photographs,
    run_python,
    small_ladder,
    small_vae,
)

X = photographs(400)


@pytest.fixture(scope="module")
def trained():
    model = small_ladder(likelihood="pixels", width=8)
    model.history_ = model.fit(X[:320], epochs=25, verbose=0).history
    return model


def test_a_plain_fit_codes_images_and_uses_each_level(trained):
    assert trained.history_["bits_per_dim"][-1] < 5.5
    report = trained.diagnose(X[320:340], 4)
    assert report.kl_per_group.shape == (3,)
    assert report.kl_per_group[0] > 1
    assert report.kl_per_group.sum() == pytest.approx(report.rate, rel=0.1)
    assert "KL of each group" in str(report)
    assert trained.encode(X[:2]).shape == (2, trained.latent_dim)


def test_plain_and_noisy_images_are_both_strange(trained):
    normal, random = X[320:], np.random.default_rng(0)
    odd = {
        "flat": np.broadcast_to(normal[:, :1, :1], normal.shape),
        "blurred": ndimage.gaussian_filter(normal, (0, 1.5, 1.5, 0)),
        "noise": random.integers(256, size=normal.shape),
    }
    usual = trained.anomaly_score(normal)
    for name, x in odd.items():
        scores = np.concatenate([usual, trained.anomaly_score(x)])
        assert roc_auc_score(np.arange(160) >= 80, scores) > 0.95, name
    assert_allclose(trained.anomaly_score(normal[::-1])[::-1], usual, rtol=1e-3)


def test_the_map_shows_a_flaw(trained, tmp_path):
    x, flaw = X[320:].copy(), np.zeros(X[320:].shape, bool)
    flaw[:, 2:6, 5:9] = True
    x[flaw] = X[:80][flaw]
    assert roc_auc_score(flaw.ravel(), trained.explain(x).ravel()) > 0.8
    figure = kvae.plots.anomalies(trained, np.concatenate([X[320:330], 255 * flaw[:1]]), 3)
    assert figure.axes[0].get_xticklabels()[0].get_text().startswith("#10\n")


def test_a_hole_is_filled_from_around_it(trained):
    x = X[320:328].astype("float32")
    x[:, 4:8, 4:8] = np.nan
    error = np.square(trained.impute(x, 16) - X[320:328])[np.isnan(x)].mean()
    assert error < X.var() / 3


def test_it_is_saved_and_exported(trained, tmp_path):
    trained.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    assert_same_weights(loaded, trained)
    loaded.export(tmp_path / "export")
    exported, x = tf.saved_model.load(str(tmp_path / "export")), X[:3].astype("float32")
    drawn = trained.sample(3, 1, temperature=0.5)
    assert_allclose(exported.sample(3, 1, temperature=0.5), drawn, rtol=1e-6)
    assert_allclose(exported.decode(exported.encode(x)), trained.reconstruct(x), atol=0.01)
    assert_allclose(exported.log_prob(x, 4), trained.log_prob(x, 4), rtol=1e-4)
    assert_allclose(exported.anomaly_score(x), trained.anomaly_score(x), rtol=1e-3)


def test_the_encoder_serves_in_another_model(trained, tmp_path):
    outer = keras.Sequential([keras.Input(X.shape[1:]), trained.encoder])
    outer.save(tmp_path / "outer.keras")
    found = keras.saving.load_model(tmp_path / "outer.keras")(X[:2].astype("float32"))
    assert_allclose(found, trained.encode(X[:2]), atol=1e-4)


def test_a_run_resumes_to_the_same_bits(tmp_path):
    runs = [small_ladder(eager=True) for _ in range(3)]
    runs[0].fit(X[:8], epochs=2, verbose=0)
    runs[1].fit(X[:8], epochs=1, verbose=0, checkpoint=tmp_path)
    runs[2].fit(X[:8], epochs=2, verbose=0, checkpoint=tmp_path)
    assert_same_weights(runs[0], runs[2])


@pytest.mark.parametrize(
    ("shape", "parts"),
    [
        ((9, 13), {"likelihood": "bernoulli", "objective": kvae.objectives.IWAE(2)}),
        ((8, 2, 5), {"likelihood": "categorical", "condition": "label"}),
        ((1,), {"objective": kvae.objectives.ELBO(2, free_bits=0.1), "condition": "vector"}),
        ((2, 3, 4, 2), {"likelihood": "counts"}),
        ((8, 8, 1), {"likelihood": "pixels", "dtype": "mixed_bfloat16"}),
        ((8, 8, 1), {"likelihood": "pixels", "dtype": "mixed_float16"}),
    ],
)
def test_any_shape_and_part(shape, parts):
    x = np.random.default_rng(0).integers(2, size=(5, *shape)).astype("float32")
    model, y = small_ladder(eager=True, **parts), {"condition": 1} if "condition" in parts else {}
    assert np.isfinite(model.fit(x, np.arange(5) % 2, verbose=0).history["loss"]).all()
    shaped = model.sample(5, **y), model.reconstruct(x, **y), model.explain(x, **y)
    assert {each.shape for each in shaped} == {x.shape}
    assert np.isfinite([model.anomaly_score(x, **y), model.log_prob(x, 2, **y)]).all()
    assert model.sample(0, **y).shape == (0, *shape)


def test_freezing_one_network_leaves_the_other():
    model = small_ladder()
    model.adapt(X[:4])
    model.encoder.trainable = False
    assert (
        {id(w) for w in model.trainable_weights}
        == {id(w) for w in model.decoder.trainable_weights}
        != set()
    )


@pytest.mark.parametrize(
    "part", [{"prior": "vamp"}, {"posterior": "flow"}, {"encoder_body": "conv"}]
)
def test_parts_that_it_brings_itself_are_refused(part):
    with pytest.raises(ValueError, match=f"Leave out `{next(iter(part))}`"):
        kvae.VAE(latents=Ladder(), **part)


@pytest.mark.parametrize("prior", kvae.priors.NAMED)
def test_temperature_narrows_any_prior(prior, data):
    model = small_vae(prior=prior, eager=True)
    model.adapt(data)
    cold, usual, hot = (
        model.sample_mean(2000, 0, temperature=t).std(0).mean() for t in (0.2, 1, 2)
    )
    assert cold < 0.8 * usual < 0.8**2 * hot
    with pytest.raises(ValueError, match="`temperature` must be finite and zero or more"):
        model.sample(1, temperature=-1)


@pytest.mark.slow
def test_replicas_stay_alike_and_learn():
    code = """
import numpy as np, tensorflow as tf
from tests.helpers import photographs, small_ladder
cpu, = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = small_ladder(likelihood="pixels")
loss = model.fit(photographs(65), epochs=15, verbose=0).history["loss"]
copies = [v.value.values for v in (*model.weights, *model.optimizer.variables)]
print(loss[-1] < 0.98 * loss[0], all(np.array_equal(*pair) for pair in copies))
print(np.isfinite(model.anomaly_score(photographs(2))).all())
print(model.encoder.typicality.rows.numpy()[0])
"""
    assert run_python("-c", code, cwd=ROOT).split() == ["True", "True", "True", "975.0"]
