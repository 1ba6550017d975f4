"""The file of a table model: a zip of `table.json`, `arrays.npz` and `vae.keras`."""

from typing import Any

from kvae.base import files
from kvae.columns import Schema
from kvae.export import archive
from kvae.tables.fitted import FittedTable
from kvae.tables.format1.fitted import Format1Table
from kvae.tables.rules import kinds

FORMAT_VERSION = 4  # which added subjects of several columns, and the classes that were left out
Fitted = FittedTable | Format1Table


def save(fitted: Fitted, notes: dict[str, Any], path: files.PathLike) -> None:
    """`notes` are JSON values that `TableModel` keeps beside what it has learned."""
    entries, arrays = fitted.to_archive()
    header = {"format_version": FORMAT_VERSION, "schema": fitted.schema.to_json()} | entries
    archive.write(path, files.TABLE_HEADER, header | {"notes": notes}, {"vae": fitted.vae}, arrays)


def load(path: files.PathLike) -> tuple[Fitted, dict[str, Any]]:
    header, vaes, arrays = archive.read(path, files.TABLE_HEADER, FORMAT_VERSION)
    schema = Schema.from_json(header["schema"])
    vae = vaes["vae"]
    if "rules" not in header:  # a model of format 1, which may have been saved again since
        return Format1Table.from_archive(schema, vae, arrays), header.get("notes", {})
    rules = [kinds.from_json(rule) for rule in header["rules"]]
    return FittedTable.from_archive(schema, vae, arrays, rules), header["notes"]
