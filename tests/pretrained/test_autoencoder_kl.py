import json
import sys
from unittest import mock

import huggingface_hub
import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file
from tensorflow_probability import distributions as tfd

import kvae
from kvae.base import limits
from kvae.networks import fast_conv, strips
from tests.helpers import run_python
from tests.pretrained import autoencoders as tiny
from tests.pretrained.autoencoders import WEIGHTS, pictures, write_folder

THEIRS = np.load(tiny.PINNED)
X = pictures()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("sd"))


@pytest.fixture(scope="module")
def model(folder):
    return kvae.from_pretrained(folder)


def assert_as_diffusers(model, name, tolerance=2e-4):
    expected = THEIRS[f"{name}_mean"]
    x = pictures(model.data_shape[-1], len(expected))
    assert_allclose(model.encode(x), expected, atol=tolerance)
    pixels = THEIRS[f"{name}_pixels"].clip(-1, 1)
    assert_allclose(model.decode(expected) / 127.5 - 1, pixels, atol=tolerance)


@pytest.mark.parametrize("name", tiny.CONFIGS)
@pytest.mark.parametrize("in_strips", [False, True])
def test_it_gives_what_diffusers_gave(name, in_strips, tmp_path, monkeypatch):
    if in_strips:
        monkeypatch.setattr(strips, "STRIP_PIXELS", 100)
        monkeypatch.setattr(fast_conv, "MIN_PIXELS", 0)
    model = kvae.from_pretrained(write_folder(tmp_path, name))
    assert_as_diffusers(model, name)
    q = model.encoder(pictures(model.data_shape[-1]))
    assert isinstance(q, tfd.MultivariateNormalDiag)
    assert_allclose(q.stddev(), THEIRS[f"{name}_stddev"], 2e-4)
    factors = {"sd": (0.18215, 0), "flux": (0.3611, 0.1159), "grey": (0.13025, 0)}
    assert (model.latents.scaling_factor, model.latents.shift_factor) == factors[name]


@pytest.mark.slow
def test_the_real_weights_give_what_diffusers_gave_by_name_and_as_one_file(tmp_path):
    assert_as_diffusers(kvae.from_pretrained(tiny.REAL), "real", 2e-3)
    (tmp_path / "vae.safetensors").symlink_to(huggingface_hub.hf_hub_download(tiny.REAL, WEIGHTS))
    single = kvae.from_pretrained(tmp_path / "vae.safetensors")
    assert single.latents.scaling_factor == 0.18215
    assert_as_diffusers(single, "real", 2e-3)


@pytest.mark.parametrize("prefix", ["", "first_stage_model.", "vae."])
def test_a_single_file_gives_the_same_and_guesses_no_scaling(prefix, tmp_path):
    others = {"model.diffusion_model.w" if prefix else "model_ema.decay": np.zeros(1, "float32")}
    weights = tiny.as_single_file(tiny.weights_of("sd"), "sd", prefix)
    save_file(weights | others, tmp_path / "vae.safetensors")
    model = kvae.from_pretrained(tmp_path / "vae.safetensors")
    assert_as_diffusers(model, "sd")
    assert model.latents.scaling_factor is None


def test_a_single_file_tells_all_its_sizes_but_the_groups(tmp_path):
    save_file(tiny.as_single_file(tiny.weights_of("flux"), "flux"), tmp_path / "ae.safetensors")
    with pytest.raises(ValueError, match="norm_num_groups"):
        kvae.from_pretrained(tmp_path / "ae.safetensors")
    model = kvae.from_pretrained(tmp_path / "ae.safetensors", norm_num_groups=4)
    assert_as_diffusers(model, "flux")


