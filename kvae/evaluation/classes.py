"""The probabilities of the classes: q(y|x), or p(y|x) by Bayes' rule."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from kvae.conditions import Label
from kvae.data.adapter import InputAdapter
from kvae.data.rows import Rows
from kvae.data.sources import Source
from kvae.evaluation.evaluator import Evaluator
from kvae.labels.semi_supervised import SemiSupervised
from kvae.scores.surprisal import DRAWS


class _UnderEachClass(Source):
    """Each row of `source` once for each label, in batches of `size`."""

    def __init__(self, source: Source, classes: int, size: int) -> None:
        self._source = source
        self._classes = classes
        self._size = size

    def _read(self, key: tuple[int, int] | None, skip: int) -> Iterator[Rows]:
        for rows in self._source.epoch(self._source.batches()):
            total = len(rows.x) * self._classes
            for start in range(0, total, self._size):
                row, y = np.divmod(np.arange(start, min(start + self._size, total)), self._classes)
                yield Rows(rows.x[row], y.astype("int32"))


def class_probabilities(run: Evaluator, x: Any, num_samples: int | None) -> np.ndarray:
    label = run.inference.decoder.condition
    if not isinstance(label, Label):
        raise ValueError("This model has no classes. Make it with condition='label'.")
    source = InputAdapter(run.inference.likelihood, None).source(x)
    log_shares = np.log(label.shares())
    if isinstance(run.model, SemiSupervised):
        if num_samples is None:
            return run.over_rows(SemiSupervised.predict_proba, source)
        log_shares = run.model.classifier.log_shares().numpy()
    each = _UnderEachClass(source, label.size, run.model.chunk_size)
    draws = DRAWS if num_samples is None else num_samples
    log_prob = run.given_labels.estimates(each, draws, 0, "predict_proba", shared=True).log_prob
    return special.softmax(log_prob.reshape(-1, label.size) + log_shares, 1).astype("float32")
