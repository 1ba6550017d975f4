"""`sample` after a plain `fit`: z lies where the codes do, and a picture has no speckle."""

import io
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose, assert_array_equal

import kvae
from kvae.evaluation import codes
from kvae.priors import Prior
from tests.helpers import LinearGaussian, photographs, small_ladder, small_vae

RANDOM = np.random.default_rng(0)
SIDES = np.arange(1000) % 2 * 2 - 1.0
# Two tight clusters. A linear decoder cannot make them of N(0, I), so only the prior can.
CLUSTERS = (SIDES[:, None] * [4, -4, 4] + RANDOM.normal(0, 0.3, (1000, 3))).astype("float32")


def between(x):
    """The share of rows that lie in the gap between the clusters."""
    return np.mean(abs(np.asarray(x)[:, 0]) < 2)


def linear_vae(**kwargs):
    return small_vae(optimizer=keras.optimizers.Adam(0.03), **kwargs)


def fit(model, x=CLUSTERS, **kwargs):
    model.fit(x, **{"epochs": 6, "verbose": 0, **kwargs})
    return model


@pytest.fixture(scope="module")
def model():
    return fit(linear_vae())


def test_draws_keep_to_the_data_and_exact_ones_to_the_training_prior(model):
    assert between(model.sample(2000, 0)) < 0.02
    assert between(model.sample_mean(2000, 0)) < 0.02
    assert between(model.sample(2000, 0, exact=True)) > 0.2


def test_no_density_changes(model):
    plain = fit(linear_vae(latents=kvae.latents.Single(code_prior=False)))
    model.sample(1)
    assert_array_equal(model.elbo(CLUSTERS[:9]), plain.elbo(CLUSTERS[:9]))
    assert_array_equal(model.log_prob(CLUSTERS[:9], 20), plain.log_prob(CLUSTERS[:9], 20))
    assert_array_equal(model.sample(9, 0, exact=True), plain.sample(9, 0))
    assert_array_equal(model.prior_distribution().stddev(), [1, 1])


class Batches(keras.utils.PyDataset):
    num_batches = 20

    def __getitem__(self, index):
        return CLUSTERS[index * 50 :][:50]


SORTED = tf.data.Dataset.from_tensor_slices(CLUSTERS[np.argsort(SIDES)])
SOURCES = {
    "dataset": (tf.data.Dataset.from_tensor_slices(CLUSTERS).batch(32), {}),
    "endless": (SORTED.shuffle(1000, seed=0).repeat().batch(32), {"steps_per_epoch": 30}),
    "PyDataset": (Batches(), {"epochs": 10}),
}


@pytest.mark.parametrize("name", SOURCES)
def test_any_kind_of_data(name):
    data, options = SOURCES[name]
    drawn = fit(linear_vae(), data, **options).sample(2000, 0)
    assert between(drawn) < 0.02
    assert 0.4 < np.mean(drawn[:, 0] > 0) < 0.6


def test_files_and_exports_draw_the_same(model, tmp_path):
    model.save(tmp_path / "m.keras")
    model.save_weights(tmp_path / "m.weights.h5")
    model.export(tmp_path / "served")
    model.export(tmp_path / "m.tflite", format="litert")
    other = fit(linear_vae(seed=1), epochs=1)
    other.load_weights(tmp_path / "m.weights.h5")
    served = tf.saved_model.load(str(tmp_path / "served"))
    for again in kvae.load(tmp_path / "m.keras"), other, served:
        for exact in False, True:
            assert_allclose(again.sample(9, 1, exact=exact), model.sample(9, 1, exact=exact), 1e-4)
    found = served.signatures["sample_exact"](n=tf.constant(9), seed=tf.constant(1))["x"]
    assert_allclose(found, model.sample(9, 1, exact=True), 1e-4)
    run = Interpreter(str(tmp_path / "m.tflite")).get_signature_runner("sample")
    assert between(run(noise=RANDOM.random((2000, 11), "float32"))["x"]) < 0.02


