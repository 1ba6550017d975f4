"""The formats that a VAE is exported in."""

import json
from typing import NamedTuple

from kvae.base.files import PathLike
from kvae.core.inference import Inference
from kvae.export import litert, saved_model
from kvae.export.endpoints import endpoints
from kvae.labels.supervised import Supervised
from kvae.latents import Latents
from kvae.latents.grid.pretrained import AutoencoderKL
from kvae.pretrained.autoencoder_kl import folders, weights
from kvae.scores.base import Scorer


class Exported(NamedTuple):
    model: Supervised
    scorer: Scorer
    latents: Latents


def write(exported: Exported, path: PathLike, format: str, rows: int | None, keep: bool) -> None:
    model, scorer, latents = exported
    if format == "litert":
        return litert.write(model, scorer, path, rows, keep)
    if rows is not None:
        raise ValueError("`batch_size` is only for format='litert'.")
    if format == "diffusers":
        return _for_diffusers(model.inference, latents, path, keep)
    if format not in ("saved_model", "tf_saved_model"):  # the second is Keras's spelling
        raise ValueError(
            f"`format` must be 'saved_model', 'litert' or 'diffusers'. Received: {format!r}"
        )
    saved_model.write(endpoints(model, scorer), path, keep)


def _for_diffusers(inference: Inference, latents: Latents, path: PathLike, keep: bool) -> None:
    if not isinstance(latents, AutoencoderKL):
        raise ValueError(
            "diffusers loads its own network alone, so format='diffusers' is for a model from "
            "kvae.from_pretrained. Use format='saved_model'."
        )
    settings = json.loads(latents.settings) | latents.sizes.to_json()
    variables = weights.by_name(inference.encoder.body, inference.decoder.body)
    folders.write(settings, variables, path, keep)
