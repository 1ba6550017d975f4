"""Writes the files of a new format version: `python -m tests.formats.write tests/formats/v2`.

The folders beside this file stand for what users have saved, so none is ever written again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

from kvae.tables import TableModel
from tests.formats import uses
from tests.helpers import COMBINATIONS, small_vae


def write_models(folder):
    x = COMBINATIONS["gaussian"]()[1]
    cases = {name: (*make(), None) for name, make in COMBINATIONS.items()}
    cases["label"] = {"condition": "label"}, x, np.arange(len(x)) % 3
    cases["vector"] = {"condition": "vector"}, x, x[:, 0, :2]
    for name, (parts, x, y) in cases.items():
        model = small_vae(3, eager=True, **parts)
        model.fit(x, y, batch_size=15, verbose=0)
        model.save(folder / f"{name}.keras")
        given = {"x": x[:4]} if y is None else {"x": x[:4], "y": y[:4]}
        np.savez(folder / f"{name}.npz", **given, **uses.of_model(model, given))
        if name == "gaussian":
            model.export(folder / "saved_model")
            exported = tf.saved_model.load(str(folder / "saved_model"))
            np.savez(folder / "saved_model.npz", **given, **uses.of_export(exported, given["x"]))


def write_checkpoint(folder):
    uses.train(folder / "checkpoints", 2)
    np.savez(folder / "checkpoints.npz", **uses.train(None, 3))


def write_table(folder):
    model = TableModel(seed=0).fit(uses.TABLE, max_steps=200, verbose=False)
    model.save(folder / "table.kvae")
    (folder / "table.json").write_text(json.dumps(uses.of_table(model), indent=1))


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir()
    for write in (write_models, write_checkpoint, write_table):
        write(target)