def test_each_fit_brings_the_draws_up_to_date(tmp_path):
    model = fit(linear_vae())
    model.fit_prior(CLUSTERS)
    fit(model, epochs=1)
    assert between(model.sample(2000, 0)) < 0.02
    model.save(tmp_path / "m.keras")
    for again in model, kvae.load(tmp_path / "m.keras"):
        fit(again, CLUSTERS[:4], epochs=1)  # too few rows for a prior of their own
        assert between(again.sample(2000, 0)) < 0.05
        fit(again, CLUSTERS[SIDES > 0], epochs=1)
        assert np.mean(again.sample(2000, 0)[:, 0] > 2) > 0.98


def test_a_few_more_rows_do_not_replace_all_the_others(model, tmp_path):
    one_side = CLUSTERS[SIDES > 0]
    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    loaded.train_on_batch(one_side[:32])
    refitted = fit(fit(linear_vae()), one_side[:10], epochs=1)
    for drawn in loaded.sample(2000, 0), refitted.sample(2000, 0):
        assert between(drawn) < 0.05
        assert np.mean(drawn[:, 0] > 0) == pytest.approx(0.5, abs=0.1)


def test_a_fit_of_no_epochs_changes_nothing():
    model = fit(linear_vae(), CLUSTERS.clip(0), epochs=1)
    for _ in range(2):
        before = model.sample(9, 0), model.elbo(CLUSTERS[:9].clip(0)), *model.get_weights()
        fit(model, CLUSTERS[SIDES > 0], epochs=0)
        after = model.sample(9, 0), model.elbo(CLUSTERS[:9].clip(0)), *model.get_weights()
        for old, new in zip(before, after, strict=True):
            assert_array_equal(old, new)
        model.fit_prior(CLUSTERS.clip(0))


def test_steps_on_single_batches_count_too():
    model = linear_vae()
    for step in range(150):
        model.train_on_batch(CLUSTERS[step % 20 * 50 :][:50])
    assert between(model.sample(2000, 0)) < 0.02


@pytest.mark.parametrize("data", [CLUSTERS, SOURCES["dataset"][0]], ids=["array", "dataset"])
def test_a_finished_run_that_is_started_again_draws_the_same(data, tmp_path):
    first, second = (fit(linear_vae(), data, epochs=2, checkpoint=tmp_path) for _ in range(2))
    assert_array_equal(first.sample(9, 0), second.sample(9, 0))


def test_fit_itself_fits_no_prior_and_a_callback_gets_a_quick_one(tmp_path, monkeypatch):
    fits = []
    original = codes.fit_to_codes

    def noted(*args, quick):
        fits.append(quick)
        return original(*args, quick=quick)

    monkeypatch.setattr(codes, "fit_to_codes", noted)
    model = fit(linear_vae())
    assert fits == []
    fit(model, epochs=1, callbacks=[keras.callbacks.ModelCheckpoint(tmp_path / "m.keras")])
    assert between(kvae.load(tmp_path / "m.keras").sample(2000, 0)) < 0.02
    model.sample(1)
    model.sample(1)
    assert fits == [True, False]


def test_a_file_holds_no_rows_code(tmp_path):
    x = np.vstack([CLUSTERS, [[0, 9, 0]], [[9, 0, 9]]]).astype("float32")
    model = fit(linear_vae(), x)
    model.encoder.heads[1].bias.assign([-9.0, -9.0])  # so that a row's draws are its code
    model.save(tmp_path / "m.keras")
    with zipfile.ZipFile(tmp_path / "m.keras") as archive:
        own = h5py.File(io.BytesIO(archive.read("model.weights.h5")))["vars"]
    (means,) = (array[:] for array in own.values() if array.shape[1:] == (2,) and len(array) > 1)
    assert abs(means[:, None] - model.encode(x[-2:])).max(-1).min() > 0.05


def test_a_linear_gaussian_model_keeps_its_mean_and_covariance():
    exact = LinearGaussian()
    random = np.random.default_rng(0)
    x = random.multivariate_normal(exact.b, exact.covariance, 4000).astype("float32")
    model = fit(small_vae(optimizer=keras.optimizers.Adam(0.01)), x, epochs=40, batch_size=100)
    spread = np.sqrt(np.diag(exact.covariance))

    def errors(drawn):
        of_means = (drawn.mean(0) - exact.b) / spread
        of_covariances = (np.cov(drawn.T) - exact.covariance) / np.outer(spread, spread)
        return np.array([abs(of_means).max(), abs(of_covariances).max()])

    usual = errors(model.sample(50_000, 0))
    assert usual.max() < 0.15
    assert (usual < errors(model.sample(50_000, 0, exact=True)) + 0.02).all()


