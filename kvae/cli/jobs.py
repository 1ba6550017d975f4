"""What the commands do to a table model. They hand other models on to `arrays` and `series`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kvae import plots
from kvae.base import files
from kvae.base.text import composed
from kvae.cli import arrays, series
from kvae.cli.console import show
from kvae.columns import Category, Number
from kvae.io import Data, Options, writers
from kvae.io.cells import Parser
from kvae.io.chunks import Chunk
from kvae.model import VAE, load
from kvae.series import SeriesModel
from kvae.tables.model import TableModel
from kvae.training import checkpoints

NOTABLE_NATS = 3.0


def open_model(path: Path) -> TableModel | SeriesModel | VAE:
    if files.is_series_model(path):
        return SeriesModel.load(path)
    return TableModel.load(path) if files.is_table_model(path) else load(path)


def _not_a_series(path: Path) -> TableModel | VAE:
    if isinstance(model := open_model(path), SeriesModel):
        raise ValueError("A series model takes score, alarms, impute, forecast, sample and export.")
    return model


def fit_series(
    data: Data, out: Path, seed: int | None, types: dict[str, str], **options: Any
) -> None:
    model = SeriesModel(seed or 0, types).fit(data.table(types), **options)
    show(model.summary().to_string())
    model.save(out)


def fit(
    data: Data,
    out: Path,
    progress: Path,
    seed: int | None,
    tables: dict[str, Any],
    pace: dict[str, Any],
    plain: dict[str, Any],
) -> None:
    model: TableModel | VAE
    try:
        if data.is_table:
            model = TableModel(seed or 0, **tables).fit(
                data.table(tables["types"]), checkpoint=progress, **pace
            )
            show(model.summary().to_string())
        else:
            model = arrays.fit(data, progress, seed, plain)
    except checkpoints.OtherRunError as error:
        what = "options" if error.changed else "data, or another --seed, --type or --rule"
        raise ValueError(
            f"{progress} holds an unfinished fit with other {what}. Run that fit's command again "
            "to finish it, or delete the folder to start anew."
        ) from error
    model.save(out)
    checkpoints.discard(progress)


def sample(
    path: Path,
    n: int,
    out: Path,
    seed: int | None,
    given: dict[str, str],
    gaps: bool,
    temperature: float,
    label: str | None,
) -> None:
    if isinstance(model := open_model(path), SeriesModel):
        return series.sample(model, n, out, seed)
    if isinstance(model, TableModel):
        return writers.write_table(
            model.sample_chunks(n, _typed(given, model), seed, gaps=gaps), out, n
        )
    arrays.sample(model, n, out, seed, temperature, label)


def _name(text: str, model: TableModel) -> Any:
    """A column's name need not be text."""
    return model.schema.names.get(text, text)


def _typed(given: dict[str, str], model: TableModel) -> dict[Any, object]:
    """The values of --given, read as the cells of a file are."""
    found: dict[Any, object] = {}
    for name, text in given.items():
        column = model.schema.column(_name(name, model))
        labels = column.labels if isinstance(column, Category) else []
        is_range = isinstance(column, Number) and ".." in text
        is_label = composed(text) in map(composed, labels)
        parts = text.split("..") if is_range else [text] if is_label else text.split("|")
        cells = pd.DataFrame({str(column.name): parts}, range(1, len(parts) + 1), dtype="string")
        values = Parser(Options(decimal="."), {}, [column])(cells, {}).iloc[:, 0].tolist()
        found[column.name] = tuple(values) if is_range else values if values[1:] else values[0]
    return found


def score(
    path: Path,
    data: Data,
    out: Path,
    false_alarm_rate: float | None,
    explain: bool,
    ignore: tuple[str, ...],
    maps: Path | None,
) -> None:
    if isinstance(model := open_model(path), SeriesModel):
        return series.score(model, data, out, false_alarm_rate, explain)
    if isinstance(model, VAE):
        return arrays.score(model, data, out, maps)
    left_out = [_name(text, model) for text in ignore]
    threshold = None if false_alarm_rate is None else model.threshold(false_alarm_rate)

    def with_scores(chunk: Chunk) -> tuple[Chunk, pd.DataFrame]:
        added = {"anomaly_score": model.anomaly_score(chunk.values, ignore=left_out)}
        if threshold is not None:
            added["is_anomaly"] = added["anomaly_score"] > threshold
        if explain:
            added |= _explained(model, chunk.values, left_out)
        return chunk, chunk.beside(added)

    writers.write_rows(map(with_scores, data.chunks(model.schema.columns)), out)


def _explained(model: TableModel, rows: pd.DataFrame, ignore: list[Any]) -> dict[str, pd.Series]:
    """Each row's strangest column, and in words those of its top three cells that stand out."""
    cells = model.explain(rows.reset_index(drop=True), 3, ignore=ignore)
    first = cells.column[~cells.index.duplicated()]
    cells = cells[cells.cost > NOTABLE_NATS]
    words = [
        f"{name} is {_spelled(value)}, expected {_spelled(expected)}"
        for name, value, expected in zip(cells.column, cells.value, cells.expected, strict=True)
    ]
    joined = pd.Series(words, cells.index, object).groupby(level=0).agg("; ".join)
    found = {"strangest_column": first, "explanation": joined}
    return {
        name: own.reindex(range(len(rows))).set_axis(rows.index).astype("string")
        for name, own in found.items()
    }


def _spelled(cell: object) -> str:
    return "empty" if pd.isna(cell) else str(cell)


def impute(path: Path, data: Data, out: Path, mark: bool, fill_all: bool) -> None:
    if isinstance(model := open_model(path), SeriesModel):
        return series.impute(model, data, out)
    if isinstance(model, TableModel):
        filled = (
            (chunk, model.impute(chunk.values, mark=mark, fill_all=fill_all))
            for chunk in data.chunks(model.schema.columns)
        )
        return writers.write_rows(filled, out)
    count, chunks = arrays.chunks(data, model)
    # The model's precision may be less than the file's.
    writers.write_array((np.where(np.isnan(x), model.impute(x), x) for _, x in chunks), out, count)


def encode(path: Path, data: Data, out: Path) -> None:
    if isinstance(model := _not_a_series(path), TableModel):
        encoded = (model.encode(chunk.values) for chunk in data.chunks(model.schema.columns))
        return writers.write_table(encoded, out)
    _, chunks = arrays.chunks(data, model)
    writers.write_table(
        (rows.join(pd.DataFrame(model.encode(x)).add_prefix("z")) for rows, x in chunks), out
    )


def evaluate(path: Path, data: Data, target: str | None, plot: Path | None) -> None:
    if isinstance(model := _not_a_series(path), TableModel):
        (table,) = (chunk.values for chunk in data.chunks(model.schema.columns, whole=True))
        found = model.evaluate(table, target=None if target is None else _name(target, model))
        show(json.dumps({k: None if np.isnan(v) else v for k, v in found.items()}, indent=2))
        show(found, err=True)
        if plot is not None:
            synthetic = model.sample(min(len(table), 5000), seed=0, gaps=bool(model.schema.derived))
            with files.replacing(plot) as draft:
                plots.columns(table, synthetic).savefig(draft)
    else:
        arrays.evaluate(model, data)


def export(path: Path, out: Path, format: str) -> None:
    if isinstance(model := open_model(path), VAE):
        return model.export(out, format)
    model.export(out)
