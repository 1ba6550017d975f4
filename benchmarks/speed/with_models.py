"""`TableModel`, `SeriesModel` and `PhotoModel`, through each interface."""

import functools
import os
import warnings
from pathlib import Path
from typing import Any

import frames
import numpy as np
import pandas as pd
import products
import tensorflow as tf
import workload as w
from PIL import Image

from kvae.photos import PhotoModel
from kvae.series import SeriesModel
from kvae.tables import TableModel

PHOTO_SIDE = 448
COUNTED_ROWS = 128


def fit(rows: int, kind: str, through: str = "Python") -> w.Work:
    if through == "the command":
        return w.command("fit", _written(frames.table(rows)), "-o", "out.kvae")
    if kind == "photos":
        photos = w.squares(rows, PHOTO_SIDE)
        return lambda: PhotoModel(0).fit(photos, verbose=False)
    if kind == "series":
        log = frames.log(rows)
        return lambda: SeriesModel(0).fit(log, "time", verbose=False)
    table = frames.table(rows)
    return lambda: TableModel(0).fit(table, verbose=False)


@functools.cache
def fitted(kind: str) -> Any:
    return fit({"photos": 20, "series": 8000, "table": frames.FITTED_ROWS}[kind], kind)()


@functools.cache
def saved(kind: str) -> Path:
    path = w.FOLDER / f"{kind}{os.getpid()}.kvae"
    fitted(kind).save(path)
    return path


@functools.cache
def exported(kind: str) -> Any:
    fitted(kind).export(w.FOLDER / kind)
    return tf.saved_model.load(w.FOLDER / kind)


def _written(data: pd.DataFrame | np.ndarray) -> Path:
    path = w.FOLDER / f"{type(data).__name__}{len(data)}"
    if isinstance(data, pd.DataFrame):
        data.to_csv(path.with_suffix(".csv"), index=False)
        return path.with_suffix(".csv")
    path.mkdir(exist_ok=True)
    for number, photo in enumerate(data):
        Image.fromarray(photo).save(path / f"{number}.jpg")
    return path


def _served(column: pd.Series) -> tf.Tensor:
    if column.name == "time":
        return tf.constant(pd.to_datetime(column).map(pd.Timestamp.timestamp))
    is_number = pd.api.types.is_numeric_dtype(column)
    return tf.constant(column.astype(float) if is_number else column.fillna("").tolist())


def score(rows: int, kind: str, through: str = "Python") -> w.Work:
    readers = {"table": frames.unseen, "series": frames.log}
    data = w.squares(rows, PHOTO_SIDE) if kind == "photos" else readers[kind](rows)
    if through == "the command":
        return w.command("score", saved(kind), _written(data), "-o", "out.csv")
    model = fitted(kind) if through == "Python" else exported(kind)
    if through == "SavedModel" and kind != "photos":
        data = {name: _served(column) for name, column in data.items()}
    if through == "SavedModel" and kind == "series":
        data["utc_offset"] = 0 * data["time"]
    return lambda: model.anomaly_score(data)


def sample(rows: int, through: str = "Python") -> w.Work:
    if through == "the command":
        return w.command("sample", saved("table"), "-n", rows, "-o", "out.csv")
    if through == "products":
        fresh = TableModel.load(saved("table"))
        return products.of(lambda: fresh.sample(COUNTED_ROWS), rows / COUNTED_ROWS)
    model = fitted("table") if through == "Python" else exported("table")
    return lambda: model.sample(rows)


def impute(rows: int) -> w.Work:
    return functools.partial(fitted("table").impute, frames.with_gaps(frames.unseen(rows)))


def predict(rows: int) -> w.Work:
    table = frames.unseen(rows)
    return functools.partial(fitted("table").predict_proba, table, table.columns[-1])


def alarms(rows: int) -> w.Work:
    return functools.partial(fitted("series").alarms, frames.log(rows))


def forecast(steps: int) -> w.Work:
    return functools.partial(fitted("series").forecast, frames.log(), steps)


def import_tensorflow(_: int) -> w.Work:
    return w.process("-c", "import tensorflow")


def show_help(_: int) -> w.Work:
    return w.command("--help")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    w.serve(globals())
