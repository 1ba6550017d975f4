"""The commands for a series model. They hold the whole log in memory."""

from pathlib import Path
from typing import Any

import pandas as pd

from kvae.base.text import matches
from kvae.cli.console import show
from kvae.io import Data, writers
from kvae.io.chunks import Chunk
from kvae.series import SeriesModel

load = SeriesModel.load


def _read(model: SeriesModel, data: Data) -> tuple[Chunk, pd.DataFrame]:
    """The file, and the log in it."""
    layout = model.layout
    columns = [c for c in (layout.clock.column, layout.group, *layout.columns) if c]
    (file,) = data.chunks(columns, whole=True)
    return file, file.with_offsets(file.values, layout.clock.name)


def _history(model: SeriesModel, path: Path | None, like: Data) -> pd.DataFrame | None:
    return None if path is None else _read(model, Data(path, like.options))[1]


def fit(data: Data, out: Path, seed: int | None, types: dict[str, str], **options: Any) -> None:
    file = data.whole(types)
    log = file.with_offsets(file.named, options["time"])
    model = SeriesModel(seed or 0, types).fit(log, **options)
    show(model.summary().to_string())
    model.save(out)


def score(
    model: SeriesModel,
    data: Data,
    out: Path,
    rate: float | None,
    explain: bool,
    history: Path | None,
) -> None:
    file, log = _read(model, data)
    before = _history(model, history, data)
    added = {"anomaly_score": model.anomaly_score(log, before)}
    if rate is not None:
        added["is_anomaly"] = added["anomaly_score"] > model.threshold(rate)
    if explain:
        added["strangest_column"] = model.explain(log, before).idxmax(axis=1).astype("string")
    writers.write_rows([(file, file.beside(added))], out)


def impute(model: SeriesModel, data: Data, out: Path) -> None:
    file, log = _read(model, data)
    filled = model.impute(log)
    for name in matches([model.layout.clock.name], log).values():
        filled[name] = file.values[name]
    writers.write_rows([(file, filled)], out)


def alarms(model: SeriesModel, data: Data, out: Path, rate: float, history: Path | None) -> None:
    _, log = _read(model, data)
    writers.write_table([model.alarms(log, rate, _history(model, history, data))], out)


def backtest(model: SeriesModel, data: Data, out: Path | None, steps: int, origins: int) -> None:
    _, log = _read(model, data)
    figures = model.backtest(log, steps, origins)
    show(figures.to_string(float_format="{:.4g}".format))
    if out:
        writers.write_table([figures.reset_index()], out)


def forecast(model: SeriesModel, data: Data, out: Path, draws: bool, **asked: Any) -> None:
    log = _read(model, data)[1]
    future = model.forecast(log, asked["steps"], asked["num_draws"], asked["seed"] or 0)
    table = future.draws if draws else future.quantiles(asked["quantile"])
    if not draws:
        table.columns = [f"{name}_q{level:.15g}" for name, level in table.columns]
    writers.write_table([table.reset_index(allow_duplicates=True)], out)


def sample(
    model: SeriesModel, n: int, out: Path, seed: int | None, group: str | None = None
) -> None:
    rows = model.sample(n, seed, group=group)
    writers.write_table([rows.reset_index() if model.layout.clock.indexed else rows], out)
