"""The commands. Each works on a table model or, for arrays and images, on a plain VAE."""

import functools
import json
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from kvae import VAE, __version__, files, likelihoods, load, plots
from kvae.cli import output
from kvae.cli.cells import Parser
from kvae.cli.reading import CHUNK_VALUES, Data
from kvae.tables import TableModel
from kvae.tables.model import MOST_SAMPLES, chunk_seed

Command = Callable[..., None]
EXISTING = click.Path(exists=True, path_type=Path)

out_option = click.option(
    "-o", "--out", required=True, type=click.Path(dir_okay=False, path_type=Path)
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), help="Makes the run repeat."
)


def _open(context: click.Context, parameter: click.Parameter, path: Path) -> TableModel | VAE:
    if zipfile.is_zipfile(path) and zipfile.Path(path, "table.json").exists():
        return TableModel.load(path)
    return load(path)


model_argument = click.argument(
    "model", type=click.Path(exists=True, dir_okay=False, path_type=Path), callback=_open
)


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


def data_argument(command: Command) -> Command:
    """Adds DATA and the options for reading it, which reach `command` as one `Data`."""

    @click.argument("path", metavar="DATA", type=EXISTING)
    @click.option("--separator", callback=_separator, help="Between cells.  [default: detected]")
    @click.option("--decimal", type=click.Choice([".", ","]), help="[default: detected]")
    @click.option("--date-format", help="As in %d/%m/%Y.  [default: detected]")
    @click.option("--missing", multiple=True, help="Text for a gap, in place of the usual ones.")
    @click.option("--header-line", type=click.IntRange(1, 10_000), help="[default: detected]")
    @click.option("--encoding", default="utf-8-sig", help="[default: UTF-8]")
    @click.option("--key", help="The array to take from a .npz file.")
    @functools.wraps(command)
    def with_data(**given: Any) -> None:
        command(data=Data(**{name: given.pop(name) for name in Data.__annotations__}), **given)

    return with_data


def _only_for(what: str, **options: Any) -> None:
    if given := [name for name, value in options.items() if value]:
        raise click.UsageError(f"--{given[0].replace('_', '-')} is only for {what}.")


@click.group()
@click.version_option(__version__, message="kvae %(version)s")
def kvae() -> None:
    """Fit one model to a table, an array or images. Find anomalies, fill gaps and make samples."""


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
@click.option("--max-steps", type=click.IntRange(1), help="Tables.  [default: by size]")
@click.option("--epochs", type=click.IntRange(1), help="Arrays and images.  [default: 20]")
@click.option("--latent-dim", type=click.IntRange(1), help="Arrays and images.  [default: 16]")
@click.option("--likelihood", type=click.Choice(list(likelihoods.NAMED)), help="Arrays and images.")
@click.option("--body", type=click.Choice(["mlp", "conv"]), help="Arrays and images.")
def fit(
    data: Data,
    out: Path,
    seed: int | None,
    types: dict[str, str],
    max_steps: int | None,
    **plain: Any,
) -> None:
    """Fit a model to DATA: CSV, TSV, Parquet, .npy, .npz or a folder of images.

    If it is stopped, the same command goes on from where it was.
    """
    if out.exists() and out.samefile(data.path):
        raise click.UsageError(f"The model would replace its own data, {out}.")
    progress = out.with_name(f"{out.name}.checkpoints")
    model: TableModel | VAE
    if data.is_table:
        _only_for("arrays and images", **plain)
        model = TableModel(seed or 0, types).fit(
            data.table(types), max_steps=max_steps, checkpoint=progress
        )
        click.echo(model.summary().to_string())
    else:
        _only_for("tables", type=types, max_steps=max_steps)
        output.require_suffix(out, (".keras",))
        model = VAE(
            plain["latent_dim"] or 16,
            likelihood=plain["likelihood"] or "gaussian",
            encoder_body=plain["body"],
            decoder_body=plain["body"],
            seed=seed or 0,
        )
        model.fit(data.array(), epochs=plain["epochs"] or 20, checkpoint=progress)
    model.save(out)
    shutil.rmtree(progress)


