"""The commands for a plain VAE, of arrays or images."""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kvae import plots
from kvae.base import files
from kvae.base.input_facts import InputFacts, facts_of, remember
from kvae.base.noise import chunk_seed
from kvae.base.shapes import kind_of, looks_channels_first
from kvae.base.text import composed
from kvae.cli import grids
from kvae.cli.console import show
from kvae.cli.resuming import checkpoints_beside
from kvae.conditions import Condition, Label
from kvae.evaluation import sample_quality
from kvae.evaluation.codes import NoPriorError
from kvae.evaluation.evaluator import evaluator_of
from kvae.evaluation.quality import NEIGHBOURS
from kvae.io import Data, writers
from kvae.io.arrays import CHUNK_VALUES, MAX_VALUES, Examples
from kvae.io.images import Target
from kvae.latents import Ladder
from kvae.likelihoods import NegativeBinomial
from kvae.loading import load_vae
from kvae.model import VAE
from kvae.plots.maps import on_one_scale, save_overlay
from kvae.training.checkpoints import OtherRunError, input_facts_in

EPOCHS = 20
LADDER_STEPS = 2000
MAX_LADDER_EPOCHS = 100
GRID_STEPS = 6000
TUNING_STEPS = 200
MAX_COMPARED = 2000  # rows, for the quality of samples

load = load_vae


def fit(data: Data, out: Path, seed: int | None, **options: Any) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    with checkpoints_beside(out) as folder:
        data = _read_as(data, input_facts_in(folder))
        try:
            model = _fitted(data, folder, seed, options, crop=False)
        except OtherRunError:  # a fit from before format 3 has seen cropped images
            if not data.options.size:
                raise
            model = _fitted(data, folder, seed, options, crop=True)
        model.save(out)


