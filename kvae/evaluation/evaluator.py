"""Runs a fitted model on a user's data: checks it, cuts it into chunks, and keeps the traces."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kvae import noise
from kvae.arguments import whole_number
from kvae.batch import Rows, check_values
from kvae.evaluation import generate, importance
from kvae.evaluation.chunks import Compiled, map_rows
from kvae.evaluation.importance import Estimates, Sampler
from kvae.evaluation.proposals import Proposal
from kvae.sources import Source, as_source

MOST_DRAWS = 10**9


class Evaluator:
    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self._compiled: dict[Any, Callable[..., Any]] = {}

    @property
    def features(self) -> int:
        """D, which only a fitted model has."""
        self.model.require_fit()
        return self.model.likelihood.size

    def compiled(
        self, function: Callable[..., Any], jit: bool | None = None, **fixed: Any
    ) -> Callable[..., Any]:
        """`function(model, ..., **fixed)` as a graph, which is kept for the next call."""
        bound = functools.partial(function, self.model, **fixed)
        if self.model.run_eagerly:
            return bound
        jit = jit if self.model.allows_xla else False
        key = (function, jit, *fixed.items())
        return self._compiled.setdefault(key, Compiled(lambda *args: bound(*args), jit))

    def source(self, x: Any, condition: Any) -> Source:
        """Any accepted input, with its condition as y. One condition may stand for all rows."""
        if condition is None:
            return as_source(x)
        if isinstance(x, tf.data.Dataset | keras.utils.PyDataset):
            raise ValueError("A dataset must yield its own conditions, as (x, condition).")
        return as_source(x, self.conditions(condition, len(x)))

    def conditions(self, condition: Any, count: int) -> np.ndarray | None:
        if self.model.condition is not None:
            return self.model.condition.rows(condition, count)
        if condition is not None:
            raise ValueError("This model is not conditional. Make it with condition='label'.")
        return None

    def over_rows(
        self,
        function: Callable[..., Any],
        source: Source,
        size: int | None = None,
        seed: tf.Tensor | None = None,
        progress: str | None = None,
        check: Callable[[Rows], Any] | None = None,
    ) -> Any:
        """Joins `function(x, y)`, or `function(x, y, seed, index)`, over chunks of `size` rows."""
        size = size or min(256, importance.chunk_size(self.features))

        def prepare(rows: Rows) -> Rows:
            (check or self.model.check)(rows)
            y = None if self.model.condition is None else self.conditions(rows.y, len(rows.x))
            return Rows(rows.x.astype(self.model.data_dtype, copy=False), y)

        def run(index: int, rows: Rows) -> Any:
            return function(rows.x, rows.y, *(() if seed is None else (seed, index)))

        return map_rows(run, source, prepare, size, progress)

    def importance(
        self,
        job: Callable[..., Any],
        source: Source,
        num_samples: int,
        seed: int | None,
        progress: str | None = None,
        *,
        refine: bool = True,
        shared: bool = False,
        **fixed: Any,
    ) -> Any:
        """Joins `job(sampler, **fixed)` over the rows. See `Proposal` for `refine` and `shared`."""
        total = whole_number("num_samples", num_samples, most=MOST_DRAWS)
        draws, size = importance.chunk_shape(self.features, total)
        options = {"job": job, "draws": draws, "shared": shared, **fixed}

        def run(x: np.ndarray, *args: Any) -> Any:
            gaps = not refine or bool(np.isnan(x).any())
            function = self.compiled(run_sampler, gaps=gaps, refine=refine and gaps, **options)
            return function(x, *args, total)

        return self.over_rows(run, source, size, noise.make_seed(seed), progress)

    def estimates(self, source: Source, *args: Any, **kwargs: Any) -> Estimates:
        return self.importance(Sampler.estimates, source, *args, **kwargs)

    def impute(
        self, source: Source, count: int | None, num_samples: int, seed: int | None, **options: Any
    ) -> np.ndarray:
        if count is None:
            return self.importance(best_guess, source, num_samples, seed, **options)
        options["count"] = whole_number("num_draws", count, most=100_000)
        draws = self.importance(completions, source, num_samples, seed, **options)
        return draws.swapaxes(0, 1)

    def encode(self, source: Source) -> np.ndarray:
        return self.over_rows(self.compiled(generate.encode, jit=False), source)

    def reconstruct(self, source: Source) -> np.ndarray:
        return self.over_rows(self.compiled(generate.reconstruct, jit=False), source)

    def decode(self, source: Source) -> np.ndarray:
        def check(rows: Rows) -> None:
            check_values(rows.x, (self.model.latent_dim,), gaps=False)

        return self.over_rows(self.compiled(generate.decode, jit=False), source, check=check)

    def sample(self, n: int, seed: int | None, condition: Any, mean: bool) -> np.ndarray:
        self.model.require_fit()
        n = whole_number("n", n, least=0, most=generate.most_samples(self.model))
        y = self.conditions(condition, n)
        function = self.compiled(generate.sample, jit=False, mean=mean)
        return function(n, y, noise.make_seed(seed)).numpy()


def run_sampler(
    model: keras.Model,
    x: tf.Tensor,
    y: tf.Tensor | None,
    seed: tf.Tensor,
    index: Any,
    total: Any,
    *,
    job: Callable[..., Any],
    draws: Any,
    gaps: bool,
    refine: bool,
    shared: bool = False,
    **fixed: Any,
) -> Any:
    """Runs `job` on the chunk of rows at `index`. Without `gaps` it must hold no NaN."""
    seed = seed if shared else noise.fold(seed, index)
    batch = model.observed(x, y, seed, gaps=gaps)
    return job(Sampler(Proposal(model, batch, seed, refine, shared), total, draws, seed), **fixed)


def best_guess(sampler: Sampler) -> tf.Tensor:
    """The rows, with each missing value at its mean given the others."""
    likelihood = sampler.model.likelihood
    guess = likelihood.best_guess(sampler.average(likelihood.moments))
    return sampler.model.decoder.shaped(_filled(sampler, guess))


def completions(sampler: Sampler, count: int) -> tf.Tensor:
    """`count` versions of each row, [B, count, ...], with its missing values drawn."""
    decoder = sampler.model.decoder
    params = decoder.params(sampler.resample(count), sampler.batch.condition)
    drawn = _filled(sampler, decoder.likelihood.sample(params, noise.fold(sampler.seed, -2)))
    return tf.reshape(tf.transpose(drawn, [1, 0, 2]), [-1, count, *decoder.data_shape])


def _filled(sampler: Sampler, values: tf.Tensor) -> tf.Tensor:
    given, mask = sampler.batch.given, sampler.batch.mask
    return tf.where(True if mask is None else mask, given, tf.cast(values, given.dtype))
