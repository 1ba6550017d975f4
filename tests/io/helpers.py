import pandas as pd

from kvae.columns import Category, Date, Number, Schema
from kvae.columns.levels import Levels
from kvae.io import Data, Options, writers
from kvae.io.images import Target


def data(path, **options):
    return Data(path, Options(**options))


def array(path, shape=None, size=None, **options):
    return data(path, **options).array(Target(shape, size))


def column(name, kind):
    """One of a model that remembers nothing of its file."""
    if kind == "category":
        return Category(name, "str", [], [])
    levels = Levels([-1e300, 1e300], [1, 1], [True, True], 1, None, 1)
    return (Date if kind == "date" else Number)(name, "int64", levels)


def chunks(path, **kinds):
    """As a model with columns of these kinds reads the file."""
    return data(path).chunks([column(name, kind) for name, kind in kinds.items()])


def copy(source, target, **kinds):
    """What `score` does, but for the scores."""
    writers.write_rows(((chunk, chunk.values) for chunk in chunks(source, **kinds)), target)


def schema_from(path, types=None, **options):
    """What `fit` learns of the file's columns."""
    return Schema.infer(data(path, **options).table(types or {}), types or {})


def read_as(schema, path, **options):
    return pd.concat(chunk.values for chunk in data(path, **options).chunks(schema.columns))


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
