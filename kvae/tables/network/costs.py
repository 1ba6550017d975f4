"""What each cell of a row costs, given the rest or given the cells before it."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from kvae.base import devices, spans
from kvae.base.graphs import Compiled
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource
from kvae.evaluation.chunks import SMALL_JOB, map_rows
from kvae.tables.levels import or_zero
from kvae.tables.network.vae import TableVAE

CHUNK_VALUES = 2**19  # in one array: small enough for a CPU's cache
MAX_CHUNK_ROWS = 512


class Costs:
    """Minus log p(cell | some others) for codes [B, D], or NaN for a gap. It takes D passes a row.

    Args:
        shown: From the cells' embeddings [D, B, width], the sum that each cell is predicted from.
    """

    def __init__(self, vae: TableVAE, shown: Callable[[tf.Tensor], tf.Tensor]) -> None:
        self._vae = vae
        self._shown = shown
        self._compiled = Compiled(self._chunk, None)
        self._for_few = Compiled(self._chunk, False)
        width = max(vae.row.size * vae.trunk.width, vae.row.heads()["cells"])
        self.chunk_rows = max(1, devices.chunk(min(CHUNK_VALUES, MAX_CHUNK_ROWS * width)) // width)

    @classmethod
    def given_the_rest(cls, vae: TableVAE, tied: Sequence[tuple[int, int]]) -> Self:
        """The second feature of a `tied` pair would give the first away, so it is hidden too."""

        def shown(each: tf.Tensor) -> tf.Tensor:
            rest = tf.reduce_sum(each, 0) - each
            if not tied:
                return rest
            first, second = np.transpose(tied)
            return tf.tensor_scatter_nd_sub(rest, first[:, None], tf.gather(each, second))

        return cls(vae, shown)

    @classmethod
    def in_order(cls, vae: TableVAE) -> Self:
        """Given the cells before it, so that a row's sum is minus its log-probability."""

        def shown(each: tf.Tensor) -> tf.Tensor:
            before = tf.cumsum(tf.gather(each, vae.order), exclusive=True)
            return tf.gather(before, np.argsort(vae.order))

        return cls(vae, shown)

    def __call__(self, x: np.ndarray, progress: str | None = None) -> np.ndarray:
        if not len(x):
            return x.astype("float64")
        size = self.chunk_rows
        is_small = len(x) <= SMALL_JOB * size

        def run(rows: Rows, index: int) -> tf.Tensor:
            if is_small:
                return self._for_few.small_job(rows.x)
            return self._compiled(rows.x, job_steps=len(x) / size)

        costs = map_rows(run, ArraySource(Rows(x), size), size, progress, any_rows=is_small)
        return np.where(np.isnan(x), np.nan, costs.astype("float64"))

    def in_graph(self, x: tf.Tensor) -> tf.Tensor:
        """The same, inside a larger graph."""
        spec = tf.TensorSpec((None, x.shape[1]))
        costs = spans.over_rows(self._chunk, self.chunk_rows, spec, x)
        return tf.cast(tf.where(tf.math.is_nan(x), x, costs), tf.float64)

    def _chunk(self, x: tf.Tensor) -> tf.Tensor:
        vae = self._vae
        groups = self._vae.row.groups
        known = self._shown(tf.concat([vae.embeddings(g, x[:, g.features]) for g in groups], 0))
        x = or_zero(x)
        masses = []
        for group in groups:
            outputs = vae.predict_cells(group, known[group.features])
            masses.append(vae.row.log_mass(group, outputs, x[:, group.features]))
        return -tf.concat(masses, -1)
