"""What the commands do with a series model. They hold the whole log in memory."""

from pathlib import Path

from kvae.io import Data, writers
from kvae.io.chunks import Chunk
from kvae.series import SeriesModel


def _read(model: SeriesModel, data: Data) -> Chunk:
    layout = model.layout
    columns = [own for own in (layout.clock.column, layout.group, *layout.columns) if own]
    (log,) = data.chunks(columns, whole=True)
    return log


def score(model: SeriesModel, data: Data, out: Path, rate: float | None, explain: bool) -> None:
    log = _read(model, data)
    added = {"anomaly_score": model.anomaly_score(log.values)}
    if rate is not None:
        added["is_anomaly"] = added["anomaly_score"] > model.threshold(rate)
    if explain:
        added["strangest_column"] = model.explain(log.values).idxmax(axis=1).astype("string")
    writers.write_rows([(log, log.beside(added))], out)


def impute(model: SeriesModel, data: Data, out: Path) -> None:
    log = _read(model, data)
    writers.write_rows([(log, model.impute(log.values))], out)


def alarms(path: Path, data: Data, out: Path, rate: float) -> None:
    model = SeriesModel.load(path)
    writers.write_table([model.alarms(_read(model, data).values, rate)], out)


def forecast(
    path: Path, data: Data, out: Path, steps: int, draws: int, levels: tuple[float, ...], seed: int
) -> None:
    """Without `levels`, it writes the draws themselves."""
    model = SeriesModel.load(path)
    future = model.forecast(_read(model, data).values, steps, draws, seed)
    found = future.quantiles(levels) if levels else future.draws
    if levels:
        found.columns = [f"{name}_q{level:g}" for name, level in found.columns]
    writers.write_table([found.reset_index(allow_duplicates=True)], out)


def sample(model: SeriesModel, n: int, out: Path, seed: int | None) -> None:
    rows = model.sample(n, seed)
    writers.write_table([rows.reset_index() if model.layout.clock.indexed else rows], out)
