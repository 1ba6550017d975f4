"""The commands. Each checks its arguments before TensorFlow loads, and then calls an adapter.

An adapter is a module for one kind of model, with a function for each of its commands.
"""

import contextlib
import importlib
import zipfile
from pathlib import Path
from types import ModuleType
from typing import Any

import click
from click import Choice, FloatRange, IntRange, UsageError
from click.core import ParameterSource

from kvae.base import files
from kvae.base.files import TABLE_SUFFIXES
from kvae.base.limits import MAX_CLASSES, MAX_CONTAMINATION, MAX_SAMPLES
from kvae.cli import options
from kvae.cli.importing import never_collected, silenced
from kvae.cli.options import KindOption, option
from kvae.cli.paths import (
    LocalPath,
    ModelSource,
    check_folder_apart,
    check_new_folder,
    check_output,
    reserved,
)

LIKELIHOODS = ("gaussian", "bernoulli", "logistic", "pixels", "categorical", "counts", "student_t")
LATENTS = ("single", "grid", "ladder", "tokens")
OBJECTIVES = ("elbo", "iwae", "tc", "mmd")
FORMATS = ("saved_model", "litert", "diffusers")
SHARE = FloatRange(0, MAX_CONTAMINATION)
_PAIRS: dict[str, Any] = {"multiple": True, "callback": options.pairs, "metavar": "COLUMN=VALUE"}
_MAX_STEPS = "With a grid or tokens, those of the prior. [default: by size]"
PICTURES = 64  # in a .png file, by default
_OF_NEW_MODELS = (
    "latent_dim",
    "likelihood",
    "latents",
    "objective",
    "size_factor",
    "body",
    "no_perceptual",
    "clusters",
)
_KINDS_BY_MARKER = {
    files.TABLE_HEADER: "tables",
    files.SERIES_HEADER: "series",
    files.PHOTOS_HEADER: "photos",
}
_REMEDIES = {  # by the kinds of model that a command takes
    "tables series arrays": "Fit one without --defects.",
    "tables arrays": "Fit one without --time or --defects.",
    "arrays": "Fit one with --labels or --clusters.",
    "series": "Fit a series model with --time COLUMN.",
}


def _kind_of(model: Path, among: str = "") -> str:
    """The model's kind. A command that does not take all kinds names those that it does."""
    kind = _KINDS_BY_MARKER.get(files.marker_of(model), "arrays")
    if among and kind not in among.split():
        command = click.get_current_context().command.name
        raise ValueError(f"{command} takes no model of {options.KINDS[kind]}. {_REMEDIES[among]}")
    return kind


def _is_grid(model: Path) -> bool:
    """Whether it is a published autoencoder, or a saved model with a grid of latents."""
    if not model.is_file() or model.suffix == ".safetensors":
        return True
    if _kind_of(model) != "arrays":
        return False
    with zipfile.ZipFile(model) as archive:
        return b'"kvae>PriorAtEachPlace"' in archive.read("config.json")


def _adapter(kind: str) -> ModuleType:
    """Importing it loads TensorFlow."""
    with silenced(), never_collected():
        return importlib.import_module(f"kvae.cli.{kind}")


def _run(kind: str, given: dict[str, Any], suffixes: tuple[str, ...] = TABLE_SUFFIXES) -> None:
    """Hands the adapter the loaded model and the options that are for its `kind`."""
    context = click.get_current_context()
    for param in context.command.params:
        if isinstance(param, KindOption) and kind not in param.kinds:
            name = str(param.name)
            if context.get_parameter_source(name) != ParameterSource.DEFAULT:
                raise UsageError(f"{param.opts[0]} is only for {param.users}.")
            del given[name]
    out = given.get("out") or given.get("plot")
    if out:
        check_output(out, suffixes, given.get("model"), given.get("data"))
        check_output(out, suffixes, given.get("history"))
    command = str(context.command.name)
    with reserved(given["out"]) if command == "fit" else contextlib.nullcontext():
        adapter = _adapter(kind)
        if "model" in given:
            given["model"] = adapter.load(given["model"])
        getattr(adapter, command)(**given)


@click.group()
@click.version_option(package_name="kvae", message="kvae %(version)s")
def kvae() -> None:
    """Fit one model to a table, a series, an array or images. Find anomalies, fill gaps, sample."""


