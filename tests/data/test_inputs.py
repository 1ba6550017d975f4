"""Input in the forms that people hold it in is read right, or refused with the right remedy."""

import time

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import kvae
from tests.helpers import assert_same_weights, small_vae

X = np.random.default_rng(0).normal(size=(24, 5)).astype("float32")
SLICES = tf.data.Dataset.from_tensor_slices


def trained(x, model=None, **options):
    model = model or small_vae(eager=True)
    model.fit(x, **{"shuffle": False, "verbose": 0, **options})
    return model


def generated(x):
    spec = tf.TensorSpec(x.shape[1:])
    return tf.data.Dataset.from_generator(lambda: iter(x), output_signature=spec)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("make", [SLICES, generated])
def test_a_model_that_knows_its_shape_goes_by_it(make):
    model, batches = trained(X), make(X.reshape(-1, 8, 5))
    assert_allclose(model.encode(batches), model.encode(X))
    assert_same_weights(trained(batches, model), trained(X, trained(X), batch_size=8))
    with pytest.raises(ValueError, match="not batched"):
        trained(X.reshape(-1, 8, 5)).encode(batches)


def test_a_new_model_says_when_shapes_cannot_tell_batches_from_examples():
    with pytest.warns(UserWarning, match=r"may not be batched.*\.batch\(128\)"):
        small_vae().adapt(generated(X.reshape(-1, 8, 5)))
    with pytest.raises(ValueError, match=r"\.batch\(size\)"):
        small_vae().adapt(generated(X.reshape(-1, 8, 5)).map(lambda x: (x, 1)))


def test_a_dict_of_one_feature_is_that_feature():
    assert_same_weights(trained(SLICES({"x": X}).batch(32)), trained(X))
    assert_same_weights(trained({"x": X}), trained(X))


@pytest.mark.parametrize(
    ("x", "remedy"),
    [
        (SLICES({"image": X, "label": X[:, 0]}).batch(8), r"\['image', 'label'\].*Pick one"),
        ([X[0], X[1, :2]], "differ in length.*pad_sequences"),
        (tf.ragged.constant([[1.0], [2, 3]]), "differ in length.*pad_sequences"),
    ],
)
@pytest.mark.filterwarnings("ignore:The dataset may not be batched")
def test_other_containers_get_their_own_remedy(x, remedy):
    with pytest.raises(TypeError, match=remedy):
        small_vae().fit(x)


def test_channels_first_gets_its_own_remedy(monkeypatch):
    images = np.zeros((2, 3, 8, 8))
    model = small_vae()
    model.adapt(np.moveaxis(images, 1, -1))
    monkeypatch.setattr(keras.config, "image_data_format", lambda: "channels_first")
    for call in (model.encode, kvae.plots.image_grid, kvae.VAE(encoder_body="conv").adapt):
        with pytest.raises(ValueError, match=r"^(?!.*must take).*np\.moveaxis"):
            call(images)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_a_mask_marks_gaps(dtype):
    x = (X * 100).astype(dtype)
    masked, gaps = np.ma.masked_greater(x, 99), np.where(x > 99, np.nan, x)
    assert_same_weights(trained(masked), trained(gaps))
    assert_array_equal(trained(X).encode(list(masked)), trained(X).encode(gaps))


def test_texts_as_a_vector_are_shown_with_the_remedy():
    with pytest.raises(ValueError, match=r"\['cat', 'dog', 'cat'\].*condition='label'"):
        small_vae(condition="vector").fit(X, ["cat", "dog"] * 12)


def test_predict_checks_a_dataset_as_encode_does():
    model = small_vae(condition="label")
    model.adapt(X, np.arange(24) % 2)
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.predict(SLICES((X, np.arange(24))).batch(8), verbose=0)
    with pytest.raises(ValueError, match="finite"):
        model.predict(SLICES((X * np.inf, np.zeros(24))).batch(8), verbose=0)


class Cursor(keras.utils.PyDataset):
    """Seeks and then reads, as from one open file."""

    def __init__(self, endless=False, **kwargs):
        super().__init__(**kwargs)
        self.endless, self.events = endless, []

    @property
    def num_batches(self):
        return None if self.endless else 6

    def __getitem__(self, index):
        self.position = index % 6
        self.events.append(index)
        time.sleep(0.01)
        return X[4 * self.position :][:4]

    def on_epoch_begin(self):
        self.events.append("begin")

    def on_epoch_end(self):
        self.events.append("end")


def test_a_py_dataset_that_asks_for_processes_is_not_shared_by_threads():
    model = trained(X)
    assert_allclose(model.encode(Cursor(workers=3, use_multiprocessing=True)), model.encode(X))


@pytest.mark.parametrize("endless", [False, True])
def test_a_py_dataset_hears_of_each_epoch_of_a_set_length(endless):
    model, train, held = small_vae(eager=True), Cursor(endless), Cursor(endless)
    model.adapt(X)
    trained(train, model, epochs=2, steps_per_epoch=2, validation_data=held, validation_steps=1)
    assert train.events == ["begin", 0, 1, "end", "begin", 2, 3, "end"]
    assert held.events == ["begin", 0, "end"] * 2
