"""If one of these fails, Keras or TensorFlow has changed something that `base/private.py` uses."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf

from kvae.base import private
from kvae.training.checkpoints import CALLBACK_STATE
from tests.helpers import ROOT, small_vae

IMAGES = tf.zeros((6, 2, 2))


@pytest.mark.parametrize(
    ("make", "batched"),
    [
        (lambda slices: slices, False),
        (lambda slices: slices.shuffle(3).map(tf.abs).prefetch(1), False),
        (lambda slices: tf.data.TFRecordDataset("none").map(lambda _: IMAGES[0]), False),
        (lambda slices: slices.batch(2, drop_remainder=True).shuffle(3).map(tf.abs), True),
        (lambda slices: slices.padded_batch(2, drop_remainder=True), True),
        (lambda slices: tf.data.Dataset.from_tensors(IMAGES).repeat(2), None),
        (lambda slices: slices.batch(2).unbatch(), False),
        (lambda slices: slices.rebatch(3), True),
        (lambda slices: slices.flat_map(lambda _: slices), None),
    ],
)
def test_a_datasets_chain_can_be_walked(make, batched):
    assert private.is_batched(make(tf.data.Dataset.from_tensor_slices(IMAGES))) == batched


def test_callbacks_keep_their_state_where_checkpoints_look():
    callbacks = [
        keras.callbacks.EarlyStopping(),
        keras.callbacks.ReduceLROnPlateau(),
        keras.callbacks.SwapEMAWeights(),
    ]
    callbacks[0].on_train_begin()
    assert {name for c in callbacks for name in vars(c)} >= {*CALLBACK_STATE, "best_weights"}
    assert vars(callbacks[-1])[private.EMA_SWAPPED] is False


def test_a_layer_that_is_replaced_keeps_its_place_among_the_weights():
    owner = keras.layers.Layer()
    owner.first = keras.layers.Dense(1)
    owner.second = keras.layers.Dense(2)
    private.replace_layer(owner, "first", keras.layers.Dense(3))
    owner.first.build((1,))
    owner.second.build((1,))
    assert [weight.shape[-1] for weight in owner.weights] == [3, 3, 2, 2]


def test_nested_layers_are_listed_in_the_order_that_they_run():
    first, second, third = (keras.layers.Identity() for _ in range(3))
    model = keras.Sequential([keras.Sequential([first, second]), third])
    found = [layer for layer in private.layers_in_order(model) if layer in (first, second, third)]
    assert found == [first, second, third]


def test_no_other_file_reaches_into_keras_or_tensorflow():
    ours = {path: path.read_text() for path in (ROOT / "kvae").rglob("*.py")}
    everything = "\n".join(ours.values())
    assigned = " ".join(re.findall(r"^ *([\w., ]+?)(?::.*)? = ", everything, re.MULTILINE))
    defined = {*re.findall(r"def (_\w+)", everything), *re.findall(r"\b_\w+", assigned)}
    defined |= {"_asdict", "_fields", "_replace"}  # a NamedTuple's, which are public
    for path, source in ours.items():
        if path.name != "private.py":
            assert not re.search(r"keras\.src|tensorflow(_probability)?\.python", source), path
            assert set(re.findall(r"[\w)\]]\.(_[a-z]\w*)", source)) <= defined, path


def test_no_attribute_of_ours_shadows_a_private_one_of_keras():
    source = "\n".join(path.read_text() for path in (ROOT / "kvae").rglob("*.py"))
    ours = set(re.findall(r"(?:def |self\.)(_[a-z]\w*)", source))
    theirs = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    theirs.compile(loss="mse")
    assert not ours & set(dir(theirs))


def test_keras_own_backup_resumes_at_its_epoch(data, tmp_path):
    def attempt(*others):
        callbacks = [keras.callbacks.BackupAndRestore(tmp_path / "backup"), *others]
        return model.fit(data, batch_size=70, epochs=3, callbacks=callbacks, verbose=0).epoch

    model = small_vae(eager=True)
    with pytest.raises(ZeroDivisionError):
        attempt(keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: 1 / (epoch - 2)))
    assert attempt() == [2]
    assert attempt() == [0, 1, 2]


def test_an_open_tape_is_seen():
    assert not private.is_recording()
    with tf.GradientTape():
        assert private.is_recording()


def test_a_graph_can_run_as_it_was_traced():
    """The optimiser multiplies by a rounded third."""
    x = np.arange(100, dtype="float32")
    thirds = tf.function(lambda x: x / 3)
    with private.graphs_unoptimised():
        assert (thirds(x).numpy() == x / 3).all()
    assert (thirds(x).numpy() != x / 3).any()
