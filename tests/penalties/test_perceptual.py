import dataclasses
from unittest import mock

import huggingface_hub
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import ndimage, signal
from sklearn.datasets import load_sample_image

import kvae
from kvae.penalties import Perceptual, Step
from kvae.pretrained import hub, resnet
from tests.pretrained.autoencoders import pictures

PHOTO = load_sample_image("china.jpg")[None, 150:214, 150:214].astype("float32")
STEP = Step(x=PHOTO, y=None, q=None, z=None, mean=PHOTO, mask=None, spread=np.float32(60))


def cost(**changed):
    step = dataclasses.replace(STEP, **changed)
    tensors = {name: tf.constant(getattr(step, name)) for name in ("x", "mean", "spread")}
    return float(Perceptual().call(dataclasses.replace(step, **tensors))[0])


def test_the_network_is_its_definition():
    weights = hub.extra("safetensors.numpy").load_file(resnet.WEIGHTS.download(""))

    def layer(x, prefix, number):
        kernels = weights[f"{prefix}conv{number}.weight"]
        edge = [(kernels.shape[-1] // 2,) * 2] * 2
        x = np.pad(x, [(0, 0), *edge])
        sums = np.concatenate([signal.correlate(x, kernel, "valid") for kernel in kernels])
        names = "running_mean", "running_var", "weight", "bias"
        mean, variance, gain, shift = (weights[f"{prefix}bn{number}.{n}"] for n in names)
        return ((sums.T - mean) / np.sqrt(variance + 1e-5) * gain + shift).T

    x = PHOTO[:, :14, :11] / 60 - 2
    stem = layer(x[0].transpose(2, 0, 1).astype("float64"), "", 1)[:, ::2, ::2].clip(0)
    hidden = ndimage.maximum_filter(stem, (1, 3, 3))[:, ::2, ::2]
    for block in "layer1.0.", "layer1.1.":
        hidden = (hidden + layer(layer(hidden, block, 1).clip(0), block, 2)).clip(0)
    for found, expected in zip(resnet.pretrained()(x), (stem, hidden), strict=True):
        assert_allclose(found[0], expected.transpose(1, 2, 0), atol=1e-3)


def test_blur_costs_more_than_a_tint_of_the_same_squared_error_in_any_units():
    blurred = ndimage.gaussian_filter(PHOTO, (0, 1, 1, 0))
    tinted = PHOTO + np.sqrt(np.mean((blurred - PHOTO) ** 2))
    assert cost() == 0
    assert cost(mean=blurred) > 1.5 * cost(mean=tinted)
    scaled = {"x": PHOTO / 255 - 1, "mean": blurred / 255 - 1, "spread": np.float32(60 / 255)}
    assert_allclose(cost(**scaled), cost(mean=blurred), rtol=1e-3)


@pytest.mark.parametrize(
    ("parts", "x"),
    [
        ({"latents": "grid"}, pictures(3, 8, 17, 24)),
        ({}, pictures(1, 8, 16, 16)[..., 0]),
        ({"latents": "tokens"}, pictures(3, 8, 16, 16)),
        ({"latents": "ladder", "likelihood": "pixels"}, pictures(3, 8, 8, 8)),
    ],
)
def test_it_trains_and_a_file_needs_no_network(parts, x, tmp_path, monkeypatch):
    model = kvae.VAE(penalties=["perceptual"], seed=0, **parts)
    costs = model.fit(x, epochs=30, verbose=0).history["perceptual"]
    assert costs[-1] < costs[0]
    assert not model.penalties[0].weights
    model.save(tmp_path / "m.keras")
    resnet.pretrained.cache_clear()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock.Mock(side_effect=OSError("down")))
    loaded = kvae.load(tmp_path / "m.keras")
    assert_allclose(loaded.reconstruct(x), model.reconstruct(x), atol=1e-3)
    with pytest.raises(OSError, match="without the perceptual penalty"):
        loaded.fit(x, verbose=0)


@pytest.mark.parametrize("shape", [(30,), (64, 2), (16, 16, 5)])
def test_it_takes_pictures_alone(shape):
    with pytest.raises(ValueError, match="takes pictures"):
        kvae.VAE(penalties=["perceptual"]).fit(np.random.default_rng(0).random((4, *shape)))
