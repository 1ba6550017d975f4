"""Training under `tf.distribute`. With no strategy, everything here leaves things as they are.

Each worker reads its share of every global batch, and splits that between its own replicas.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from kvae.base.batch import map_arrays
from kvae.data.adapter import Feed
from kvae.data.rows import Rows
from kvae.data.sources import DatasetSource, Source
from kvae.training.blocks import Block, Logs

Strategy: TypeAlias = tf.distribute.Strategy


def is_chief(strategy: Strategy) -> bool:
    return strategy.num_replicas_in_sync == 1 or strategy.extended.should_checkpoint


def _local_replicas(strategy: Strategy) -> int:
    return len(strategy.extended.worker_devices) if strategy.num_replicas_in_sync > 1 else 1


def num_workers(strategy: Strategy) -> int:
    return strategy.num_replicas_in_sync // _local_replicas(strategy)


def _replica_ids(strategy: Strategy) -> tf.distribute.DistributedValues:
    return strategy.experimental_distribute_values_from_function(
        lambda context: context.replica_id_in_sync_group
    )


def worker_id(strategy: Strategy) -> int:
    if num_workers(strategy) == 1:
        return 0
    first = strategy.experimental_local_results(_replica_ids(strategy))[0]
    return int(first) // _local_replicas(strategy)


def gather(strategy: Strategy, rows: np.ndarray) -> np.ndarray:
    """Every worker's `rows`, one after another. All workers must call this together."""
    if num_workers(strategy) == 1:
        return rows
    local = _local_replicas(strategy)
    # Each replica adds a blank row, since an empty tensor cannot be gathered.
    marked = np.column_stack([np.ones(len(rows)), rows])
    blank = np.zeros((1, marked.shape[1]))
    marked = np.vstack([blank, marked])
    parts = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(blank if context.replica_id_in_sync_group % local else marked)
    )
    everything = strategy.gather(parts, axis=0).numpy()
    return everything[everything[:, 0] == 1, 1:]


class WorkerShare(Source):
    """This worker's rows of each global batch. There may be none: all workers step together."""

    def __init__(self, strategy: Strategy, whole: Source) -> None:
        self.strategy = strategy
        self._whole = whole
        self._dataset = None
        self.endless = whole.endless
        self.restarts = whole.restarts
        if isinstance(whole, DatasetSource):  # TensorFlow shards it, by file where it can
            self._dataset = strategy.experimental_distribute_dataset(whole.dataset)
            self.check = whole.check

    @property
    def whole(self) -> Source:
        return self._whole

    @property
    def num_batches(self) -> int | None:
        return self.whole.num_batches if self._dataset is None else None

    def epoch(self, batches: Iterator[Rows], steps: int | None = None) -> Iterator[Rows]:
        return self.whole.epoch(batches, steps)

    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterator[Rows]:
        if self._dataset is not None:
            for batch in self._dataset:
                yield Rows.join(map(Rows.unpack, self.strategy.experimental_local_results(batch)))
        else:
            share = slice(worker_id(self.strategy), None, num_workers(self.strategy))
            yield from (rows.take(share) for rows in self.whole.batches(key, skip))

    def _worth_a_step(self, rows: Rows) -> bool:
        return True


def share(strategy: Strategy, feed: Feed) -> Feed:
    alone = num_workers(strategy) == 1
    return feed if alone else Feed(WorkerShare(strategy, feed.source), feed.steps)


def scope(strategy: Strategy) -> contextlib.AbstractContextManager[object]:
    """The scope that a model was made under, so that `fit` works outside it."""
    inside = strategy is tf.distribute.get_strategy()
    return contextlib.nullcontext() if inside else strategy.scope()


class ReplicaRunner:
    """Runs `step` on all replicas, one batch at a time, and returns logs over all of them."""

    def __init__(self, model: keras.Model, step: Callable[[Any], Logs]) -> None:
        self._strategy = strategy = model.distribute_strategy
        moving = [weight for weight in model.non_trainable_weights if "moving_" in weight.name]

        def step_together(data: Any) -> Logs:
            """Averages BatchNormalization's moments by rows. Without rows, a replica's are NaN."""
            before = [tf.identity(variable.value) for variable in moving]
            logs = step(data)
            rows = _row_count(data)
            all_rows = total(rows) if moving else rows
            for variable, value in zip(moving, before, strict=True):
                change = tf.math.multiply_no_nan(variable.value - value, rows)
                variable.assign(value + total(change) / all_rows)
            return logs

        def run(data: Any) -> Logs:
            logs = strategy.experimental_local_results(strategy.run(step_together, (data,)))[0]
            return {**logs, **model.get_metrics_result()}

        traced = tf.function(run, autograph=False, reduce_retracing=True)
        self._run = run if model.run_eagerly else traced

    def blocks(self, batches: Iterator[Rows], max_steps: int) -> Iterator[Block]:
        return (Block(rows, 1) for rows in batches)

    def __call__(self, block: Block, job_steps: float) -> Logs:
        local = _local_replicas(self._strategy)

        def part(context: tf.distribute.experimental.ValueContext) -> Any:
            share = slice(context.replica_id_in_sync_group % local, None, local)
            return map_arrays(tf.constant, block.rows.take(share).pack())

        with self._strategy.scope():
            return self._run(self._strategy.experimental_distribute_values_from_function(part))


# Inside a step


def replica_id() -> Any:
    return tf.distribute.get_replica_context().replica_id_in_sync_group


def total(value: Any) -> Any:
    """The sum of `value` over the replicas."""
    if not tf.distribute.has_strategy():
        return value
    return tf.distribute.get_replica_context().all_reduce("sum", value)


def _row_count(data: Any) -> tf.Tensor:
    return tf.cast(tf.shape(keras.utils.unpack_x_y_sample_weight(data)[0])[0], tf.float32)


def zero_without_rows(gradients: Sequence[tf.Tensor | None], data: Any) -> list[tf.Tensor | None]:
    """Zeros on a replica that has no rows, where BatchNormalization's gradients are NaN."""
    if not tf.distribute.has_strategy():
        return list(gradients)
    has_rows = _row_count(data) > 0
    return [None if g is None else tf.where(has_rows, g, tf.zeros_like(g)) for g in gradients]


def whole_for_clipping(
    optimizer: keras.Optimizer, gradients: Sequence[tf.Tensor | None]
) -> list[tf.Tensor | None]:
    """Gives the first replica the summed gradients, and the others zeros, if they get clipped.

    Keras clips each replica's part before it sums them, which is not what one device does.
    """
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    clips = inner.clipnorm or inner.global_clipnorm or inner.clipvalue
    if not (clips and tf.distribute.has_strategy()):
        return list(gradients)
    sums = iter(total([tf.convert_to_tensor(g) for g in gradients if g is not None]))
    first = tf.equal(replica_id(), 0)
    return [None if g is None else next(sums) * tf.cast(first, g.dtype) for g in gradients]
