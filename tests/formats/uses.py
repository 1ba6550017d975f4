"""What is asked of a file when it is written, and again when it is opened. Do not change these."""

import keras
import numpy as np
import pandas as pd

import kvae

ROW = np.arange(60)
TABLE = pd.DataFrame(
    {
        "length": pd.Series((np.sin(ROW) + 5).round(2)).mask(ROW % 11 == 1),
        "count": ROW**2 % 7,
        "kind": pd.Series(["a", "b", "c"] * 20, dtype=object).mask(ROW % 13 == 2),
        "size": pd.Categorical(["S", "L"] * 30, ["S", "M", "L"], ordered=True),
        "flag": ROW % 5 == 0,
        "day": pd.Timestamp("2024-01-01", tz="Europe/Oslo") + pd.to_timedelta(ROW % 9, "D"),
        "id": ROW,
    }
)

HOUR = np.arange(200)
LOG = pd.DataFrame(
    {"level": (np.sin(HOUR * np.pi / 12) + HOUR**2 % 11 / 20).round(2), "on": HOUR % 17 < 9},
    pd.date_range("2024-01-01", periods=200, freq="h", tz="Europe/Oslo"),
)


def of_series(model):
    return {
        "scores": model.anomaly_score(LOG[:60]),
        "threshold": model.threshold(),
        "filled": model.impute(LOG[:60].assign(level=LOG.level.mask(HOUR == 30))).level,
        "forecast": model.forecast(LOG, 2, 2).draws.level,
    }


def of_photos(model, x):
    return {
        "scores": model.anomaly_score(x),
        "maps": model.explain(x),
        "limits": [model.threshold(), *model.map_range],
    }


def of_model(model, given):
    x, y = given["x"], given.get("y")
    model.run_eagerly = True
    y = None if y is None else model.condition.uncoded(y)
    return {
        "encode": model.encode(x, condition=y),
        "reconstruct": model.reconstruct(x, condition=y),
        "elbo": model.elbo(x, 3, condition=y),
        "sample_mean": model.sample_mean(len(x), 1, condition=y, exact=True),
        "optimiser": np.concatenate([np.ravel(v.numpy()) for v in model.optimizer.variables]),
    }


def of_export(exported, x):
    return {
        "sample": exported.sample(3, 1),
        "sample_mean": exported.sample_mean(3, 1),
        "reconstruct": exported.decode(exported.encode(x)),
        "log_prob": exported.log_prob(x, 20),
    }


def of_table(model):
    model.vae.run_eagerly = True
    rows = TABLE[:4]
    return {
        "types": model.types,
        "threshold": model.threshold(0.2),
        "scores": model.anomaly_score(rows).tolist(),
        "embedding": model.encode(rows).to_numpy().ravel().tolist(),
        "filled": model.impute(rows).to_csv(),
        "sample": model.sample(3, seed=1).to_csv(),
    }


def train(checkpoint, epochs):
    bodies = {name: kvae.networks.MLP(4, 0) for name in ("encoder_body", "decoder_body")}
    model = kvae.VAE(2, seed=0, **bodies)
    model.compile(keras.optimizers.Adam(0.01), run_eagerly=True)
    stop = keras.callbacks.EarlyStopping("loss", patience=5, restore_best_weights=True)
    x = (np.arange(60, dtype="float32") ** 2 % 17).reshape(20, 3)
    history = model.fit(x, None, 10, epochs, 0, [stop], checkpoint=checkpoint).history
    return {
        "loss": history["loss"],
        "weights": np.concatenate([*map(np.ravel, model.get_weights())]),
    }
