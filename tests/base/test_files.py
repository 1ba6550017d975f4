"""Writing destroys and exposes nothing, and a file of another kind is named."""

import errno
import fcntl
import os
import stat
import types
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import kvae
from kvae.base import drafts, files
from kvae.series import SeriesModel
from kvae.tables import TableModel
from tests.helpers import ROOT, small_vae

V1 = ROOT / "tests/formats/v1"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def write(path, **entries):
    with files.replacing(path) as draft:
        if not entries:
            draft.write_text("new")
        for name, text in entries.items():
            draft.mkdir(exist_ok=True)
            (draft / name).write_text(text)


def test_an_unzipped_model_leaves_the_rest_of_its_folder(fitted, data, tmp_path):
    (tmp_path / "assets").mkdir()
    mine = [tmp_path / "notes.txt", tmp_path / "assets/logo.txt"]
    for path in mine:
        path.write_text("mine")
    for _ in range(2):
        fitted.save(tmp_path, zipped=False)
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert_allclose(kvae.load(tmp_path).encode(data), fitted.encode(data))


def test_an_unzipped_model_does_not_land_on_another_config(fitted, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(FileExistsError, match=r"config\.json"):
        fitted.save(tmp_path, zipped=False)
    assert (tmp_path / "config.json").read_text() == "mine"


def test_what_is_replaced_hands_on_its_permissions(fitted, tmp_path):
    file, folder = tmp_path / "model.keras", tmp_path / "folder"
    fitted.save(file)
    write(folder, inner="old")
    modes = {file: 0o600, folder: 0o700, folder / "inner": 0o640}
    for path, bits in modes.items():
        path.chmod(bits)
    fitted.save(file)
    write(folder, inner="new")
    assert {path: mode(path) for path in modes} == modes
    assert (folder / "inner").read_text() == "new"


@pytest.mark.parametrize("entries", [{}, {"inner": "new"}])
def test_the_folder_is_synced_after_the_rename(entries, tmp_path, monkeypatch):
    synced = []
    target = tmp_path / "target"
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd), target.exists())))
    write(target, **entries)
    assert os.path.samestat(synced[-1][0], tmp_path.stat())
    assert [renamed for _, renamed in (synced[0], synced[-1])] == [False, True]


@pytest.mark.parametrize("folder", ["ram://models", Path("gs://bucket")], ids=str)
def test_a_url_does_not_become_a_local_folder(folder, fitted, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for call in (
        lambda: fitted.save(f"{folder}/m.keras"),
        lambda: fitted.save_weights(f"{folder}/m.weights.h5"),
        lambda: fitted.export(folder),
        lambda: small_vae().fit(data, checkpoint=folder),
        lambda: kvae.load(f"{folder}/m.keras"),
    ):
        with pytest.raises(ValueError, match="local paths"):
            call()
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_folder_that_cannot_be_made_is_found_before_training(data, tmp_path):
    (tmp_path / "file").touch()
    model = small_vae()
    with pytest.raises(OSError, match="Cannot write"):
        model.fit(data, checkpoint=tmp_path / "file/run")
    assert not model.built


@pytest.mark.parametrize(
    ("load", "name", "opener"),
    [
        (SeriesModel.load, "table.kvae", "TableModel.load"),
        (TableModel.load, "gaussian.keras", r"kvae\.load"),
        (kvae.load, "saved_model", r"tf\.saved_model\.load"),
    ],
)
def test_a_file_of_another_kind_names_its_opener(load, name, opener):
    with pytest.raises(ValueError, match=opener):
        load(V1 / name)


def test_the_draft_of_a_killed_run_is_removed_and_that_of_a_live_one_is_not(tmp_path):
    (tmp_path / ".out[1].csv.killed.draft").mkdir()
    (tmp_path / ".out[1].csv.killed.draft/out[1].csv").write_text("half")
    with files.replacing(tmp_path / "out[1].csv") as live:
        live.write_text("later")
        write(tmp_path / "out[1].csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("out[1].csv", "later")
    ]


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("entries", [{}, {"inner": "new"}])
def test_a_share_without_sync_locks_or_modes_is_written_to(entries, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.EINVAL))
    monkeypatch.setattr(fcntl, "flock", failing(errno.ENOLCK))
    for name in "chmod", "chown":
        monkeypatch.setattr(os, name, failing(errno.ENOTSUP))
    for _ in range(2):
        write(tmp_path / "out", **entries)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["new"]


def test_a_file_that_did_not_reach_the_disk_replaces_nothing(tmp_path, monkeypatch):
    (tmp_path / "out").write_text("old")
    monkeypatch.setattr(os, "fsync", failing(errno.EIO))
    with pytest.raises(OSError, match="Input/output"):
        write(tmp_path / "out")
    assert (tmp_path / "out").read_text() == "old"


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EBADF])
def test_without_locks_a_live_draft_is_left_alone(number, tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing(number))
    with files.replacing(tmp_path / "out") as live:
        live.write_text("later")
        write(tmp_path / "out")
    assert (tmp_path / "out").read_text() == "later"


@pytest.mark.parametrize(("platform", "is_private"), [("linux", True), ("win32", False)])
def test_a_draft_is_private_unless_its_file_would_stay_so(
    platform, is_private, tmp_path, monkeypatch
):
    (tmp_path / "usual").mkdir()
    monkeypatch.setattr(drafts, "sys", types.SimpleNamespace(platform=platform))
    with files.replacing(tmp_path / "out") as live:
        live.write_text("later")
        write(tmp_path / "out")
        (scratch,) = tmp_path.glob(".*.draft")
        assert mode(scratch) == (0o700 if is_private else mode(tmp_path / "usual"))
    assert (tmp_path / "out").read_text() == "later"


@pytest.mark.parametrize("entries", [{}, {"inner": "new"}])
def test_the_longest_name_can_be_written_and_replaced(entries, tmp_path):
    for _ in range(2):
        write(tmp_path / ("é" * 127), **entries)
    assert [path.name for path in tmp_path.iterdir()] == ["é" * 127]


def test_names_that_are_too_long_are_shortened_and_stay_apart(tmp_path):
    paths = {files.under(tmp_path, f"a/{'é' * 99}{n}{'é' * 99}.png") for n in range(3)}
    assert len(paths) == 3
    for path in paths:
        write(path)
        assert (path.parent, path.suffix) == (tmp_path / "a", ".png")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_any_flipped_bit_of_an_archive_is_named_or_harmless(compression, tmp_path):
    path = tmp_path / "model.kvae"
    members = {files.TABLE_HEADER: b"format_version", "part0": b"one", "part1": b"other"}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    whole = path.read_bytes()
    for bit in range(8 * len(whole)):
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        try:
            with files.reading_archive(path, files.marker_of(path)) as archive:
                found = {name: archive.read(name) for name in archive.namelist()}
        except ValueError as error:
            assert "cut off or damaged" in str(error)
        else:
            assert found == members
