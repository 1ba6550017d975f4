"""Giving a trained model more classes.

A twin of the model is built for the wider condition, and takes over its weights. Wherever a weight
has a row for each class, a new class starts as the mean of the old ones. If the data lacks some of
those, only the new rows learn, as in scArches (Lotfollahi et al. 2022). So nothing is forgotten.
"""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kvae.base.callers import user_level
from kvae.base.text import printable
from kvae.conditions import Condition, Label
from kvae.conditions.base import Widening
from kvae.core.inference import Footprint
from kvae.data.adapter import Feed
from kvae.labels.supervised import Supervised
from kvae.priors.fitted import FittedMixture


class Grown(NamedTuple):
    """A weight, and which of its values are new. None are in most."""

    weight: keras.Variable
    is_new: np.ndarray


def unbuilt(parts: Mapping[str, Any], wider: Widening) -> dict[str, Any]:
    """A model's arguments for the `wider` condition, with copies of its layers without weights."""
    copies = {name: _unbuilt(part) for name, part in parts.items() if name != "penalties"}
    declared = getattr(parts.get("decoder_body"), "inputs", None)
    if declared:
        inputs = keras.Input((declared[0].shape[-1] + len(wider.classes),))
        copies["decoder_body"] = keras.models.clone_model(parts["decoder_body"], inputs)
    return copies | {"condition": wider.condition}


def _unbuilt(part: Any) -> Any:
    return type(part).from_config(part.get_config()) if isinstance(part, keras.Layer) else part


@contextlib.contextmanager
def explaining_failure() -> Iterator[None]:
    """A body of the user's own may be written for one number of classes."""
    try:
        yield
    except (ValueError, TypeError, NotImplementedError) as error:
        raise ValueError(
            "The data has a new class, and this model's bodies cannot be widened for it. The model "
            f"is as it was. Make a new one with room for all classes. The cause: {error}"
        ) from error


def rows_with_features(condition: Condition, feed: Feed) -> np.ndarray:
    """[features]: in how many rows each is not zero. For a class, those are its own rows."""
    counts = np.zeros(condition.size, int)
    for rows in feed.survey():
        features = condition.features(condition.rows(rows.y, len(rows.x)))
        counts += np.count_nonzero(features, 0)
    return counts


def take_weights(twin: Supervised, model: Supervised, wider: Widening) -> list[Grown]:
    """Gives `twin` the weights of `model`, and checks that it then decodes as that does."""
    decoder = twin.inference.decoder
    # A head that sees the condition sees it straight after z. Elsewhere it comes last.
    starts = {id(head.weights[0]): decoder.latent_dim for head in getattr(decoder, "heads", ())}
    grown = []
    for weight, old in zip(_learned(twin), _learned(model), strict=True):
        values, is_new = _widened(old.numpy(), tuple(weight.shape), wider, starts.get(id(weight)))
        weight.assign(values)
        weight.trainable = old.trainable
        grown.append(Grown(weight, is_new))
    z = np.ones((1, model.inference.latent_dim), "float32")
    y = wider.condition.typical(1)
    before, after = (each.inference.decoder.means(z, y) for each in (model, twin))
    if not np.allclose(
        after, before, rtol=1e-2, atol=1e-3 * np.nanmax(abs(before)), equal_nan=True
    ):
        raise ValueError(
            "The decoder's body does not take its condition as the last of its inputs."
        )
    return grown


def _learned(model: Supervised) -> list[keras.Variable]:
    """Its variables, without those of a prior that was fitted after training."""
    bare = dataclasses.replace(model.inference, fitted_prior=None, footprint=Footprint())
    return dataclasses.replace(model, inference=bare).variables


def _widened(
    old: np.ndarray, shape: tuple[int, ...], wider: Widening, start: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """`old` in the new `shape`, and where it is new. `start` is the place of the first class."""
    if old.shape == shape:
        return old, np.zeros((), bool)
    (axis,) = np.flatnonzero(np.not_equal(old.shape, shape))
    rows = np.moveaxis(old, axis, 0)
    count = wider.mixing.shape[1]
    start = len(rows) - count if start is None else start
    before, own, after = np.split(rows, [start, start + count])
    values = np.concatenate([before, np.tensordot(wider.mixing, own, 1), after])
    is_new = np.zeros(values.shape, bool)
    is_new[start + np.flatnonzero(wider.is_new)] = True
    return np.moveaxis(values, 0, axis), np.moveaxis(is_new, 0, axis)


def widened_prior(prior: object, wider: Widening) -> FittedMixture | None:
    """A mixture over the codes, in which a new class lies where the others do."""
    if not isinstance(prior, FittedMixture):
        return None
    logits, slopes, loc, scale_tril, _ = prior.get_weights()
    slopes = np.vstack([wider.mixing @ slopes[:-1], slopes[-1:]])
    return FittedMixture.from_parameters(logits, slopes, loc, scale_tril)


def count_rows(wider: Widening, counts: np.ndarray) -> None:
    """Adds the `counts` of the new classes to those by which a label is drawn."""
    condition = wider.condition
    if isinstance(condition, Label):
        known = condition.counts + np.zeros(wider.mixing.shape[1], int)
        condition.counts = np.append(known, counts[wider.is_new])


def must_keep_old(wider: Widening, counts: np.ndarray) -> bool:
    """Whether the data, with these `counts` of rows, lacks an old class. It says what it does."""
    lacks_old = not counts[~wider.is_new].all()
    if lacks_old and wider.condition.infer:
        raise ValueError(
            f"The classes {wider.classes!r:.200} are new. This model infers labels, and would take "
            "every row for one of them. Give `fit` some rows of each old class too."
        )
    kept = " The data lacks some old classes, so only the new ones learn." * lacks_old
    message = printable(f"The model takes on the new classes {wider.classes!r:.200}.{kept}")
    warnings.warn(message, stacklevel=user_level())
    return lacks_old


@contextlib.contextmanager
def learning_only_new(grown: Sequence[Grown]) -> Iterator[None]:
    """Holds all that is not new, whatever the optimiser does."""
    before = [
        (each, each.weight.numpy(), each.weight.trainable, each.weight.constraint) for each in grown
    ]
    for (weight, is_new), values, is_trainable, _ in before:
        weight.trainable = is_trainable and bool(is_new.any())
        if weight.trainable:
            weight.constraint = functools.partial(tf.where, ~is_new, values)
    try:
        yield
    finally:
        for (weight, is_new), values, is_trainable, constraint in before:
            weight.assign(np.where(is_new, weight.numpy(), values))  # such as a running mean
            weight.trainable = is_trainable
            weight.constraint = constraint