def test_older_names_a_pipelines_folder_and_the_file_itself_open(tmp_path):
    write_folder(tmp_path / "vae", weights=tiny.renamed(tiny.weights_of("sd"), tiny.OLDER_NAMES))
    for source in tmp_path, tmp_path / "vae" / WEIGHTS:
        model = kvae.from_pretrained(source)
        assert_as_diffusers(model, "sd")
        assert model.latents.scaling_factor == 0.18215


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16])
def test_half_precision_weights_run_in_float32_under_any_policy(dtype, tmp_path):
    weights = {name: value.astype(dtype) for name, value in tiny.weights_of("sd").items()}
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        model = kvae.from_pretrained(write_folder(tmp_path / "half", weights=weights))
        z = model.encode(X)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    wide = {name: value.astype("float32") for name, value in weights.items()}
    assert_array_equal(z, kvae.from_pretrained(write_folder(tmp_path, weights=wide)).encode(X))


def test_any_size_comes_back_as_it_came_in_grey_or_colour(model):
    odd = X[:, :37, :50]
    padded = np.pad(odd, [(0, 0), (0, 3), (0, 2), (0, 0)], "edge")
    assert_allclose(model.encode(odd), model.encode(padded), atol=1e-5)
    assert_allclose(model.reconstruct(odd), model.reconstruct(padded)[:, :37, :50], atol=1e-3)
    grey = odd[..., 0]
    in_colour = model.reconstruct(np.stack([grey] * 3, -1))
    assert_allclose(model.reconstruct(grey), in_colour.mean(-1), atol=1e-3)
    assert model.reconstruct(grey[..., None]).shape == (2, 37, 50, 1)
    assert model.reconstruct(X[:1, :1, :1]).shape == (1, 1, 1, 3)


def test_tensors_have_gradients_eagerly_and_in_a_graph(model):
    def slope(z):
        with tf.GradientTape() as tape:
            tape.watch(z)
            brightness = tf.reduce_mean(model.decode(z))
        return tape.gradient(brightness, z)

    z = tf.constant(THEIRS["sd_mean"][:1])
    eager = slope(z)
    step = 0.02 * eager / tf.norm(eager)
    rise = np.mean(model.decode(z + step), dtype="float64") - np.mean(model.decode(z - step))
    assert rise == pytest.approx(0.04 * np.linalg.norm(eager), rel=0.03)
    assert_allclose(tf.function(slope)(z), eager, atol=1e-3 * np.abs(eager).max())


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X / 255, "from 0 to 255"),
        (X / 127.5 - 1, "from 0 to 255"),
        (X.astype("uint16") * 257, "from 0 to 255"),
        (X[0], r"x\[None\]"),
        (np.moveaxis(X, -1, 1), "channels last"),
        (pictures(4), "3 values"),
    ],
)
def test_other_units_and_layouts_are_refused(model, x, message):
    with pytest.raises(ValueError, match=message):
        model.encode(x)


def test_what_the_memory_cannot_hold_is_refused_before_any_work(model, monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 100_000)
    for method, given in (model.encode, X), (model.decode, THEIRS["sd_mean"]):
        with pytest.raises(ValueError, match=r"2,240 pixels needs .* Scale it down"):
            method(given)


@pytest.mark.slow
def test_tuning_moves_the_decoder_alone_and_all_three_files_keep_it(folder, tmp_path):
    model = kvae.from_pretrained(folder, seed=0)
    z = model.encode(X)
    error = np.square(model.reconstruct(X) - X).mean()
    model.fit(X, epochs=60, verbose=0)
    tuned = model.reconstruct(X)
    assert_array_equal(model.encode(X), z)
    assert np.square(tuned - X).mean() < 0.5 * error

    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    assert_array_equal(loaded.reconstruct(X), tuned)
    assert not loaded.encoder.trainable_weights
    assert loaded.latents.scaling_factor == 0.18215

    model.export(tmp_path / "theirs", format="diffusers")
    assert_array_equal(kvae.from_pretrained(tmp_path / "theirs").reconstruct(X), tuned)

    model.export(tmp_path / "served")
    odd = pictures(count=3, height=301, width=70).astype("float32")
    np.savez(tmp_path / "given.npz", x=odd, z=model.encode(odd), y=model.reconstruct(odd))
    run_python("-c", SERVING, cwd=tmp_path)


