"""A Parquet file, or a folder of them whose subfolders are named COLUMN=VALUE."""

import contextlib
import re
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from kvae.base.text import file_name
from kvae.io import arrow, layout

SUFFIXES = (".parquet", ".pq")
# In such a table, a log says which of the files still count.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def among(files: Sequence[Path], root: Path) -> list[Path]:
    """The Parquet files among those in the folder `root`, with part 9 before part 10."""
    parts = [path for path in files if path.suffix.lower() in SUFFIXES]
    parts = [p for p in parts if not re.search("/_[^=/]*/", f"/{p.relative_to(root).as_posix()}/")]
    for folder in {folder for path in parts for folder in path.absolute().parents}:
        kind = next((kind for log, kind in _LOGS.items() if any(folder.glob(log))), None)
        if kind:
            problem = f"{folder} is a {kind} table, whose files hold rows that its log has removed."
            raise ValueError(f"{problem} Export its current rows as Parquet.")
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def tables(root: Path, files: Sequence[Path]) -> Iterator[pa.Table]:
    """Chunks of one schema, with its metadata. An index that pandas saved is among the columns."""
    keys = _partitions(root, files)
    unit = _int96_unit(files)
    empty = True
    schemas, ranges = zip(*(_schema(path, unit) for path in files), strict=True)
    schema = arrow.common_schema(_alike(dict(zip(files, schemas, strict=True)), unit))
    for index, (path, labels) in enumerate(zip(files, ranges, strict=True)):
        with _opened(path, unit) as file:
            for batch in file.iter_batches(max(1, layout.CHUNK_CELLS // max(1, len(schema)))):
                if labels:
                    batch = batch.append_column(schemas[index][-1], pa.array(labels[: len(batch)]))
                    labels = labels[len(batch) :]
                table = arrow.conform(pa.table(batch), schema)
                empty = False
                for name, values in keys.items():
                    if name not in schema.names:
                        table = table.append_column(name, pa.repeat(values[index], len(table)))
                yield table
    if empty:
        raise ValueError(f"{root} has no rows.")


def _schema(path: Path, unit: str) -> tuple[pa.Schema, range | None]:
    with _opened(path, unit) as file:
        schema = file.schema_arrow
        count = file.metadata.num_rows
    twice = [name for name in schema.names if len(schema.get_all_field_indices(name)) > 1]
    if twice:
        raise ValueError(f"{path}: two columns are named {twice[0]!r}. Rename one.")
    return arrow.with_range_index(schema, count)


def _alike(schemas: Mapping[Path, pa.Schema], unit: str) -> list[pa.Schema]:
    """The parts' schemas. Refuses a column that is of one kind here, and of another there."""
    schemas = dict(schemas)
    columns: dict[str, dict[Path, str]] = {}
    for path, schema in schemas.items():
        for field in schema:
            if not pa.types.is_null(field.type):
                columns.setdefault(field.name, {})[path] = _content(field.type)
    for name, contents in columns.items():
        if _are_alike(set(contents.values())):
            continue
        parts: dict[str, Path] = {}
        for path, content in contents.items():
            if _has_values(path, name, unit):
                parts.setdefault(content, path)
            else:  # its type is its writer's guess
                place = schemas[path].get_field_index(name)
                schemas[path] = schemas[path].set(place, pa.field(name, pa.null()))
        if not _are_alike(set(parts)):
            found = " and ".join(f"{content} in {path}" for content, path in parts.items())
            raise ValueError(f"Column {name!r} holds {found}. Give it one type in all parts.")
    return list(schemas.values())


def _content(kind: pa.DataType) -> str:
    """What a column of that type holds, in a word that all its widths and units share."""
    if pa.types.is_dictionary(kind):
        return _content(kind.value_type)
    if arrow.is_number(kind):
        return "numbers"
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return "dates"
    if pa.types.is_time(kind):
        return "times of day"
    if pa.types.is_duration(kind):
        return "durations"
    if pa.types.is_nested(kind):
        return "nested values"
    return "booleans" if pa.types.is_boolean(kind) else "text"


def _are_alike(contents: set[str]) -> bool:
    """Text may stand beside numbers or dates, since it is read as those."""
    return len(contents) < 2 or contents in ({"text", "numbers"}, {"text", "dates"})


def _has_values(path: Path, name: str, unit: str) -> bool:
    with _opened(path, unit) as file:
        if name not in file.schema_arrow.names:
            return True  # it is a range that pandas noted
        columns = (batch[name] for batch in file.iter_batches(columns=[name]))
        return any(column.null_count < len(column) for column in columns)


def _int96_unit(files: Sequence[Path]) -> str:
    """For Spark's times: nanoseconds, unless one lies outside the years that those can hold."""
    for path in files:
        with _opened(path, "ms") as file:
            names = [column.path for column in file.schema if column.physical_type == "INT96"]
            try:
                for batch in file.iter_batches(columns=names) if names else ():
                    batch.cast(pa.schema(dict.fromkeys(batch.column_names, pa.timestamp("ns"))))
            except pa.ArrowException:
                return "us"
    return "ns"


@contextlib.contextmanager
def _opened(path: Path, unit: str) -> Iterator[parquet.ParquetFile]:
    try:
        with (
            path.open("rb") as stream,  # Arrow opens no name that is not UTF-8
            parquet.ParquetFile(stream, coerce_int96_timestamp_unit=unit) as file,
        ):
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error


def _partitions(root: Path, files: Sequence[Path]) -> dict[str, pa.Array]:
    """The columns that the folders' names give, with a value for each file."""
    columns: dict[str, list[str | None]] = {}
    for index, file in enumerate(files):
        for folder in file.relative_to(root).parent.parts:
            name, is_key, value = map(urllib.parse.unquote, file_name(folder).partition("="))
            if is_key and value != "__HIVE_DEFAULT_PARTITION__":
                columns.setdefault(name, [None] * len(files))[index] = value
    return {name: _typed(values) for name, values in columns.items()}


def _typed(values: list[str | None]) -> pa.Array:
    """Integers, unless that would lose a leading zero."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", v) for v in values if v is not None)
    return pa.array(values).cast(pa.int64() if whole else pa.string())