@pytest.mark.parametrize("make", [small_vae, small_ladder])
def test_a_picture_is_a_function_of_its_mean_within_the_range_of_the_data(make, tmp_path):
    x = photographs(64).clip(100, 150)
    model = fit(make(eager=True), x, epochs=1)
    means = model.sample_mean(20, 0, temperature=300)
    assert means.min() < 100 or means.max() > 150
    pictures = model.sample(20, 0, temperature=300)
    assert 100 <= pictures.min() < pictures.max() <= 150
    in_order = pictures[..., 0].ravel()[means[..., 0].argsort(None)]
    assert np.diff(in_order).min() > -1e-3
    speckle = model.sample(20, 0, exact=True) - model.sample_mean(20, 0, exact=True)
    assert speckle.std() > 1
    model.save(tmp_path / "m.keras")
    drawn = kvae.load(tmp_path / "m.keras").sample(20, 0, temperature=300)
    assert_allclose(drawn, pictures, 1e-4)


def test_a_picture_of_classes_holds_classes():
    x = RANDOM.choice([0, 3, 4], (40, 8, 8))
    model = fit(small_vae(eager=True, likelihood="categorical"), x, epochs=1)
    assert_array_equal(model.sample(9, 0), model.sample_mean(9, 0))


def test_exports_draw_pictures_without_speckle(tmp_path):
    model = fit(small_vae(eager=True), photographs(64), epochs=1)
    model.export(tmp_path / "served")
    model.export(tmp_path / "m.tflite", format="litert")
    served = tf.saved_model.load(str(tmp_path / "served"))
    for exact in False, True:
        assert_allclose(served.sample(5, 1, exact=exact), model.sample(5, 1, exact=exact), 1e-4)
    noise = RANDOM.random((2, 5 + 2 * 360), "float32")
    noise[1, :5] = noise[0, :5]  # the same z
    first, second = Interpreter(str(tmp_path / "m.tflite")).get_signature_runner("sample")(
        noise=noise
    )["x"]
    assert_array_equal(first, second)


def test_tokens_draw_only_after_fit_prior(tmp_path):
    model = fit(small_vae(eager=True, latents="tokens"), epochs=1, steps_per_epoch=1)
    for draw in model.sample, model.sample_mean:
        with pytest.raises(RuntimeError, match="fit_prior"):
            draw(3)
    model.export(tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="fit_prior"):
        served.sample(3)
    assert_allclose(served.sample(3, 0, exact=True), model.sample(3, 0, exact=True), 1e-4)
    with pytest.warns(UserWarning, match="fit_prior"):
        model.export(tmp_path / "m.tflite", format="litert")
    assert "sample" not in Interpreter(str(tmp_path / "m.tflite")).get_signature_list()


@keras.saving.register_keras_serializable("tests")
class Shifted(Prior):
    def build(self, latent_dim, input_shape):
        super().build(latent_dim, input_shape)
        self.shift = self.add_weight((latent_dim,), "zeros")

    def distribution(self, encode):
        return kvae.priors.normal.tfd.MultivariateNormalDiag(self.shift.value)


@keras.saving.register_keras_serializable("tests")
class WithShiftedPrior(kvae.latents.Single):
    def fit_prior(self, run, job):
        prior = Shifted()
        prior.build(2, None)
        prior.shift.assign([3.0, -1.0])
        return prior


def test_a_fitted_prior_of_ones_own_is_saved(tmp_path):
    model = fit(small_vae(eager=True, latents=WithShiftedPrior()), CLUSTERS[:50], epochs=1)
    count = len(model.weights)
    model.fit_prior(CLUSTERS)
    model.save(tmp_path / "m.keras")
    assert len(model.weights) == count
    assert_array_equal(kvae.load(tmp_path / "m.keras").prior_distribution().mean(), [3, -1])
