"""Runs a fitted model on a user's data, a chunk at a time."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeAlias

import numpy as np
import tensorflow as tf

from kvae.base import devices, noise
from kvae.base.arguments import real_number, whole_number
from kvae.base.batch import map_arrays
from kvae.base.graphs import Compiled
from kvae.base.xla import Mode
from kvae.conditions.label import UNKNOWN
from kvae.core.inference import Inference
from kvae.data.adapter import NOT_CONDITIONAL, InputAdapter
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource, Source
from kvae.evaluation.chunks import SMALL_JOB, map_rows
from kvae.evaluation.importance import (
    MAX_DRAWS,
    Estimates,
    Sampler,
    chunk_shape,
    run_estimates,
    run_sampler,
)
from kvae.labels.supervised import Supervised
from kvae.scores import scoring
from kvae.scores.base import Scorer

PASSES_A_STEP = 80  # through the decoder, which gain as much from XLA as one training step does
MAX_CHUNK_ROWS = 256

# Of a model, and then of a chunk's x and y.
ChunkFunction: TypeAlias = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """`traces` is where it keeps its graphs from one call to the next."""

    model: Supervised
    scorer: Scorer
    mode: Mode
    traces: dict[Hashable, Compiled]

    @property
    def inference(self) -> Inference:
        return self.model.inference

    @property
    def adapter(self) -> InputAdapter:
        return InputAdapter(self.inference.likelihood, self.inference.decoder.condition)

    @property
    def given_labels(self) -> "Evaluator":
        """For rows whose labels are all known."""
        return dataclasses.replace(self, model=Supervised(self.inference))

    def _sparing(self, source: Source) -> "Evaluator":
        """Without the sum over classes, if `source` is seen to need none."""
        y = source.rows.y if isinstance(source, ArraySource) else None
        all_known = isinstance(y, np.ndarray) and y.dtype.kind in "iu" and UNKNOWN not in y
        return self.given_labels if all_known else self

    def sized_for(self, source: Source, of_latents: bool = False) -> "Evaluator":
        """With chunks that suit the examples of `source`. Those that are too large are refused."""
        inference = self.inference
        if not inference.has_free_size or inference.given_places:
            return self
        count = math.prod(source.first_shape()[: inference.likelihood.free_axes])
        if of_latents:
            count *= inference.decoder.places_per_latent
        inference.decoder.require_memory(count)
        inference = dataclasses.replace(inference, given_places=count)
        return dataclasses.replace(self, model=dataclasses.replace(self.model, inference=inference))

    def run(
        self,
        function: Callable[..., Any],
        *args: Any,
        job_steps: float | None = None,
        is_small: bool = False,
        **fixed: Any,
    ) -> Any:
        """`function(model, *args, **fixed)` as a graph.

        Args:
            job_steps: The work of its job, by which XLA's rule decides. None if XLA gains nothing.
            is_small: Whether it is too little work to wait for an optimised graph.
        """
        bound = functools.partial(function, self.model, **fixed)
        if self.mode.eager or self.inference.has_free_size:  # each size would need its own trace
            return bound(*map_arrays(tf.convert_to_tensor, args))
        may_compile = job_steps is not None and self.mode.jit is not False
        key = (function, may_compile, self.model, self.inference.likelihood.unseen, *fixed.items())
        compiled = self.traces.setdefault(key, Compiled(bound, None if may_compile else False))
        if is_small:
            return compiled.small_job(*args)
        return compiled(*args, job_steps=job_steps or 0)

    def over_rows(
        self,
        function: ChunkFunction,
        source: Source,
        seed: tf.Tensor | None = None,
        *,
        passes: int = 1,
        progress: str | None = None,
        **fixed: Any,
    ) -> Any:
        """Joins `function(model, x, y)` or, given a seed, `(..., seed, index)` over chunks."""

        def run(rows: Rows, index: int) -> Any:
            noise_of_chunk = () if seed is None else (seed, index)
            # By position, since a dataset's length may not be known.
            is_small = index < SMALL_JOB
            return self.run(function, rows.x, rows.y, *noise_of_chunk, is_small=is_small, **fixed)

        size = self.sized_for(source)._chunk_rows(passes)
        is_heavy = self.inference.has_free_size
        return map_rows(run, source, size, progress, is_heavy, any_rows=seed is None)

    def over_tensor(self, function: ChunkFunction, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """`over_rows` for eager tensors, through which a gradient can pass."""
        size = self._chunk_rows(1)
        spans = [slice(start, start + size) for start in range(0, len(x), size)]
        chunks = [self.run(function, x[span], None if y is None else y[span]) for span in spans]
        return tf.concat(chunks, 0)

    def _chunk_rows(self, passes: int) -> int:
        return max(1, min(devices.chunk(MAX_CHUNK_ROWS), self.model.chunk_size // passes))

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
        run_on = self._sparing(source).sized_for(source)
        draws, size = chunk_shape(run_on.model, total, refine, fixed.get("count", 0))
        fixed.update(job=job, draws=draws, shared=shared)

        def run(rows: Rows, index: int) -> Any:
            gaps = not refine or bool(np.isnan(rows.x).any())
            passes = (index + 1) * size * total * run_on.model.num_candidates  # so far
            steps = math.inf if shared else passes / PASSES_A_STEP
            fits = refine and gaps  # a proposal to each row, in many steps
            is_small = not (shared or fits) and passes <= SMALL_JOB * run_on.inference.chunk_size
            options = {"gaps": gaps, "refine": fits, "is_small": is_small, **fixed}
            return run_on.run(runner, rows.x, rows.y, key, index, total, job_steps=steps, **options)

        return map_rows(run, source, size, progress, self.inference.has_free_size)

    def estimates(self, source: Source, *args: Any, **kwargs: Any) -> Estimates:
        return self.importance(Sampler.estimates, source, *args, runner=run_estimates, **kwargs)

    def impute(
        self, source: Source, count: int | None, num_samples: int, seed: int | None, **options: Any
    ) -> np.ndarray:
        self.inference.require_fixed_size("`impute`")
        if count is None:
            return self.importance(Sampler.best_guess, source, num_samples, seed, **options)
        options["count"] = whole_number("num_draws", count, most=100_000)
        draws = self.importance(Sampler.completions, source, num_samples, seed, **options)
        return draws.swapaxes(0, 1)

    def score(
        self, function: ChunkFunction, source: Source, progress: str | None = None
    ) -> np.ndarray:
        """`scoring.anomaly_score` or `scoring.explain`, over the rows."""
        first_check = source.check

        def check(rows: Rows) -> Rows:
            rows = first_check(rows)
            scoring.require_scorable(self.inference, rows.x)
            return rows

        passes = scoring.passes(self.inference, self.scorer)
        source = Source.checked(source, check)
        return self.over_rows(
            function, source, passes=passes, progress=progress, scorer=self.scorer
        )

    def sample(
        self, n: int, seed: int | None, condition: Any, temperature: float, mean: bool, exact: bool
    ) -> np.ndarray:
        placeholder = self.inference.prior_of_draws.placeholder
        if placeholder and not exact:
            raise RuntimeError(placeholder)
        temperature = real_number("temperature", temperature, zero=True)
        n = whole_number("n", n, least=0, most=self.inference.max_samples)
        y = self._conditions_of_draws(condition, n)
        given = n, y, noise.make_seed(seed), None if temperature == 1 else temperature
        options = {"mean": mean, "exact": bool(exact)}
        is_small = n <= SMALL_JOB * self.model.draws_in_chunk
        return self.run(Supervised.sample, *given, is_small=is_small, **options).numpy()

    def _conditions_of_draws(self, condition: Any, n: int) -> np.ndarray | None:
        """A prior that has its own condition can also do without."""
        own = self.inference.prior_of_draws.condition
        if own is None:
            return self.adapter.conditions(condition, n)
        if condition is None:
            return None
        return InputAdapter(self.inference.likelihood, own).conditions(condition, n)

    def edit(self, x: Any, condition: Any, to: Any) -> np.ndarray:
        """Encodes `x` under its `condition`, and decodes it under the one that `to` makes of it."""
        kind = self.adapter.condition
        if kind is None:
            raise ValueError(NOT_CONDITIONAL)
        z, y = self.over_rows(_codes_and_conditions, self.adapter.source(x, condition))
        changed = kind.changed(y, self.adapter.facts.conditions_of(to))
        return self.over_rows(Supervised.decode, ArraySource(Rows(z, changed), None))


def _codes_and_conditions(
    model: Supervised, x: tf.Tensor, y: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    return model.encode(x, y), tf.identity(y)


class Evaluable(Protocol):
    """A `VAE`, as far as the functions that users hand one to are concerned."""

    @property
    def _evaluator(self) -> Evaluator: ...


def evaluator_of(model: Evaluable) -> Evaluator:
    """The way into a fitted model, for the rest of kvae."""
    return model._evaluator