SERVING = """
import sys, numpy as np, tensorflow as tf
served = tf.saved_model.load("served")
given = np.load("given.npz")
np.testing.assert_allclose(served.encode(given["x"]), given["z"], atol=1e-3)
np.testing.assert_allclose(served.reconstruct(given["x"]), given["y"], atol=0.1)
assert served.signatures["decode"](z=given["z"][:, :2, :3])["x"].shape == (3, 8, 12, 3)
assert "kvae" not in sys.modules
"""


@pytest.mark.parametrize("name", tiny.CONFIGS)
def test_an_export_for_diffusers_has_the_names_the_weights_and_the_settings(name, tmp_path):
    model = kvae.from_pretrained(write_folder(tmp_path / "in", name, force_upcast=False))
    model.export(tmp_path / "out", format="diffusers")
    np.testing.assert_equal(load_file(tmp_path / "out" / WEIGHTS), tiny.weights_of(name))
    settings = json.loads((tmp_path / "out/config.json").read_text())
    assert settings.items() >= (tiny.settings_of(name) | {"force_upcast": False}).items()


def test_an_export_replaces_an_export_but_never_published_weights(model, tmp_path):
    published = write_folder(tmp_path / "vae", "grey")
    before = (published / WEIGHTS).read_bytes()
    with pytest.raises(FileExistsError, match="left as it is"):
        model.export(published, format="diffusers")
    assert (published / WEIGHTS).read_bytes() == before
    kvae.from_pretrained(published).export(tmp_path / "out", format="diffusers")
    model.export(tmp_path / "out", format="diffusers")
    assert kvae.from_pretrained(tmp_path / "out").data_shape == (None, None, 3)


def test_weights_with_nan_are_refused(tmp_path):
    folder = write_folder(tmp_path, "grey")
    arrays = load_file(folder / WEIGHTS)
    save_file(arrays | {"decoder.conv_out.bias": np.float32([np.nan])}, folder / WEIGHTS)
    with pytest.raises(ValueError, match=r"NaN or infinity in decoder\.conv_out\.bias"):
        kvae.from_pretrained(folder)


def test_an_export_leaves_other_files_alone_and_needs_their_network(model, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(FileExistsError, match="left as it is"):
        model.export(tmp_path, format="diffusers")
    assert (tmp_path / "config.json").read_text() == "mine"
    own = kvae.VAE(latents="grid")
    own.adapt(X)
    with pytest.raises(ValueError, match="from_pretrained"):
        own.export(tmp_path / "new", format="diffusers")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"_class_name": "AutoencoderTiny"}, "AutoencoderKL alone.*AutoencoderTiny"),
        ({"act_fn": "relu"}, "act_fn"),
        ({"up_block_types": ["AttnUpDecoderBlock2D"] * 3}, "up_block_types"),
        ({"layers_per_block": 2}, "lacks.*came with that config"),
        ({"latent_channels": 8}, "has the shape"),
        ({"mid_block_add_attention": False}, "keys that the network lacks"),
    ],
)
def test_another_architecture_is_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        kvae.from_pretrained(write_folder(tmp_path, **changes))


def test_pickles_and_damaged_files_are_refused(tmp_path):
    weights = write_folder(tmp_path) / WEIGHTS
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(ValueError, match="cut off"):
        kvae.from_pretrained(tmp_path)
    weights.rename(tmp_path / "diffusion_pytorch_model.bin")
    for source in tmp_path, tmp_path / "diffusion_pytorch_model.bin":
        with pytest.raises((ValueError, OSError), match="can run code"):
            kvae.from_pretrained(source)
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        kvae.from_pretrained(tmp_path / "nothing")


def test_a_failed_download_and_a_missing_extra_name_their_remedies(folder, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock.Mock(side_effect=OSError("down")))
    with pytest.raises(OSError, match=r"pass a folder with a copy.*down"):
        kvae.from_pretrained("some/model")
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(ImportError, match="pip install"):
        kvae.from_pretrained(folder)
