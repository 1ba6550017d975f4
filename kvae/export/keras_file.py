"""The `.keras` file: its version, and what it holds beside Keras's own configs and weights."""

import json
from operator import attrgetter
from typing import Any

import numpy as np

from kvae.base import files
from kvae.base.input_facts import InputFacts, facts_of, remember
from kvae.base.parts import restore_trainable
from kvae.conditions import Label
from kvae.core.inference import Inference

FORMAT_VERSION = 4  # which added the input's facts, the footprint, penalties and more
# Layers whose `trainable` a file keeps. Setting one sets all inside it, so outer ones lead.
_FREEZABLE = ("encoder", "decoder", "prior", "likelihood")
_INNER = ("encoder.body", "decoder.body", "encoder.posterior")


def state_of(inference: Inference) -> dict[str, Any]:
    facts = ("data_dtype", "unseen", "cropped")
    trainable = {name: _layer(inference, name).trainable for name in _FREEZABLE + _INNER}
    state = {name: getattr(inference.likelihood, name) for name in facts} | {"trainable": trainable}
    state["data_shape"] = inference.likelihood.usual_shape
    state["input_facts"] = facts_of(inference.likelihood).get_config()
    label = inference.decoder.condition
    return state | ({"label_counts": label.counts.tolist()} if isinstance(label, Label) else {})


def restore(inference: Inference, state: dict[str, Any]) -> None:
    """Call it once the weights exist."""
    inference.likelihood.unseen = tuple(state.get("unseen", ()))
    inference.likelihood.cropped = state.get("cropped", True)
    remember(inference.likelihood, InputFacts.from_config(state.get("input_facts", {})))
    label = inference.decoder.condition
    if isinstance(label, Label):
        label.counts = np.array(state.get("label_counts", label.counts))
    saved = dict(state.get("trainable", {}))
    # Where a file does not say, freezing either network froze the likelihood.
    saved.setdefault("likelihood", saved.get("encoder", True) and saved.get("decoder", True))
    for name, trainable in saved.items():
        restore_trainable(_layer(inference, name), trainable)


def _layer(inference: Inference, name: str) -> Any:
    return inference.built_prior if name == "prior" else attrgetter(name)(inference)


def check(path: files.PathLike) -> None:
    """Raises an error that names the cause, unless `path` is a whole model that kvae can read."""
    unzipped = files.local(path) / "config.json"
    if unzipped.exists():
        text = unzipped.read_bytes()
    else:
        with files.reading_archive(path, "config.json") as archive:
            text = archive.read("config.json")
    config = json.loads(text).get("config", {})
    if "format_version" not in config:
        raise ValueError(
            f"{path} is a Keras model, but not a kvae model. Open it with keras.saving.load_model."
        )
    files.check_version(config["format_version"], FORMAT_VERSION)
