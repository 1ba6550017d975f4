"""Arrow's schemas: one for several chunks, with the metadata of the file that they come from."""

import contextlib
import json
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

UNNAMED = "__index_level_"  # how pandas begins the name of an index without one

# With its first interval, pandas tells Arrow of its own types.
pa.array(pd.arrays.IntervalArray.from_breaks([0]))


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
    common = pa.schema({name: _common_type(types) for name, types in kinds.items()})
    nullable = pa.schema([field.with_nullable(True) for field in schemas[0]], schemas[0].metadata)
    return described(common, nullable)


def described(schema: pa.Schema, source: pa.Schema) -> pa.Schema:
    """`schema` with the metadata of `source`, as far as that fits its columns."""
    types = dict(zip(schema.names, schema.types, strict=True))
    same = {field.name: field for field in source if types.get(field.name) == field.type}
    metadata = dict(source.metadata or {})
    if len(same) < len(schema):  # Spark would read only the columns that it lists here
        metadata.pop(b"org.apache.spark.sql.parquet.row.metadata", None)
    notes = source.pandas_metadata
    if notes:
        for note in notes["columns"]:
            if note.get("field_name") not in same:
                note |= {"pandas_type": "object", "numpy_type": "object", "metadata": None}
        if any(level["pandas_type"] != "unicode" for level in notes.get("column_indexes", [])):
            notes["column_indexes"] = []  # an added name is text
        metadata[b"pandas"] = json.dumps(notes)
    return pa.schema([same.get(field.name, field) for field in schema], metadata)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _common_type(types: list[pa.DataType]) -> pa.DataType:
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    known = {kind for kind in plain if not pa.types.is_null(kind)}
    are_numbers = all(map(is_number, known))
    if len(known) > 1 and are_numbers and any(map(pa.types.is_floating, known)):
        return pa.float64()  # Arrow would keep a narrow float, and round the others to it
    for tried in (types, plain):
        with contextlib.suppress(pa.ArrowTypeError, pa.ArrowInvalid):
            alone = [pa.schema({"column": kind}) for kind in tried]
            return pa.unify_schemas(alone, promote_options="permissive").types[0]
    return pa.large_string()


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    present = set(table.column_names)
    columns = [
        _cast(table[field.name], field.type)
        if field.name in present and table[field.name].null_count < len(table)
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_decimal(column.type) and pa.types.is_floating(kind):
        column = column.cast(pa.string())  # a direct cast may miss the nearest float
    return column.cast(kind)


def with_range_index(schema: pa.Schema, count: int) -> tuple[pa.Schema, range | None]:
    """pandas saves a range as a note. Unless it counts the rows, it becomes a last column."""
    notes = schema.pandas_metadata or {}
    index = (notes.get("index_columns") or [""])[0]
    if isinstance(index, str):
        return schema, None
    labels = range(index["start"], index["stop"], index["step"])
    name = index["name"]
    if len(labels) != count or (name is None and labels == range(count)):
        return schema, None
    field = f"{UNNAMED}0__" if name is None or str(name) in schema.names else str(name)
    note = {"name": name, "field_name": field, "pandas_type": "int64", "numpy_type": "int64"}
    notes |= {"index_columns": [field], "columns": [*notes["columns"], note | {"metadata": None}]}
    metadata = schema.metadata | {b"pandas": json.dumps(notes)}
    return schema.append(pa.field(field, pa.int64())).with_metadata(metadata), labels
