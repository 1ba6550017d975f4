"""Whole rows that keep every rule and meet their conditions. The SavedModel runs this too."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kvae.base import noise
from kvae.columns import Schema, Span
from kvae.tables.completion.rows import PartialRows
from kvae.tables.network.vae import TableVAE
from kvae.tables.rules.kinds import Rule
from kvae.tables.rules.propagation import Wanted

ROUNDS = 200
MIN_TRIES, MAX_TRIES = 256, 8192  # in a later round, for all the rows that are left
HOPELESS = 2  # rounds in a row without a success
Completion = Callable[[PartialRows, tf.Tensor], None]  # fills the rows in, given a seed


@dataclasses.dataclass
class Sampler:
    """Rows are [B, features] in float64, as `Schema.cells` gives them. NaN is an open cell."""

    vae: TableVAE
    schema: Schema
    rules: Sequence[Rule]
    wanted: Wanted = dataclasses.field(default_factory=dict)

    @property
    def chunk_rows(self) -> int:
        return int(np.clip(2**22 // max(self.vae.row.heads()["cells"], self.vae.row.size), 8, 8192))

    def sample(
        self, start: tf.Tensor, seed: tf.Tensor, given: Sequence[Any] = ()
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """As `completed`. Every cell gets a value, and the gap features say which are empty."""
        spans = [c.name for c in self.schema.derived if isinstance(c, Span) and c.name[1] in given]

        def complete(partial: PartialRows, seed: tf.Tensor) -> None:
            if given:
                partial.deduce()
            partial.sample([*self.wanted, *spans], seed)

        return self.completed(start, complete, seed, ROUNDS)

    def completed(
        self, start: tf.Tensor, complete: Completion, seed: tf.Tensor, rounds: int
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Completes each row until it keeps the rules. Also returns the rows for which that failed.

        A cell looks ahead along the rules, so few rows need a second try. Where several cells are
        `wanted`, a try is kept by its chance of being so, which makes that a true conditional.
        """

        def attempt(done: tf.Tensor, idle: tf.Tensor, rows: tf.Tensor, left: tf.Tensor) -> Any:
            count = tf.size(left)
            key = noise.fold(seed, done)
            effort = tf.minimum(MIN_TRIES * done, min(MAX_TRIES, self.chunk_rows))
            owner = tf.range(tf.maximum(count, effort)) % count
            cells = tf.unstack(tf.gather(start, tf.gather(left, owner)), self.vae.row.size, 1)
            named = dict(zip(self.schema.by_name, cells, strict=True))
            partial = PartialRows(self.vae, self.schema, self.rules, named, self.wanted)
            complete(partial, key)
            good = partial.keeps_rules() & _kept(partial.log_weight, noise.fold(key, -1))
            good_tries = tf.where(good, tf.range(tf.size(owner)), -1)
            best = tf.math.unsorted_segment_max(good_tries, owner, count)
            tries = tf.stack(list(partial.cells.values()), -1)
            chosen = tf.gather(tries, tf.where(best < 0, tf.range(count), best))
            rows = tf.tensor_scatter_nd_update(rows, left[:, None], chosen)
            idle = tf.where(tf.reduce_any(good), 0, idle + 1)
            return done + 1, idle, tf.ensure_shape(rows, shapes[2]), tf.boolean_mask(left, best < 0)

        def going(done: tf.Tensor, idle: tf.Tensor, rows: tf.Tensor, left: tf.Tensor) -> tf.Tensor:
            return (tf.size(left) > 0) & (done < rounds) & (idle <= HOPELESS)

        shapes = [tf.TensorShape(shape) for shape in ([], [], [None, self.vae.row.size], [None])]
        first = [tf.constant(0), tf.constant(0), start, tf.range(tf.shape(start)[0])]
        return tuple(tf.while_loop(going, lambda *state: list(attempt(*state)), first, shapes)[2:])


def _kept(log_weight: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    weight = tf.exp(log_weight - tf.reduce_max(log_weight))
    ceiling = tf.minimum(1.0, 20 * tf.reduce_mean(weight))
    return noise.uniform(tf.shape(weight), seed) * ceiling < weight
