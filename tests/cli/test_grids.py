"""`encode`, `decode` and `fit --from`, between folders of pictures and latents."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import kvae
from kvae.cli import run
from kvae.io import latent_files
from tests.pretrained.autoencoders import pictures, write_folder

PICTURES = {
    "a.png": pictures(height=21, width=30)[0],
    "b.bmp": pictures(height=21, width=30)[1],
    "b.png": pictures(height=16, width=16)[0],
    "trip/grey.png": pictures(height=19, width=3)[0, ..., 0],
}
STEMS = "a", "b.bmp", "b.png", "trip/grey"


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "sd")
    (tmp_path / "photos/trip").mkdir(parents=True)
    for name, pixels in PICTURES.items():
        Image.fromarray(pixels).save(tmp_path / "photos" / name)


def kvae_(command):
    return run(command.split())


def test_pictures_come_back_in_their_own_sizes_and_colours(capsys):
    assert kvae_("encode sd photos -o latents") == 0
    assert kvae_("decode sd latents -o back") == 0
    assert "4/4" in capsys.readouterr().err
    model = kvae.from_pretrained("sd")
    for stem, pixels in zip(STEMS, PICTURES.values(), strict=True):
        x = np.atleast_3d(pixels)[None]
        assert_allclose(np.load(f"latents/{stem}.npz")["z"], model.encode(x)[0], atol=1e-4)
        expected = model.reconstruct(x).reshape(pixels.shape)
        assert_allclose(Image.open(f"back/{stem}.png"), expected, atol=0.51)


def test_a_stopped_run_goes_on(monkeypatch):
    written = []
    write = latent_files.write_latents

    def stopping(path, latents):
        written.append(path.name)
        if len(written) == 3:
            raise KeyboardInterrupt
        write(path, latents)

    monkeypatch.setattr(latent_files, "write_latents", stopping)
    assert kvae_("encode sd photos -o latents") == 130
    assert kvae_("encode sd photos -o latents") == 0
    assert written[3:] == ["b.png.npz", "grey.npz"]


def test_the_latents_of_another_picture_of_that_name_are_kept(tmp_path, capsys):
    assert kvae_("encode sd photos -o latents") == 0
    before = (tmp_path / "latents/a.npz").read_bytes()
    Image.fromarray(255 - PICTURES["a.png"]).save("photos/a.png")
    assert kvae_("encode sd photos -o latents") != 0
    assert "a.npz was made from something else" in capsys.readouterr().err
    assert (tmp_path / "latents/a.npz").read_bytes() == before


@pytest.mark.filterwarnings("ignore:These latents come from another")
@pytest.mark.parametrize("encoder", ["sd", "grey"])
def test_a_grey_model_takes_colour_pictures_and_their_latents(tmp_path, encoder):
    write_folder(tmp_path / "grey", "grey")
    assert kvae_(f"encode {encoder} photos -o latents") == 0
    assert kvae_("decode grey latents -o back") == 0
    assert np.asarray(Image.open("back/a.png")).shape == (21, 30)


def test_nothing_of_another_model_or_of_the_users_is_replaced(tmp_path, capsys):
    write_folder(tmp_path / "flux", "flux")
    assert kvae_("encode sd photos -o latents") == 0
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for command, message in {
        "encode flux photos -o latents": "not written by this model",
        "decode sd latents -o photos": "not written by this model",
        "decode flux latents -o back": "Use the model that encoded it",
        "decode sd photos -o back": "no .npz files",
        "encode sd photos -o photos/latents": "part of the input",
        "encode sd photos -o latents.csv": "writes a folder",
        "encode nothing.keras photos -o latents": "does not exist",
        "fit photos --from sd --latent-dim 3 -o m.keras": "Leave out --latent-dim",
    }.items():
        assert kvae_(command) != 0
        assert message in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No prior was fitted")
def test_fit_tunes_a_published_model_on_pictures_of_several_sizes(tmp_path):
    (tmp_path / "photos/trip/grey.png").unlink()
    assert kvae_("fit photos --from sd --epochs 4 -o tuned.keras") == 0
    assert kvae_("export tuned.keras theirs --format diffusers") == 0
    before, after = map(kvae.from_pretrained, ("sd", "theirs"))
    x = PICTURES["b.png"][None]
    assert_array_equal(after.encode(x), before.encode(x))
    assert abs(after.reconstruct(x) - x).mean() < abs(before.reconstruct(x) - x).mean()
    assert kvae_("encode tuned.keras photos -o latents") == 0


@pytest.mark.filterwarnings("ignore:No prior was fitted")
def test_fit_makes_a_grid_from_nothing():
    assert kvae_("fit photos --latents grid --size 16 --epochs 1 -o own.keras") == 0
    assert kvae_("encode own.keras photos -o latents") == 0
    assert np.load("latents/a.npz")["z"].shape == (3, 4, 16)
    assert kvae_("score own.keras photos --size 24 -o scores.csv") == 0


@pytest.mark.parametrize("start", ["--latents grid --epochs 2", "--from sd"])
def test_from_a_folder_to_pictures_though_the_fit_was_stopped(start, tmp_path, monkeypatch):
    for number, pixels in enumerate(pictures(count=24, height=20, width=20)):
        (tmp_path / f"kinds/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"kinds/{number % 2}/{number}.png")
    fit = f"fit kinds --size 16 {start} --labels --max-steps 2 -o m.keras"
    with monkeypatch.context() as patch:
        patch.setattr(kvae.VAE, "save", mock.Mock(side_effect=KeyboardInterrupt))
        assert kvae_(fit) == 130
    assert kvae_(fit) == 0
    assert not (tmp_path / "m.keras.checkpoints").exists()
    assert kvae_("sample m.keras -o grid.png") == 0
    assert np.ptp(Image.open("grid.png")) > 0
    assert kvae_("sample m.keras -n 2 --label 1 --seed 0 -o drawn.npy") == 0
    assert_array_equal(np.load("drawn.npy"), kvae.load("m.keras").sample(2, 0, condition="1"))
    assert kvae_("sample m.keras -o drawn.npy") == 2
