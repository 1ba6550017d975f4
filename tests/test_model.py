"""A VAE is an ordinary Keras model."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow_probability import distributions as tfd

import kvae
from tests.helpers import assert_same_weights, small_vae


class Batches(keras.utils.PyDataset):
    def __init__(self, x, **kwargs):
        super().__init__(**kwargs)
        self.x, self.passes = x, 0

    def __len__(self):
        return -(-len(self.x) // 32)

    def __getitem__(self, index):
        return self.x[32 * index : 32 * (index + 1)]

    def on_epoch_end(self):
        self.passes += 1


def batched(*arrays):
    return tf.data.Dataset.from_tensor_slices(arrays if arrays[1:] else arrays[0]).batch(32)


def trained(x, **kwargs):
    model = small_vae(eager=True)
    model.fit(x, **{"shuffle": False, "verbose": 0, **kwargs})
    return model


def test_the_networks_return_diagonal_gaussians(fitted, data):
    q = fitted.encoder(data[:7])
    p = fitted.decoder(q.mean())
    assert type(q) is type(p) is tfd.MultivariateNormalDiag
    assert (q.batch_shape, q.event_shape, p.batch_shape, p.event_shape) == ([7], [2], [7], [12])
    assert_allclose(fitted.encode(data[:7]), q.mean(), atol=1e-5)
    assert_allclose(fitted.decode(q.mean().numpy()).reshape(7, 12), p.mean(), rtol=1e-6)
    assert_allclose(fitted.encoder.predict(data[:7], verbose=0), q.mean(), atol=1e-5)
    assert fitted.encoder(keras.Input((4, 3))).shape == (None, 2)


@pytest.mark.parametrize(
    "form",
    [
        batched,
        lambda x: batched(x, np.arange(70)),
        lambda x: batched(x, np.array(["a"] * 70), np.ones(70)),
        lambda x: (x, np.arange(70)),
        lambda x: x.astype("float64"),
        tf.constant,
        Batches,
        lambda x: Batches(x, workers=3),
    ],
)
def test_every_form_of_input_trains_alike(data, form):
    assert_same_weights(trained(form(data)), trained(data), 1e-6)


def test_a_py_dataset_hears_of_each_pass(data):
    batches = Batches(data)
    trained(batches, epochs=2, shuffle=True)
    assert batches.passes == 3  # the first learns the statistics


def test_one_seed_gives_one_result_however_the_epochs_are_split(data):
    whole, parts = trained(data, epochs=2, shuffle=True), trained(data, shuffle=True)
    parts.fit(data, verbose=0, validation_data=data[:9])
    assert_same_weights(whole, parts)
    other = small_vae(eager=True, seed=1)
    other.fit(data, epochs=2, verbose=0)
    assert not np.allclose(other.encode(data), whole.encode(data))


def test_weights_scale_the_loss_and_weigh_the_logs(fitted, data):
    weight = np.arange(70) < 30
    weighted = fitted.evaluate(data, sample_weight=3 * weight, return_dict=True, verbose=0)
    assert list(weighted) == ["loss", "elbo", "reconstruction", "kl"]
    assert_allclose(weighted["kl"], fitted.evaluate(data[:30], verbose=0)[3], rtol=1e-5)
    assert_allclose(weighted["loss"], -weighted["elbo"] * 3 * 30 / 70, rtol=1e-5)


def test_validation_and_callbacks(data, tmp_path):
    model = small_vae(eager=True, optimizer=keras.optimizers.SGD(0.0))
    callbacks = [
        keras.callbacks.EarlyStopping("val_elbo", mode="max", patience=2),
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
    ]
    history = model.fit(data, epochs=9, validation_split=0.2, callbacks=callbacks, verbose=2)
    assert history.epoch == [0, 1, 2]
    assert history.history["val_elbo"][-1] == model.evaluate(data[56:], verbose=0)[1]
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 4
    assert keras.saving.load_model(tmp_path / "best.keras").sample(1).shape == (1, 4, 3)


def test_regularisers_count_in_the_loss_and_not_in_the_elbo(data):
    dense = keras.layers.Dense(4, kernel_regularizer=keras.regularizers.L2(0.5))
    model = small_vae(eager=True, decoder_body=keras.Sequential([dense]))
    model.adapt(data)
    loss, elbo, *_ = model.evaluate(data, verbose=0)
    assert_allclose(loss + elbo, 0.5 * np.sum(dense.kernel.numpy() ** 2), rtol=1e-4)


def test_compiled_metrics_compare_with_the_reconstruction(data):
    model = small_vae()
    model.compile(metrics=["mse"])
    model.adapt(data)
    error = np.mean((model.reconstruct(data) - data) ** 2)
    assert_allclose(model.test_on_batch(data, return_dict=True)["mse"], error, rtol=1e-4)


def test_predict_and_summary(fitted, data, capsys):
    assert_allclose(fitted.predict(batched(data), verbose=0), fitted.reconstruct(data), rtol=1e-6)
    fitted.summary()
    assert "(None, 12)" in capsys.readouterr().out


def test_a_saved_model_scores_and_trains_on_as_the_original(data, tmp_path):
    body = keras.Sequential([keras.Input((4, 3)), keras.layers.Dense(5, "tanh")])
    model = small_vae(eager=True, encoder_body=body, likelihood=kvae.likelihoods.Gaussian(0.5))
    model.fit(data, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    assert_array_equal(loaded.log_prob(data, 9), model.log_prob(data, 9))
    for each in (model, loaded):
        each.fit(data, verbose=0)
    assert_same_weights(model, loaded)


def test_scores_repeat_and_samples_are_fresh(fitted, data):
    assert_array_equal(fitted.elbo(data), fitted.elbo(batched(data)))
    assert_array_equal(fitted.log_prob(data)[:11], fitted.log_prob(data[:11]))
    assert (fitted.elbo(data) != fitted.elbo(data, seed=1)).all()
    assert_array_equal(fitted.sample(3, seed=5), fitted.sample(3, seed=5))
    assert not np.array_equal(fitted.sample(3), fitted.sample(3))
    assert fitted.sample(0).shape == (0, 4, 3)
    assert len(np.unique(fitted.sample(3000, 0), axis=0)) == 3000


def test_single_steps_equal_a_fit_under_an_average_of_weights(data):
    stepped, whole = (
        small_vae(eager=True, optimizer=keras.optimizers.Adam(0.1, use_ema=True)) for _ in "ab"
    )
    losses = [stepped.train_on_batch(data, class_weight=None)[0] for _ in range(3)]
    history = whole.fit(data, batch_size=70, epochs=3, shuffle=False, verbose=0).history
    assert_allclose(losses, history["loss"], rtol=1e-6)


def test_a_frozen_encoder_stays_frozen_in_a_file(data, tmp_path):
    model = small_vae(eager=True)
    model.adapt(data)
    model.encoder.trainable = False
    model.fit(data, batch_size=70, verbose=0)
    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    for each in (model, loaded):
        each.fit(data, batch_size=70, verbose=0)
    assert not loaded.encoder.trainable
    assert_same_weights(model, loaded)


def test_metrics_pass_over_gaps_and_validation_takes_keras_forms(data):
    model, x = small_vae(), np.where(data > 104, np.nan, data)
    model.compile(metrics=["mse"], run_eagerly=True)
    options = {"validation_data": [x, np.zeros(70)], "validation_freq": np.int64(1)}
    logs = model.fit(x, batch_size=70, verbose=0, **options).history
    error = np.nan_to_num(x - model.reconstruct(x))
    assert_allclose(logs["val_mse"], np.mean(error**2), rtol=1e-4)


@pytest.mark.parametrize("parts", [{"condition": "label"}, {"likelihood": "categorical"}])
def test_building_waits_for_sizes_that_the_data_decides(parts):
    model, x = small_vae(**parts), np.arange(12).reshape(6, 2) % 3
    with pytest.raises(ValueError, match="size from the data"):
        model.build((None, 2))
    model.adapt(x, x[:, 0])
    assert model.encoder(x, condition=1).batch_shape == [6]


def test_a_model_built_in_float32_refuses_data_that_needs_more(data):
    model = small_vae()
    model.build((None, 4, 3))
    with pytest.raises(ValueError, match="needs float64"):
        model.fit(data.astype("float64") + 1e10, verbose=0)


def test_adapting_twice_changes_nothing(data):
    once, twice = (small_vae(prior=kvae.priors.VampPrior(3)) for _ in "ab")
    for model in (once, twice, twice):
        model.adapt(data)
    assert_same_weights(once, twice)


def test_the_models_own_elbo_is_the_objectives(fitted, data):
    seed, batch = kvae.noise.make_seed(3), fitted.encoder.batch(data)
    joint = fitted._inference.infer(batch)
    expected = fitted.objective(joint.q, joint.prior, joint.log_likelihood, seed)
    terms = fitted._terms(batch, seed, None)
    for name, value in expected.items():
        assert_array_equal(terms[name], value)


def test_a_subclass_of_the_elbo_keeps_its_own_loss(data):
    class Doubled(kvae.objectives.ELBO):
        def __call__(self, *args):
            terms = super().__call__(*args)
            return terms | {"loss": 2 * terms["loss"]}

    model = small_vae(eager=True, objective=Doubled())
    model.adapt(data)
    loss, elbo, *_ = model.evaluate(data, verbose=0)
    assert_allclose(loss, -2 * elbo, rtol=1e-5)
