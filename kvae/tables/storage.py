"""The file of a table model: a zip of `table.json`, `arrays.npz` and `vae.keras`."""

import functools
from typing import Any, NamedTuple

from kvae.base import files
from kvae.columns import Schema
from kvae.export import archive
from kvae.tables.anomalies.covariance import MinCovDet, TiedMixture
from kvae.tables.anomalies.forest import Forest
from kvae.tables.anomalies.score import RobustScaler, Scorer
from kvae.tables.completion.imputation import Imputer
from kvae.tables.fitted import FittedTable
from kvae.tables.format1.fitted import Format1Table
from kvae.tables.rules import kinds

FORMAT_VERSION = 3  # which added the notation of each column
_FORMAT_1_ARRAYS = "typical", "held_out_scores", "train", "held_out"


class Saved(NamedTuple):
    """`notes` are JSON values that `TableModel` keeps beside what it has learned."""

    fitted: FittedTable | Format1Table
    notes: dict[str, Any]


def save(saved: Saved, path: files.PathLike) -> None:
    fitted = saved.fitted
    header: dict[str, Any] = {"format_version": 1, "schema": fitted.schema.to_json()}
    if isinstance(fitted, Format1Table):
        own = fitted.typical, fitted.held_out_scores, fitted.train_codes, fitted.held_codes
        named = dict(zip(_FORMAT_1_ARRAYS, own, strict=True))
        return archive.write(path, files.TABLE_HEADER, header, fitted.vae, named)
    rules = [kinds.to_json(rule) for rule in fitted.rules]
    header |= {"format_version": FORMAT_VERSION, "rules": rules, "notes": saved.notes}
    arrays = {"held_out_scores": fitted.held_out_scores, "trust": fitted.filler.trust}
    groups = {
        "usual": fitted.scorer.usual,
        "bulk": fitted.scorer.bulk,
        "forest": fitted.scorer.forest,
        "guide": fitted.filler.guide,
    }
    archive.write(path, files.TABLE_HEADER, header, fitted.vae, arrays | archive.flattened(groups))


def load(path: files.PathLike) -> Saved:
    header, vae, arrays = archive.read(path, files.TABLE_HEADER, FORMAT_VERSION)
    schema = Schema.from_json(header["schema"])
    if header["format_version"] == 1:
        return Saved(Format1Table(schema, vae, *(arrays[name] for name in _FORMAT_1_ARRAYS)), {})
    group = functools.partial(archive.group, arrays)
    rules = [kinds.from_json(rule) for rule in header["rules"]]
    scorer = Scorer(
        vae,
        schema,
        rules,
        group("bulk", MinCovDet),
        group("forest", Forest),
        group("usual", RobustScaler),
    )
    filler = Imputer(vae, schema, rules, group("guide", TiedMixture), arrays["trust"])
    return Saved(
        FittedTable(schema, vae, rules, scorer, filler, arrays["held_out_scores"]), header["notes"]
    )
