"""Filling gaps, and the distribution of one cell given the rest of its row."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from kvae.base import noise
from kvae.columns import Gap, Number, Schema, Span
from kvae.evaluation.chunks import PROGRESS_AFTER
from kvae.tables.anomalies.covariance import MOST_GUIDED, TiedMixture
from kvae.tables.completion.rows import Hint, PartialRows
from kvae.tables.completion.sampling import Sampler
from kvae.tables.network.vae import TableVAE
from kvae.tables.rules.kinds import Cells, Lookup, Rule

CHUNK_ROWS = 4096
TRIAL_ROWS, TRIAL_RATE = 512, 0.3
PRIOR_TRUST, PRIOR_CELLS = 0.6, 50  # in the guide, and the held-out cells that this is worth


def hidden(cells: Cells, names: Iterable[Any]) -> dict[Any, np.ndarray]:
    """`cells` without these columns, nor their gaps and spans."""
    names = set(names)
    return {
        name: own * np.nan
        if names.intersection(name[1:] if isinstance(name, tuple) else [name])
        else own
        for name, own in cells.items()
    }


@dataclasses.dataclass
class Imputer:
    """Attributes:
    trust: For each number, the weight of the `guide`'s mean beside the network's.
    """

    vae: TableVAE
    schema: Schema
    rules: Sequence[Rule]
    guide: TiedMixture | None = None
    trust: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))

    def learn(self, train: np.ndarray, held: Cells) -> None:
        """Fits the guide, and weighs it against the network on cells hidden from held-out rows."""
        numbers = self.schema.numbers
        if not 1 < len(numbers) <= MOST_GUIDED:
            return
        random, x = np.random.default_rng(0), self.schema.codes(held)
        truth = {name: np.resize(own, TRIAL_ROWS) for name, own in held.items()}
        trial = {
            name: np.where(random.random(TRIAL_ROWS) < TRIAL_RATE, np.nan, own)
            for name, own in truth.items()
        }
        draft = self._draft(trial)
        draft.guess([column.name for column in numbers])
        guessed = {name: own.numpy() for name, own in draft.cells.items()}
        wanted, shown, ours = (
            self._standardised(self.schema.codes(c)) for c in (truth, trial, guessed)
        )
        theirs = TiedMixture.of(self._standardised(train)).filled(shown)
        error, step = (
            np.nan_to_num(
                np.where(np.isnan(shown + 0 * wanted) & ~np.isnan(wanted), other - ours, 0)
            )
            for other in (wanted, theirs)
        )
        gain, size = (error * step).sum(0), (step**2).sum(0) + 1e-12
        count = min(len(x), TRIAL_ROWS * TRIAL_RATE)
        overall = _shrunk(gain.sum() / size.sum(), count * len(numbers), PRIOR_TRUST)
        self.trust = _shrunk(gain / size, count, overall)
        self.guide = TiedMixture.of(self._standardised(np.concatenate([train, x])))

    def _standardised(self, x: np.ndarray) -> np.ndarray:
        return self.schema.standardised(x, outside=False)

    def fill(self, cells: Cells, keep_explained: bool, seed: tf.Tensor | None = None) -> Cells:
        """Each gap at its best guess or, with a `seed`, drawn. Explained gaps may stay NaN."""
        parts = [
            self._fill(part, keep_explained, None if seed is None else noise.fold(seed, index))
            for index, part in enumerate(_in_chunks(cells, "impute"))
        ]
        return {
            name: np.concatenate([own[:0], *(p[name] for p in parts)])
            for name, own in cells.items()
        }

    def _fill(self, cells: Cells, keep_explained: bool, seed: tf.Tensor | None) -> Cells:
        gap_rules = [r for r in self.rules if isinstance(r, Lookup) and r.kind == "gaps"]
        draft = self._draft(cells)
        spans = [name for name in draft.order if isinstance(draft.columns[name], Span)]
        names = [n for n in [*spans, *draft.order] if not isinstance(draft.columns[n], Gap)]
        if seed is None:
            hints = self._hints(cells)
            draft.guess([rule.source for rule in gap_rules], hints)
            draft.leave_empty(gap_rules if keep_explained else [])
            draft.guess(names, hints)
            return {name: own.numpy() for name, own in draft.cells.items()}

        def complete(draft: PartialRows, seed: tf.Tensor) -> None:
            draft.deduce()
            draft.draw([rule.source for rule in gap_rules], seed)
            draft.leave_empty(gap_rules if keep_explained else [])
            draft.draw(names, seed)

        start = tf.stack(list(draft.cells.values()), -1)
        found = Sampler(self.vae, self.schema, self.rules).completed(
            start, complete, seed, rounds=3
        )[0]
        return dict(zip(draft.cells, found.numpy().T, strict=True))

    def _draft(self, cells: Cells, but: Any = None) -> PartialRows:
        """Whether a cell is empty is evidence only for a column that explains its gaps."""
        flags = {c.name: cells[c.name] * np.nan for c in self.schema.derived if isinstance(c, Gap)}
        for rule in self.rules:
            if isinstance(rule, Lookup) and rule.kind == "gaps":
                flags[rule.target] = np.where(
                    np.isnan(cells[rule.source]), cells[rule.target], flags[rule.target]
                )
        draft = PartialRows(self.vae, self.schema, self.rules, {**cells, **flags})
        draft.deduce(but)
        return draft

    def _hints(self, cells: Cells) -> dict[Any, Hint]:
        if self.guide is None:
            return {}
        means = self.guide.filled(self._standardised(self.schema.codes(cells))).T
        return {
            column.name: Hint(
                np.interp(own, column.levels.standardised(), column.levels.values), trust
            )
            for column, own, trust in zip(self.schema.numbers, means, self.trust, strict=True)
            if not column.exact
        }

    def shares(self, cells: Cells, name: Any) -> np.ndarray:
        """The probability of each class of a column, given the other cells."""
        return np.concatenate([shares for shares, _ in self._predictions(cells, name)])

    def quantiles(self, cells: Cells, column: Number, ranks: Sequence[float]) -> np.ndarray:
        """[rows, ranks], as cells. A column with a span is found from that, which is sharper."""
        found = self._quantiles(cells, column, ranks)
        for span in self.schema.derived:
            if isinstance(span, Span) and column.name in span.name[1:]:
                is_later = column.name == span.name[1]
                other = cells[span.name[2 if is_later else 1]][:, None]
                lengths = self._quantiles(
                    hidden(cells, [column.name]), span, ranks if is_later else 1 - np.array(ranks)
                )
                found = np.where(np.isnan(other), found, other + lengths * (1 if is_later else -1))
        return found

    def _quantiles(self, cells: Cells, column: Number, ranks: Any) -> np.ndarray:
        found = []
        for shares, bounds in self._predictions(cells, column.name):
            below = np.cumsum(shares, 1)
            levels = np.column_stack([(below[:, :-1] < rank).sum(1) for rank in ranks])
            values = levels if column.exact else np.array(column.levels.values)[levels]
            found.append(values if bounds is None else np.clip(values.T, *bounds).T)
        return np.concatenate(found).astype("float64")

    def _predictions(self, cells: Cells, name: Any) -> Iterator[tuple[np.ndarray, Any]]:
        for part in _in_chunks(hidden(cells, [name]), "predict"):
            draft = self._draft(part, but=name)
            yield draft.shares(name, tf.range(len(part[name]), dtype=tf.int64)[:, None])


def _shrunk(estimate: np.ndarray, count: float, prior: Any) -> np.ndarray:
    return (np.clip(estimate, 0, 1) * count + prior * PRIOR_CELLS) / (count + PRIOR_CELLS)


def _in_chunks(cells: Cells, progress: str) -> Iterator[Cells]:
    rows, size = len(next(iter(cells.values()))), min(CHUNK_ROWS, 2**21 // len(cells))
    for start in tqdm(range(0, rows, size), progress, delay=PROGRESS_AFTER):
        yield {name: own[start : start + size] for name, own in cells.items()}
