"""The commands and their arguments. A mistake in those is found before TensorFlow is loaded."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kvae.base import files
from kvae.base.files import TABLE_SUFFIXES, is_series_model, is_table_model
from kvae.cli.console import silenced
from kvae.cli.paths import LocalPath, check_new_folder, check_output

if TYPE_CHECKING:
    from kvae.io import Data

LIKELIHOODS = ("gaussian", "bernoulli", "logistic", "pixels", "categorical", "counts", "student_t")
FORMATS = ("saved_model", "litert")
MOST_SAMPLES = 10**9
MOST_SIDE = 1024
Command = Callable[..., None]

out_option = click.option("-o", "--out", required=True, type=LocalPath(dir_okay=False))
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), help="Makes the run repeat."
)


def _whole_model(context: click.Context, parameter: click.Parameter, path: Path) -> Path:
    if not _takes_tables(path):
        with files.reading_archive(path, "config.json"):
            pass
    return path


model_argument = click.argument(
    "model_path",
    metavar="MODEL",
    type=LocalPath(exists=True, dir_okay=False),
    callback=_whole_model,
)


def _jobs() -> Any:
    with silenced():
        from kvae.cli import jobs
    return jobs


def _check_output(out: Path, suffixes: tuple[str, ...], data: "Data", *others: Path) -> None:
    check_output(out, [*others, *data.files], suffixes)
    inside = data.path.resolve() in out.resolve().parents
    if inside and out.suffix.lower() == data.files[0].suffix.lower():
        raise ValueError(f"{out} would become a part of the input {data.path}. Write it elsewhere.")


def _pairs(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    if bad := [pair for pair in given if "=" not in pair]:
        raise click.BadParameter(f"{bad[0]!r} must have the form COLUMN=VALUE.")
    return dict(pair.split("=", 1) for pair in given)


def _separator(context: click.Context, parameter: click.Parameter, given: str | None) -> str | None:
    given = "\t" if given in ("\\t", "tab") else given
    if given is not None and len(given) != 1:
        raise click.BadParameter(f"{given!r} must be one character, or 'tab'.")
    return given


def _size(
    context: click.Context, parameter: click.Parameter, given: str | None
) -> tuple[int, int] | None:
    """The height and the width."""
    if given is None:
        return None
    sides = [int(n) for n in given.split("x")] if re.fullmatch("[0-9]+(x[0-9]+)?", given) else [0]
    if not 0 < min(sides) <= max(sides) <= MOST_SIDE:
        raise click.BadParameter(f"{given!r} must be like 64 or 96x64, with sides to {MOST_SIDE}.")
    return sides[-1], sides[0]


def data_argument(command: Command) -> Command:
    """Adds DATA and the options for reading it, which reach `command` as one `Data`."""

    @click.argument("path", metavar="DATA", type=LocalPath(exists=True))
    @click.option("--separator", callback=_separator, help="Between cells.  [default: detected]")
    @click.option("--decimal", type=click.Choice([".", ","]), help="[default: detected]")
    @click.option("--date-format", help="As in %d/%m/%Y.  [default: detected]")
    @click.option("--missing", multiple=True, help="Text for a gap, in place of the usual ones.")
    @click.option(
        "--header-line",
        type=click.IntRange(0, 10_000),
        help="0 if there is none.  [default: detected]",
    )
    @click.option("--last-line", type=click.IntRange(1), help="Of the data, above totals or notes.")
    @click.option("--encoding", default="utf-8-sig", help="[default: UTF-8]")
    @click.option("--sheet", help="The sheet to take from a .xlsx file.")
    @click.option("--key", help="The array to take from a .npz file.")
    @click.option(
        "--background",
        type=click.Choice(["white", "black"]),
        help="Behind transparent images.  [default: white]",
    )
    @click.option("--size", callback=_size, help="Resize images, to 64 or 96x64.")
    @functools.wraps(command)
    def with_data(path: Path, **given: Any) -> None:
        from kvae.io import Data, Options

        options = {field.name: given.pop(field.name) for field in dataclasses.fields(Options)}
        data = Data(path, Options(**options))
        if options["size"] and not data.is_images:
            _only_for("images", size=True)
        command(data=data, **given)

    return with_data


def _takes_tables(model_path: Path) -> bool:
    return is_table_model(model_path) or is_series_model(model_path)


def _series_jobs(model_path: Path) -> Any:
    if not is_series_model(model_path):
        raise click.UsageError(f"{model_path} is no series model. Fit one with --time COLUMN.")
    return _jobs().series


def _only_for(what: str, **options: Any) -> None:
    if given := [name for name, value in options.items() if value]:
        raise click.UsageError(f"--{given[0].replace('_', '-')} is only for {what}.")


@click.group()
@click.version_option(package_name="kvae", message="kvae %(version)s")
def kvae() -> None:
    """Fit one model to a table, a series, an array or images. Find anomalies, fill gaps, sample."""


@kvae.command()
@data_argument
@out_option
@seed_option
@click.option(
    "--type",
    "types",
    multiple=True,
    callback=_pairs,
    metavar="COLUMN=TYPE",
    help="Tables: number, date, category or ignore.",
)
@click.option("--rule", "rules", multiple=True, help="Tables: such as 'end > start'.")
@click.option("--skip-rule", "skipped", multiple=True, help="Tables: a found one, or 'all'.")
@click.option("--contamination", type=click.FloatRange(0, 0.4), help="Tables: anomalies' share.")
@click.option("--time", metavar="COLUMN", help="Fit a series, with its times in this column.")
@click.option("--group", metavar="COLUMN", help="Series: it names each row's machine.")
@click.option("--max-steps", type=click.IntRange(1), help="Tables, series.  [default: by size]")
@click.option("--epochs", type=click.IntRange(1), help="Arrays and images.  [default: 20 or more]")
@click.option("--latent-dim", type=click.IntRange(1), help="Arrays and images.  [default: 16]")
@click.option("--likelihood", type=click.Choice(LIKELIHOODS), help="Arrays and images.")
@click.option(
    "--latents",
    type=click.Choice(["single", "ladder"]),
    help="Arrays and images.  [default: ladder with --size]",
)
@click.option("--body", type=click.Choice(["mlp", "conv"]), help="Arrays and images.")
@click.option("--labels", is_flag=True, help="Images: subfolders are classes; the rest is unknown.")
@click.option("--clusters", type=click.IntRange(2, 10_000), help="Arrays and images: find so many.")
def fit(
    data: "Data",
    out: Path,
    seed: int | None,
    types: dict[str, str],
    rules: tuple[str, ...],
    skipped: tuple[str, ...],
    contamination: float | None,
    time: str | None,
    group: str | None,
    max_steps: int | None,
    **plain: Any,
) -> None:
    """Fit a model to DATA: CSV, TSV, .xlsx, Parquet, .npy, .npz or a folder of images.

    If it is stopped, the same command goes on from where it was.
    """
    own = {"rule": rules, "skip_rule": skipped, "contamination": contamination is not None}
    if data.is_table:
        _only_for("arrays and images", **plain)
    else:
        _only_for("tables", type=types, max_steps=max_steps, time=time, **own)
    if plain["labels"] and not (data.is_images and data.path.is_dir()):
        _only_for("a folder of images", labels=True)
    if plain["labels"]:
        _only_for("data without --labels", clusters=plain["clusters"])
    if plain["latents"] == "ladder":
        _only_for("--latents single", body=plain["body"])
    _check_output(out, () if data.is_table else (".keras",), data)
    files.require_model_path(out)
    if time is not None:
        _only_for("tables without --time", **own)
        return _jobs().fit_series(
            data, out, seed, types, time=time, group=group, max_steps=max_steps
        )
    _only_for("series, with --time", group=group)
    progress = out.with_name(f"{out.name}.checkpoints")
    check_output(progress, [], folder=True)
    tables = {"types": types, "rules": rules, "skip_rules": "all" in skipped or skipped}
    pace = {"max_steps": max_steps, "contamination": contamination}
    _jobs().fit(data, out, progress, seed, tables, pace, plain)


@kvae.command()
@model_argument
@click.option("-n", required=True, type=click.IntRange(0, MOST_SAMPLES), help="How many.")
@out_option
@seed_option
@click.option(
    "--given",
    multiple=True,
    callback=_pairs,
    metavar="COLUMN=VALUE",
    help="Tables: a value, LOW..HIGH, A|B, or nothing for a gap.",
)
@click.option("--gaps", is_flag=True, help="Tables: leave cells empty as the data does.")
@click.option("--label", help="After --labels or --clusters: the class to draw.")
@click.option("--temperature", type=click.FloatRange(0), help="Arrays and images.  [default: 1]")
def sample(
    model_path: Path,
    n: int,
    out: Path,
    seed: int | None,
    given: dict[str, str],
    gaps: bool,
    label: str | None,
    temperature: float | None,
) -> None:
    """Write new rows as CSV, TSV or Parquet; or new arrays as .npy, or their means as .png."""
    if not is_table_model(model_path):
        _only_for("tables", given=given, gaps=gaps)
    if table := _takes_tables(model_path):
        _only_for("arrays and images", temperature=temperature is not None, label=label)
    check_output(out, [model_path], TABLE_SUFFIXES if table else (".npy", ".png"))
    heat = 1.0 if temperature is None else temperature
    _jobs().sample(model_path, n, out, seed, given, gaps, heat, label)


@kvae.command()
@model_argument
@data_argument
@out_option
@click.option("--false-alarm-rate", type=float, help="Tables, series: add is_anomaly.")
@click.option("--explain", is_flag=True, help="Tables, series: name the strangest cells.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Tables: leave it out.")
@click.option("--maps", type=LocalPath(), help="Images: a new folder, to show where each is odd.")
def score(
    model_path: Path,
    data: "Data",
    out: Path,
    false_alarm_rate: float | None,
    explain: bool,
    ignore: tuple[str, ...],
    maps: Path | None,
) -> None:
    """Write each row of DATA with its anomaly_score. Higher is stranger."""
    _check_output(out, TABLE_SUFFIXES, data, model_path)
    if not _takes_tables(model_path):
        _only_for("tables and series", false_alarm_rate=false_alarm_rate, explain=explain)
    if not is_table_model(model_path):
        _only_for("tables", ignore=ignore)
    if ignore and false_alarm_rate is not None:
        raise click.UsageError(
            "The model's threshold is for all columns, so it cannot be used with --ignore."
        )
    if maps is not None:
        if data.is_table:
            _only_for("images", maps=maps)
        check_new_folder(maps, data.path, out)
    _jobs().score(model_path, data, out, false_alarm_rate, explain, ignore, maps)


@kvae.command()
@model_argument
@data_argument
@out_option
@click.option("--mark", is_flag=True, help="Tables: add columns that say what was filled.")
@click.option("--fill-all", is_flag=True, help="Tables: also the gaps that a rule explains.")
def impute(model_path: Path, data: "Data", out: Path, mark: bool, fill_all: bool) -> None:
    """Write DATA with its gaps filled. In an array, a gap is NaN."""
    suffixes = TABLE_SUFFIXES if _takes_tables(model_path) else (".npy",)
    _check_output(out, suffixes, data, model_path)
    if not is_table_model(model_path):
        _only_for("tables", mark=mark, fill_all=fill_all)
    _jobs().impute(model_path, data, out, mark, fill_all)


@kvae.command()
@model_argument
@data_argument
@out_option
def encode(model_path: Path, data: "Data", out: Path) -> None:
    """Write an embedding of each row of DATA, in the columns z0, z1 and so on."""
    _check_output(out, TABLE_SUFFIXES, data, model_path)
    _jobs().encode(model_path, data, out)


@kvae.command()
@model_argument
@data_argument
@out_option
def classify(model_path: Path, data: "Data", out: Path) -> None:
    """Write each example's likeliest label, and the probability of every class."""
    if _takes_tables(model_path):
        raise click.UsageError(f"{model_path} has no classes. Fit with --labels or --clusters.")
    _check_output(out, TABLE_SUFFIXES, data, model_path)
    _jobs().arrays.classify(model_path, data, out)


