import socket
import sys
from unittest import mock

import huggingface_hub
import keras
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from kvae.photos import PhotoModel
from kvae.pretrained import dinov2
from tests.photos.helpers import belts

# From `Dinov2Model` of transformers 5.27.1 on PyTorch 2.13.0: the mean of hidden states 6, 9 and
# 12, each normalised. By the grid of patches; some features of the first, second and last diagonal.
MAKERS = {
    (3, 5): [
        [-0.3666, 0.756, 0.2169, -0.5608],
        [-0.2512, 0.2457, 0.3701, -0.474],
        [-0.001, 0.8769, 0.343, -0.1272],
    ],
    (40, 2): [
        [-0.0342, 0.3779, 0.0814, -0.129],
        [0.0408, 1.0174, 0.0686, 0.0894],
        [-0.2409, -0.3122, 0.346, 2.0329],
    ],
}


@pytest.fixture(scope="module")
def weights():
    return huggingface_hub.hf_hub_download(dinov2.REPOSITORY, dinov2.FILE, revision=dinov2.REVISION)


@pytest.mark.slow
def test_the_port_gives_its_makers_outputs_also_from_a_folder_and_when_saved(weights, tmp_path):
    (tmp_path / dinov2.FILE).symlink_to(weights)
    dinov2.pretrained(tmp_path).save(tmp_path / "saved.keras")
    for backbone in dinov2.pretrained(), keras.saving.load_model(tmp_path / "saved.keras"):
        for (rows, columns), expected in MAKERS.items():
            x = np.arange(rows * columns * 588).reshape(1, 14 * rows, -1, 3) ** 2 // 1009 % 256
            features = backbone(x.astype("float32")).numpy()[0]
            np.testing.assert_allclose(features[[0, 1, -1], [0, 1, -1], ::96], expected, atol=3e-4)


@pytest.mark.slow
def test_cached_weights_need_no_request(weights, monkeypatch):
    network = mock.Mock(side_effect=OSError)
    monkeypatch.setattr(socket.socket, "connect", network)
    monkeypatch.setattr(huggingface_hub.file_download, "get_hf_file_metadata", network)
    assert np.any(dinov2.pretrained().positions)
    network.assert_not_called()


@pytest.mark.slow
def test_weights_with_register_tokens_are_refused(weights, tmp_path):
    registers = {"embeddings.register_tokens": np.zeros((1, 4, 384), "float32")}
    save_file(load_file(weights) | registers, tmp_path / dinov2.FILE)
    with pytest.raises(ValueError, match=r"does not hold the weights.*register_tokens"):
        dinov2.pretrained(tmp_path)


def test_a_download_is_of_the_pinned_revision_and_must_have_its_checksum(tmp_path, monkeypatch):
    (tmp_path / "wrong").write_bytes(b"other weights")
    download = mock.Mock(return_value=tmp_path / "wrong")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(OSError, match=r"wrong checksum.*Delete"):
        dinov2.pretrained()
    assert download.call_args.kwargs["revision"] == "ed25f3a31f01632728cabb09d1542f84ab7b0056"


@pytest.mark.parametrize("name", ["huggingface_hub", "safetensors"])
def test_a_missing_extra_is_named(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match="extra `photos`"):
        PhotoModel().fit(belts(8))


def test_a_failed_download_names_the_other_way(monkeypatch):
    def offline(*_, **__):
        raise RuntimeError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(OSError, match=r"could not be downloaded.*--backbone.*no route"):
        PhotoModel().fit(belts(8))


@pytest.mark.parametrize("content", [None, b"cut off"])
def test_a_folder_without_the_weights_is_named(content, tmp_path):
    if content:
        (tmp_path / dinov2.FILE).write_bytes(content)
    with pytest.raises(ValueError, match="does not hold the weights"):
        PhotoModel(backbone=tmp_path).fit(belts(8))
