"""The commands for a table model."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kvae import plots
from kvae.base import files
from kvae.base.text import composed
from kvae.cli.console import show
from kvae.cli.resuming import checkpoints_beside
from kvae.columns import Category, Number
from kvae.io import Data, Options, writers
from kvae.io.cells import Parser
from kvae.io.chunks import Chunk
from kvae.tables.model import TableModel

NOTABLE_NATS = 3.0

load = TableModel.load


def fit(data: Data, out: Path, seed: int | None, skipped: tuple[str, ...], **options: Any) -> None:
    types = options.pop("types")
    rules = options.pop("rules")
    if options.pop("no_subject"):
        options["subject"] = False
    model = TableModel(seed or 0, types, rules, "all" in skipped or skipped)
    with checkpoints_beside(out) as folder:
        show(model.fit(data.table(types), checkpoint=folder, **options).summary().to_string())
        model.save(out)


def sample(model: TableModel, n: int, out: Path, given: dict[str, str], **options: Any) -> None:
    writers.write_table(model.sample_chunks(n, _typed(given, model), **options), out, n)


def _name(text: str, model: TableModel) -> Any:
    """The name of the column that `text` stands for, which may be a number."""
    return {str(column.name): column.name for column in model.schema.columns}.get(text, text)


def _typed(given: dict[str, str], model: TableModel) -> dict[Any, object]:
    """The values of --given, read as the cells of a file are."""
    typed: dict[Any, object] = {}
    for name, text in given.items():
        column = model.schema.column(_name(name, model))
        labels = column.labels if isinstance(column, Category) else []
        is_range = isinstance(column, Number) and ".." in text
        is_label = composed(text) in map(composed, labels)
        parts = text.split("..") if is_range else [text] if is_label else text.split("|")
        cells = pd.DataFrame({str(column.name): parts}, range(1, len(parts) + 1), dtype="string")
        values = Parser(Options(decimal="."), {}, [column])(cells, {}).iloc[:, 0].tolist()
        typed[column.name] = tuple(values) if is_range else values if values[1:] else values[0]
    return typed


def score(
    model: TableModel, data: Data, out: Path, rate: float | None, explain: bool, ignore: list[str]
) -> None:
    left_out = [_name(text, model) for text in ignore]
    threshold = None if rate is None else model.threshold(rate)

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
    added = {"strangest_column": first, "explanation": joined}
    return {name: text.reindex(range(len(rows))).astype("string") for name, text in added.items()}


def _spelled(cell: object) -> str:
    return "empty" if pd.isna(cell) else str(cell)


def impute(model: TableModel, data: Data, out: Path, **options: bool) -> None:
    chunks = data.chunks(model.schema.columns)
    writers.write_rows(((chunk, model.impute(chunk.values, **options)) for chunk in chunks), out)


def encode(model: TableModel, data: Data, out: Path) -> None:
    chunks = data.chunks(model.schema.columns)
    writers.write_table((model.encode(chunk.values) for chunk in chunks), out)


def evaluate(model: TableModel, data: Data, target: str | None, plot: Path | None) -> None:
    (table,) = (chunk.values for chunk in data.chunks(model.schema.columns, whole=True))
    report = model.evaluate(table, target=None if target is None else _name(target, model))
    show(json.dumps({k: None if np.isnan(v) else v for k, v in report.items()}, indent=2))
    show(report, err=True)
    if plot is not None:
        synthetic = model.sample(min(len(table), 5000), seed=0, gaps=bool(model.schema.derived))
        with files.replacing(plot) as draft:
            plots.columns(table, synthetic).savefig(draft)
