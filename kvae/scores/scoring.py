"""Any score, made to hold for overloads, long signals and unknown labels.

Python and the exports all score through these functions.
"""

import functools

import numpy as np
import tensorflow as tf

from kvae.base import places
from kvae.core.inference import Inference
from kvae.labels.supervised import Supervised
from kvae.likelihoods import overloads
from kvae.scores.base import Scorer
from kvae.scores.windows import Windows, windows_for


def anomaly_score(
    model: Supervised, x: tf.Tensor, y: tf.Tensor | None, *, scorer: Scorer
) -> tf.Tensor:
    """[B], always finite. A long signal has the score of its strangest window."""
    windows = _windows(model.inference)
    if windows is None:
        return _score(model, scorer, x, y)
    scores = _score(model, scorer, windows.cut(x), windows.repeat(y))
    return tf.reduce_max(tf.reshape(scores, [-1, windows.count]), 1)


def explain(model: Supervised, x: tf.Tensor, y: tf.Tensor | None, *, scorer: Scorer) -> tf.Tensor:
    """Where each row is strange: shaped like `x`, and always finite."""
    windows = _windows(model.inference)
    if windows is None:
        return _map(model, scorer, x, y)
    return windows.join(_map(model, scorer, windows.cut(x), windows.repeat(y)), x)


def passes(inference: Inference, scorer: Scorer) -> int:
    """The passes through the decoder that one row takes."""
    windows = _windows(inference)
    draws = scorer.score_for(inference.encoder).draws
    return draws if windows is None else draws * windows.count


def require_scorable(inference: Inference, x: np.ndarray) -> None:
    """Refuses values where training had none, which the model has no way to judge."""
    likelihood = inference.likelihood
    if not likelihood.unseen or _windows(inference) is not None:
        return
    unseen = np.array(likelihood.unseen)
    is_missing = np.isnan(x.reshape(len(x), likelihood.size)[:, unseen]).all(0)
    given = unseen[~is_missing]
    if len(given):
        first = tuple(map(int, np.unravel_index(given[0], likelihood.data_shape)))
        raise ValueError(
            f"{len(given)} of the features have values here and had none in training, so the model "
            f"cannot score them. The first is at position {first}. Call `fit` on rows that have "
            "them, or set them to NaN to score the rest."
        )


def _windows(inference: Inference) -> Windows | None:
    return windows_for(inference.likelihood) if inference.encoder.data_kind == "signal" else None


def _score(model: Supervised, scorer: Scorer, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
    inference = model.inference
    rest, costs = overloads.set_aside(inference.likelihood, x)
    score = functools.partial(scorer.anomaly_score, inference)
    if scorer.score_for(inference.encoder).is_surprisal:
        found = model.surprisal(score, rest, y)
    else:
        found = score(rest, model.likeliest(rest, y))
    if found.shape.rank != 1:
        raise ValueError(f"A score must give one number a row. Received: shape {found.shape}")
    cost = places.totals(places.to_features(costs, inference.likelihood.data_shape), 1)
    return overloads.bounded(tf.cast(found, tf.float32) + cost)


def _map(model: Supervised, scorer: Scorer, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
    rest, costs = overloads.set_aside(model.inference.likelihood, x)
    found = scorer.explain(model.inference, rest, model.likeliest(rest, y))
    return overloads.bounded(tf.where(costs > 0, costs, tf.cast(found, tf.float32)))
