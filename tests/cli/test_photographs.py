"""A folder as a camera leaves it."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import kvae
from kvae.cli import run
from kvae.io.images import Target
from tests.helpers import ROOT, photographs
from tests.io.helpers import array


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "photos"
    (folder / "trip").mkdir(parents=True)
    pictures = [Image.fromarray(x) for x in photographs(5)]
    pictures[0].resize((60, 40)).save(folder / "a.png")
    turned = Image.Exif()
    turned[0x0112] = 6
    pictures[0].resize((60, 40)).transpose(Image.ROTATE_90).save(folder / "b.png", exif=turned)
    pictures[2].convert("L").resize((33, 90)).save(folder / "trip/grey.JPG")
    pictures[3].resize((400, 300)).save(folder / "trip/large.jpg")
    (folder / "cut.jpg").write_bytes((folder / "trip/large.jpg").read_bytes()[:1500])
    for stray in ("Thumbs.db", "clip.mov", "._a.png", "raw.heic"):
        (folder / stray).write_text("no picture")
    return folder


def test_all_come_upright_in_one_size_and_what_is_left_out_is_named(folder):
    with pytest.warns(UserWarning, match=r"cut\.jpg|raw\.heic") as warned:
        x = array(folder, size=(8, 12))
    assert len(warned) == 2
    assert isinstance(x, np.memmap)
    assert x.shape == (4, 8, 12, 3)
    np.testing.assert_array_equal(x[0], x[1])


def test_fit_and_score_with_maps(folder, tmp_path, capsys):
    model, out, maps = (str(tmp_path / name) for name in ("m.keras", "scores.csv", "maps"))
    assert run(["fit", str(folder), "--size", "8", "--epochs", "1", "-o", model]) == 0
    loaded = kvae.load(model)
    assert (type(loaded.latents).__name__, type(loaded.likelihood).__name__) == ("Ladder", "Pixels")
    assert run(["score", model, str(folder), "-o", out, "--maps", maps]) == 0
    names = pd.read_csv(out).file.tolist()
    assert names == ["a.png", "b.png", "trip/grey.JPG", "trip/large.jpg"]
    assert {Image.open(f"{maps}/{name}.png").size for name in names} == {(512, 256)}
    assert run(["score", model, str(folder), "-o", out, "--maps", maps]) == 1
    assert "holds files already" in capsys.readouterr().err
    assert run(["fit", str(folder), "--size", "big", "-o", model]) == 2


def test_subfolders_name_the_classes_and_loose_files_are_unknown(tmp_path, capsys):
    kinds, random = ["=dark", "light"] * 20, np.random.default_rng(0)
    for index, kind in enumerate(kinds):
        path = tmp_path / "photos" / (kind if index < 4 else "") / f"{index:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(60, size=(4, 4), dtype="uint8") + index % 2 * 190).save(
            path
        )
    photos, model, out = (str(tmp_path / name) for name in ("photos", "m.keras", "found.parquet"))
    assert run(["fit", photos, "--labels", "-o", model]) == 0
    assert run(["classify", model, photos, "-o", out]) == 0
    found = pd.read_parquet(out)
    assert list(found) == ["file", "label", "p_=dark", "p_light"]
    assert found.label.tolist() == [kinds[int(name[-6:-4])] for name in found.file]
    means = []
    for kind in kinds[:2]:
        assert run(["sample", model, "-n", "50", "--label", kind, "-o", f"{tmp_path}/x.npy"]) == 0
        means.append(np.load(tmp_path / "x.npy").mean())
    assert means[0] + 20 < means[1]
    assert run(["sample", model, "-n", "1", "--label", "grey", "-o", f"{tmp_path}/x.npy"]) == 1
    assert "no class 'grey'" in capsys.readouterr().err
    assert run(["fit", f"{photos}/light", "--labels", "-o", model]) == 1
    assert "at least two subfolders" in capsys.readouterr().err
    assert run(["fit", f"{tmp_path}/x.npy", "--clusters", "2", "--epochs", "1", "-o", model]) == 0
    assert kvae.load(model).condition.classes.tolist() == [0, 1]


def test_large_photographs_are_refused_at_once_without_a_size(tmp_path, capsys):
    Image.new("RGB", (4000, 3000)).save(tmp_path / "a.jpg")
    assert run(["fit", str(tmp_path), "-o", str(tmp_path / "m.keras")]) == 1
    assert "Pass --size" in capsys.readouterr().err


def test_only_a_model_from_before_format_3_keeps_its_crop(tmp_path):
    old = kvae.load(ROOT / "tests/formats/v2/ladder.keras")
    old.save(tmp_path / "old.keras")
    wide = np.tile(photographs(1)[0], (1, 5, 1))
    (folder := tmp_path / "photos").mkdir()
    Image.fromarray(wide).save(folder / "clean.png")
    wide[:, :3] = 255
    Image.fromarray(wide).save(folder / "marked.png")
    new, out = ROOT / "tests/formats/v3/ladder.keras", str(tmp_path / "out.csv")
    for model, count in ((tmp_path / "old.keras", 1), (new, 2)):
        assert run(["score", str(model), str(folder), "-o", out]) == 0
        assert pd.read_csv(out).anomaly_score.nunique() == count


def test_a_stopped_fit_of_cropped_images_goes_on_with_its_crop(folder, tmp_path, monkeypatch):
    line = ["fit", str(folder), "--size", "8", "--body", "mlp", "--epochs", "1", "-o"]
    with monkeypatch.context() as older:
        older.setattr("kvae.cli.arrays.Target", lambda *given: Target(*given)._replace(crop=True))
        older.setattr("kvae.training.checkpoints.discard", lambda folder: None)
        assert run([*line, str(tmp_path / "m.keras")]) == 0
    assert run([*line, str(tmp_path / "m.keras")]) == 0
    assert kvae.load(tmp_path / "m.keras").likelihood.cropped
