"""A Parquet file, or a folder of them whose subfolders are named COLUMN=VALUE."""

import contextlib
import json
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from kvae.io import layout

SUFFIXES = (".parquet", ".pq")
_UNNAMED = "__index_level_"
# In such a table, a log says which of the files still count.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}

pa.array(
    pd.arrays.IntervalArray.from_breaks([0])
)  # pandas now tells Arrow of intervals and periods


def among(files: Sequence[Path], root: Path) -> list[Path]:
    """The Parquet files among those in the folder `root`, with part 9 before part 10."""
    parts = [path for path in files if path.suffix.lower() in SUFFIXES]
    parts = [p for p in parts if not re.search("/_[^=/]*/", f"/{p.relative_to(root).as_posix()}/")]
    for folder in {folder for path in parts for folder in path.absolute().parents}:
        for log, kind in _LOGS.items():
            if any(folder.glob(log)):
                raise ValueError(
                    f"{folder} is a {kind} table, whose files include rows that its log has removed. "
                    "Export its current rows as Parquet."
                )
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def tables(root: Path, files: Sequence[Path]) -> Iterator[pa.Table]:
    """Chunks of one schema, with its metadata. An index that pandas saved is among the columns."""
    keys, unit, empty = _partitions(root, files), _int96_unit(files), True
    schemas, ranges = zip(*(_schema(path, unit) for path in files), strict=True)
    schema = common_schema(schemas)
    for index, path in enumerate(files):
        with _opened(path, unit) as file:
            done = 0
            for batch in file.iter_batches(max(1, layout.CHUNK_CELLS // max(1, len(schema)))):
                table, rows = pa.table(batch), slice(done, done := done + len(batch))
                for name, labels in ranges[index].items():
                    table = table.append_column(name, pa.array(labels[rows], pa.int64()))
                table, empty = conform(table, schema), False
                for name, values in keys.items():
                    if name not in schema.names:
                        table = table.append_column(name, pa.repeat(values[index], len(table)))
                yield table
    if empty:
        raise ValueError(f"{root} has no rows.")


def unnamed_index(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith(_UNNAMED)]


def with_index(rows: pd.DataFrame) -> pd.DataFrame:
    """An index without a name is not modelled. It is the rows' index again, and named so."""
    if len(levels := unnamed_index(rows)) == 1:
        return rows.set_axis(pd.Index(rows[levels[0]], name="index"))
    return rows


def header(names: list[str]) -> list[str]:
    return [n if "index" in names else n.replace(f"{_UNNAMED}0__", "index") for n in names]


def frame(table: pa.Table) -> pd.DataFrame:
    """Gaps neither turn integers into floats nor erase a type."""
    rows = table.replace_schema_metadata().to_pandas(integer_object_nulls=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        erased = column.null_count == len(column) and rows[name].dtype == object
        if column.null_count and (pa.types.is_integer(column.type) or erased):
            rows[name] = pd.arrays.ArrowExtensionArray(column)
    return rows


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Every column, in a type that holds all its values: as a last resort, text."""
    if all(schema.equals(schemas[0]) for schema in schemas):
        return schemas[0]
    kinds: dict[str, list[pa.DataType]] = {}
    for schema in schemas:
        for field in schema:
            kinds.setdefault(field.name, []).append(field.type)
    fields = {name: _common_type(types) for name, types in kinds.items()}
    return described(pa.schema(fields), schemas[0], nullable=True)


def described(schema: pa.Schema, source: pa.Schema, nullable: bool = False) -> pa.Schema:
    """`schema` with the metadata of `source`, but for what is no longer true."""
    same = {
        f.name: f for f in source if f.name in schema.names and schema.field(f.name).type == f.type
    }
    fields = [
        same[f.name].with_nullable(nullable or same[f.name].nullable) if f.name in same else f
        for f in schema
    ]
    metadata = dict(source.metadata or {})
    if len(same) < len(schema):  # Spark would read only the columns that it lists here
        metadata.pop(b"org.apache.spark.sql.parquet.row.metadata", None)
    if notes := source.pandas_metadata:
        for note in notes["columns"]:
            if note.get("field_name") not in same:
                note |= {"pandas_type": "object", "numpy_type": "object", "metadata": None}
        if any(level["pandas_type"] != "unicode" for level in notes.get("column_indexes", [])):
            notes["column_indexes"] = []  # an added name is text
        metadata[b"pandas"] = json.dumps(notes)
    return pa.schema(fields, metadata)


def _common_type(types: list[pa.DataType]) -> pa.DataType:
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    for tried in (types, plain):
        with contextlib.suppress(pa.ArrowTypeError, pa.ArrowInvalid):
            alone = [pa.schema({"column": kind}) for kind in tried]
            return pa.unify_schemas(alone, promote_options="permissive").types[0]
    return pa.large_string()


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    present = set(table.column_names)
    columns = [
        table[field.name].cast(field.type)
        if field.name in present and table[field.name].null_count < len(table)
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def _schema(path: Path, unit: str) -> tuple[pa.Schema, dict[str, range]]:
    """pandas saves an index that is a range as a note. Unless it just counts, it becomes a column."""
    with _opened(path, unit) as file:
        schema, count = file.schema_arrow, file.metadata.num_rows
    if twice := [name for name in schema.names if len(schema.get_all_field_indices(name)) > 1]:
        raise ValueError(f"{path}: two columns are named {twice[0]!r}. Rename one.")
    notes = schema.pandas_metadata or {}
    if isinstance(index := (notes.get("index_columns") or [""])[0], str):
        return schema, {}
    labels, name = range(index["start"], index["stop"], index["step"]), index["name"]
    if len(labels) != count or (name is None and labels == range(count)):
        return schema, {}
    field = f"{_UNNAMED}0__" if name is None or str(name) in schema.names else str(name)
    note = {"name": name, "field_name": field, "pandas_type": "int64", "numpy_type": "int64"}
    notes |= {"index_columns": [field], "columns": [*notes["columns"], note | {"metadata": None}]}
    metadata = schema.metadata | {b"pandas": json.dumps(notes)}
    return schema.append(pa.field(field, pa.int64())).with_metadata(metadata), {field: labels}


def _int96_unit(files: Sequence[Path]) -> str:
    """For Spark's times: nanoseconds, unless one lies beyond the years that 64 bits of them hold."""
    for path in files:
        with _opened(path, "ms") as file:
            names = [column.path for column in file.schema if column.physical_type == "INT96"]
            for batch in file.iter_batches(columns=names) if names else ():
                try:
                    for cells in batch.columns:
                        cells.cast(pa.timestamp("ns"))
                except pa.ArrowException:
                    return "us"
    return "ns"


@contextlib.contextmanager
def _opened(path: Path, unit: str) -> Iterator[parquet.ParquetFile]:
    try:
        with parquet.ParquetFile(path, coerce_int96_timestamp_unit=unit) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error


def _partitions(root: Path, files: Sequence[Path]) -> dict[str, pa.Array]:
    """The columns that the folders' names give, with a value for each file."""
    found: dict[str, list[str | None]] = {}
    for index, file in enumerate(files):
        for folder in file.relative_to(root).parent.parts:
            name, is_key, value = map(urllib.parse.unquote, folder.partition("="))
            if is_key and value != "__HIVE_DEFAULT_PARTITION__":
                found.setdefault(name, [None] * len(files))[index] = value
    return {name: _typed(values) for name, values in found.items()}


def _typed(values: list[str | None]) -> pa.Array:
    """Integers, unless that would lose a leading zero."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", v) for v in values if v is not None)
    return pa.array(values).cast(pa.int64() if whole else pa.string())