@kvae.command()
@options.data
@options.out
@options.seed
@option("tables series", "--type", "types", **_PAIRS, help="number, date, category or ignore.")
@option("tables", "--subject", metavar="COLUMN", help="Whom a row is about. [default: found]")
@option("tables", "--no-subject", is_flag=True, help="Each row is its own subject.")
@option("tables", "--rule", "rules", multiple=True, help="Such as 'end > start'.")
@option("tables", "--skip-rule", "skipped", multiple=True, help="A found one, or 'all'.")
@option("tables", "--contamination", type=SHARE, help="The anomalies' share.")
@option("series", "--time", metavar="COLUMN", help="Fit one, with its times in this column.")
@option("series", "--group", metavar="COLUMN", help="It names each row's machine.")
@option("tables series arrays", "--max-steps", type=IntRange(1), help=_MAX_STEPS)
@option("photos", "--defects", is_flag=True, help="Learn to find them from good photographs.")
@option(
    "photos",
    "--backbone",
    type=LocalPath(exists=True),
    help="DINOv2's weights. [default: download]",
)
@option("arrays", "--from", "start", type=ModelSource(), help="A pretrained autoencoder.")
@option("arrays", "--epochs", type=IntRange(1), help="[default: by size]")
@option("arrays", "--latent-dim", type=IntRange(1), default=16, show_default=True)
@option("arrays", "--likelihood", type=Choice(LIKELIHOODS))
@option("arrays", "--latents", type=Choice(LATENTS), help="A ladder with --size.")
@option("arrays", "--no-perceptual", is_flag=True, help="Train a grid without a download.")
@option("arrays", "--objective", type=Choice(OBJECTIVES), default="elbo", show_default=True)
@option("arrays", "--size-factor", is_flag=True, help="Counts, with each row's sum as given.")
@option("arrays", "--body", type=Choice(["mlp", "conv"]), help="[default: conv for photographs]")
@option("arrays", "--labels", is_flag=True, help="Subfolders are classes; the rest is unknown.")
@option("arrays", "--clusters", type=IntRange(2, MAX_CLASSES), help="Find so many.")
def fit(**given: Any) -> None:
    """Fit a model to DATA: CSV, TSV, .xlsx, Parquet, .npy, .npz or a folder of images.

    A fit of a table or an array goes on from where it was stopped, if it is run again.
    """
    data = given["data"]
    if given["labels"] and (given["clusters"] or not (data.is_images and data.path.is_dir())):
        raise UsageError("--labels is only for a folder of images, without --clusters.")
    if given["start"]:
        _check_tuning(given["start"], given["out"])
    if given["latents"] in ("grid", "ladder") and given["body"]:
        raise UsageError("--body is only for --latents single.")
    has_slow_prior = given["start"] or given["latents"] in ("grid", "tokens")
    if given["max_steps"] and not (data.is_table or has_slow_prior):
        raise UsageError(
            "--max-steps is only for tables, series, and the prior of a grid or tokens."
        )
    if given["no_perceptual"] and given["latents"] != "grid":
        raise UsageError("--no-perceptual is only for --latents grid.")
    if given["size_factor"] and given["likelihood"] not in (None, "counts"):
        raise UsageError("--size-factor is only for --likelihood counts.")
    if data.is_table:
        if given["defects"]:
            raise UsageError("--defects takes a folder of photographs, or a .npy or .npz file.")
        kind = "tables" if given["time"] is None else "series"
    else:
        kind = "photos" if given["defects"] else "arrays"
    _run(kind, given, (".keras",) if kind == "arrays" else ())


def _check_tuning(start: Path, out: Path) -> None:
    context = click.get_current_context()
    for name in _OF_NEW_MODELS:
        if context.get_parameter_source(name) != ParameterSource.DEFAULT:
            raise UsageError(f"--from brings its own model. Leave out --{name.replace('_', '-')}.")
    if not _is_grid(start):
        raise UsageError(f"--from takes a model with a grid of latents, and {start} has none.")
    check_output(out, (".keras",), start if start.exists() else None)


@kvae.command()
@options.model
@click.option(
    "-n", type=IntRange(0, MAX_SAMPLES), help=f"How many. [default: {PICTURES} in a .png]"
)
@options.out
@options.seed
@option("tables", "--given", **_PAIRS, help="A value, LOW..HIGH, A|B, or nothing for a gap.")
@option("tables", "--gaps", is_flag=True, help="Leave cells empty as the data does.")
@option("series", "--group", metavar="NAME", help="A real one to draw. [default: made-up ones]")
@option("arrays", "--label", help="After --labels or --clusters, the class to draw.")
@option("arrays", "--temperature", type=FloatRange(0), default=1.0, show_default=True)
def sample(**given: Any) -> None:
    """Write new rows as CSV, TSV or Parquet; or new arrays as .npy, or their means as .png."""
    if given["n"] is None:
        if given["out"].suffix.lower() != ".png":
            raise UsageError("Missing option '-n'.")
        given["n"] = PICTURES
    kind = _kind_of(given["model"], "tables series arrays")
    _run(kind, given, (".npy", ".png") if kind == "arrays" else TABLE_SUFFIXES)


