"""Named classes and numbers, one-hot labels, and edits."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose, assert_array_equal

import kvae
from kvae.conditions import Attributes, Label
from tests.helpers import small_vae

RANDOM = np.random.default_rng(0)
KINDS = np.array(["boot", "hat", "sock"])
KIND = np.arange(900) % 3
Y = pd.DataFrame({"kind": KINDS[KIND], "how bright": RANDOM.uniform(0, 1, 900)})
STYLE = RANDOM.normal(size=900)
# A peak tells the kind, the fourth value the brightness, and the last two a style that y lacks.
X = np.column_stack([np.eye(3)[KIND], Y["how bright"], STYLE, -STYLE])
X = (X + RANDOM.normal(0, 0.03, X.shape)).astype("float32")


@pytest.fixture(scope="module")
def model():
    model = kvae.VAE(4, condition="attributes", seed=0)
    model.fit(X, Y, epochs=25, verbose=0)
    return model


def adapted(y, condition="attributes", x=X):
    model = small_vae(eager=True, condition=condition)
    model.adapt(x, y)
    return model


def test_draws_obey_straight_after_fit(model):
    drawn = model.sample(300, 0, condition={"kind": "hat", "how bright": 0.8})
    assert (drawn[:, :3].argmax(1) == 1).mean() > 0.98
    assert abs(drawn[:, 3] - 0.8).mean() < 0.1
    assert 0.8 < drawn[:, 4].std() < 1.2


def test_an_edit_changes_what_it_names_and_keeps_the_rest(model):
    edited = model.edit(X, condition=Y, to={"how bright": 0.2})
    assert_array_equal(edited[:, :3].argmax(1), KIND)
    assert abs(edited[:, 3] - 0.2).mean() < 0.08
    assert np.corrcoef(edited[:, 4], STYLE)[0, 1] > 0.98
    other = Y.assign(**{"how bright": 0.2})
    assert_allclose(edited, model.decode(model.encode(X, condition=Y), condition=other), atol=1e-5)
    dataset = tf.data.Dataset.from_tensor_slices((X, dict(Y))).batch(100)
    assert (model.edit(dataset, to={"kind": "sock"})[:, :3].argmax(1) == 2).mean() > 0.95


def test_a_number_scales_the_features_of_the_decoder():
    y = Y.assign(size=np.arange(900) % 2 * 2 - 1.0)  # which is standardised as it is
    model = kvae.VAE(2, condition=Attributes(strength=6), decoder_body=keras.layers.Identity())
    model.adapt(X, y)
    dials = model.decoder.dials
    assert dials.places == (2, 6)  # after z, and around the three kinds
    dials.kernel.assign(np.outer([0, 0.1], np.ones(7)))
    z = np.float32([[1, -2]])
    asked = {"how bright": 0.5, "kind": "hat", "size": 1.0}
    middle = model.likelihood.location.numpy()
    turned = model.decode(z, condition=asked) - middle
    dials.kernel.assign(np.zeros((2, 7)))
    plain = model.decode(z, condition=asked) - middle
    gain = 1 + np.tanh(0.1 * 6 / 2)
    assert_allclose(turned, gain * plain, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"latents": "tokens"}, {"latents": "ladder"}])
def test_photographs_take_them_with_every_kind_of_latents(options, tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (24, 16, 16, 3), "uint8")
    model = kvae.VAE(condition="attributes", seed=0, **options)
    model.compile(run_eagerly=True)
    model.fit(x, Y[:24], epochs=1, verbose=0)
    change = {"condition": Y[:2], "to": {"how bright": 0.9}}
    model.save(tmp_path / "m.keras")
    edited = kvae.load(tmp_path / "m.keras").edit(x[:2], **change)
    assert_allclose(edited, model.edit(x[:2], **change), atol=0.01)
    assert (edited != model.reconstruct(x[:2], condition=Y[:2])).any()


def test_every_form_of_the_same_attributes(model):
    expected = model.encode(X[:5], condition=Y[:5])
    forms = Y[:5][["how bright", "kind"]], Y[:5].to_dict("list"), Y[:5].astype({"kind": "category"})
    for form in forms:
        assert_array_equal(model.encode(X[:5], condition=form), expected)
    assert_allclose(model.encode(X[:1], condition=Y.iloc[0]), expected[:1], atol=1e-5)
    tensors = {name: tf.constant(values) for name, values in Y[:5].to_dict("list").items()}
    traced = tf.function(lambda x, y: model.encode(x, condition=y))
    assert_allclose(traced(X[:5], tensors), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("condition", "error"),
    [
        ({"kind": "cap", "how bright": 1}, r"no class 'cap'. It has \['boot', 'hat', 'sock'\]"),
        ({"kind": "hat", "bright": 1}, r"no attribute 'bright'. There are \['how bright', 'kind"),
        ({"kind": "hat"}, r"lacks \['how bright'\]"),
        ({"kind": None, "how bright": 1}, "missing"),
        ({"kind": "hat", "how bright": np.nan}, "missing"),
        ({"kind": "hat", "how bright": "very"}, "is a number"),
        ({"kind": ["hat"] * 2, "how bright": 1}, "one value, or 3"),
        ([0.5, 1], "DataFrame or a dict"),
        (None, r"needs attributes.*\['how bright', 'kind'\]"),
    ],
)
def test_a_bad_condition_is_named(model, condition, error):
    with pytest.raises(ValueError, match=error):
        model.sample(3, condition=condition)


def test_files_and_exports_take_them_by_name(model, tmp_path):
    asked = {"kind": "sock", "how bright": 0.25}
    expected = model.sample(4, 1, condition=asked)
    model.save(tmp_path / "m.keras")
    assert_allclose(kvae.load(tmp_path / "m.keras").sample(4, 1, condition=asked), expected, 1e-4)
    model.export(tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served"))
    assert_allclose(served.sample(4, asked, 1), expected, atol=1e-4)
    inputs = {"n": 4, "seed": 1, "condition_kind": "sock", "condition_how_bright": 0.25}
    found = served.signatures["sample_seeded"](**tf.nest.map_structure(tf.constant, inputs))
    assert_allclose(found["x"], expected, atol=1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"boot.*hat.*sock"):
        served.sample(4, asked | {"kind": "cap"})
    model.export(tmp_path / "m.tflite", format="litert")
    decode = Interpreter(str(tmp_path / "m.tflite")).get_signature_runner("decode")
    z = np.zeros((1, 4), "float32")
    found = decode(z=z, condition=np.float32([[0.25, 2]]))
    assert_allclose(found["x"], model.decode(z, condition=asked), atol=1e-3)


def test_which_columns_are_classes():
    row = np.arange(900)
    y = pd.DataFrame({"digit": row % 3, "age": row % 60, "sick": row % 2 == 0, "dose": row % 2.0})
    y["ward"] = pd.Categorical(row % 40)
    fields = adapted(y).condition.fields
    assert fields == {
        "age": None,
        "digit": [0, 1, 2],
        "dose": None,
        "sick": [False, True],
        "ward": sorted(map(str, range(40))),
    }
    stated = adapted(y, Attributes(classes=["age"], numbers=["digit"]))
    assert stated.condition.fields | {"age": None, "digit": [0, 1, 2]} == fields
    asked = {"digit": 0.5, "age": 59, "sick": True, "dose": 1, "ward": 7}
    assert stated.sample(2, condition=asked).shape == (2, 6)


def test_a_dataset_may_show_classes_and_the_range_of_integers_late():
    y = {"kind": np.sort(KINDS[KIND])[::-1], "age": np.arange(900) // 10}
    streamed = adapted(None, x=tf.data.Dataset.from_tensor_slices((X, y)).batch(50))
    assert streamed.condition.fields == {"age": None, "kind": KINDS.tolist()}
    for ours, theirs in zip(streamed.get_weights(), adapted(y).get_weights(), strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


def test_a_run_goes_on_from_its_checkpoint(tmp_path):
    def fit(epochs, folder):
        model = small_vae(eager=True, condition="attributes")
        options = {"validation_data": (X[:9], Y[:9]), "checkpoint": folder, "verbose": 0}
        model.fit(X[:60], Y[:60], epochs=epochs, **options)
        return model.encode(X[:9], condition=Y[:9])

    fit(1, tmp_path)
    assert_array_equal(fit(2, tmp_path), fit(2, None))


def test_an_array_has_no_names(model):
    with pytest.raises(ValueError, match="need names"):
        adapted(KIND)
    with pytest.raises(ValueError, match="need names"):
        model.evaluate(X, np.zeros((900, 2)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "category"])
def test_classes_may_be_floats(dtype, tmp_path):
    y = pd.DataFrame({"dose": np.array([0, 0.1, 1])[KIND]}).astype(dtype)
    model = adapted(y, Attributes(classes=["dose"]))
    model.save(tmp_path / "m.keras")
    found = kvae.load(tmp_path / "m.keras").encode(X[:3], condition={"dose": [0, 0.1, 1.0]})
    assert_allclose(found, model.encode(X[:3], condition=y[:3]), atol=1e-6)


def test_plots_take_them():
    x = np.random.default_rng(0).random((30, 8, 8))
    model = adapted(Y[:30], x=x)
    plots = kvae.plots
    takes_data = plots.reconstructions, plots.traversals, plots.manifold, plots.anomalies
    figures = [plot(model, x, condition=Y[:30]) for plot in takes_data]
    figures += [plots.samples(model), plots.manifold(model)]
    figures.append(plots.interpolation(model, x[0], x[1], condition=Y[:2]))
    assert all(figure.axes[0].images for figure in figures)


def test_the_batches_of_cells_are_not_amplified():
    counts = np.random.default_rng(0).poisson(2, (900, 50))
    likelihood = kvae.likelihoods.NegativeBinomial(size_factor=True)
    model = kvae.VAE(likelihood=likelihood, condition="label")
    model.adapt(counts, KIND)
    assert model.condition.strength == 1


def test_one_hot_labels_are_labels(tmp_path):
    one_hot, plain = np.eye(4)[KIND], adapted(KIND, Label(4))
    expected = plain.encode(X, condition=KIND)
    dataset = tf.data.Dataset.from_tensor_slices((X, one_hot)).batch(100)
    for model in plain, adapted(one_hot, "label"), adapted(None, "label", dataset):
        assert_allclose(model.encode(X, condition=one_hot), expected, atol=1e-5)
        assert_allclose(model.encoder(X, one_hot).mean(), expected, atol=1e-5)
    model.save(tmp_path / "m.keras")
    lone = keras.saving.load_model(tmp_path / "m.keras").sample(4, 0, condition=[0, 0, 1, 0])
    assert_allclose(lone, plain.sample(4, 0, condition=2), atol=1e-5)
    with pytest.raises(ValueError, match="4 classes"):
        plain.encode(X, condition=np.eye(3)[KIND])
    with pytest.raises(ValueError, match="one 1 among zeros"):
        adapted(np.ones((900, 2)), "label")


def test_an_edit_to_labels_that_look_like_one_one_hot_row():
    model = adapted(np.eye(3)[KIND], "label")
    to = np.eye(3)[[0, 1, 0]]
    expected = model.decode(model.encode(X[:3], condition=2), condition=to)
    assert_allclose(model.edit(X[:3], condition=2, to=to), expected, atol=1e-6)


def test_a_plot_of_two_one_hot_classes():
    x = np.random.default_rng(0).random((30, 8, 8))
    model = adapted(np.eye(2)[np.arange(30) % 2], "label", x)
    assert kvae.plots.samples(model, 2).axes[0].images
    assert kvae.plots.interpolation(model, x[0], x[1], condition=np.eye(2)).axes[0].images


def test_a_vector_may_mix_booleans_and_floats():
    y = pd.get_dummies(Y)
    mixed, floats = adapted(y, "vector"), adapted(y.astype(float), "vector")
    assert_array_equal(mixed.encode(X, condition=y), floats.encode(X, condition=y.astype(float)))


def test_a_model_without_a_condition_cannot_edit():
    with pytest.raises(ValueError, match="not conditional"):
        adapted(None, None).edit(X, to=1)
