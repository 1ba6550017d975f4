"""Run by `test_distribute.py` in processes of their own: `replicas.py STRATEGY FOLDER`."""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

import kvae
from kvae.objectives import ELBO, IWAE
from kvae.training import distribute
from tests.helpers import small_vae
from tests.penalties.outside import Anchor, Head, SquaredError

# Sorted, so that no shard looks like the whole.
X = np.sort(np.random.default_rng(0).normal(size=(8, 5)), 0).astype("float32")
WEIGHTS = np.linspace(0.5, 2, 8)


def fixed_noise(shape, seed):
    """The same for every row, and so for any way to share the rows out."""
    draws, _, latents = shape
    return tf.broadcast_to(np.sin(np.arange(draws * latents, dtype="f")).reshape(-1, 1, 2), shape)


def regularised():
    same_in_each_process = keras.initializers.GlorotUniform(0)
    options = {"kernel_initializer": same_in_each_process, "kernel_regularizer": "l2"}
    return keras.Sequential([keras.layers.Dense(4, "tanh", **options)])


CASES = {
    # Batches of 7 and of 1: the first is uneven, and the second leaves a replica empty.
    "uneven, empty and clipped": lambda: (
        {"objective": ELBO(2, free_bits=0.002), "decoder_body": regularised()},
        {"global_clipnorm": 0.5},
        {"x": X, "sample_weight": WEIGHTS, "batch_size": 7},
    ),
    "penalties": lambda: (
        {"penalties": [Head(3), Anchor(), SquaredError()]},
        {},
        {"x": X, "y": np.arange(8) % 3, "batch_size": 7},
    ),
    "a dataset with IWAE": lambda: (
        {"objective": IWAE(3), "prior": kvae.priors.MixturePrior(3)},
        {},
        {"x": tf.data.Dataset.from_tensor_slices(X).batch(7), "validation_data": X[:3]},
    ),
}


def train(strategy, case):
    """The weights and logs after one epoch with fixed noise."""
    parts, clipping, data = CASES[case]()
    with strategy.scope():
        model = small_vae(optimizer=keras.optimizers.SGD(0.1, **clipping), **parts)
    with mock.patch("kvae.base.noise.normal", fixed_noise):
        history = model.fit(**data, verbose=0)
    return model, {"weights": [w.tolist() for w in model.get_weights()], "logs": history.history}


def noise_of_each_replica(strategy, model):
    seeds = strategy.run(tf.function(lambda: model._engine.progress.advance(True)[0]))
    return [seed.numpy().tolist() for seed in strategy.experimental_local_results(seeds)]


def main(name, folder):
    if name == "mirrored":
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    else:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    own, results = folder / str(distribute.worker_id(strategy)), {}
    for case in CASES:
        _, results[case] = train(strategy, case)
    with strategy.scope():
        normalised = keras.Sequential(
            [keras.layers.BatchNormalization(), keras.layers.Dropout(0.1)]
        )
        model = small_vae(encoder_body=normalised, seed=None)
    callbacks = [
        keras.callbacks.ModelCheckpoint(own / "best.weights.h5", save_weights_only=True),
        keras.callbacks.CSVLogger(own / "log.csv"),
    ]
    own.mkdir()
    model.fit(X, batch_size=7, verbose=0, callbacks=callbacks)
    model.save(own / "model.keras")
    model.export(own / "export")
    results["noise"] = noise_of_each_replica(strategy, model)
    copies = zip(
        *(strategy.experimental_local_results(w.value) for w in model.weights), strict=True
    )
    results["unseeded"] = [[w.numpy().tolist() for w in replica] for replica in copies]
    results["elbo"] = model.elbo(X).tolist()
    own.with_suffix(".json").write_text(json.dumps(results))


if __name__ == "__main__":
    if sys.argv[1] == "workers":
        cluster = {"worker": ["localhost:23456", "localhost:23457"]}
        task = {"type": "worker", "index": int(sys.argv[3])}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
    main(sys.argv[1], Path(sys.argv[2]))
