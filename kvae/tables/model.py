"""`TableModel`. docs/tables.md explains the method."""

import contextlib
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from kvae.base.arguments import real_number, seed_or_random, whole_number
from kvae.base.files import PathLike
from kvae.base.limits import MAX_CONTAMINATION, MAX_SAMPLES
from kvae.base.text import plain
from kvae.columns import Schema
from kvae.export import alarms, saved_model
from kvae.model import VAE
from kvae.scores import thresholds
from kvae.tables import storage
from kvae.tables.anomalies import explanations
from kvae.tables.completion.conditions import Given
from kvae.tables.evaluation import judging
from kvae.tables.evaluation.report import Evaluation
from kvae.tables.fitted import FittedTable
from kvae.tables.network.training import FitOptions, discard_older_fit
from kvae.tables.privacy import Privacy
from kvae.tables.split import KEPT_ROWS, MIN_ROWS, Declared, Split
from kvae.tables.subjects.choice import shuffled

COMPARED_ROWS = 1000  # the fewest synthetic rows that `evaluate` draws


class TableModel:
    """A VAE for a DataFrame: it scores anomalies, fills gaps and makes synthetic rows.

    Args:
        seed: Decides the held-out rows and the training.
        types: Overrides the inferred type of some columns, with "number", "date", "category"
            or "ignore".
        rules: What every row must keep, such as "end > start", beside the rules that `fit` finds.
        skip_rules: Found rules to switch off, as `model.rules` spells them, or True for all.
    """

    def __init__(
        self,
        seed: int | None = None,
        types: Mapping[Any, str] | None = None,
        rules: Sequence[str] = (),
        skip_rules: Sequence[str] | bool = (),
    ) -> None:
        self.seed = seed_or_random(seed)
        skipped = skip_rules if isinstance(skip_rules, bool) else _listed(skip_rules)
        self._declared = Declared(dict(types or {}), _listed(rules), skipped)
        self._privacy = Privacy()
        self._fitted: storage.Fitted | None = None
        self._figures: Evaluation | None = None  # on the held-out rows, which a file lacks

    def fit(
        self,
        table: pd.DataFrame,
        *,
        subject: Any = None,
        types: Mapping[Any, str] | None = None,
        max_steps: int | None = None,
        verbose: bool = True,
        checkpoint: PathLike | None = None,
        contamination: float | None = None,
    ) -> Self:
        """Learns `table` from scratch. It holds subjects out, and stops when they stop gaining.

        Args:
            subject: The column that says whom each row is about, such as a customer's number. By
                default rows that share a telling value, or several together, are one subject, and a
                warning says what was taken. With False, each row is its own subject.
            types: As in the constructor.
            max_steps: The most training steps. By default 800 to 6,000, by the table's size.
            checkpoint: A folder from which a killed fit goes on, as for `VAE.fit`.
            contamination: The share of `table` that is anomalies, to 0.4, if that is roughly known.
                With 0, rare kinds of row count as normal; with more, as strange.
        """
        most = MAX_CONTAMINATION
        if real_number("contamination", contamination or 0, zero=True) > most:
            raise ValueError(f"`contamination` must be {most} or less. Received: {contamination}")
        declared = self._declared._replace(types={**self._declared.types, **(types or {})})
        steps = None if max_steps is None else whole_number("max_steps", max_steps)
        options = FitOptions(self.seed, steps, verbose, checkpoint, contamination)
        split = Split.from_table(table, subject, declared, self.seed)
        choice = split.privacy.subject_in_words(split.schema.ignored)
        if subject is None:
            warnings.warn(choice, stacklevel=2)
        elif verbose:
            print(choice, file=sys.stderr)
        split.schema.warn_of_ignored()
        split.privacy.warn_of_left_out()
        if checkpoint is not None:
            discard_older_fit(checkpoint)
        self._fitted = FittedTable.fit(split, options)
        self._privacy = split.privacy
        self._figures = None
        return self

    @property
    def _state(self) -> storage.Fitted:
        if self._fitted is None:
            raise RuntimeError("The model has seen no table yet. Call `fit` first.")
        return self._fitted

    @property
    def vae(self) -> VAE:
        """The `VAE` behind it, which works on encoded rows."""
        return self._state.vae

    @property
    def schema(self) -> Schema:
        """The modelled columns, and how their cells are encoded."""
        return self._state.schema

    @property
    def types(self) -> dict[Any, str]:
        """The type of each column, as `types=` takes them."""
        return self.schema.types

    @property
    def rules(self) -> list[str]:
        """Those that were stated, and then those that were found, as `rules=` takes them."""
        if self._fitted is None:
            return list(self._declared.rules)
        return list(dict.fromkeys(rule.text for rule in self._fitted.rules if rule.text))

    def summary(self) -> pd.DataFrame:
        """Each column's type, values and rules, and then what was taken as the subject."""
        columns = explanations.summary(self.schema, self._state.rules)
        return self._privacy.added_to(columns, self.schema.ignored)

    # Anomalies

    def anomaly_score(self, table: pd.DataFrame, *, ignore: Iterable[Any] = ()) -> pd.Series:
        """How strange each row is, leaving out the columns in `ignore`. Higher is stranger.

        A row's score depends on that row alone. A missing cell counts as a typical one.
        """
        scores = self._state.scores(table, self._names(ignore))
        return pd.Series(scores, table.index, name="anomaly_score")

    def _names(self, given: Iterable[Any]) -> list[Any]:
        return [self.schema.column(n).name for n in _listed(given) if n not in self.schema.ignored]

    def threshold(
        self,
        false_alarm_rate: float = 0.05,
        table: pd.DataFrame | None = None,
        *,
        ignore: Iterable[Any] = (),
    ) -> float:
        """The score that a new normal row exceeds with a chance of at most `false_alarm_rate`.

        It comes from the rows that `fit` held out, or from other normal rows in `table`, which
        `ignore` needs.
        """
        thresholds.check_rate(false_alarm_rate)  # before the work of scoring `table`
        ignore = self._names(ignore)
        if ignore and table is None:
            raise ValueError("A threshold with `ignore` takes normal rows. Pass them as `table`.")
        scores = self._state.held_out_scores
        if table is not None:
            scores = self.anomaly_score(table, ignore=ignore)
        return thresholds.conformal(scores, false_alarm_rate)

    def explain(
        self, table: pd.DataFrame, top: int | None = None, *, ignore: Iterable[Any] = ()
    ) -> pd.DataFrame:
        """How many nats more than usual each cell costs, given the rest of its row.

        The largest made the row strange. Of two cells that contradict each other, both cost much.
        With `top`, that many of each row's strangest cells are listed under the row's index, each
        with its `column`, `value`, `expected` value and `cost`.
        """
        state = self._state
        ignore = self._names(ignore)
        names = [column.name for column in self.schema.columns]
        costs = pd.DataFrame(state.blame(table, ignore), table.index)[names]
        if top is None:
            return costs
        rows = self.schema.without(table, ignore)
        top = whole_number("top", top)
        return explanations.strangest(rows, costs, top, self.schema, state.fills)

    # Gaps, synthetic rows and embeddings

    def impute(
        self,
        table: pd.DataFrame,
        *,
        draw: bool = False,
        seed: int | None = 0,
        mark: bool = False,
        fill_all: bool = False,
    ) -> pd.DataFrame:
        """A copy of `table` with its gaps filled: by the rounded mean, or the likeliest category.

        Args:
            draw: Gives each row one random completion. Several seeds show the uncertainty.
            mark: Adds, for each modelled column, one named "NAME_imputed" that says where.
            fill_all: Also fills the cells that a rule says are empty.
        """
        fills = self._state.fills(table, draw, seed, fill_all)
        filled = table.copy()
        marks = {}
        columns = self.schema.by_name
        for name, spelled in self.schema.names_in(table).items():
            if name in fills:
                filled[spelled] = columns[name].filled(table[spelled], fills[name])
            if mark:
                rows = fills[name].index if name in fills else []
                marks[f"{spelled}_imputed"] = np.isin(np.arange(len(table)), rows)
        taken = [name for name in marks if name in table]
        if taken:
            raise ValueError(f"The table already has a column {taken[0]!r}. Rename or drop it.")
        return pd.concat([filled, pd.DataFrame(marks, table.index)], axis=1) if mark else filled

    def predict_proba(self, table: pd.DataFrame, column: Any) -> pd.DataFrame:
        """The distribution of `column` given each row's other cells. The table need not have it.

        A category, or a number that is 0 or 1, gets a column of probabilities for each value. Any
        other number or a date gets the quantiles 0.05, 0.25, 0.5, 0.75 and 0.95.
        """
        return self._state.predictions(table, self.schema.column(column).name).set_axis(table.index)

    def sample(
        self, n: int, given: Given = None, seed: int | None = None, *, gaps: bool = False
    ) -> pd.DataFrame:
        """`n` synthetic rows that keep the rules. With `gaps`, cells are empty as in the table.

        Args:
            given: For some columns a value, a range `(low, high)` with None for an open end, a list
                of values, or None for a gap. Or a DataFrame, whose rows are taken in turn, and
                whose own gaps are drawn.
        """
        return pd.concat(self.sample_chunks(n, given, seed, gaps=gaps), ignore_index=True)

    def sample_chunks(
        self, n: int, given: Given = None, seed: int | None = None, *, gaps: bool = False
    ) -> Iterator[pd.DataFrame]:
        """The rows of `sample`, a DataFrame at a time, so that they need not fit in memory."""
        return self._state.samples(whole_number("n", n, 0, MAX_SAMPLES), given, seed, gaps)

    def encode(self, table: pd.DataFrame) -> pd.DataFrame:
        """An embedding of each row: the mean of its latents."""
        self.schema.names_in(table)
        z = self._state.embeddings(table) if len(table) else np.empty((0, self.vae.latent_dim))
        return pd.DataFrame(z, table.index).add_prefix("z")

    def evaluate(
        self, table: pd.DataFrame | None = None, seed: int = 0, *, target: Any = None
    ) -> Evaluation:
        """Judges the model on up to 5,000 rows that it has not seen: by default the held-out ones.

        Print the result to see what its figures mean. A file holds no rows, so after `load` the
        default gives the figures from before saving, and those of privacy are always these.

        Args:
            target: The column to predict. By default the last with a few classes.
        """
        state = self._state
        schema = self.schema
        target = None if target is None else schema.column(target).name
        unseen = state.held_codes
        if table is not None:
            codes = schema.encode(table)
            unseen = codes[shuffled(table, self._privacy.subject, seed)[:KEPT_ROWS]]
        if unseen is None:
            if self._figures is None or target not in (None, self._figures.target):
                raise ValueError("The file has no figures for this. Pass unseen rows as `table`.")
            return self._figures
        if len(unseen) < MIN_ROWS:
            raise ValueError(f"Evaluating takes {MIN_ROWS} unseen rows. There are {len(unseen)}.")
        train = state.train_codes
        count = max(len(unseen), 0 if train is None else len(train), COMPARED_ROWS)
        synthetic = self.sample(count, seed=seed, gaps=state.samples_gaps)
        rows = judging.Rows(unseen, schema.encode(synthetic), train)
        copying = state.copying(synthetic)
        found = judging.evaluate(schema, rows, state.log_likelihoods, copying, target, seed)
        if train is None and self._figures is not None:
            return judging.with_saved_privacy(found, self._figures)
        return found

    # Files

    def save(self, path: PathLike) -> None:
        """Writes one file, whole or not at all. It holds no row of the table."""
        if self._figures is None and self._state.held_codes is not None:
            # There may be too few held-out rows, or rules that no draw can keep.
            with contextlib.suppress(ValueError):
                self._figures = self.evaluate()
        types, rules, skipped = self._declared
        notes = {
            "figures": self._figures and self._figures.to_json(),
            "rules": rules,
            "skip_rules": skipped,
            "types": [[plain(name), kind] for name, kind in types.items()],
            **self._privacy.to_notes(),
        }
        storage.save(self._state, notes, path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads a file that `save` wrote, in this release or an earlier one."""
        fitted, notes = storage.load(path)
        declared = dict(notes.get("types", ())), notes.get("rules", ()), notes.get("skip_rules", ())
        model = cls(fitted.vae.seed, *declared)
        model._fitted = fitted
        model._privacy = Privacy.from_notes(notes)
        model._figures = Evaluation(*notes["figures"]) if notes.get("figures") else None
        return model

    def export(self, folder: PathLike, format: str = "saved_model") -> None:
        """Writes a SavedModel that samples, scores and gives thresholds. See docs/export.md."""
        saved_model.require_format(format)
        threshold = alarms.threshold(self.threshold, 0.05)
        saved_model.write({**self._state.endpoints(), "threshold": threshold}, folder)


def _listed(given: Iterable[Any] | None) -> list[Any]:
    """One text stands for a list of it, and not for its letters."""
    return [given] if isinstance(given, str | int) else list(() if given is None else given)
