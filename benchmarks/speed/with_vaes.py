"""`kvae.VAE` with the peers' networks, through each interface."""

import functools
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import with_keras
import workload as w
from ai_edge_litert.interpreter import Interpreter

import kvae

MAX_EPOCHS = 40


def new_model(conv: bool = False) -> kvae.VAE:
    return kvae.VAE(w.LATENTS, likelihood="bernoulli", seed=0, **with_keras.bodies(conv))


def train(rows: int, conv: bool = False, arrays: bool = False, block: Any = "auto") -> w.Work:
    model = new_model(conv)
    model.compile(steps_per_execution=block)
    x = w.digits(rows).reshape(-1, 28, 28) if conv else w.digits(rows)
    if arrays:
        return lambda: with_keras.epoch_seconds(model, x, batch_size=w.BATCH)
    dataset = with_keras.batches(x)
    return lambda: with_keras.epoch_seconds(model, dataset)


def reach_the_tutorial(rows: int) -> w.Work:
    """From the start of a `fit` to the end of the first epoch that scores as well, tests aside."""
    x, test = (w.digits(rows, part).reshape(-1, 28, 28) for part in ("x_train", "x_test"))

    def work() -> w.Seconds:
        wanted = float(with_keras.TUTORIAL_ELBO.read_text())
        start = time.perf_counter()
        bodies = {"encoder_body": "conv", "decoder_body": "conv"}
        model = kvae.VAE(with_keras.TUTORIAL_LATENTS, likelihood="bernoulli", seed=0, **bodies)

        def judge(*_: Any) -> None:
            nonlocal start
            start += w.seconds(lambda: setattr(model, "stop_training", is_as_good()))

        def is_as_good() -> bool:
            return model.elbo(test).mean() >= wanted

        judging = keras.callbacks.LambdaCallback(on_epoch_end=judge)
        model.fit(x, epochs=MAX_EPOCHS, callbacks=[judging], verbose=0)
        return w.Seconds(time.perf_counter() - start if model.stop_training else np.inf)

    return work


def dropout(rows: int, of_keras: bool = False) -> w.Work:
    """Trains on narrow rows, where drawing the noise is much of a step."""
    own = kvae.networks.mlp.Dropout
    kvae.networks.mlp.Dropout = keras.layers.Dropout if of_keras else own
    bodies = {k: kvae.networks.MLP(128, dropout=0.1) for k in ("encoder_body", "decoder_body")}
    model = kvae.VAE(16, objective="iwae", seed=0, **bodies)
    model.compile(jit_compile=True)
    x = np.random.default_rng(0).normal(size=(rows, 16))
    model.adapt(x)
    kvae.networks.mlp.Dropout = own
    return lambda: with_keras.epoch_seconds(model, x, batch_size=w.BATCH)


@functools.cache
def saved(name: str) -> Path:
    """A briefly trained model, as "digits.keras", "digits.tflite" or the SavedModel "digits"."""
    path = w.FOLDER / name
    if path.suffix == ".keras":
        model = new_model()
        model.fit(w.digits(6000), batch_size=w.BATCH, verbose=0)
        model.save(path)
    else:
        kvae.load(saved("digits.keras")).export(path, "litert" if path.suffix else "saved_model")
    return path


def use(rows: int, method: str, through: str) -> w.Work:
    x = w.digits(rows)
    if through == "the command":
        np.save(w.FOLDER / "x.npy", x)
        if method == "sample":
            return w.command("sample", saved("digits.keras"), "-n", rows, "-o", "out.npy")
        return w.command("score", saved("digits.keras"), "x.npy", "-o", "out.csv")
    if through == "LiteRT":
        run = Interpreter(str(saved("digits.tflite")), num_threads=2).get_signature_runner(method)
        if method != "sample":
            return lambda: run(x=x)
        shape = rows, run.get_input_details()["noise"]["shape"][1]
        return lambda: run(noise=np.random.default_rng().random(shape, "float32"))
    if through == "Python":
        model = kvae.load(saved("digits.keras"))
    else:
        model = tf.saved_model.load(saved("digits"))
    return lambda: getattr(model, method)(rows if method == "sample" else x)


def first_fit(rows: int, by: str) -> w.Work:
    """A new process fits rows of 8 numbers for two epochs."""
    np.save(w.FOLDER / "x.npy", np.random.default_rng(0).normal(size=(rows, 8)).astype("float32"))
    fit = "model = kvae.VAE(); model.fit(numpy.load('x.npy'), epochs=2, verbose=0)"
    return {
        "Python": w.process("-c", f"import kvae, numpy; {fit}; model.sample(16)"),
        "the command": w.command("fit", "x.npy", "--epochs", 2, "-o", "out.keras"),
        "plain Keras": w.process(Path(__file__).with_name("plain_script.py"), "x.npy"),
    }[by]


def autoencoder(side: int) -> w.Work:
    model = kvae.from_pretrained("stabilityai/sd-vae-ft-mse")
    x = w.squares(1, side)
    return lambda: model.reconstruct(x)


if __name__ == "__main__":
    w.serve(globals())
