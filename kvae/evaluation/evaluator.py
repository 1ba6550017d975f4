"""Runs a fitted model on a user's data, a chunk at a time."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from kvae.base import noise
from kvae.base.arguments import real_number, whole_number
from kvae.base.xla import Mode
from kvae.conditions.label import UNKNOWN
from kvae.core import sampling
from kvae.core.inference import Inference
from kvae.data.adapter import NOT_CONDITIONAL, InputAdapter
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource, Source
from kvae.evaluation import scores
from kvae.evaluation.chunks import Compiled, map_rows
from kvae.evaluation.importance import (
    MAX_DRAWS,
    Estimates,
    Sampler,
    chunk_shape,
    run_estimates,
    run_sampler,
)

FEW_PASSES = 2**15  # through the decoder: a job's first, which do not wait for XLA to compile


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """`traces` is where it keeps its graphs from one call to the next."""

    inference: Inference
    mode: Mode
    traces: dict[Hashable, Compiled]

    @property
    def adapter(self) -> InputAdapter:
        return InputAdapter(self.inference.likelihood, self.inference.decoder.condition)

    @property
    def given_labels(self) -> "Evaluator":
        return dataclasses.replace(self, inference=self.inference.given_labels)

    def _sparing(self, source: Source) -> "Evaluator":
        """Without the sum over classes, if `source` is seen to need none."""
        y = source.rows.y if isinstance(source, ArraySource) else None
        all_known = isinstance(y, np.ndarray) and y.dtype.kind in "iu" and UNKNOWN not in y
        return self.given_labels if all_known else self

    def run(
        self, function: Callable[..., Any], *args: Any, jit: bool, small: bool = False, **fixed: Any
    ) -> Any:
        """`function(inference, *args, **fixed)` as a graph, which with `jit` XLA may compile."""
        inference = self.inference
        jit = jit and self.mode.jit is not False
        if self.mode.eager:
            return function(inference, *args, **fixed)
        key = (function, jit, inference, inference.likelihood.unseen, *fixed.items())
        fresh = Compiled(lambda *args: function(inference, *args, **fixed), None if jit else False)
        return self.traces.setdefault(key, fresh)(*args, small=small)

    def over_rows(
        self,
        function: Callable[..., Any],
        source: Source,
        *more: Any,
        passes: int = 1,
        progress: str | None = None,
    ) -> Any:
        """Joins `function(inference, x, y)` or, given a seed, `(..., seed, index)` over chunks."""

        def run(rows: Rows, index: int) -> Any:
            return self.run(function, rows.x, rows.y, *more, *[index] * len(more), jit=False)

        size = max(1, min(256, self.inference.chunk_size // passes))
        return map_rows(run, source, size, progress)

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
        runner: Callable[..., Any] = run_sampler,
        **fixed: Any,
    ) -> Any:
        """Joins `job(sampler, **fixed)` over the rows. See `Proposal` for `refine` and `shared`."""
        total = whole_number("num_samples", num_samples, most=MAX_DRAWS)
        key = noise.make_seed(seed)
        run_on = self._sparing(source)
        draws, size = chunk_shape(run_on.inference, total, refine, fixed.get("count", 0))
        fixed.update(job=job, draws=draws, shared=shared)

        def run(rows: Rows, index: int) -> Any:
            gaps = not refine or bool(np.isnan(rows.x).any())
            # By position and not by the job's size, so that no row's rounding depends on others.
            small = (index + 1) * size * total * run_on.inference.candidates <= FEW_PASSES
            small = small and not shared
            options = {"gaps": gaps, "refine": refine and gaps, "small": small, **fixed}
            return run_on.run(runner, rows.x, rows.y, key, index, total, jit=True, **options)

        return map_rows(run, source, size, progress)

    def estimates(self, source: Source, *args: Any, **kwargs: Any) -> Estimates:
        return self.importance(Sampler.estimates, source, *args, runner=run_estimates, **kwargs)

    def impute(
        self, source: Source, count: int | None, num_samples: int, seed: int | None, **options: Any
    ) -> np.ndarray:
        if count is None:
            return self.importance(Sampler.best_guess, source, num_samples, seed, **options)
        options["count"] = whole_number("num_draws", count, most=100_000)
        draws = self.importance(Sampler.completions, source, num_samples, seed, **options)
        return draws.swapaxes(0, 1)

    def score(self, method: str, source: Source, progress: str | None = None) -> np.ndarray:
        """`scores.anomaly_score` or `explain`, over the rows."""
        first_check = source.check

        def check(rows: Rows) -> Rows:
            rows = first_check(rows)
            scores.require_scorable(self.inference, rows.x)
            return rows

        function = getattr(scores, method)
        passes = scores.passes(self.inference)
        source = Source.checked(source, check)
        return self.over_rows(function, source, passes=passes, progress=progress)

    def map(self, method: str, source: Source, **options: Any) -> np.ndarray:
        """A method of `Inference`, over the rows."""
        return self.over_rows(getattr(type(self.inference), method), source, **options)

    def sample(
        self, n: int, seed: int | None, condition: Any, temperature: float, mean: bool, exact: bool
    ) -> np.ndarray:
        if sampling.lacks_prior(self.inference) and not exact:
            raise RuntimeError(sampling.NO_PRIOR)
        temperature = real_number("temperature", temperature, zero=True)
        n = whole_number("n", n, least=0, most=self.inference.most_samples)
        y = self.adapter.conditions(condition, n)
        given = n, y, noise.make_seed(seed), None if temperature == 1 else temperature
        return self.run(sampling.sample, *given, jit=False, mean=mean, exact=bool(exact)).numpy()

    def edit(self, x: Any, condition: Any, to: Any) -> np.ndarray:
        """Encodes `x` under its `condition`, and decodes it under the one that `to` makes of it."""
        kind = self.adapter.condition
        if kind is None:
            raise ValueError(NOT_CONDITIONAL)
        z, y = self.over_rows(_codes_and_conditions, self.adapter.source(x, condition))
        changed = kind.changed(y, self.adapter.facts.conditions_of(to))
        return self.map("decode", ArraySource(Rows(z, changed), None))


def _codes_and_conditions(
    inference: Inference, x: tf.Tensor, y: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    return inference.encode(x, y), tf.identity(y)


class Evaluable(Protocol):
    """A `VAE`, as far as the functions that users hand one to are concerned."""

    @property
    def _evaluator(self) -> Evaluator: ...


def evaluator_of(model: Evaluable) -> Evaluator:
    """The way into a fitted model, for the rest of kvae."""
    return model._evaluator
