"""`TableModel`. docs/tables.md explains the method."""

import math
import random
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import tensorflow as tf
from tqdm.auto import tqdm

from kvae import export
from kvae.arguments import real_number, whole_number
from kvae.evaluation.chunks import PROGRESS_AFTER
from kvae.evaluation.importance import Sampler
from kvae.files import PathLike
from kvae.model import VAE
from kvae.sources import as_source
from kvae.tables import quality, serving, storage, training
from kvae.tables.columns import Category, plain
from kvae.tables.schema import Schema

LEAST_ROWS = 10
MOST_SAMPLES = 10**9
CHUNK_CELLS = 2**22
SCORING_DRAWS = 256
FILLING_DRAWS, FILLS = 1024, 256  # proposals for a row, and the completions picked from them
EVALUATED_ROWS = 5000


class TableModel:
    """A VAE for a DataFrame: it scores anomalies, fills gaps and makes synthetic rows.

    Args:
        seed: Decides the held-out rows and the training.
        types: Overrides the inferred type of some columns, with "number", "date", "category"
            or "ignore".

    Attributes:
        vae: The `VAE` behind it, which works on encoded rows.
    """

    def __init__(self, seed: int | None = None, types: Mapping[Any, str] | None = None) -> None:
        self.seed = random.getrandbits(31) if seed is None else whole_number("seed", seed, least=0)
        self._types = dict(types or {})
        self._fitted: storage.Fitted | None = None

    def fit(
        self,
        table: pd.DataFrame,
        *,
        types: Mapping[Any, str] | None = None,
        max_steps: int | None = None,
        verbose: bool = True,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learns `table` from scratch. It holds rows out, and stops when they stop gaining.

        Args:
            types: As in the constructor.
            max_steps: The most training steps. By default 4,000 to 10,000, by the table's size.
            checkpoint: A folder from which a killed fit goes on, as for `VAE.fit`.
        """
        schema = Schema.infer(table, {**self._types, **(types or {})})
        if left := {name: why for name, why in schema.ignored.items() if why != "as asked"}:
            listed = ", ".join(f"{name!r} ({why})" for name, why in left.items())
            warnings.warn(f"Not modelled: {listed}. Give a type to include one.", stacklevel=2)
        x = schema.encode(table)
        x = x[~np.isnan(x).all(1)]
        if len(x) < LEAST_ROWS:
            raise ValueError(f"A table needs at least {LEAST_ROWS} rows. Received: {len(x)}")
        steps = None if max_steps is None else whole_number("max_steps", max_steps)
        train, held = training.hold_out(x, self.seed)
        vae = training.make_vae(schema, train, self.seed)
        training.train(vae, train, held, steps, verbose, checkpoint=checkpoint)
        training.calibrate(vae, schema)
        costs = _run(vae, _cell_costs, held[:256], progress=None)
        typical = np.nansum(costs, 0) / np.maximum((~np.isnan(costs)).sum(0), 1)
        self._fitted = storage.Fitted(
            schema, vae, typical, np.empty(0), train[:EVALUATED_ROWS], held
        )
        self._fitted.held_out_scores = self._score(held, progress=None)
        return self

    @property
    def _state(self) -> storage.Fitted:
        if self._fitted is None:
            raise RuntimeError("The model has seen no table yet. Call `fit` first.")
        return self._fitted

    @property
    def vae(self) -> VAE:
        return self._state.vae

    @property
    def schema(self) -> Schema:
        return self._state.schema

    @property
    def types(self) -> dict[Any, str]:
        """The type of each column, as `types=` takes them."""
        return self.summary()["type"].to_dict()

    def summary(self) -> pd.DataFrame:
        """Each column's type, with its range, its categories, or why it is left out."""
        return self.schema.summary()

    # Anomalies

    def anomaly_score(self, table: pd.DataFrame) -> pd.Series:
        """Minus the log-density of each row, up to a constant. Higher is stranger.

        A row's score depends on that row alone. A missing cell counts as a typical one.
        """
        return pd.Series(self._score(self.schema.encode(table)), table.index, name="anomaly_score")

    def _score(self, x: np.ndarray, progress: str | None = "score") -> np.ndarray:
        costs = _run(self.vae, _row_costs, x, progress).astype("float64")
        return costs - ~np.isnan(x) @ self._state.typical

    def threshold(self, false_alarm_rate: float = 0.05, table: pd.DataFrame | None = None) -> float:
        """The score that a new normal row exceeds with a chance of at most `false_alarm_rate`.

        It comes from the rows that `fit` held out, or from other normal rows in `table`.
        """
        if real_number("false_alarm_rate", false_alarm_rate) >= 1:
            raise ValueError(f"`false_alarm_rate` must be below 1. Received: {false_alarm_rate}")
        scores = np.sort(
            self._state.held_out_scores if table is None else self.anomaly_score(table)
        )
        rank = math.ceil((len(scores) + 1) * (1 - false_alarm_rate) - 1e-9)
        if rank > len(scores):
            needed = math.ceil(1 / false_alarm_rate) - 1
            raise ValueError(
                f"A false-alarm rate of {false_alarm_rate} takes {needed} held-out rows, and there "
                f"are {len(scores)}. Choose a higher rate, or give more."
            )
        return float(scores[rank - 1])

    def explain(self, table: pd.DataFrame) -> pd.DataFrame:
        """How many nats more than usual each cell costs, given the rest of its row.

        The largest made the row strange. Of two cells that contradict each other, both cost much.
        """
        costs = _run(self.vae, _cell_costs, self.schema.encode(table)) - self._state.typical
        frame = pd.DataFrame(costs, table.index, [column.name for column in self.schema.features])
        return frame[[column.name for column in self.schema.columns]]

    # Gaps, synthetic rows and embeddings

    def impute(
        self, table: pd.DataFrame, *, draw: bool = False, seed: int | None = 0
    ) -> pd.DataFrame:
        """A copy of `table` with its gaps filled: by the rounded mean, or the likeliest category.

        With `draw`, each row gets one random completion. Several seeds show the uncertainty.
        """
        x, filled = self.schema.encode(table), table.copy()
        incomplete = np.flatnonzero(np.isnan(x).any(1))
        size = max(8, CHUNK_CELLS // (FILLS * x.shape[1]))
        found: dict[Any, list[pd.Series]] = {column.name: [] for column in self.schema.columns}
        for start in tqdm(range(0, len(incomplete), size), "impute", delay=PROGRESS_AFTER):
            rows = x[incomplete[start : start + size]]
            draws = self._complete(rows, chunk_seed(seed, start))
            for index, column in enumerate(self.schema.features):
                if (gaps := np.isnan(rows[:, index])).any():
                    own = draws[: 1 if draw else None, gaps, index].T
                    found[column.name].append(column.best_guess(own))
        for name, parts in found.items():
            if parts:
                filled[name] = _with_gaps_filled(table[name], pd.concat(parts))
        return filled

    def _complete(self, x: np.ndarray, seed: int | None) -> np.ndarray:
        """[FILLS, rows, D]. This encoder was trained on gaps, so it needs no refining."""
        return self.vae.evaluator.impute(as_source(x), FILLS, FILLING_DRAWS, seed, refine=False)

    def sample(
        self, n: int, given: Mapping[Any, Any] | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """`n` synthetic rows without gaps, in which the columns in `given` have those values."""
        return pd.concat(self.sample_chunks(n, given, seed), ignore_index=True)

    def sample_chunks(
        self, n: int, given: Mapping[Any, Any] | None = None, seed: int | None = None
    ) -> Iterator[pd.DataFrame]:
        """The rows of `sample`, a DataFrame at a time, so that they need not fit in memory."""
        n, size = (
            whole_number("n", n, 0, MOST_SAMPLES),
            CHUNK_CELLS // 4 // len(self.schema.columns),
        )
        fixed = self._given(given or {})
        gaps = {c.name: [None] for c in self.schema.columns if c.name not in fixed}
        pattern = self.schema.encode(fixed.join(pd.DataFrame(gaps))) if given else None
        for start in range(0, max(n, 1), size):
            count, own_seed = min(size, n - start), chunk_seed(seed, start)
            if pattern is None or not count:
                yield self.schema.decode(self.vae.sample(count, own_seed))
                continue
            # A few completions of each copy, so that two rows seldom share their latents.
            draws = self._complete(np.repeat(pattern, -(-count // 32), 0), own_seed)
            rows = self.schema.decode(np.concatenate(draws[:32])[:count])
            for name, value in fixed.items():
                rows[name] = value.repeat(count).reset_index(drop=True)
            yield rows

    def _given(self, given: Mapping[Any, Any]) -> pd.DataFrame:
        """One row of the `given` values, in their columns' dtypes."""
        columns, row = {column.name: column for column in self.schema.columns}, {}
        for name, value in given.items():
            if name not in columns:
                raise ValueError(f"There is no modelled column {name!r}. They are: {list(columns)}")
            row[name] = columns[name].given(value)
            if row[name] is None:
                known = columns[name].describe()
                raise ValueError(f"Column {name!r} cannot hold {value!r}. It has: {known}")
        return pd.DataFrame(row)

    def encode(self, table: pd.DataFrame) -> pd.DataFrame:
        """An embedding of each row: the mean of its latents."""
        x = self.schema.encode(table)
        z = self.vae.encode(x) if len(x) else np.empty((0, self.vae.latent_dim))
        return pd.DataFrame(z, table.index).add_prefix("z")

    def evaluate(self, table: pd.DataFrame | None = None, seed: int = 0) -> dict[str, float]:
        """Judges the model on up to 5,000 rows that it has not seen: by default the held-out ones.

        Returns:
            log_likelihood: The mean log-probability of a row's levels and categories.
            detector_auroc: How well a classifier tells those rows from synthetic ones; ideally 0.5.
            nearest_is_training: The share of synthetic rows that are nearer to a training row
                than to an unseen one. It is 0.5 for a model that copies nothing.
        """
        unseen = self._state.held_out if table is None else self.schema.encode(table)
        unseen = np.random.default_rng(seed).permutation(unseen)[:EVALUATED_ROWS]
        if len(unseen) < LEAST_ROWS:
            raise ValueError(f"Evaluating takes {LEAST_ROWS} unseen rows. There are {len(unseen)}.")
        synthetic = self.schema.encode(self.sample(len(unseen), seed=seed))
        categorical = np.array([isinstance(column, Category) for column in self.schema.features])
        train = self._state.train
        return {
            "log_likelihood": float(_run(self.vae, Sampler.estimates, unseen).log_prob.mean()),
            "detector_auroc": quality.detector_auroc(unseen, synthetic, seed),
            "nearest_is_training": quality.nearest_is_training(
                synthetic, train, unseen, categorical
            ),
        }

    # Files

    def save(self, path: PathLike) -> None:
        """Writes one file, whole or not at all. It holds rows of the table, coarsely rounded."""
        storage.save(self._state, path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        fitted = storage.load(path)
        model = cls(fitted.vae.seed)
        model._fitted = fitted
        return model

    def export(self, folder: PathLike) -> None:
        """Writes a SavedModel whose `sample(n)` gives a tensor for each column, by its name."""
        export.write(serving.endpoints(self.vae, self.schema), folder)


def _run(vae: VAE, job: Any, x: np.ndarray, progress: str | None = "score") -> Any:
    """Runs an importance-sampling job with the same noise for every row."""
    rows = x if len(x) else np.zeros((1, x.shape[1]), "float32")
    options = {"refine": False, "shared": True}
    found = vae.evaluator.importance(job, as_source(rows), SCORING_DRAWS, 0, progress, **options)
    return found if len(x) else found[:0]


def _log_widths(sampler: Sampler) -> tf.Tensor:
    """What turns each cell's log-probability into a log-density, [B, D]."""
    return sampler.model.likelihood.log_widths(sampler.batch.x)


def _row_costs(sampler: Sampler) -> tf.Tensor:
    widths = tf.reduce_sum(tf.where(sampler.batch.mask, _log_widths(sampler), 0.0), -1)
    return widths - sampler.estimates().log_prob


def _cell_costs(sampler: Sampler) -> tf.Tensor:
    return tf.where(sampler.batch.mask, _log_widths(sampler) - sampler.leave_one_out(), np.nan)


def chunk_seed(seed: int | None, start: int) -> int | None:
    if seed is None or start == 0:
        return seed
    return int(np.random.default_rng([seed, start]).integers(2**31))


def _with_gaps_filled(series: pd.Series, values: pd.Series) -> pd.Series:
    """Keeps the dtype of `series`, unless that cannot hold the values."""
    series, gaps = series.copy(), series.isna().to_numpy()
    if isinstance(series.dtype, pd.CategoricalDtype):
        own = {plain(category): category for category in series.cat.categories}
        values = values.astype(object).map(lambda value: own.get(value, value))
        series = series.cat.add_categories(values[~values.isin(own.values())].unique())
    try:
        series[gaps] = values.astype(series.dtype).array
    except (TypeError, ValueError):  # as when pandas has read an empty column of text as floats
        series = series.astype(object)
        series[gaps] = values.array
    return series
