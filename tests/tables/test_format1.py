"""A model from a format 1 file keeps its jobs. tests/formats checks its numbers."""

import math
import re
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from kvae.base import noise
from kvae.columns import Schema
from kvae.tables import TableModel
from kvae.tables.format1 import training
from kvae.tables.format1.fitted import Format1Table
from kvae.tables.format1.likelihoods import Cells
from kvae.tables.network.training import FitOptions
from tests.formats.uses import TABLE
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def model():
    return TableModel.load(ROOT / "tests/formats/v1/table.kvae")


def test_its_checkpoint_keeps_text_dates_as_categories(tmp_path):
    table = TABLE[["length", "kind"]].assign(
        day=np.resize(["25/12/2020", "26/12/2020"], len(TABLE))
    )
    x = (schema := Schema.infer(table, {"day": "category"})).encode(table)
    held, train = np.split(np.random.default_rng(0).permutation(x), [len(x) // 10])
    begun = Format1Table.of(schema, train, held, FitOptions(0, 20, False, tmp_path, None))
    resumed = TableModel(seed=0).fit(table, max_steps=20, verbose=False, checkpoint=tmp_path)
    assert_allclose(resumed.anomaly_score(table), begun.scores(table, []), atol=1e-4)


def test_it_is_saved_and_exported_again(model, tmp_path):
    model.save(tmp_path / "again.kvae")
    again = TableModel.load(tmp_path / "again.kvae")
    with zipfile.ZipFile(tmp_path / "again.kvae") as file, np.load(file.open("arrays.npz")) as kept:
        assert all(array.ndim == 1 for array in kept.values())  # so none holds rows
    rows = model.sample(5, seed=1)
    assert again.sample(5, seed=1).equals(rows)
    assert set(again.sample(5, {"kind": "b"}).kind) == {"b"}
    assert 0 <= again.evaluate(TABLE)["detector_auroc"] <= 1
    again.export(tmp_path / "export")
    assert_allclose(
        tf.saved_model.load(str(tmp_path / "export")).sample(5, 1)["length"], rows.length
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.sample(1, gaps=True),
        lambda model: model.sample(1, {"length": (4, 5)}),
        lambda model: model.predict_proba(TABLE, "kind"),
    ],
)
def test_what_it_cannot_do_is_refused(call, model):
    with pytest.raises(ValueError, match="Fit the table again"):
        call(model)


def test_calibration_works_in_chunks_as_it_does_at_once(model, monkeypatch):
    vae, passes, found = model.vae, [], []
    start, params = vae.get_weights(), vae.decoder.params
    width = sum(vae.likelihood.heads().values())
    monkeypatch.setattr(vae.decoder, "params", lambda z: passes.append(len(z)) or params(z))
    for rows in (2000, 700):
        passes.clear()
        monkeypatch.setattr(training, "CALIBRATION_CELLS", rows * width)
        training.calibrate(vae, model.schema)
        found.append(np.concatenate([*map(np.ravel, vae.get_weights())]))
        vae.set_weights(start)
        assert max(passes) == rows
    assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize("sizes", [[1], [2, 1], [512, 5, 257]])
def test_levels_are_found_without_comparing_each_score_with_every_cut(sizes):
    cells = Cells(sizes)
    cells.build((None, len(sizes)))
    cuts = [np.linspace(-2, 2, size + 1, dtype="float32") for size in sizes]
    cells.cuts.assign(cells.padded(cuts))
    params = dict.fromkeys(["loc", "scale"], noise.normal([999, len(sizes)], noise.make_seed(0)))
    median = tf.function(cells.mean, jit_compile=True)
    for own, scores, found in zip(
        cuts, params["loc"].numpy().T, median(params).numpy().T, strict=True
    ):
        assert (found.round() == np.searchsorted(own[1:-1], scores)).all()
    shapes = re.findall(r"\[([\d,]+)\]", median.experimental_get_compiler_ir(params)("hlo"))
    assert max(math.prod(map(int, shape.split(","))) for shape in shapes) <= 2 * 999 * len(sizes)
