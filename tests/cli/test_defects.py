import os

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from kvae.cli import paths, run
from kvae.photos import PhotoModel
from kvae.pretrained import dinov2
from tests.photos.helpers import belts, holed, tiny_backbone


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A folder with good photographs, new ones, and a model that the command fitted."""
    work, (clean,) = tmp_path_factory.mktemp("defects"), belts(1, seed=1)
    photos = {f"good/{n}.png": photo for n, photo in enumerate(belts(40))}
    for name, photo in {**photos, "new/a.png": clean, "new/late/b.png": holed(clean, 2)}.items():
        (work / name).parent.mkdir(exist_ok=True)
        Image.fromarray(photo).save(work / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dinov2, "pretrained", lambda folder: tiny_backbone())
        patch.chdir(work)
        assert run(["fit", "good", "--defects", "--size", "56", "-o", "m.kvae"]) == 0
        yield work


def test_score_writes_scores_alarms_and_maps_that_mark_the_fault_alone(work):
    assert not run(
        ["score", "m.kvae", "new", "-o", "s.csv", "--maps", "maps", "--false-alarm-rate", "0.05"]
    )
    scores = pd.read_csv("s.csv")
    assert scores.file.tolist() == ["a.png", "late/b.png"]
    assert scores.is_anomaly.tolist() == [False, True]
    assert np.allclose(scores.anomaly_score, PhotoModel.load("m.kvae").anomaly_score("new"))
    clean, faulty = (np.array(Image.open(f"maps/{name}.png"))[::6, 480::6] for name in scores.file)
    assert np.ptp(clean, 2).max() < 60 < 150 < np.ptp(faulty[21, 8])


def test_the_model_remembers_what_is_behind_a_transparent_photograph(work):
    (work / "clear").mkdir()
    for n, photo in enumerate(photos := belts(8)):
        photo[:, :20] = 0
        Image.fromarray(np.dstack([photo, photo.any(2) * np.uint8(255)])).save(f"clear/{n}.png")
    assert not run(["fit", "clear", "--defects", "--size=56", "--background=black", "-o", "b.kvae"])
    assert not run(["score", "b.kvae", "clear", "-o", "b.csv"])
    model = PhotoModel.load("b.kvae")
    for scores in pd.read_csv("b.csv").anomaly_score, model.anomaly_score("clear"):
        assert np.allclose(scores, model.anomaly_score(photos))
    assert run(["score", "b.kvae", "clear", "-o", "c.csv", "--background=white"])


def test_awkward_names_are_escaped_or_shortened(work):
    (work / "named").mkdir()
    for name in b"caf\xe9.png", b"x" * 251 + b".png":
        Image.fromarray(belts(1)[0]).save(work / "named" / os.fsdecode(name))
    assert not run(["score", "m.kvae", "named", "-o", "named.csv", "--maps", "named_maps"])
    assert pd.read_csv("named.csv").file.tolist() == [r"caf\xe9.png", "x" * 251 + ".png"]
    assert len(list((work / "named_maps").glob("*.png"))) == 2


@pytest.mark.parametrize("line", ["fit good --defects", "fit good", "fit one.csv"])
def test_a_second_fit_on_one_output_says_that_the_first_is_running(work, line, capsys):
    (work / "one.csv").write_text("a,b\n1,2\n")
    before = set(work.iterdir())
    with paths.reserved(work / "busy.keras"):
        for _ in range(2):
            assert run([*line.split(), "-o", "busy.keras"]) == 1
            assert "Another kvae fit is running" in capsys.readouterr().err
    assert set(work.iterdir()) == before


def test_an_array_is_scored_by_its_rows_and_the_model_is_exported(work):
    np.save("x.npy", belts(3))
    assert not run(["score", "m.kvae", "x.npy", "-o", "rows.csv"])
    assert pd.read_csv("rows.csv").row.tolist() == [0, 1, 2]
    assert not run(["export", "m.kvae", "exported"])
    assert (work / "exported/saved_model.pb").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit good --defects --epochs 3 -o n.kvae", "--epochs is only for"),
        ("fit good --backbone good -o n.keras", "--backbone is only for"),
        ("fit t.csv --defects -o n.kvae", "--defects takes a folder"),
        ("fit new --defects -o n.kvae", "at least 8 photographs"),
        ("fit floats.npy --defects -o n.kvae", "uint8"),
        ("score m.kvae t.csv -o n.csv", "folder of images"),
        ("score m.kvae new --size 64 -o n.csv", "Leave out --size"),
        ("score m.kvae new --false-alarm-rate 0.01 -o n.csv", "Too few photographs"),
        ("sample m.kvae -n 2 -o n.npy", "without --defects"),
        ("encode m.kvae new -o n.csv", "--defects"),
        ("export m.kvae n.tflite --format litert", "saved_model alone"),
    ],
)
def test_a_mistake_gives_one_line_and_no_file(work, line, words, capsys):
    (work / "t.csv").write_text("a,b\n1,2\n")
    np.save("floats.npy", belts(9) / 255)
    assert run(line.split())
    (message,) = capsys.readouterr().err.splitlines()
    assert words in message
    assert not list(work.glob("n.*"))
