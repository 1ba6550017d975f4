"""All that `TableModel.fit` learns, and the jobs that it does on a DataFrame."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base import noise
from kvae.columns import Gap, Number, Schema
from kvae.export import archive
from kvae.export.archive import Arrays
from kvae.export.saved_model import Endpoint, Scoring
from kvae.tables.anomalies.covariance import MinCovDet
from kvae.tables.anomalies.forest import Forest
from kvae.tables.anomalies.score import RobustScaler, Scorer
from kvae.tables.completion.conditions import Conditions, Given
from kvae.tables.completion.imputation import Imputer, hidden
from kvae.tables.completion.mixture import TiedMixture
from kvae.tables.completion.sampling import Sampler
from kvae.tables.export import endpoints
from kvae.tables.network import training
from kvae.tables.network.costs import Costs
from kvae.tables.network.training import FitOptions
from kvae.tables.network.vae import TableVAE
from kvae.tables.rules.kinds import Cells, Rule, class_count

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclasses.dataclass
class FittedTable:
    """`train_codes` and `held_codes` are some real rows, for `evaluate`. They are not saved."""

    samples_gaps: ClassVar[bool] = True  # whether its synthetic rows can have empty cells
    saves_figures: ClassVar[bool] = True  # whether its file holds an `Evaluation` in place of rows
    schema: Schema
    vae: TableVAE
    rules: list[Rule]
    scorer: Scorer
    imputer: Imputer
    held_out_scores: np.ndarray
    train_codes: np.ndarray | None = None
    held_codes: np.ndarray | None = None

    @classmethod
    def of(cls, table: pd.DataFrame, schema: Schema, rules: list[Rule], run: FitOptions) -> Self:
        x = schema.encode(table)
        is_column = [not isinstance(column, Gap) for column in schema.features]
        train, held = training.hold_out(~np.isnan(x) & is_column, run.seed)
        vae = training.make_vae(schema, rules, x[train], run.seed)
        training.train(vae, x[train], x[held], run)
        train = train[: training.KEPT_ROWS]
        numbers = schema.standardised(x[train])
        covariance = MinCovDet.of(numbers, run.contamination) if schema.numbers else None
        forest = Forest.of(numbers) if schema.numbers and run.contamination else None
        scorer = Scorer(vae, schema, rules, covariance, forest, RobustScaler(*np.zeros((3, 0))))
        scorer.learn(x[train], x[held])
        imputer, cells = Imputer(vae, schema, rules), schema.cells(table.iloc[held])
        imputer.learn(x[train], cells)
        scores = np.sort(scorer.scores(cells, None))
        return cls(schema, vae, rules, scorer, imputer, scores, x[train], x[held])

    def to_archive(self, notes: dict[str, Any]) -> tuple[dict[str, Any], Arrays]:
        """The entries of a file's header, and its arrays."""
        scorer, imputer = self.scorer, self.imputer
        groups = {"usual": scorer.scaler, "bulk": scorer.covariance, "forest": scorer.forest}
        arrays = {"held_out_scores": self.held_out_scores, "trust": imputer.trust}
        arrays |= archive.flattened({**groups, "guide": imputer.mixture})
        return {"rules": list(map(dataclasses.asdict, self.rules)), "notes": notes}, arrays

    @classmethod
    def from_archive(cls, schema: Schema, vae: TableVAE, arrays: Arrays, rules: list[Rule]) -> Self:
        group = functools.partial(archive.group, arrays)
        parts = group("bulk", MinCovDet), group("forest", Forest), group("usual", RobustScaler)
        scorer = Scorer(vae, schema, rules, *parts)
        imputer = Imputer(vae, schema, rules, group("guide", TiedMixture), arrays["trust"])
        return cls(schema, vae, rules, scorer, imputer, arrays["held_out_scores"])

    def _cells(self, table: pd.DataFrame, ignore: Sequence[Any]) -> Cells:
        return hidden(self.schema, self.schema.cells(self.schema.without(table, ignore)), ignore)

    def scores(self, table: pd.DataFrame, ignore: Sequence[Any]) -> np.ndarray:
        return self.scorer.scores(self._cells(table, ignore))

    def blame(self, table: pd.DataFrame, ignore: Sequence[Any]) -> dict[Any, np.ndarray]:
        return self.scorer.blame(self._cells(table, ignore))

    def fills(
        self, table: pd.DataFrame, draw: bool = False, seed: int | None = 0, every: bool = False
    ) -> dict[Any, pd.Series]:
        """The values for each column's gaps, indexed by position."""
        cells, columns = self.schema.cells(table), self.schema.columns
        rows = np.flatnonzero(np.isnan([cells[column.name] for column in columns]).any(0))
        before = {name: values[rows] for name, values in cells.items()}
        after = self.imputer.fill(before, not every, noise.make_seed(seed) if draw else None)
        fills = {}
        for column in columns:
            if (new := np.isnan(before[column.name]) & ~np.isnan(after[column.name])).any():
                fills[column.name] = column.from_cells(after[column.name][new]).set_axis(rows[new])
        return fills

    def predictions(self, table: pd.DataFrame, name: Any) -> pd.DataFrame:
        column, cells = self.schema.by_name[name], self._cells(table, [name])
        if isinstance(column, Number):
            if not len(table):
                return pd.DataFrame(columns=QUANTILES, dtype=float)
            values = map(column.from_cells, self.imputer.quantiles(cells, column, QUANTILES).T)
            return pd.DataFrame(dict(zip(QUANTILES, values, strict=True)))
        labels = column.decode(np.arange(class_count(column))).tolist()
        shares = self.imputer.shares(cells, name) if len(table) else None
        return pd.DataFrame(shares, columns=labels, dtype=float)

    def samples(self, n: int, given: Given, seed: int | None, gaps: bool) -> Iterator[pd.DataFrame]:
        """Refuses bad conditions at once, and draws the rows when they are asked for."""
        schema, columns = self.schema, self.schema.by_name
        conditions, key = Conditions.of(given, schema), noise.make_seed(seed)
        asked = conditions.cells(schema)
        for rule in self.rules:
            if (broken := np.asarray(rule.broken(asked, columns))).any():
                raise conditions.error(int(broken.argmax()), f"they break the rule {rule.text!r}")
        sampler = Sampler(self.vae, schema, self.rules, conditions.wanted)
        patterns, size = np.column_stack(list(asked.values())), sampler.chunk_rows

        def chunk(index: int) -> pd.DataFrame:
            turn = np.arange(index * size, min(n, (index + 1) * size)) % conditions.count
            start = tf.constant(patterns[turn])
            rows, failed = sampler.sample(start, noise.fold(key, index), conditions.names)
            if len(failed):
                names = set(conditions.names)
                near = [r.text for r in self.rules if r.text and schema.behind(r.names) & names]
                raise conditions.error(turn[failed[0]], f"no try kept the rules {near or ''}")
            cells = dict(zip(columns, rows.numpy().T, strict=True))
            return conditions.frame(schema, cells, turn, gaps)

        return map(chunk, range(max(1, -(-n // size))))

    def embeddings(self, table: pd.DataFrame) -> np.ndarray:
        return self.vae.encode(self.scorer.without_gap_flags(self.schema.encode(table)).numpy())

    def log_likelihood(self, x: np.ndarray) -> float:
        """The mean over rows, with cells in drawing order. What a formula gives costs nothing."""
        # A span's rule has no text, and its result is the later column.
        results = {r.target if r.text else r.names[1] for r in self.rules if r.kind == "formula"}
        counted = [name not in results for name in self.schema.by_name]
        return -float(np.nansum(Costs.in_order(self.vae)(x)[:, counted], 1).mean())

    def endpoints(self) -> dict[str, Endpoint | Scoring]:
        sample = endpoints.sampling(Sampler(self.vae, self.schema, self.rules))
        return {"sample": sample, "anomaly_score": endpoints.scoring(self.scorer)}
