"""The jobs of a format 1 model, with the very numbers that its release gave."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
import tensorflow as tf
from tqdm.auto import tqdm

from kvae.base import noise
from kvae.columns import Column, Schema
from kvae.evaluation.chunks import PROGRESS_AFTER
from kvae.evaluation.evaluator import evaluator_of
from kvae.evaluation.importance import Chunk, Sampler, add_in_logs
from kvae.export import saved_model as export
from kvae.export.archive import Arrays
from kvae.model import VAE
from kvae.tables.completion.conditions import Conditions, Given
from kvae.tables.export import endpoints
from kvae.tables.format1.likelihoods import Table
from kvae.tables.levels import OPS
from kvae.tables.rules.kinds import Rule, is_plain

CHUNK_CELLS = 2**22
SCORING_DRAWS = 256
FILLING_DRAWS, FILLS = 1024, 256  # proposals for a row, and the completions picked from them


def _too_old(what: str) -> ValueError:
    return ValueError(f"A model from a file of format 1 has no {what}. Fit the table again.")


@dataclasses.dataclass
class Format1Table:
    """`typical` is each feature's mean cost on held-out rows. The codes are for `evaluate`."""

    rules: ClassVar[Sequence[Rule]] = ()
    samples_gaps: ClassVar[bool] = False
    schema: Schema
    vae: VAE
    typical: np.ndarray
    held_out_scores: np.ndarray
    train_codes: np.ndarray | None
    held_codes: np.ndarray | None

    def to_archive(self) -> tuple[dict[str, Any], Arrays]:
        """Without the real rows, which its first file held."""
        return {}, {"typical": self.typical, "held_out_scores": self.held_out_scores}

    @classmethod
    def from_archive(cls, schema: Schema, vae: VAE, arrays: Arrays) -> Self:
        rows = arrays.get("train"), arrays.get("held_out")
        return cls(schema, vae, arrays["typical"], arrays["held_out_scores"], *rows)

    def copying(self, synthetic: pd.DataFrame) -> None:
        """It has no real values to compare with, only their levels."""

    def scores(self, table: pd.DataFrame, ignore: Sequence[Any]) -> np.ndarray:
        return self._scores(self.schema.encode(self.schema.without(table, ignore)))

    def _scores(self, x: np.ndarray) -> np.ndarray:
        return _run(self.vae, _row_costs, x).astype("float64") - ~np.isnan(x) @ self.typical

    def blame(self, table: pd.DataFrame, ignore: Sequence[Any]) -> dict[Any, np.ndarray]:
        x = self.schema.encode(self.schema.without(table, ignore))
        costs = _run(self.vae, _cell_costs, x) - self.typical
        return dict(zip(self.schema.by_name, costs.T, strict=True))

    def fills(
        self, table: pd.DataFrame, draw: bool = False, seed: int | None = 0, every: bool = False
    ) -> dict[Any, pd.Series]:
        x = self.schema.encode(table)
        incomplete = np.flatnonzero(np.isnan(x).any(1))
        size = max(8, CHUNK_CELLS // (FILLS * x.shape[1]))
        fills: dict[Any, list[pd.Series]] = {}
        for start in tqdm(range(0, len(incomplete), size), "impute", delay=PROGRESS_AFTER):
            rows = incomplete[start : start + size]
            draws = self._complete(x[rows], noise.chunk_seed(seed, start))
            for index, column in enumerate(self.schema.features):
                gaps = np.isnan(x[rows, index])
                if gaps.any():
                    guesses = column.best_guess(draws[: 1 if draw else None, gaps, index].T)
                    fills.setdefault(column.name, []).append(guesses.set_axis(rows[gaps]))
        return {name: pd.concat(parts) for name, parts in fills.items()}

    def _complete(self, x: np.ndarray, seed: int | None) -> np.ndarray:
        """[FILLS, rows, D]. This encoder was trained on gaps, so it needs no refining."""
        run = evaluator_of(self.vae)
        return run.impute(run.adapter.source(x), FILLS, FILLING_DRAWS, seed, refine=False)

    def predictions(self, table: pd.DataFrame, name: Any) -> pd.DataFrame:
        raise _too_old("`predict_proba`")

    def samples(self, n: int, given: Given, seed: int | None, gaps: bool) -> Iterator[pd.DataFrame]:
        conditions = Conditions.from_given(given, self.schema)
        if gaps or conditions.wanted or not isinstance(given, Mapping | None):
            raise _too_old("gaps in its samples, and takes only single values as conditions")
        noise.make_seed(seed)  # refuses a bad one now, and not at the first chunk
        return self._chunks(n, pd.DataFrame(conditions.fixed), seed)

    def _chunks(self, n: int, fixed: pd.DataFrame, seed: int | None) -> Iterator[pd.DataFrame]:
        size = CHUNK_CELLS // 4 // len(self.schema.columns)
        gaps = {c.name: [None] for c in self.schema.columns if c.name not in fixed}
        pattern = None if fixed.empty else self.schema.encode(fixed.join(pd.DataFrame(gaps)))
        for start in range(0, max(n, 1), size):
            count = min(size, n - start)
            chunk_seed = noise.chunk_seed(seed, start)
            if pattern is None or not count:
                yield self.schema.decode(self.vae.sample(count, chunk_seed))
                continue
            # A few completions of each copy, so that two rows seldom share their latents.
            draws = self._complete(np.repeat(pattern, -(-count // 32), 0), chunk_seed)
            rows = self.schema.decode(np.concatenate(draws[:32])[:count])
            for name, value in fixed.items():
                rows[name] = value.repeat(count).reset_index(drop=True)
            yield rows

    def embeddings(self, table: pd.DataFrame) -> np.ndarray:
        return self.vae.encode(self.schema.encode(table))

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        return _run(self.vae, Sampler.estimates, x).log_prob

    def endpoints(self) -> dict[str, export.Endpoint]:
        model = evaluator_of(self.vae).model

        def served(column: Column, codes: tf.Tensor) -> tf.Tensor:
            cells = column.levels.decode(codes, OPS) if is_plain(column) else codes
            return endpoints.served(column, cells)

        def sample(n: tf.Tensor, seed: int = -1) -> dict[str, tf.Tensor]:
            n = export.within("n", n, 0, model.inference.max_samples)
            codes = model.sample(n, None, export.seed_or_fresh(seed))
            return {str(c.name): served(c, codes[:, i]) for i, c in enumerate(self.schema.features)}

        return {"sample": export.Endpoint(model.variables, sample, endpoints.SPECS, None)}


def _run(vae: VAE, job: Any, x: np.ndarray) -> Any:
    """Runs an importance-sampling job with the same noise for every row."""
    rows = x if len(x) else np.zeros((1, x.shape[1]), "float32")
    options: dict[str, Any] = {"refine": False, "shared": True}
    run = evaluator_of(vae)
    results = run.importance(job, run.adapter.source(rows), SCORING_DRAWS, 0, "score", **options)
    return results if len(x) else results[:0]


def _log_widths(sampler: Sampler) -> tf.Tensor:
    """What turns each cell's log-probability into a log-density, [B, D]."""
    return cast(Table, sampler.likelihood).log_widths(sampler.batch.x)


def _row_costs(sampler: Sampler) -> tf.Tensor:
    widths = tf.reduce_sum(tf.where(sampler.batch.mask, _log_widths(sampler), 0.0), -1)
    return widths - sampler.estimates().log_prob


def _cell_costs(sampler: Sampler) -> tf.Tensor:
    return tf.where(sampler.batch.mask, _log_widths(sampler) - leave_one_out(sampler), np.nan)


def leave_one_out(sampler: Sampler) -> tf.Tensor:
    """log p(x_d | the rest of x) for each feature d, [B, D], or zero where it is missing.

    A weight without its factor p(x_d|z) estimates p(the rest), so one set of draws serves all.
    """
    x = sampler.batch.x
    mask = sampler.batch.mask

    def update(log_rest: tf.Tensor, chunk: Chunk, share: tf.Tensor) -> tf.Tensor:
        each = sampler.likelihood.log_prob_of_seen(chunk.params, x, mask)
        return add_in_logs(log_rest, chunk.log_w[..., None] - each)

    log_total, log_rest = sampler.fold(update, tf.math.log(tf.zeros_like(x)))
    return log_total[:, None] - log_rest
