"""Some rows of a table in two forms: as the file has them, and as a model takes them."""

import dataclasses
from collections.abc import Hashable, Mapping
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa

from kvae.base.text import matches
from kvae.columns import notation
from kvae.columns.frames import ordinary, with_gaps_filled
from kvae.columns.notation import dates
from kvae.columns.notation.base import Notation
from kvae.io import arrow
from kvae.io.cells import Parser


@dataclasses.dataclass
class Chunk:
    """Attributes:
    raw: The file's own cells: text, a workbook's values, or Arrow's arrays.
    values: The same columns in the same order, as the `parser` has read them.
    header: Their names in a text file.
    schema: That of a Parquet file.
    """

    raw: pd.DataFrame
    values: pd.DataFrame
    header: list[str]
    parser: Parser
    schema: pa.Schema | None = None

    @property
    def named(self) -> pd.DataFrame:
        """`values`, without an index that pandas saved."""
        return self.values.loc[:, [not name.startswith(arrow.UNNAMED) for name in self.values]]

    def with_offsets(self, table: pd.DataFrame, name: Hashable) -> pd.DataFrame:
        """`table`, which holds `values`, with the times of `name` at the file's own offsets."""
        name = matches([name], self.values).get(name)
        if name is None or not isinstance(self.values[name].dtype, pd.DatetimeTZDtype):
            return table
        cells = ordinary(self.raw.iloc[:, self.values.columns.get_loc(name)])
        if not notation.is_text(cells) or (offsets := dates.offsets(cells)).isna().any():
            return table
        zones = {ahead: timezone(timedelta(seconds=ahead)) for ahead in offsets.unique()}
        table = table.copy(deep=False)
        pairs = zip(self.values[name], offsets, strict=True)
        table[name] = pd.array([time.tz_convert(zones[ahead]) for time, ahead in pairs], object)
        return table

    def beside(self, added: Mapping[str, pd.Series]) -> pd.DataFrame:
        taken = [name for name in added if name in self.values]
        if taken:
            raise ValueError(f"The data already has a column {taken[0]!r}. Rename or drop it.")
        return self.values.assign(**{name: cells.array for name, cells in added.items()})

    def rows(self, result: pd.DataFrame, as_text: bool) -> pd.DataFrame:
        """The rows to write. `result` is `values`, perhaps with gaps filled and columns added."""
        result = result.set_axis(self.raw.index)
        width = self.raw.shape[1]
        columns = [self._column(place, result.iloc[:, place], as_text) for place in range(width)]
        names = [*(self.header if as_text else self.raw), *result.columns[width:]]
        return pd.concat([*columns, result.iloc[:, width:]], axis=1).set_axis(names, axis=1)

    def _column(self, place: int, filled: pd.Series, as_text: bool) -> pd.Series:
        raw = self.raw.iloc[:, place]
        name = self.raw.columns[place]
        source = self.parser.source
        # No type holds both numbers and marks for gaps. A workbook's percentage is not text.
        is_mixed = raw.dtype == object and notation.holds_text(raw)
        is_share = source == "workbook" and self.parser.notations.get(name, Notation()).unit == "%"
        if not as_text and (source == "text" or is_mixed or is_share):
            return filled
        rows = np.flatnonzero(self.values.iloc[:, place].isna().to_numpy() & filled.notna())
        if not len(rows):
            return raw
        new = filled.iloc[rows].set_axis(rows).infer_objects()
        if notation.is_text(ordinary(raw)) or (new.dtype.kind == "M" and raw.dtype.kind in "iuf"):
            new = self.parser.spell(name, new, ordinary(raw))
        return with_gaps_filled(raw, new)