def _fitted(data: Data, folder: Path, seed: int | None, options: dict[str, Any], crop: bool) -> VAE:
    if options["start"] or options["latents"] == "grid":
        return _fitted_grid(data, folder, seed or 0, options)
    body = options["body"]
    latents = options["latents"] or ("ladder" if data.options.size and not body else "single")
    is_ladder = latents == "ladder"
    likelihood = options["likelihood"] or ("pixels" if is_ladder and data.is_images else "gaussian")
    if options["size_factor"]:
        likelihood = NegativeBinomial(size_factor=True)
    y = None
    label = options["clusters"] and Label(options["clusters"])
    target = Target(None, data.options.size, crop, MAX_VALUES)
    if options["labels"]:
        x, y, label = _labelled(data, target, folder.parent)
    else:
        x = data.array(target, folder.parent)
    if data.is_images:
        x = _with_channel_if_narrow(x)
    model = VAE(
        options["latent_dim"],
        latents=latents,
        likelihood=likelihood,
        objective=options["objective"],
        condition=label,
        encoder_body=body,
        decoder_body=body,
        seed=seed or 0,
    )
    model.likelihood.cropped = crop
    if data.is_images:
        facts = InputFacts(background=data.options.background, size=data.options.size)
        remember(model.likelihood, facts)
    epochs = EPOCHS
    batch = model.latents.batch_size(x.shape[1:])
    if batch:
        epochs = min(max(LADDER_STEPS // math.ceil(len(x) / batch), EPOCHS), MAX_LADDER_EPOCHS)
    model.fit(x, y, epochs=options["epochs"] or epochs, checkpoint=folder)
    if not is_ladder:
        with _warning_if_no_prior():
            model.fit_prior(x, y, max_steps=options["max_steps"])
    return model


def _labelled(data: Data, target: Target, spool: Path) -> tuple[np.ndarray, Any, Label]:
    """The images, the subfolder of each, and a condition with those as its classes."""
    pictures = data.pictures(target)
    y = pictures.classes()
    classes = sorted(filter(None, {*y}))
    if len(classes) < 2:
        need = f"images in at least two subfolders of {data.path}, one for each class"
        raise ValueError(f"--labels needs {need}. Without labels, --clusters finds classes.")
    return pictures.spooled(spool), y, Label(classes=classes, infer=True)


def _fitted_grid(data: Data, folder: Path, seed: int, options: dict[str, Any]) -> VAE:
    if options["clusters"] or options["size_factor"]:
        raise ValueError("A grid takes no --clusters or --size-factor.")
    if options["start"]:
        model = grids.load(options["start"], seed)
    else:
        parts = {
            "likelihood": options["likelihood"] or "gaussian",
            "objective": options["objective"],
            "penalties": [] if options["no_perceptual"] else ["perceptual"],
        }
        model = VAE(latents="grid", seed=seed, **parts)
    x: np.ndarray | grids.OneAtATime
    if options["labels"]:
        x, y, _ = _labelled(data, Target(None, data.options.size), folder.parent)
    else:
        x = grids.training_pictures(data, model.latents.crop or 0, folder.parent)
        y = None
    # With --size the aim is new pictures, for which published networks are good as they are.
    if options["epochs"] or not (options["start"] and data.options.size):
        steps = TUNING_STEPS if options["start"] else GRID_STEPS
        grids.train(model, x, options["epochs"], steps, folder)
    with _warning_if_no_prior():
        if isinstance(x, grids.OneAtATime):
            raise NoPriorError("To draw new pictures with `kvae sample`, fit with --size.")
        model.fit_prior(x, y, max_steps=options["max_steps"], checkpoint=folder)
    return model


@contextlib.contextmanager
def _warning_if_no_prior() -> Iterator[None]:
    try:
        yield
    except NoPriorError as error:
        warnings.warn(f"No prior was fitted. {error}", stacklevel=1)


def _with_channel_if_narrow(images: np.ndarray) -> np.ndarray:
    """Without an axis of channels, a narrow grey image would be taken for a signal."""
    shape = images.shape[1:]
    is_narrow = len(shape) == 2 and (kind_of(shape) == "signal" or looks_channels_first(shape))
    return images[..., None] if is_narrow else images


def _read_as(data: Data, facts: InputFacts) -> Data:
    """`data`, with the --background and --size of an earlier fit where they were left out."""
    background = data.options.background or facts.background
    size = data.options.size or facts.size
    if not data.is_images or (background, size) == (data.options.background, data.options.size):
        return data
    return Data(data.path, dataclasses.replace(data.options, background=background, size=size))


def _as_in_fit(data: Data, model: VAE) -> Data:
    """`data`, to be read as the images of `model` were."""
    facts = facts_of(model.likelihood)
    if facts.background and data.options.background not in (None, facts.background):
        ground = facts.background
        raise ValueError(f"This model sees every image on {ground}. Leave out --background.")
    return _read_as(data, facts)


def _chunks(data: Data, model: VAE) -> tuple[int, Iterator[Examples]]:
    data = _as_in_fit(data, model)
    return data.array_chunks(_target(data, model))


def _target(data: Data, model: VAE) -> Target:
    """A ladder takes photographs of any size, even if it was not fitted with --size."""
    shape = model.data_shape or ()
    size = data.options.size
    if model.likelihood.free_axes:
        return Target(None, size)
    if isinstance(model.latents, Ladder) and len(shape) >= 2:
        size = size or (shape[0], shape[1])
    return Target(shape, size, model.likelihood.cropped)


def sample(
    model: VAE, n: int, out: Path, seed: int | None, temperature: float, label: str | None
) -> None:
    options: dict[str, Any] = {"temperature": temperature}
    if label is not None:
        names = _classes(evaluator_of(model).inference.condition_of_draws).astype(str).tolist()
        if composed(label) not in names:
            raise ValueError(f"The model has no class {label!r}. It has {names!r:.200}.")
        options["condition"] = names.index(composed(label))
    if out.suffix.lower() == ".png":
        with files.replacing(out) as draft:
            return plots.samples(model, n, seed, **options).savefig(draft)
    size = max(1, CHUNK_VALUES // evaluator_of(model).inference.num_values)
    starts = range(0, max(n, 1), size)
    drawn = (model.sample(min(size, n - i), chunk_seed(seed, i), **options) for i in starts)
    writers.write_array(drawn, out, n)


def score(model: VAE, data: Data, out: Path, maps: Path | None) -> None:
    count, pieces = _chunks(data, model)
    with files.replacing(maps) if maps else contextlib.nullcontext() as folder:

        def scored(rows: pd.DataFrame, x: np.ndarray) -> pd.DataFrame:
            if folder is not None:
                names = rows.astype(str).agg(".".join, axis=1)  # the file and its page, or the row
                photos, heats, scale = on_one_scale(x, model.explain(x))
                for name, photo, heat in zip(names, photos, heats, strict=True):
                    save_overlay(files.under(folder, f"{name}.png"), photo, heat, scale)
            return rows.assign(anomaly_score=model.anomaly_score(x, verbose=False))

        writers.write_table((scored(*piece) for piece in pieces), out, count)


def impute(model: VAE, data: Data, out: Path) -> None:
    count, pieces = _chunks(data, model)
    # The model's precision may be less than the file's.
    writers.write_array((np.where(np.isnan(x), model.impute(x), x) for _, x in pieces), out, count)


def encode(model: VAE, data: Data, out: Path) -> None:
    count, pieces = _chunks(data, model)
    codes = (rows.join(pd.DataFrame(model.encode(x)).add_prefix("z")) for rows, x in pieces)
    writers.write_table(codes, out, count)


def evaluate(model: VAE, data: Data) -> None:
    data = _as_in_fit(data, model)
    x = data.array(_target(data, model))
    show(model.diagnose(x))
    count = min(len(x), MAX_COMPARED, max(8, CHUNK_VALUES // model.likelihood.size))
    if count > NEIGHBOURS:
        real = x[np.sort(np.random.default_rng(0).choice(len(x), count, replace=False))]
        drawn = model.sample(count, seed=0)
        # Both sets get the same gaps, filled with the same values, so that gaps favour neither.
        gaps = np.isnan(real) | np.isnan(drawn)
        filling = np.nan_to_num(drawn.mean(0))
        quality = sample_quality(np.where(gaps, filling, real), np.where(gaps, filling, drawn))
        show(f"Samples: {count:,} draws beside as many of these rows\n{quality}")


def _classes(condition: Condition | None) -> np.ndarray:
    if not isinstance(condition, Label):
        raise ValueError("This model has no classes. Fit with --labels or --clusters.")
    return condition.classes


def classify(model: VAE, data: Data, out: Path) -> None:
    classes = _classes(model.condition)
    count, pieces = _chunks(data, model)

    def classified(rows: pd.DataFrame, x: np.ndarray) -> pd.DataFrame:
        shares = pd.DataFrame(model.predict_proba(x), columns=[f"p_{name}" for name in classes])
        return rows.assign(label=classes[shares.to_numpy().argmax(1)]).join(shares)

    writers.write_table((classified(*piece) for piece in pieces), out, count)
