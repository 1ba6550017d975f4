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
from kvae.sources import as_source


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
            return lambda *args: bound(*args)
        jit = jit if self.model.allows_xla else False
        key = (function, jit, *fixed.items())
        if key not in self._compiled:
            self._compiled[key] = Compiled(lambda *args: bound(*args), jit)
        return self._compiled[key]

    def over_rows(
        self,
        function: Callable[..., Any],
        x: Any,
        size: int | None = None,
        *,
        seed: tf.Tensor | None = None,
        progress: str | None = None,
    ) -> Any:
        """Joins `function(x)`, or `function(x, seed)`, over the chunks of any accepted input."""
        size = size or min(256, importance.chunk_size(self.features))

        def run(index: int, rows: Rows) -> Any:
            x = rows.x.astype(self.model.likelihood.data_dtype, copy=False)
            return function(x) if seed is None else function(x, seed, index)

        return map_rows(run, as_source(x), self.model.check, size, progress)

    def estimates(
        self, x: Any, num_samples: int, seed: int | None, progress: str | None = None
    ) -> importance.Estimates:
        count = whole_number("num_samples", num_samples, most=10**9)
        draws, size = importance.chunk_shape(self.features, count)
        function = self.compiled(estimate_chunk, draws=draws)
        return self.over_rows(
            lambda *args: function(*args, count),
            x,
            size,
            seed=noise.make_seed(seed),
            progress=progress,
        )

    def encode(self, x: Any) -> np.ndarray:
        return self.over_rows(self.compiled(generate.encode, jit=False), x)

    def reconstruct(self, x: Any) -> np.ndarray:
        return self.over_rows(self.compiled(generate.reconstruct, jit=False), x)

    def decode(self, z: Any) -> np.ndarray:
        function = self.compiled(generate.decode, jit=False)

        def check(rows: Rows) -> Rows:
            check_values(rows.x, (self.model.latent_dim,))
            return rows

        def run(index: int, rows: Rows) -> tf.Tensor:
            return function(rows.x.astype("float32"))

        size = min(256, importance.chunk_size(self.features))
        return map_rows(run, as_source(z), check, size)

    def sample(self, n: int, seed: int | None, mean: bool) -> np.ndarray:
        self.model.require_fit()
        n = whole_number("n", n, least=0, most=generate.most_samples(self.model))
        function = self.compiled(generate.sample, jit=False, mean=mean)
        return function(n, noise.make_seed(seed)).numpy()


def estimate_chunk(
    model: keras.Model, x: tf.Tensor, seed: tf.Tensor, index: Any, num_samples: Any, draws: Any
) -> importance.Estimates:
    """The estimates for the chunk of rows at `index`."""
    seed = noise.fold(seed, index)
    return importance.estimate(model, model.observed(x, seed), num_samples, draws, seed)