@kvae.command()
@model_argument
@data_argument
@click.option("--target", metavar="COLUMN", help="Tables: the category for classifiers to predict.")
@click.option(
    "--plot", type=LocalPath(dir_okay=False), help="Tables: draw real and synthetic rows."
)
def evaluate(model_path: Path, data: "Data", target: str | None, plot: Path | None) -> None:
    """Judge the model on DATA, which it should not have been fitted to."""
    if not is_table_model(model_path):
        _only_for("tables", target=target, plot=plot)
    if plot is not None:
        _check_output(plot, (".png", ".svg", ".pdf"), data, model_path)
    _jobs().evaluate(model_path, data, target, plot)


@kvae.command()
@model_argument
@data_argument
@out_option
@click.option("--false-alarm-rate", default=0.01, show_default=True, help="Of normal rows.")
def alarms(model_path: Path, data: "Data", out: Path, false_alarm_rate: float) -> None:
    """Write the events in a series: each one's start, end, score and column."""
    _check_output(out, TABLE_SUFFIXES, data, model_path)
    _series_jobs(model_path).alarms(model_path, data, out, false_alarm_rate)


@kvae.command()
@model_argument
@data_argument
@out_option
@seed_option
@click.option("--steps", required=True, type=click.IntRange(1), help="How far ahead.")
@click.option("--num-draws", default=100, show_default=True, type=click.IntRange(1))
@click.option(
    "--quantile",
    "levels",
    multiple=True,
    type=click.FloatRange(0, 1),
    default=(0.05, 0.5, 0.95),
    show_default=True,
)
@click.option("--draws", is_flag=True, help="Write the draws, and not their quantiles.")
def forecast(
    model_path: Path,
    data: "Data",
    out: Path,
    seed: int | None,
    steps: int,
    num_draws: int,
    levels: tuple[float, ...],
    draws: bool,
) -> None:
    """Write what may follow the last row of a series."""
    _check_output(out, TABLE_SUFFIXES, data, model_path)
    wanted = steps, num_draws, () if draws else levels, seed or 0
    _series_jobs(model_path).forecast(model_path, data, out, *wanted)


@kvae.command()
@model_argument
@click.argument("folder", type=LocalPath())
@click.option("--format", type=click.Choice(FORMATS), default=FORMATS[0], show_default=True)
def export(model_path: Path, folder: Path, format: str) -> None:
    """Write the model for use without kvae: as a folder or, for LiteRT, one .tflite file."""
    if format != FORMATS[0] and _takes_tables(model_path):
        raise click.UsageError("A table or series model is exported as a saved_model alone.")
    check_output(folder, [model_path], folder=format != "litert")
    _jobs().export(model_path, folder, format)
