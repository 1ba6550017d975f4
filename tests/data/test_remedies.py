"""An error names the remedy that works, and what needs none works."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import kvae
from kvae.networks import ConvEncoder
from tests.helpers import photographs, small_vae

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1408, 3)).astype("float32")


@pytest.mark.parametrize("shape", [(3, 48), (1, 48), (12, 100), (3, 8, 8), (1, 28, 28)])
def test_channels_that_come_first_are_told_to_be_transposed(shape):
    x = RANDOM.normal(size=(4, *shape))
    for parts in {"encoder_body": "conv"}, {"decoder_body": "conv"}, {"latents": "ladder"}:
        with pytest.raises(ValueError, match=r"Transpose.*np\.moveaxis"):
            kvae.VAE(**parts).adapt(x)
    dense = small_vae()
    with pytest.warns(UserWarning, match="Transpose"):
        dense.adapt(x)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_body_may_say_that_a_wide_example_is_an_image():
    x = RANDOM.normal(size=(4, 3, 48))
    model = small_vae(encoder_body=ConvEncoder(2, width=4, axes=2))
    model.adapt(x)
    assert model.encoder.data_kind == "image"
    with pytest.raises(ValueError, match="Transpose"):
        small_vae(encoder_body=ConvEncoder(axes=1)).adapt(x)


def test_a_model_of_signals_knows_them_transposed():
    x = RANDOM.normal(size=(4, 48, 3))
    model = small_vae()
    model.adapt(x)
    with pytest.raises(ValueError, match="Transpose"):
        model.encode(x.swapaxes(1, 2))


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        (lambda x: tf.image.resize(x, (9, 9)), "Round it"),
        (lambda x: x * 1.1 - 9.5, "Round it"),
        (lambda x: x / 255, "Multiply data in .0, 1. by 255"),
        (lambda x: x / 127.5 - 1, "Rescale it"),
        (lambda x: x * 257.0, "Rescale it"),
    ],
)
def test_pixels_get_the_remedy_for_their_range(change, remedy):
    with pytest.raises(ValueError, match=remedy):
        small_vae(likelihood="pixels").adapt(change(photographs(4)))


def test_batches_of_unequal_length_are_told_how_to_pad():
    signals = tf.data.Dataset.range(20, 36).map(lambda n: tf.sin(tf.range(n, dtype=tf.float32)))
    model = small_vae()
    with pytest.raises(ValueError, match=r"\(8, 35\).*padded_shapes=\[length\], padding_values"):
        model.adapt(signals.padded_batch(8))
    model.adapt(signals.padded_batch(8, padded_shapes=[35], padding_values=np.nan))
    assert model.data_shape == (35,)


def test_errors_count_the_rows_that_were_given():
    labels = RANDOM.integers(2, size=(1408, 2))
    model = small_vae(condition="label")
    with pytest.raises(ValueError, match=r"each of the 1408 rows.*\(1408, 2\).*attributes"):
        model.fit(X, labels)
    model.adapt(X, labels[:, 0])
    for call in model.fit, model.fit_prior, model.evaluate, lambda *data: model.encode(data):
        with pytest.raises(ValueError, match=r"\(1408, 2\).*attributes"):
            call(X, labels)
        with pytest.raises(ValueError, match=r"\(1408, 2\)\. Reshape"):
            call(X[:, :2], labels[:, 0])


def test_encode_decode_and_reconstruct_work_inside_a_function():
    model = small_vae(eager=True, condition="label")
    model.adapt(X[:4], ["a", "b", "a", "b"])

    def there_and_back(x):
        z = model.encode(x, condition="b")
        return model.decode(z, condition="b") + model.reconstruct(x, condition=tf.constant(1))

    traced = tf.function(there_and_back, input_signature=[tf.TensorSpec((None, 3))])
    assert_allclose(traced(X[:5]), there_and_back(X[:5]), atol=1e-5)
    for call in lambda x: model.log_prob(x, condition=0), lambda x: model.sample(1, condition=0):
        with pytest.raises(RuntimeError, match=r"outside `tf\.function`"):
            tf.function(call, autograph=False)(X[:5])


@pytest.mark.parametrize("name", ["val_elbo", "reconstruction", "val_iwae"])
def test_callbacks_know_that_a_higher_bound_is_better(name):
    model = small_vae(eager=True, objective=kvae.objectives.IWAE(2))
    stop = keras.callbacks.EarlyStopping(name, patience=5)
    slow = keras.callbacks.ReduceLROnPlateau(name, min_delta=0)
    options = {"validation_data": X[:8], "callbacks": [stop, slow], "verbose": 0}
    logged = model.fit(X[:8], epochs=3, **options).history[name]
    assert stop.best == slow.best == max(logged) > min(logged)