@kvae.command()
@model_argument
@click.option("-n", required=True, type=click.IntRange(0, MOST_SAMPLES), help="How many.")
@out_option
@seed_option
@click.option("--given", multiple=True, callback=_pairs, metavar="COLUMN=VALUE", help="Tables.")
def sample(
    model: TableModel | VAE, n: int, out: Path, seed: int | None, given: dict[str, str]
) -> None:
    """Write new rows as CSV, TSV or Parquet; or new arrays as .npy, or their means as .png."""
    if isinstance(model, TableModel):
        text = pd.DataFrame([given], [1], dtype="string")
        text.attrs["separator"] = ","
        typed = Parser({}, model.schema, ".", None, ())(text).iloc[0].to_dict() if given else {}
        typed = {model.schema.names.get(name, name): value for name, value in typed.items()}
        return output.write_table(model.sample_chunks(n, typed, seed), out, n)
    _only_for("tables", given=given)
    output.require_suffix(out, (".npy", ".png"))
    if out.suffix.lower() == ".png":
        with files.replacing(out) as draft:
            return plots.samples(model, n, seed).savefig(draft)
    size = max(1, CHUNK_VALUES // model.likelihood.size)
    starts = range(0, max(n, 1), size)
    output.write_array(
        (model.sample(min(size, n - i), chunk_seed(seed, i)) for i in starts), out, n
    )


@kvae.command()
@model_argument
@data_argument
@out_option
@click.option("--false-alarm-rate", type=float, help="Tables: add the column is_anomaly.")
@click.option("--explain", is_flag=True, help="Tables: add the column strangest_column.")
def score(
    model: TableModel | VAE, data: Data, out: Path, false_alarm_rate: float | None, explain: bool
) -> None:
    """Write each row of DATA with its anomaly_score. Higher is stranger."""
    if not isinstance(model, TableModel):
        _only_for("tables", false_alarm_rate=false_alarm_rate, explain=explain)
        scored = (
            rows.assign(anomaly_score=-model.log_prob(x, verbose=False))
            for rows, x in data.array_chunks()
        )
        return output.write_table(scored, out)
    threshold = None if false_alarm_rate is None else model.threshold(false_alarm_rate)

    def with_scores(rows: pd.DataFrame) -> pd.DataFrame:
        added = {"anomaly_score": model.anomaly_score(rows)}
        if threshold is not None:
            added["is_anomaly"] = added["anomaly_score"] > threshold
        if explain:
            added["strangest_column"] = model.explain(rows).fillna(-np.inf).idxmax(axis=1)
        return _beside(rows, pd.DataFrame(added))

    output.write_table(map(with_scores, data.table_chunks(model.schema)), out)


def _beside(rows: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    if len(taken := rows.columns.intersection(added.columns)):
        raise ValueError(f"The data already has a column {taken[0]!r}. Rename or drop it.")
    return pd.concat([rows, added], axis=1)


@kvae.command()
@model_argument
@data_argument
@out_option
def impute(model: TableModel | VAE, data: Data, out: Path) -> None:
    """Write DATA with its gaps filled. In an array, a gap is NaN."""
    if isinstance(model, TableModel):
        return output.write_table(map(model.impute, data.table_chunks(model.schema)), out)
    output.write_array((model.impute(x) for _, x in data.array_chunks()), out, len(data.array()))


@kvae.command()
@model_argument
@data_argument
@out_option
def encode(model: TableModel | VAE, data: Data, out: Path) -> None:
    """Write an embedding of each row of DATA, in the columns z0, z1 and so on."""
    if isinstance(model, TableModel):
        return output.write_table(map(model.encode, data.table_chunks(model.schema)), out)
    chunks = data.array_chunks()
    output.write_table(
        (_beside(rows, pd.DataFrame(model.encode(x)).add_prefix("z")) for rows, x in chunks), out
    )


@kvae.command()
@model_argument
@data_argument
def evaluate(model: TableModel | VAE, data: Data) -> None:
    """Judge the model on DATA, which it should not have been fitted to."""
    if isinstance(model, TableModel):
        click.echo(json.dumps(model.evaluate(pd.concat(data.table_chunks(model.schema))), indent=2))
    else:
        click.echo(model.diagnose(data.array()))


@kvae.command()
@model_argument
@click.argument("folder", type=click.Path(path_type=Path))
def export(model: TableModel | VAE, folder: Path) -> None:
    """Write a SavedModel that needs TensorFlow alone."""
    model.export(folder)
