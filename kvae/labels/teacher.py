"""What q(y|x) learns from besides the bound: the labels, and guesses that are spread from them.

Left to the bound, it drifts towards whichever split of the data is the cheapest to model. So each
step also shows it some rows from a memory of the data, wherever in the data the labels lie.
"""

import dataclasses
import warnings
import zlib
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
import tensorflow as tf

from kvae.base import noise
from kvae.base.callers import user_level
from kvae.base.summary import shared_range
from kvae.conditions.label import UNKNOWN, Label
from kvae.data.adapter import Feed
from kvae.data.rows import Rows
from kvae.data.sources import ArraySource

MAX_ROWS, MAX_VALUES, MAX_GUESSES = 2**16, 2**26, 2**22  # in the memory
LABELLED_ROWS, OTHER_ROWS = 32, 224  # in each step


@dataclasses.dataclass(frozen=True, eq=False)
class Teacher:
    """Examples `x`, of which the first `labelled` have labels, and their classes' probabilities."""

    x: tf.Tensor
    targets: tf.Tensor
    labelled: int
    fingerprint: int

    def loss(self, log_q_classes: Callable[..., tf.Tensor], seed: tf.Tensor) -> tf.Tensor:
        """The mean cross-entropy of q(y|x) on a draw of the rows."""
        size = self.x.shape[0]
        ends = np.repeat([self.labelled or size, size], [LABELLED_ROWS, OTHER_ROWS])
        index = noise.bits([len(ends)], noise.fold(seed, -5)) % ends.astype("int32")
        log_q = log_q_classes(tf.gather(self.x, index), training=True)
        return -tf.reduce_mean(tf.reduce_sum(tf.gather(self.targets, index) * log_q, -1))


class Pupil(NamedTuple):
    """What a teacher needs of q(y|x). The two functions of x take `chunk_size` rows at most."""

    label: Label
    input_size: int
    chunk_size: int
    is_trained: bool
    inputs: Callable[[np.ndarray], tf.Tensor]  # what it sees of x
    predict_proba: Callable[[np.ndarray], tf.Tensor]
    start_from: Callable[[np.ndarray], None]  # takes the size of each class


def teacher_for(feed: Feed, pupil: Pupil, last: Teacher | None) -> Teacher:
    """It follows from the set of rows alone, so every worker, and a resumed run, finds the same."""
    from kvae.labels.neighbours import guesses  # scikit-learn takes a second to load

    label = pupil.label
    trained = pupil.is_trained
    most = min(MAX_ROWS, MAX_VALUES // pupil.input_size, MAX_GUESSES // label.size)
    whole = Feed(feed.source.whole, feed.steps)
    memory, totals = _remembered(whole, label, most)
    if not len(memory.x):
        raise ValueError("Nothing to learn from: every row has a weight of zero.")
    fingerprint = zlib.crc32(memory.x.data, zlib.crc32(memory.y))
    if last is not None and last.fingerprint == fingerprint:
        return last
    chunks = [rows.x for rows in ArraySource(memory, pupil.chunk_size).batches()]
    known = memory.y != UNKNOWN
    absent = np.setdiff1d(np.arange(label.size), memory.y)
    if len(absent) and not trained and (known.any() or feed.source.endless):
        where = " at the start of this endless dataset" * feed.source.endless
        outcome = "may not learn that class" if known.any() else "looks for clusters"
        name = label.classes[absent[0]].item()
        warnings.warn(
            f"No row{where} has the label {name!r}, so the model {outcome}.",
            stacklevel=user_level(),
        )
    if known.all():
        targets = np.zeros((len(known), label.size), "float32")
    elif trained and len(absent):  # these labels cannot name every class, and the model can
        targets = np.concatenate([pupil.predict_proba(x) for x in chunks])
    else:
        inputs = np.concatenate([pupil.inputs(x) for x in chunks])
        targets = guesses(_comparable(inputs, memory.x), memory.y, label.size).astype("float32")
    targets[known] = memory.y[known, None] == np.arange(label.size)
    if not trained:
        weight = cast(np.ndarray, memory.weight)[~known]
        guessed = totals[0] * weight @ targets[~known] / (weight.sum() or 1)
        pupil.start_from(totals[1:] + guessed)
    return Teacher(tf.constant(memory.x), tf.constant(targets), int(known.sum()), fingerprint)


def _comparable(inputs: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The standardised `inputs` or, if the features of `x` share one range, those in one unit.

    Standardising each pixel on its own would make the border count as much as the middle.
    """
    x = x.reshape(len(x), -1)
    low, high = (extreme.reduce(x).astype(float) for extreme in (np.fmin, np.fmax))
    if inputs.shape != x.shape or not (overall := shared_range(low, high)):
        return inputs
    scale = np.nan_to_num(high - low) / overall / np.maximum(np.ptp(inputs, axis=0), 1e-6)
    return inputs * scale.astype("float32")


def _remembered(feed: Feed, label: Label, most: int) -> tuple[Rows, np.ndarray]:
    """Up to `most` distinct rows without a label, after a quarter as many with one.

    Those with the lowest hashes are kept, which is a fair sample in any order of the data, but no
    class is left out. A row's weight sums its copies'. With them comes the data's total weight
    under each label, unknown first.
    """
    labelled = max(most // 4 + 1, label.size)

    def pruned(parts: list[tuple[np.ndarray, Rows]]) -> tuple[np.ndarray, Rows]:
        rows = Rows.join(rows for _, rows in parts)
        every = np.concatenate([h for h, _ in parts])
        hashes, index, copies = np.unique(every, return_index=True, return_inverse=True)
        y = rows.y[index]
        known = np.flatnonzero(y != UNKNOWN)
        others = np.flatnonzero(y == UNKNOWN)
        firsts = known[np.unique(y[known], return_index=True)[1]]
        known = np.sort(np.r_[firsts, np.setdiff1d(known, firsts)][:labelled])
        # With more classes than rows, there is nothing to guess from.
        kept = np.r_[known, others[: 0 if len(firsts) > most else most + 1]]
        weight = np.bincount(copies, rows.weight)[kept]
        return hashes[kept], rows.take(index[kept])._replace(weight=weight)

    parts = []
    added = 0
    totals = np.zeros(label.size + 1)
    for rows in feed.survey():
        weight = np.ones(len(rows.x)) if rows.weight is None else rows.weight
        rows = Rows(np.ascontiguousarray(rows.x), label.rows(rows.y, len(rows.x)), weight)
        rows = rows.take(weight > 0)
        totals += np.bincount(rows.y + 1, rows.weight, len(totals))
        hashes = [zlib.crc32(x, int(y) + 1) for x, y in zip(rows.x, rows.y, strict=True)]
        parts.append((np.array(hashes, "int64"), rows))
        added = added + len(hashes)
        if added > most + labelled:
            parts = [pruned(parts)]
            added = 0
    return pruned(parts)[1], totals
