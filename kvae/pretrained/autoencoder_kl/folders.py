"""Finding a published autoencoder's files, and writing a folder that diffusers loads."""

import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kvae.base import files
from kvae.pretrained import hub
from kvae.pretrained.autoencoder_kl import weights
from kvae.pretrained.autoencoder_kl.config import CLASS_NAME, Config, settings_from_shapes
from kvae.pretrained.autoencoder_kl.weights import WeightsFile

CONFIG = "config.json"
WEIGHTS = "diffusion_pytorch_model.safetensors"
HALF_WEIGHTS = "diffusion_pytorch_model.fp16.safetensors"
EXPORTED = "_exported_by_kvae"  # diffusers passes over a key that starts with an underscore
FOLDERS = "", "vae/"  # of an autoencoder alone, and of a whole pipeline
USUAL_SCALING = 0.18215  # of Stable Diffusion 1 and 2, whose configs may leave it out
# A single file does not say how its latents are scaled. But those who tune a decoder keep the
# encoder, so the first of its last biases tell the two that are most used. Any other is unknown.
SCALING_BY_BIASES = {(0.1933, 0.1149, -0.1076): USUAL_SCALING, (0.1222, 0.0646, -0.2366): 0.13025}

Settings = dict[str, Any]  # as in config.json


def find(
    source: files.PathLike, subfolder: str | None, revision: str | None
) -> tuple[Settings, WeightsFile]:
    """Opens a file, a folder or, if there is none of that name, a repository on the Hub."""
    path = files.local(source)
    if path.suffix == ".keras":
        raise ValueError(f"{source} is a saved model. Open it with kvae.load.")
    if path.is_file():
        file = WeightsFile(path)
        return _settings_of_single(file, path.with_name(CONFIG)), file
    fetch: Callable[[str], Path]
    if path.is_dir():
        fetch = functools.partial(_in_folder, path)
    elif files.is_hub_name(source):
        remedy = "Check its name, your network and any licence, or pass a folder with a copy."
        fetch = functools.partial(hub.download, str(source), revision=revision, remedy=remedy)
    else:
        raise FileNotFoundError(
            f"{source} is no file or folder, and no name such as stabilityai/sd-vae-ft-mse."
        )
    folders = FOLDERS if subfolder is None else (f"{subfolder}/",)
    name, config = _first(fetch, [folder + CONFIG for folder in folders], source)
    settings = {"scaling_factor": USUAL_SCALING} | _read_settings(config)
    Config.from_json(settings)  # which refuses another architecture before a long download
    folder = name.removesuffix(CONFIG)
    _, found = _first(fetch, [folder + WEIGHTS, folder + HALF_WEIGHTS], source)
    return settings, WeightsFile(found)


def write(
    settings: Settings, variables: Mapping[str, keras.Variable], folder: files.PathLike, keep: bool
) -> None:
    """With `keep=False` it is thrown away, as by all but one worker of a cluster."""
    path = files.local(folder)
    if keep and path.exists() and not _is_replaceable(path):
        raise FileExistsError(
            f"{path} holds something other than an export of kvae, so it was left as it is. "
            "Export to a new or empty folder."
        )
    with files.replacing(path, keep=keep) as draft:
        draft.mkdir()
        (draft / CONFIG).write_text(json.dumps(settings | {EXPORTED: True}, indent=2))
        weights.write(variables, draft / WEIGHTS)


def _is_replaceable(path: Path) -> bool:
    if not path.is_dir():
        return False
    names = {entry.name for entry in path.iterdir()} - {".DS_Store"}
    return not names or (names == {CONFIG, WEIGHTS} and _mentions(path / CONFIG, EXPORTED))


def _mentions(config: Path, name: str) -> bool:
    return config.is_file() and f'"{name}"'.encode() in config.read_bytes()


def _in_folder(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise hub.MissingFileError(name)
    return folder / name


def _first(fetch: Callable[[str], Path], names: list[str], source: object) -> tuple[str, Path]:
    """The first of the files `names` that is there, and its path."""
    for name in names:
        try:
            return name, fetch(name)
        except hub.MissingFileError:
            continue
    raise FileNotFoundError(
        f"{source} has no {' and no '.join(names)}. Pass `subfolder=`, or the path of one "
        ".safetensors file. kvae never opens a .bin or .ckpt file, which can run code."
    )


def _read_settings(path: Path) -> Settings:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is damaged. Download it again. The cause: {error}") from error


def _settings_of_single(file: WeightsFile, beside: Path) -> Settings:
    """A config `beside` diffusers' own file is its config. Any other may be another network's."""
    from_shapes = settings_from_shapes(file.shapes)
    if file.path.name in (WEIGHTS, HALF_WEIGHTS) and _mentions(beside, CLASS_NAME):
        return {"scaling_factor": USUAL_SCALING} | _read_settings(beside)
    settings = from_shapes | {"scaling_factor": None}
    if from_shapes["use_quant_conv"]:
        biases = file.read("quant_conv.bias")
        for known, factor in SCALING_BY_BIASES.items():
            if biases.size == 8 and np.allclose(biases[: len(known)], known, atol=2e-3):
                settings["scaling_factor"] = factor
    return settings
