"""Writes the files of a new format version: `python -m tests.formats.write tests/formats/vN`.

The folders beside this file stand for what users have saved, so none is ever written again.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import kvae
from kvae.series import SeriesModel
from tests.formats import own, uses
from tests.helpers import COMBINATIONS, photographs, small_ladder, small_vae
from tests.penalties.outside import Anchor, Head
from tests.photos.helpers import belts, fitted_on
from tests.pretrained import autoencoders


def write_models(folder, only=None):
    x = COMBINATIONS["gaussian"]()[1]
    cases = {name: (*make(), None) for name, make in COMBINATIONS.items()}
    cases["label"] = {"condition": "label"}, x, np.arange(len(x)) % 3
    cases["vector"] = {"condition": "vector"}, x, x[:, 0, :2]
    named = {"kind": np.resize(["a", "b", "c"], len(x)), "size": x[:, 0, 0]}
    cases["attributes"] = {"condition": "attributes"}, x, named
    for name, (parts, x, y) in cases.items():
        if only and name not in only:
            continue
        model = small_vae(3, eager=True, **parts)
        model.fit(x, y, batch_size=15, verbose=0)
        model.save(folder / f"{name}.keras")
        given = (
            {"x": x[:4]} if y is None else {"x": x[:4], "y": model.condition.rows(y, len(x))[:4]}
        )
        np.savez(folder / f"{name}.npz", **given, **uses.of_model(model, given))
        if name == "gaussian":
            model.export(folder / "saved_model")
            exported = tf.saved_model.load(str(folder / "saved_model"))
            np.savez(folder / "saved_model.npz", **given, **uses.of_export(exported, given["x"]))


def write_checkpoint(folder):
    uses.train(folder / "checkpoints", 2)
    np.savez(folder / "checkpoints.npz", **uses.train(None, 3))


def write_own_parts(folder):
    folder /= "own"
    for name in own.RUNS:
        with contextlib.suppress(KeyboardInterrupt):
            own.train(name, folder / name, 4, stop_after=2)
        (folder / name / "epoch-00000001.npz").unlink()
        model = own.train(name, None, 4)
        given = {"x": own.X[:4], **({"y": own.Y[:4]} if name == "mixture" else {})}
        model.save(folder / f"{name}.keras")
        model.save_weights(folder / f"{name}.weights.h5")
        results = uses.of_model(model, given) | own.of_run(model)
        np.savez(folder / f"{name}.npz", **given, **results)
    model, given = own.make("flows"), {"x": own.X[:4]}
    model.adapt(own.X)
    model.encoder.trainable = False
    model.fit(own.X, verbose=0)
    model.save(folder / "frozen.keras")
    np.savez(folder / "frozen.npz", **given, **uses.of_model(model, given))


def write_table(folder):
    model = own.fit_table(folder / "table_checkpoints")
    (folder / "table_checkpoints/epoch-00000002.npz").unlink()
    model.save(folder / "table.kvae")
    (folder / "table.json").write_text(json.dumps(uses.of_table(model), indent=1))


def write_ladder(folder):
    model, given = small_ladder(True, likelihood="pixels"), {"x": photographs(4)}
    model.fit(photographs(64), verbose=0)
    model.save(folder / "ladder.keras")
    results = uses.of_model(model, given) | {"anomaly_score": model.anomaly_score(given["x"])}
    np.savez(folder / "ladder.npz", **given, **results)


def write_few_labels(folder):
    model, x = small_vae(3, eager=True, condition="label"), COMBINATIONS["gaussian"]()[1]
    model.fit(x, np.resize(["a", None, "b"], len(x)), verbose=0)
    model.compile()  # leaves out the optimizer's state, which is two thirds of the file
    model.save(folder / "few_labels.keras")
    given = {"x": x[:4], "y": np.arange(4) % 2}
    results = uses.of_model(model, given) | {"probabilities": model.predict_proba(given["x"])}
    np.savez(folder / "few_labels.npz", **given, **results)


def write_fitted_prior(folder):
    model, y = small_vae(3, eager=True, condition="label"), np.arange(300) % 2
    x = (np.random.default_rng(0).normal(size=(300, 5)) + 9 * y[:, None]).clip(0)
    model.fit(x, y, epochs=20, batch_size=100, verbose=0)
    model.encoder.heads[1].bias.assign(np.full(3, -3.0))  # narrow codes, for several components
    model.fit_prior(x, y)
    model.save(folder / "fitted_prior.keras")
    given = {"x": x[:4], "y": y[:4]}
    np.savez(folder / "fitted_prior.npz", **given, **uses.of_model(model, given))


def write_footprint(folder):
    """A prior of the codes, and a tone curve."""
    model = small_vae(eager=True)
    model.fit(photographs(64), verbose=0)
    model.compile()
    model.save(folder / "footprint.keras")
    given = {"x": photographs(4)}
    results = uses.of_model(model, given) | {"sample": model.sample(4, 1)}
    np.savez(folder / "footprint.npz", **given, **results)


def write_default_bodies(folder):
    """Those of cells, and of tokens with their fitted prior."""
    x, y = np.random.default_rng(0).poisson(3, (300, 8, 6)).astype("float32"), np.arange(300) % 2
    counts = {"likelihood": kvae.likelihoods.NegativeBinomial(size_factor=True)}
    for name, parts in ("cells", counts), ("patches", {"latents": kvae.latents.Tokens((3, 2))}):
        model, given = kvae.VAE(3, condition="label", seed=0, **parts), {"x": x[:4], "y": y[:4]}
        model.fit(x, y, verbose=0)
        model.fit_prior(x, y, verbose=False)
        model.compile()
        model.save(folder / f"{name}.keras")
        np.savez(folder / f"{name}.npz", **given, **uses.of_model(model, given))


def write_penalties(folder):
    x = COMBINATIONS["gaussian"]()[1]
    y = np.arange(len(x)) % 3
    model = small_vae(3, eager=True, penalties=[Head(3), Anchor()])
    model.fit(x, y, verbose=0)
    model.compile()
    model.save(folder / "penalties.keras")
    given = {"x": x[:4]}
    weights = np.concatenate([np.ravel(w) for each in model.penalties for w in each.weights])
    np.savez(folder / "penalties.npz", **given, **uses.of_model(model, given), penalties=weights)


def write_grids(folder):
    """One from nothing, and one of a published architecture."""
    x = autoencoders.pictures(1, height=13, width=18)
    with tempfile.TemporaryDirectory() as scratch:
        published = kvae.from_pretrained(autoencoders.write_folder(Path(scratch), "grey"), seed=0)
    own = kvae.VAE(latents=kvae.latents.Grid(2, 2), seed=0)
    for name, model in ("grid", own), ("autoencoder_kl", published):
        model.fit(x, verbose=0)
        model.compile()
        model.save(folder / f"{name}.keras")
        np.savez(folder / f"{name}.npz", x=x, **uses.of_model(model, {"x": x}))


def write_series(folder):
    model = SeriesModel(0).fit(uses.LOG, max_steps=20, verbose=False)
    model.save(folder / "series.kvae")
    np.savez(folder / "series.npz", **uses.of_series(model))


def write_photos(folder):
    model, x = fitted_on(belts(40)), belts(2, seed=1, shape=(20, 30))
    model.save(folder / "photos.kvae")
    np.savez(folder / "photos.npz", x=x, **uses.of_photos(model, x))


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir()
    for write in (
        write_models,
        write_checkpoint,
        write_own_parts,
        write_table,
        write_ladder,
        write_few_labels,
        write_fitted_prior,
        write_footprint,
        write_default_bodies,
        write_penalties,
        write_grids,
        write_series,
        write_photos,
    ):
        write(target)
