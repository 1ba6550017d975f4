"""All that `TableModel.fit` learns, and the jobs that it does on a DataFrame."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base import noise
from kvae.base.text import printable
from kvae.columns import Gap, Number, Schema
from kvae.columns.frames import spread_out
from kvae.export.saved_model import Endpoint, Scoring
from kvae.tables.anomalies.covariance import MinCovDet
from kvae.tables.anomalies.forest import Forest
from kvae.tables.anomalies.score import RobustScaler, Scorer
from kvae.tables.completion.conditions import Conditions, Given
from kvae.tables.completion.imputation import Imputer, hidden
from kvae.tables.completion.sampling import Sampler
from kvae.tables.export import endpoints
from kvae.tables.network import training
from kvae.tables.network.costs import Costs
from kvae.tables.network.vae import TableVAE
from kvae.tables.rules.kinds import Cells, Comparison, Rule, class_count

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclasses.dataclass
class FittedTable:
    """Attributes:
    train_codes, held_codes: Some real rows, for `evaluate`. They are not saved.
    """

    schema: Schema
    vae: TableVAE
    rules: list[Rule]
    scorer: Scorer
    filler: Imputer
    held_out_scores: np.ndarray
    train_codes: np.ndarray | None = None
    held_codes: np.ndarray | None = None

    @classmethod
    def of(
        cls, table: pd.DataFrame, schema: Schema, rules: list[Rule], run: training.FitOptions
    ) -> Self:
        x = schema.encode(table)
        own = [not isinstance(column, Gap) for column in schema.features]
        train, held = training.hold_out(~np.isnan(x) & own, run.seed)
        vae = training.make_vae(schema, rules, x[train], run.seed)
        training.train(vae, x[train], x[held], run)
        train = train[: training.KEPT_ROWS]
        numbers = schema.standardised(x[train])
        bulk = MinCovDet.of(numbers, run.contamination) if schema.numbers else None
        forest = Forest.of(numbers) if schema.numbers and run.contamination else None
        scorer = Scorer(vae, schema, rules, bulk, forest, RobustScaler(*np.zeros((3, 0))))
        scorer.learn(x[train], x[held])
        filler, cells = Imputer(vae, schema, rules), schema.cells(table.iloc[held])
        filler.learn(x[train], cells)
        scores = np.sort(scorer.scores(cells, None))
        return cls(schema, vae, rules, scorer, filler, scores, x[train], x[held])

    def _cells(self, table: pd.DataFrame, ignore: Sequence[Any]) -> Cells:
        return hidden(self.schema.cells(self.schema.without(table, ignore)), ignore)

    def scores(self, table: pd.DataFrame, ignore: Sequence[Any]) -> np.ndarray:
        return self.scorer.scores(self._cells(table, ignore))

    def blame(self, table: pd.DataFrame, ignore: Sequence[Any]) -> dict[Any, np.ndarray]:
        return self.scorer.blame(self._cells(table, ignore))

    def fills(
        self, table: pd.DataFrame, draw: bool, seed: int | None, every: bool
    ) -> dict[Any, pd.Series]:
        """The values for each column's gaps, indexed by position."""
        cells, columns = self.schema.cells(table), self.schema.columns
        rows = np.flatnonzero(np.isnan([cells[column.name] for column in columns]).any(0))
        before = {name: own[rows] for name, own in cells.items()}
        after = self.filler.fill(before, not every, noise.make_seed(seed) if draw else None)
        new = {c.name: np.isnan(before[c.name]) & ~np.isnan(after[c.name]) for c in columns}
        return {
            c.name: c.from_cells(after[c.name][new[c.name]]).set_axis(rows[new[c.name]])
            for c in columns
            if new[c.name].any()
        }

    def predictions(self, table: pd.DataFrame, name: Any) -> pd.DataFrame:
        column, cells = self.schema.by_name[name], self._cells(table, [name])
        labels = (
            QUANTILES
            if isinstance(column, Number)
            else column.decode(np.arange(class_count(column))).tolist()
        )
        if not len(table):
            return pd.DataFrame(columns=labels, dtype=float)
        if not isinstance(column, Number):
            return pd.DataFrame(self.filler.shares(cells, name).astype("float64"), columns=labels)
        found = self.filler.quantiles(cells, column, QUANTILES).T
        return pd.DataFrame(dict(zip(labels, map(column.from_cells, found), strict=True)))

    def samples(self, n: int, given: Given, seed: int | None, gaps: bool) -> Iterator[pd.DataFrame]:
        """Refuses bad conditions at once, and draws the rows when they are asked for."""
        conditions, key, columns = (
            Conditions.of(given, self.schema),
            noise.make_seed(seed),
            self.schema.by_name,
        )
        asked = conditions.cells(self.schema)
        for rule in self.rules:
            if (broken := np.asarray(rule.broken(asked, columns))).any():
                raise _impossible(
                    conditions, int(broken.argmax()), f"they break the rule {rule.text!r}"
                )
        sampler = Sampler(self.vae, self.schema, self.rules, conditions.wanted)
        patterns, size = np.column_stack(list(asked.values())), sampler.chunk_rows

        def chunk(index: int) -> pd.DataFrame:
            turn = np.arange(index * size, min(n, (index + 1) * size)) % conditions.count
            start = tf.constant(patterns[turn])
            rows, failed = sampler.sample(start, noise.fold(key, index), conditions.names)
            if len(failed):
                near = [
                    r.text
                    for r in self.rules
                    if r.text and self.schema.behind(r.names) & set(conditions.names)
                ]
                raise _impossible(
                    conditions, turn[failed[0]], f"no try kept the rules {near or ''}"
                )
            return self._frame(
                dict(zip(columns, rows.numpy().T, strict=True)), conditions, turn, gaps
            )

        return map(chunk, range(max(1, -(-n // size))))

    def _frame(
        self, cells: Cells, conditions: Conditions, turn: np.ndarray, gaps: bool
    ) -> pd.DataFrame:
        found = {}
        for column in self.schema.columns:
            name, values = column.name, column.from_cells(cells[column.name])
            if name in conditions.fixed:  # as they were given, to the last digit
                place = conditions.fixed[name].index.get_indexer(turn)
                values[place >= 0] = conditions.fixed[name].array[place[place >= 0]]
            if ("gap", name) in cells and (gaps or name in conditions.empty):
                values = spread_out(values, cells["gap", name] == 0)
            found[name] = values
        return pd.DataFrame(found)

    def embeddings(self, table: pd.DataFrame) -> np.ndarray:
        flags = [isinstance(column, Gap) for column in self.schema.features]
        return self.vae.encode(np.where(flags, np.float32("nan"), self.schema.encode(table)))

    def log_likelihood(self, x: np.ndarray) -> float:
        """Of the cells in the order in which they are drawn. What a formula gives costs nothing."""
        results = {
            r.names[not r.text]
            for r in self.rules
            if isinstance(r, Comparison) and r.operator == "=="
        }
        counted = [name not in results for name in self.schema.by_name]
        return -float(np.nansum(Costs.in_order(self.vae)(x)[:, counted], 1).mean())

    def endpoints(self) -> dict[str, Endpoint | Scoring]:
        sampler = Sampler(self.vae, self.schema, self.rules)
        return {**endpoints.endpoints(sampler), "anomaly_score": endpoints.scoring(self.scorer)}


def _impossible(conditions: Conditions, row: int, why: str) -> ValueError:
    which = f"in row {row} of `given`" if conditions.count > 1 else f"on {conditions.names}"
    return ValueError(
        printable(
            f"The conditions {which} cannot be met: {why.strip()}. "
            "Change them, or fit without that rule."
        )
    )
