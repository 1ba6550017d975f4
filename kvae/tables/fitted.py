"""All that `TableModel.fit` learns, and the jobs that it does on a DataFrame."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import tensorflow as tf

from kvae.base import noise
from kvae.base.graphs import Compiled
from kvae.columns import Category, Number, Schema
from kvae.columns.category import OTHER
from kvae.export import archive
from kvae.export.archive import Arrays
from kvae.export.saved_model import Endpoint, Scoring
from kvae.tables.anomalies.clusters import Centres
from kvae.tables.anomalies.format2 import Format2Scorer, Remoteness
from kvae.tables.anomalies.score import RobustScaler, Scorer
from kvae.tables.completion.conditions import Conditions, Given
from kvae.tables.completion.imputation import Imputer, hidden
from kvae.tables.completion.mixture import TiedMixture
from kvae.tables.completion.sampling import Sampler
from kvae.tables.evaluation.copying import Copying
from kvae.tables.export import endpoints
from kvae.tables.network import training
from kvae.tables.network.costs import Costs
from kvae.tables.network.training import FitOptions
from kvae.tables.network.vae import TableVAE
from kvae.tables.rules.kinds import Cells, Rule, class_count
from kvae.tables.rules.lookups import is_categorical
from kvae.tables.split import KEPT_ROWS, Split
from kvae.tables.subjects.choice import suspects, together

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclasses.dataclass
class FittedTable:
    """`split` has some real rows, for `evaluate`. It is not saved."""

    samples_gaps: ClassVar[bool] = True  # whether its synthetic rows can have empty cells
    schema: Schema
    vae: TableVAE
    rules: list[Rule]
    scorer: Scorer
    imputer: Imputer
    held_out_scores: np.ndarray
    split: Split | None = None
    _draws: dict[Hashable, Compiled] = dataclasses.field(default_factory=dict, init=False)

    @classmethod
    def fit(cls, split: Split, run: FitOptions) -> Self:
        schema = split.schema
        rules = split.rules
        train = schema.encode(split.train)
        held = schema.cells(split.held)
        vae = training.make_vae(schema, rules, train, run)
        held_codes = schema.codes(held)
        training.train(vae, train, held_codes, run)
        train = train[:KEPT_ROWS]
        split = split.cut()
        numbers = schema.standardised(train)
        subjects = split.train_subjects
        centres = Centres.fit(numbers, subjects, run.contamination) if schema.numbers else None
        scorer = Scorer(vae, schema, rules, centres)
        scorer.learn(train, held_codes)
        imputer = Imputer(vae, schema, rules)
        imputer.learn(train, held, split.subjects)
        return cls(schema, vae, rules, scorer, imputer, np.sort(scorer.scores(held, None)), split)

    @property
    def train_codes(self) -> np.ndarray | None:
        split = self.split
        return split and self.schema.encode(split.train)[together(split.train_subjects)]

    @property
    def held_codes(self) -> np.ndarray | None:
        split = self.split
        return split and self.schema.encode(split.held)[together(split.held_subjects)]

    def copying(self, synthetic: pd.DataFrame) -> Copying | None:
        """The worst by any grouping of the rows, since the fit's own may be what went wrong."""
        if self.split is None:
            return None
        names = [column.name for column in self.schema.columns]
        made = pd.DataFrame(self.schema.cells(synthetic, names))
        real = pd.DataFrame(self.schema.cells(self.split.train, names))
        groupings = [self.split.train_subjects, *suspects(self.split.train)]
        counts = [Copying.measure(made, real, subjects) for subjects in groupings]
        worst = max(counts, key=lambda count: count.fields)
        return worst._replace(rows=max(count.rows for count in counts))

    def to_archive(self) -> tuple[dict[str, Any], Arrays]:
        """The entries of a file's header, and its arrays."""
        arrays = {"held_out_scores": self.held_out_scores, "trust": self.imputer.trust}
        arrays |= {**self.scorer.to_arrays(), **archive.flattened({"guide": self.imputer.mixture})}
        return {"rules": list(map(dataclasses.asdict, self.rules))}, arrays

    @classmethod
    def from_archive(cls, schema: Schema, vae: TableVAE, arrays: Arrays, rules: list[Rule]) -> Self:
        group = functools.partial(archive.group, arrays)
        scorer = Scorer(vae, schema, rules, group("normal", Centres), group("scaler", RobustScaler))
        imputer = Imputer(vae, schema, rules, group("guide", TiedMixture), arrays["trust"])
        scaler = group("usual", RobustScaler)
        if scaler:  # a model of format 2
            scorer = Format2Scorer(vae, schema, rules, Remoteness.read(arrays), scaler)
            imputer.extrapolates = False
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
        cells = self.schema.cells(table)
        columns = self.schema.columns
        rows = np.flatnonzero(np.isnan([cells[column.name] for column in columns]).any(0))
        before = {name: values[rows] for name, values in cells.items()}
        after = self.imputer.fill(before, not every, noise.make_seed(seed) if draw else None)
        fills = {}
        for column in columns:
            new = np.isnan(before[column.name]) & ~np.isnan(after[column.name])
            if new.any():
                fills[column.name] = column.from_cells(after[column.name][new]).set_axis(rows[new])
        return fills

    def predictions(self, table: pd.DataFrame, name: Any) -> pd.DataFrame:
        column = self.schema.by_name[name]
        cells = self._cells(table, [name])
        if isinstance(column, Number) and not is_categorical(column):
            if not len(table):
                return pd.DataFrame(columns=QUANTILES, dtype=float)
            values = map(column.from_cells, self.imputer.quantiles(cells, column, QUANTILES).T)
            return pd.DataFrame(dict(zip(QUANTILES, values, strict=True)))
        count = len(column.labels) if isinstance(column, Category) else class_count(column)
        named = column.decode(np.arange(count)).tolist()
        labels = [*named, OTHER][: class_count(column)]
        shares = self.imputer.shares(cells, name) if len(table) else None
        return pd.DataFrame(shares, columns=labels, dtype=float)

    def samples(self, n: int, given: Given, seed: int | None, gaps: bool) -> Iterator[pd.DataFrame]:
        """Refuses bad conditions at once, and draws the rows when they are asked for."""
        schema = self.schema
        columns = self.schema.by_name
        conditions = Conditions.from_given(given, schema)
        key = noise.make_seed(seed)
        asked = conditions.cells(schema)
        for rule in self.rules:
            broken = np.asarray(rule.broken(asked, columns))
            if broken.any():
                raise conditions.error(int(broken.argmax()), f"they break the rule {rule.text!r}")
        sampler = Sampler(self.vae, schema, self.rules, conditions.wanted)
        draw = self._drawing(sampler, conditions.names)
        patterns = np.column_stack(list(asked.values()))
        size = sampler.chunk_rows

        def chunk(index: int) -> pd.DataFrame:
            turn = np.arange(index * size, min(n, (index + 1) * size)) % conditions.count
            rows, failed = draw(tf.constant(patterns[turn]), noise.fold(key, index))
            if len(failed):
                names = set(conditions.names)
                near = [r.text for r in self.rules if r.text and schema.behind(r.names) & names]
                raise conditions.error(turn[failed[0]], f"no try kept the rules {near or ''}")
            cells = dict(zip(columns, rows.numpy().T, strict=True))
            return conditions.frame(schema, cells, turn, gaps)

        return map(chunk, range(max(1, -(-n // size))))

    def _drawing(self, sampler: Sampler, given: Sequence[Any]) -> Callable[..., Any]:
        """`sampler.sample`. Calls that fix the same columns share a graph, which no range fits."""
        draw = functools.partial(sampler.sample, given=given)
        if sampler.wanted:
            return draw
        return self._draws.setdefault(tuple(given), Compiled(draw, False)).small_job

    def embeddings(self, table: pd.DataFrame) -> np.ndarray:
        return self.vae.encode(self.scorer.without_gap_flags(self.schema.encode(table)).numpy())

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """Each row's, with cells in drawing order. What a formula gives costs nothing."""
        # A span's rule has no text, and its result is the later column.
        results = {r.target if r.text else r.names[1] for r in self.rules if r.kind == "formula"}
        counted = [name not in results for name in self.schema.by_name]
        return -np.nansum(Costs.in_order(self.vae)(x)[:, counted], 1)

    def endpoints(self) -> dict[str, Endpoint | Scoring]:
        sample = endpoints.sampling(Sampler(self.vae, self.schema, self.rules))
        return {"sample": sample, "anomaly_score": endpoints.scoring(self.scorer)}