@kvae.command()
@options.model_data_out
@option("tables series photos", "--false-alarm-rate", "rate", type=float, help="Add is_anomaly.")
@option("tables series", "--explain", is_flag=True, help="Name the strangest cells.")
@options.history
@option("tables", "--ignore", multiple=True, metavar="COLUMN", help="Leave it out.")
@option(
    "arrays photos", "--maps", type=LocalPath(), help="A new folder, to show where each is odd."
)
def score(**given: Any) -> None:
    """Write each row of DATA with its anomaly_score. Higher is stranger."""
    if given["ignore"] and given["rate"] is not None:
        raise UsageError("The threshold is for all columns, so it cannot be used with --ignore.")
    if given["maps"]:
        check_new_folder(given["maps"], given["data"].path, given["out"])
    _run(_kind_of(given["model"]), given)


@kvae.command()
@options.model_data_out
@option("tables", "--mark", is_flag=True, help="Add columns that say what was filled.")
@option("tables", "--fill-all", is_flag=True, help="Also the gaps that a rule explains.")
def impute(**given: Any) -> None:
    """Write DATA with its gaps filled. In an array, a gap is NaN."""
    kind = _kind_of(given["model"], "tables series arrays")
    _run(kind, given, (".npy",) if kind == "arrays" else TABLE_SUFFIXES)


@kvae.command()
@click.argument("model", type=ModelSource())
@options.data
@click.option("-o", "--out", required=True, type=LocalPath())
def encode(**given: Any) -> None:
    """Write an embedding of each row of DATA, in the columns z0, z1 and so on.

    With a grid of latents, such as stabilityai/sd-vae-ft-mse, write a folder with one .npz file for
    each picture. That goes on from where it was stopped, if it is run again.
    """
    if not _is_grid(given["model"]):
        return _run(_kind_of(given["model"], "tables arrays"), given)
    check_folder_apart(given["out"], given["data"].path)
    grids = _adapter("grids")
    grids.encode(grids.load(given["model"]), given["data"], given["out"])


@kvae.command()
@click.argument("model", type=ModelSource())
@click.argument("latents", type=LocalPath(exists=True))
@click.option("-o", "--out", required=True, type=LocalPath())
def decode(model: Path, latents: Path, out: Path) -> None:
    """Write a folder with a picture for each file that `encode` wrote with a grid of latents.

    It goes on from where it was stopped, if it is run again.
    """
    if not _is_grid(model):
        raise UsageError(f"decode takes a model with a grid of latents, and {model} has none.")
    check_folder_apart(out, latents)
    grids = _adapter("grids")
    grids.decode(grids.load(model), latents, out)


@kvae.command()
@options.model_data_out
def classify(**given: Any) -> None:
    """Write each example's likeliest label, and the probability of every class."""
    _run(_kind_of(given["model"], "arrays"), given)


@kvae.command()
@options.model
@options.data
@option("tables", "--target", metavar="COLUMN", help="The column to predict.")
@option("tables", "--plot", type=LocalPath(dir_okay=False), help="Draw real and synthetic rows.")
def evaluate(**given: Any) -> None:
    """Judge the model on DATA, which it should not have been fitted to."""
    _run(_kind_of(given["model"], "tables arrays"), given, (".png", ".svg", ".pdf"))


@kvae.command()
@options.model_data_out
@click.option("--false-alarm-rate", "rate", default=0.01, show_default=True, help="Of normal rows.")
@options.history
def alarms(**given: Any) -> None:
    """Write the events in a series: each one's start, end, score and column."""
    _run(_kind_of(given["model"], "series"), given)


@kvae.command(context_settings={"show_default": True})
@options.model_data_out
@options.seed
@click.option("--steps", required=True, type=IntRange(1), help="How far ahead.")
@click.option("--num-draws", default=100, type=IntRange(1))
@click.option("--quantile", multiple=True, type=FloatRange(0, 1), default=(0.05, 0.5, 0.95))
@click.option("--draws", is_flag=True, help="Write the draws, and not their quantiles.")
def forecast(**given: Any) -> None:
    """Write what may follow the last row of a series."""
    _run(_kind_of(given["model"], "series"), given)


@kvae.command(context_settings={"show_default": True})
@options.model
@options.data
@click.option("-o", "--out", type=LocalPath(dir_okay=False), help="Also write the figures.")
@click.option("--steps", required=True, type=IntRange(1), help="How far ahead.")
@click.option("--origins", default=10, type=IntRange(1), help="How many forecasts.")
def backtest(**given: Any) -> None:
    """Show the error of forecasts beside seasonal-naive's, and the cover of their 90% band."""
    _run(_kind_of(given["model"], "series"), given)


@kvae.command(context_settings={"show_default": True})
@options.model
@click.argument("folder", type=LocalPath())
@click.option("--format", type=Choice(FORMATS), default="saved_model")
def export(model: Path, folder: Path, format: str) -> None:
    """Write the model for use without kvae: as a folder or, for LiteRT, one .tflite file."""
    kind = _kind_of(model)
    if kind != "arrays" and format != "saved_model":
        raise UsageError("A table, series or photo model is exported as a saved_model alone.")
    check_output(folder, (), model, folder=format != "litert")
    chosen = {"format": format} if kind == "arrays" else {}
    _adapter(kind).load(model).export(folder, **chosen)
