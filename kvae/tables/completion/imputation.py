"""Filling gaps, and the distribution of one cell given the rest of its row."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from kvae.base import noise
from kvae.columns import Gap, Number, Schema, Span
from kvae.columns.levels import Levels
from kvae.evaluation.chunks import PROGRESS_AFTER
from kvae.tables.completion.mixture import TiedMixture
from kvae.tables.completion.rows import Hint, PartialRows
from kvae.tables.completion.sampling import Sampler
from kvae.tables.network.vae import TableVAE
from kvae.tables.rules.kinds import Cells, Rule, gap_rules

CHUNK_ROWS = 4096
TRIAL_ROWS = 512
TRIAL_RATE = 0.3
PRIOR_TRUST, PRIOR_CELLS = 0.6, 50  # in the mixture, and the held-out cells that this is worth
MAX_MIXED = 100  # numbers in the mixture, since each pattern of gaps takes the cube of their count


def hidden(schema: Schema, cells: Cells, names: Iterable[Any]) -> Cells:
    """`cells` without these columns, nor their gaps and spans."""
    names = set(names)
    return {name: x * np.nan if schema.behind([name]) & names else x for name, x in cells.items()}


@dataclasses.dataclass
class Imputer:
    """Attributes:
    trust: For each number, the weight of the `mixture`'s mean beside the network's.
    extrapolates: Whether a guess may pass the outer levels, which in format 2 are the extremes.
    """

    vae: TableVAE
    schema: Schema
    rules: Sequence[Rule]
    mixture: TiedMixture | None = None
    trust: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    extrapolates: bool = True

    def learn(self, train: np.ndarray, held: Cells, subjects: np.ndarray) -> None:
        """Fits the mixture, and weighs it against the network on hidden cells of held-out rows.

        Args:
            subjects: Of the `train` rows, and then of the `held` ones.
        """
        numbers = self.schema.numbers
        if not 1 < len(numbers) <= MAX_MIXED:
            return
        random = np.random.default_rng(0)
        x = self.schema.codes(held)
        truth = {name: np.resize(values, TRIAL_ROWS) for name, values in held.items()}
        hide = {name: random.random(TRIAL_ROWS) < TRIAL_RATE for name in truth}
        trial = {name: np.where(hide[name], np.nan, truth[name]) for name in truth}
        partial = self._partial(trial)
        partial.guess([column.name for column in numbers], {})
        guessed = {name: values.numpy() for name, values in partial.cells.items()}
        wanted, shown, by_network = map(self._numbers, (truth, trial, guessed))
        every = self._standardised(np.concatenate([train, x]))
        by_mixture = TiedMixture.fit(every[: len(train)], subjects).filled(shown)
        asked = np.isnan(shown) & ~np.isnan(wanted)
        error = np.nan_to_num(np.where(asked, wanted - by_network, 0))
        step = np.nan_to_num(np.where(asked, by_mixture - by_network, 0))
        gain = (error * step).sum(0)
        size = (step**2).sum(0) + 1e-12
        count = min(len(x), TRIAL_ROWS * TRIAL_RATE)
        overall = _shrunk(gain.sum() / size.sum(), count * len(numbers), PRIOR_TRUST)
        self.trust = _shrunk(gain / size, count, overall)
        self.mixture = TiedMixture.fit(every, subjects)

    def _numbers(self, cells: Cells) -> np.ndarray:
        return self._standardised(self.schema.codes(cells))

    def _standardised(self, x: np.ndarray) -> np.ndarray:
        """A number that lies far outside must not drag the guesses for its row along."""
        ends = np.array([c.levels.standardised()[[0, -1]] for c in self.schema.numbers])
        return np.clip(self.schema.standardised(x), *(ends + self._beyond).T)

    def _levels(self, column: Number) -> Levels:
        return column.widened_levels() if self.extrapolates else column.levels

    @functools.cached_property
    def _beyond(self) -> np.ndarray:
        """[numbers, 2]: the deviations by which a guess may pass each end."""
        pairs = ((c.levels, self._levels(c)) for c in self.schema.numbers)
        return np.array(
            [[(b.values[end] - a.values[end]) / a.spread for end in (0, -1)] for a, b in pairs]
        )

    def fill(self, cells: Cells, keep_explained: bool, seed: tf.Tensor | None) -> Cells:
        """Each gap at its best guess or, with a `seed`, drawn. Explained gaps may stay NaN."""
        parts = [
            self._fill(part, keep_explained, None if seed is None else noise.fold(seed, index))
            for index, part in enumerate(_in_chunks(cells, "impute"))
        ]
        return {n: np.concatenate([cells[n][:0], *(part[n] for part in parts)]) for n in cells}

    def _fill(self, cells: Cells, keep_explained: bool, seed: tf.Tensor | None) -> Cells:
        rules = gap_rules(self.rules)
        sources = [rule.source for rule in rules]
        kept = rules if keep_explained else []
        partial = self._partial(cells)
        spans = [name for name in partial.order if isinstance(partial.columns[name], Span)]
        names = [n for n in [*spans, *partial.order] if not isinstance(partial.columns[n], Gap)]
        if seed is None:
            hints = self._hints(cells)
            partial.guess(sources, hints)
            partial.leave_empty(kept)
            partial.guess(names, hints)
            return {name: values.numpy() for name, values in partial.cells.items()}

        def complete(partial: PartialRows, seed: tf.Tensor) -> None:
            partial.deduce()
            partial.draw(sources, seed)
            partial.leave_empty(kept)
            partial.draw(names, seed)

        start = tf.stack(list(partial.cells.values()), -1)
        sampler = Sampler(self.vae, self.schema, self.rules)
        rows, _ = sampler.completed(start, complete, seed, rounds=3)
        return dict(zip(partial.cells, rows.numpy().T, strict=True))

    def _partial(self, cells: Cells, but: Any = None) -> PartialRows:
        """Whether a cell is empty is evidence only for a column that explains its gaps."""
        flags = {c.name: cells[c.name] * np.nan for c in self.schema.derived if isinstance(c, Gap)}
        for rule in gap_rules(self.rules):
            is_open = np.isnan(cells[rule.source])
            flags[rule.target] = np.where(is_open, cells[rule.target], flags[rule.target])
        partial = PartialRows(self.vae, self.schema, self.rules, {**cells, **flags}, {})
        partial.deduce(but)
        return partial

    def _hints(self, cells: Cells) -> dict[Any, Hint]:
        if self.mixture is None:
            return {}
        means = self.mixture.filled(self._numbers(cells)).T
        hints = {}
        for place, column in enumerate(self.schema.numbers):
            if not column.exact:
                scores = column.levels.standardised()
                levels = self._levels(column)
                np.add.at(scores, [0, -1], self._beyond[place])
                values = np.interp(means[place], scores, levels.values)
                hints[column.name] = Hint(values, self.trust[place], levels)
        return hints

    def shares(self, cells: Cells, name: Any) -> np.ndarray:
        """The probability of each class of a column, given the other cells."""
        return np.concatenate([shares for shares, _ in self._predictions(cells, name)])

    def quantiles(self, cells: Cells, column: Number, ranks: Sequence[float]) -> np.ndarray:
        """[rows, ranks], as cells. A column with a span is found from that, which is sharper."""
        ends = self._quantiles(cells, column, ranks)
        for span in self.schema.derived:
            if isinstance(span, Span) and column.name in span.name[1:]:
                is_later = column.name == span.name[1]
                other = cells[span.name[2 if is_later else 1]][:, None]
                rest = hidden(self.schema, cells, [column.name])
                lengths = self._quantiles(rest, span, ranks if is_later else 1 - np.array(ranks))
                ends = np.where(np.isnan(other), ends, other + (lengths if is_later else -lengths))
        return ends

    def _quantiles(self, cells: Cells, column: Number, ranks: Any) -> np.ndarray:
        parts = []
        for shares, bounds in self._predictions(cells, column.name):
            below = np.cumsum(shares, 1)
            levels = np.column_stack([(below[:, :-1] < rank).sum(1) for rank in ranks])
            values = levels if column.exact else column.levels.grid_values()[levels]
            parts.append(values if bounds is None else np.clip(values.T, *bounds).T)
        return np.concatenate(parts).astype("float64")

    def _predictions(self, cells: Cells, name: Any) -> Iterator[tuple[np.ndarray, Any]]:
        for part in _in_chunks(hidden(self.schema, cells, [name]), "predict"):
            partial = self._partial(part, but=name)
            yield partial.shares(name, tf.range(len(part[name]), dtype=tf.int64)[:, None])


def _shrunk(estimate: np.ndarray, count: float, prior: Any) -> np.ndarray:
    return (np.clip(estimate, 0, 1) * count + prior * PRIOR_CELLS) / (count + PRIOR_CELLS)


def _in_chunks(cells: Cells, progress: str) -> Iterator[Cells]:
    rows = len(next(iter(cells.values())))
    size = min(CHUNK_ROWS, 2**21 // len(cells))
    for start in tqdm(range(0, rows, size), progress, delay=PROGRESS_AFTER):
        yield {name: values[start : start + size] for name, values in cells.items()}
