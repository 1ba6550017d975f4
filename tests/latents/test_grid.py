import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from tensorflow_probability import distributions as tfd

import kvae
from kvae.data.crops import Crops
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource
from kvae.latents import Grid
from tests.helpers import photographs, without_units
from tests.pretrained.autoencoders import pictures

X = pictures(count=8, height=24, width=32)


@pytest.fixture(scope="module")
def model():
    model = kvae.VAE(latents="grid", seed=0)
    model.fit(X, epochs=150, verbose=0)
    return model


def test_it_learns_and_takes_sizes_that_it_never_saw():
    large = pictures(count=8, height=96, width=120)
    corners = np.random.default_rng(0).integers(32, size=(100, 2))
    windows = [large[:, top : top + 64, left : left + 64] for top, left in corners]
    model = kvae.VAE(latents="grid", seed=0)
    model.fit(np.concatenate(windows), verbose=0)
    other = large[:, :93, 3:30]
    assert model.data_shape == (None, None, 3)
    assert model.encode(other).shape == (8, 12, 4, 16)
    assert model.decode(model.encode(other)).shape == (8, 96, 32, 3)
    for x in other, large:
        assert np.square(model.reconstruct(x) - x).mean() < 0.1 * x.var()
    assert model.reconstruct(other[..., 0]).shape == (8, 93, 27)
    assert_allclose(model.predict(other, verbose=0), model.reconstruct(other), atol=1e-2)


def test_each_place_has_a_gaussian_and_the_kl_is_their_sum(model):
    x = X[:3, :20]
    q = model.encoder(x)
    assert isinstance(q, tfd.MultivariateNormalDiag)
    assert (q.batch_shape, q.event_shape) == ((3, 3, 4), (16,))
    assert isinstance(model.decoder(q.mean()), tfd.MultivariateNormalDiag)
    mean = q.mean().numpy().astype("float64")
    scale = q.stddev().numpy().astype("float64")
    kl = ((mean**2 + scale**2 - 1) / 2 - np.log(scale)).sum((1, 2, 3)).mean()
    assert model.evaluate(x, verbose=0, return_dict=True)["kl"] == pytest.approx(kl, rel=1e-5)


def test_the_evidence_of_a_linear_grid_is_exact_and_leaves_out_the_padding():
    """Each latent colours a patch of 2 x 2, so a picture is one large Gaussian."""
    bodies = {
        "encoder_body": keras.layers.AveragePooling2D(2),
        "decoder_body": keras.layers.UpSampling2D(2),
    }
    model = kvae.VAE(latents=Grid(1, 2), likelihood=kvae.likelihoods.Gaussian(1e-9), **bodies)
    x = np.random.default_rng(0).normal(size=(4, 3, 5)).astype("float32")
    model.adapt(x)
    without_units(model)
    one = np.log(np.e - 1)  # before a softplus
    heads = *model.encoder.heads, *model.decoder.heads
    for head, (slope, bias) in zip(heads, [(0.6, 0), (0, 0.2), (0.7, 0), (0, one)], strict=True):
        head.set_weights([np.full((1, 1), slope), np.full(1, bias)])
    patch = (np.arange(3)[:, None] // 2 * 3 + np.arange(5) // 2).ravel()
    covariance = 0.49 * (patch[:, None] == patch) + np.eye(15)
    exact = stats.multivariate_normal(cov=covariance).logpdf(x.reshape(4, 15))
    assert_allclose(model.log_prob(x, 20_000), exact, atol=0.03)
    assert (model.elbo(x, 2000) < exact).all()


def test_it_scores_and_explains_at_any_size(model):
    x = pictures(count=2, height=21, width=35)
    x[1, 8:12, 8:12] = np.random.default_rng(0).integers(256, size=(4, 4, 3))
    heat = model.explain(x)
    assert heat.shape == x.shape
    assert heat[1, 8:12, 8:12].mean() > 5 * abs(heat[0]).mean()
    assert np.argmax(model.anomaly_score(x)) == 1


def test_files_keep_it_and_work_at_any_size(model, tmp_path):
    x = pictures(count=3, height=19, width=41).astype("float32")
    model.save(tmp_path / "m.keras")
    assert_array_equal(kvae.load(tmp_path / "m.keras").reconstruct(x), model.reconstruct(x))
    model.export(tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served")
    assert_allclose(served.encode(x), model.encode(x), atol=1e-4)
    assert_allclose(served.reconstruct(x), model.reconstruct(x), atol=1e-2)
    assert_allclose(served.sample(2, 1, 1.0, True), model.sample(2, 1, exact=True), atol=1e-2)
    assert len(served.encode(x[:0])) == 0
    model.decoder.save(tmp_path / "decoder.keras")
    decoder = keras.saving.load_model(tmp_path / "decoder.keras")
    z = model.encode(x)
    assert_allclose(decoder(z).mean(), model.decode(z), atol=1e-2)


def test_a_dataset_may_mix_sizes_gaps_and_other_parts():
    class Edges(kvae.penalties.Penalty):
        def call(self, step):
            return tf.image.total_variation(step.mean - step.x) / 1000

    parts = {"likelihood": "logistic", "objective": "iwae", "penalties": [Edges(name="edges")]}
    model = kvae.VAE(latents=Grid(2, 4, crop=16), seed=0, **parts)
    model.compile(run_eagerly=True)
    with_gap = photographs(2).astype("float32")
    with_gap[0, 0, 0] = np.nan
    batches = [X[:2].astype("float32"), with_gap]
    spec = tf.TensorSpec([None, None, None, 3])
    dataset = tf.data.Dataset.from_generator(lambda: iter(batches), output_signature=spec)
    logs = model.fit(dataset, verbose=0).history
    assert logs["edges"][0] > 0
    assert 1 < logs["bits_per_dim"][0] < 20
    with pytest.raises(ValueError, match="once for each size"):
        model.encode(dataset)


def test_crops_cut_a_picture_and_its_clean_version_alike_and_repeat():
    x = np.arange(3 * 20 * 6).reshape(3, 20, 6)
    crops = Crops(ArraySource(Rows(x, -x), 3), 8)
    first, again, other = (next(crops.batches((0, lap))) for lap in (0, 0, 1))
    assert first.x.shape == (3, 8, 6)
    assert_array_equal(first.y, -first.x)
    assert_array_equal(first.x, again.x)
    assert sorted(first.x[:, 0, 0]) != sorted(other.x[:, 0, 0])


@pytest.mark.parametrize(
    "parts",
    [
        {"prior": "mixture"},
        {"posterior": "flow"},
        {"objective": "tc"},
        {"encoder_body": "mlp"},
    ],
)
def test_parts_that_need_one_size_are_refused(parts):
    with pytest.raises(ValueError, match="any"):
        kvae.VAE(latents="grid", **parts)


def test_what_a_grid_cannot_do_is_refused(model, tmp_path):
    for call in model.impute, model.diagnose, lambda _: model.export(tmp_path / "m", "litert"):
        with pytest.raises(ValueError, match="one size"):
            call(X)
    with pytest.raises(RuntimeError, match="fit_prior"):
        model.sample(1)
    with pytest.raises(ValueError, match="pictures of shape"):
        kvae.VAE(latents="grid").fit(np.ones((9, 5)))
    with pytest.raises(ValueError, match=r"Grid\(patch="):
        kvae.VAE(latents="grid", encoder_body=keras.layers.AveragePooling2D(2)).fit(X)
    with pytest.raises(ValueError, match="height, width, 16"):
        model.decode(np.zeros((2, 8)))
