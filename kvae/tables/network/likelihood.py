"""The likelihood of an encoded row: a mixture over a number's levels, a softmax over classes."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.parts import register
from kvae.base.special import logistic_mass, softplus
from kvae.columns import Schema
from kvae.columns.levels import Levels
from kvae.likelihoods.base import Likelihood, Params
from kvae.likelihoods.codes import Codes

COMPONENTS = 4
MIN_SCALE, MIN_WIDTH = 0.002, 1e-6  # scores have a deviation of about 1
NEVER = -1e4  # as a log-probability
OUTSIDE_COST = 4.0  # nats, for each deviation outside the training range
UNSEEN_COST = 30.0  # nats, for a category that training never showed
# Categories are padded to one of a few sizes, since each size takes operations of its own.
PADDED = (2, 8, 32, 128, 512, 2048, 8192)


class Group(NamedTuple):
    """Features that are alike, with their slices of the networks' inputs and the head's outputs."""

    is_number: bool
    features: slice
    inputs: slice
    outputs: slice
    input_size: int  # of one feature
    output_size: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.features.stop - self.features.start

    def only(self, feature: int) -> "Group":
        def span(whole: slice, size: int) -> slice:
            start = whole.start + (feature - self.features.start) * size
            return slice(start, start + size)

        inputs = span(self.inputs, self.input_size)
        outputs = span(self.outputs, self.output_size)
        return self._replace(features=span(self.features, 1), inputs=inputs, outputs=outputs)

    def split(self, flat: tf.Tensor) -> tf.Tensor:
        """The group's part of the head's outputs, as [..., count, output_size]."""
        leading = tf.unstack(tf.shape(flat))[:-1]
        return tf.reshape(flat[..., self.outputs], [*leading, self.count, self.output_size])


@register
class Row(Likelihood):
    """Numbers and then categories. A number's level is the cell that a drawn score falls in.

    Args:
        levels, classes: How many each number, and each category, has.
        ramps: The pieces in which the networks see a number, beside its score.
        atoms: The levels of each number that are components of its mixture by themselves. So a
            code, a common fraction or a rare value need not be like its neighbours.
    """

    def __init__(
        self,
        levels: Sequence[int],
        classes: Sequence[int],
        ramps: int,
        atoms: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.levels = tuple(levels)
        self.classes = tuple(classes)
        self.ramps = ramps
        self.atoms = atoms
        self.counts = np.array([*levels, *classes], "float32")
        padded = itertools.groupby(next(p for p in PADDED if p >= n) for n in classes)
        kinds = [(True, len(levels), 2 + ramps, 3 * COMPONENTS + atoms)] * bool(levels)
        kinds += [(False, len(list(run)), size, size) for size, run in padded]
        groups = []
        start = np.zeros(3, int)
        for is_number, count, input_size, output_size in kinds:
            stop = start + count * np.array([1, input_size, output_size])
            features, inputs, outputs = map(slice, start.tolist(), stop.tolist())
            groups.append(Group(is_number, features, inputs, outputs, input_size, output_size))
            start = stop
        self._groups = lambda: groups  # which Keras would otherwise wrap

    @property
    def groups(self) -> list[Group]:
        return self._groups()

    def group_of(self, feature: int) -> Group:
        return next(group for group in self.groups if feature < group.features.stop).only(feature)

    def build(self, input_shape: Any, data_dtype: str = "float32") -> None:
        super().build(input_shape, data_dtype)
        self.stride = max(self.levels, default=0) + 1
        self.edges = self._statistic("edges", max(len(self.levels) * self.stride, 1), 0)
        self.offset = self._statistic("offset", self.groups[-1].outputs.stop, 0)
        if self.atoms:
            self.atom_levels = self._statistic("atom_levels", len(self.levels) * self.atoms, -1)

    def load_own_variables(self, store: Mapping[str, np.ndarray]) -> None:
        """In format 2, a variable that only training used comes before the last."""
        arrays = [store[str(number)] for number in range(len(store.keys()))]
        del arrays[len(self.variables) - 1 : -1]
        super().load_own_variables({str(number): array for number, array in enumerate(arrays)})

    def learn(self, schema: Schema) -> None:
        """Sets the cells' edges, and starts each column at its own distribution."""
        edges = [column.levels.even_edges() for column in schema.numbers]
        if edges:
            padded = [np.pad(each, (0, self.stride - len(each)), "edge") for each in edges]
            self.edges.assign(np.concatenate(padded))
        start = np.repeat([0.0, 0, -1], COMPONENTS)
        start[COMPONENTS : 2 * COMPONENTS] = np.linspace(-0.8, 0.8, COMPONENTS)
        atoms = [_atoms(column.levels, self.atoms) for column in schema.numbers]
        offsets = [np.append(start, logits) for _, logits in atoms]
        if self.atoms:
            self.atom_levels.assign(np.concatenate([levels for levels, _ in atoms]))
        for index, column in enumerate(schema.categories, len(edges)):
            spare = self.group_of(index).output_size - len(column.counts)
            shares = np.log(np.divide(column.counts, sum(column.counts)))
            offsets.append(np.pad(shares, (0, spare), constant_values=NEVER))
        self.offset.assign(np.concatenate(offsets))

    def heads(self) -> dict[str, int]:
        return {"cells": self.groups[-1].outputs.stop}

    def features(self, params: Params) -> tfd.Distribution:
        return Codes(self, params)

    def inputs(self, x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        x = x if mask is None else tf.where(mask, x, np.nan)
        each = [self.group_inputs(group, x[:, group.features]) for group in self.groups]
        return tf.concat([tf.reshape(e, [-1, e.shape[1] * e.shape[2]]) for e in each], -1)

    def group_inputs(self, group: Group, x: tf.Tensor) -> tf.Tensor:
        """The networks' inputs for the group's codes [B, count]. A gap gives zeros."""
        known = ~tf.math.is_nan(x)
        x = tf.where(known, x, 0.0)
        if not group.is_number:
            known &= x < self.counts[group.features]
            return tf.one_hot(tf.where(known, tf.cast(x, tf.int32), -1), group.input_size)
        low, width, _ = self.cell(group, x)
        score = (low + width / 2)[..., None]
        knots = np.linspace(-2, 2, self.ramps, dtype="float32")
        ramps = tf.clip_by_value((score - knots) * self.ramps / 4, -0.5, 0.5)
        each = tf.concat([tf.ones_like(score), score, ramps], -1)
        return tf.where(known[..., None], each, 0.0)

    def cell(self, group: Group, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The lower edge, the width and the level of each number's cell."""
        level = tf.clip_by_value(tf.round(x), 0, self.counts[group.features] - 1)
        starts = self.stride * np.arange(len(self.levels), dtype="int32")[group.features]
        index = tf.cast(level, tf.int32) + starts
        low = tf.gather(self.edges.value, index)
        high = tf.gather(self.edges.value, index + 1)
        return low, tf.maximum(high - low, MIN_WIDTH), level

    def log_prob(self, params: Params, x: tf.Tensor) -> tf.Tensor:
        each = [self.log_mass(g, g.split(params["cells"]), x[..., g.features]) for g in self.groups]
        return tf.concat(each, -1)

    def log_mass(self, group: Group, outputs: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        """The log-probability of codes [..., count], given `outputs` [..., count, output_size]."""
        outputs = self._with_offset(group, outputs)
        count = self.counts[group.features]
        if not group.is_number:
            chosen = tf.one_hot(tf.cast(x, tf.int32), group.output_size)
            log_share = tf.reduce_sum(tf.nn.log_softmax(outputs) * chosen, -1)
            return tf.where(x < count, log_share, -UNSEEN_COST)
        low, width, level = (part[..., None] for part in self.cell(group, x))
        logits, loc, scale = _mixture(outputs)
        ends = level <= 0, level >= count[:, None] - 1  # which take the tails
        masses = logistic_mass((low - loc) / scale, width / scale, *ends)
        if self.atoms:
            masses = tf.concat([masses, self._atom_masses(group, level) + 0 * loc[..., :1]], -1)
        outside = tf.nn.relu(-x) + tf.nn.relu(x - (count - 1))
        return tf.reduce_logsumexp(logits + masses, -1) - OUTSIDE_COST * outside

    def _atom_masses(self, group: Group, level: tf.Tensor) -> tf.Tensor:
        return tf.where(level == self._atoms_of(group), 0.0, NEVER)

    def _atoms_of(self, group: Group) -> tf.Tensor:
        """[count, atoms], their levels."""
        return tf.reshape(self.atom_levels, [-1, self.atoms])[group.features]

    def log_shares(self, feature: int, outputs: tf.Tensor) -> tf.Tensor:
        """The log-probability of each level or class of one feature, from its `outputs`."""
        group = self.group_of(feature)
        count = int(self.counts[feature])
        outputs = self._with_offset(group, outputs)
        if not group.is_number:
            return tf.nn.log_softmax(outputs[:, :count])
        # As `log_mass`, in a form that takes one exponential for each edge.
        logits, loc, scale = (part[..., None] for part in _mixture(outputs))
        edges = tf.concat([[-1e9], self.edges[feature * self.stride + 1 :][: count - 1], [1e9]], 0)
        odds = tf.exp(tf.clip_by_value((loc - edges) / scale, -40, 40))
        below = 1 / (1 + odds)
        masses = (odds[..., :-1] - odds[..., 1:]) * below[..., :-1] * below[..., 1:]
        weights = tf.exp(logits[..., 0])
        shares = (weights[:, None, :COMPONENTS] @ masses)[:, 0]
        if self.atoms:
            levels = tf.cast(self._atoms_of(group)[0], tf.int32)
            shares += weights[:, COMPONENTS:] @ tf.one_hot(levels, count)
        return tf.math.log(tf.maximum(shares, 1e-30))

    def draw(self, feature: int, outputs: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """One level or class of one feature, in int32, from its `outputs` [B, output_size]."""
        group = self.group_of(feature)
        if not group.is_number:
            return noise.categorical(self.log_shares(feature, outputs), 1, seed)[:, 0]
        logits, loc, scale = _mixture(self._with_offset(group, outputs))
        chosen = noise.categorical(logits, 1, noise.fold(seed, 1))[:, 0]
        component = tf.minimum(chosen, COMPONENTS - 1)
        loc, scale = (tf.gather(part, component, batch_dims=1) for part in (loc, scale))
        ends = self.edges[feature * self.stride + 1 :][: self.levels[feature]]
        above = tf.searchsorted(ends, loc + scale * noise.logistic(tf.shape(loc), seed))
        level = tf.minimum(above, self.levels[feature] - 1)
        if not self.atoms:
            return level
        atom = tf.gather(self._atoms_of(group)[0], tf.maximum(chosen - COMPONENTS, 0))
        return tf.where(chosen < COMPONENTS, level, tf.cast(atom, tf.int32))

    def sample(self, params: Params, seed: tf.Tensor) -> tf.Tensor:
        return self._each(params, lambda d, outputs: self.draw(d, outputs, noise.fold(seed, d)))

    def mean(self, params: Params) -> tf.Tensor:
        """A number's median level, and the likeliest class."""

        def middle(feature: int, outputs: tf.Tensor) -> tf.Tensor:
            shares = tf.exp(self.log_shares(feature, outputs))
            is_number = feature < len(self.levels)
            return tf.argmax(tf.cumsum(shares, -1) >= 0.5 if is_number else shares, -1)

        return self._each(params, middle)

    def _each(self, params: Params, function: Callable[[int, tf.Tensor], tf.Tensor]) -> tf.Tensor:
        flat = tf.reshape(params["cells"], [-1, self.heads()["cells"]])
        each = [function(d, flat[:, self.group_of(d).outputs]) for d in range(self.size)]
        leading = tf.unstack(tf.shape(params["cells"]))[:-1]
        return tf.reshape(tf.cast(tf.stack(each, -1), tf.float32), [*leading, self.size])

    def _with_offset(self, group: Group, outputs: tf.Tensor) -> tf.Tensor:
        return outputs + tf.reshape(self.offset[group.outputs], [group.count, group.output_size])

    def get_config(self) -> dict[str, Any]:
        sizes = {"levels": list(self.levels), "classes": list(self.classes), "ramps": self.ramps}
        return {**super().get_config(), **sizes, "atoms": self.atoms}


def _atoms(levels: Levels, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The commonest levels of one exact value, then the most isolated, and their first logits."""
    shares = np.divide(levels.counts, sum(levels.counts))
    room = np.gradient(levels.standardised()) if len(shares) > 1 else shares
    chosen = np.lexsort([-room, -shares * levels.exact])[:count]
    # A few set values start as a category's classes do. Elsewhere the smooth part leads.
    logits = np.log(shares[chosen] * COMPONENTS) + (2 if levels.is_set else -2)
    spare = 0, count - len(chosen)
    return np.pad(chosen, spare, constant_values=-1), np.pad(logits, spare, constant_values=NEVER)


def _mixture(outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The log-weights of the logistics and then of the atoms, and the logistics' means and scales.

    The means also share a shift.
    """
    sizes = [COMPONENTS] * 3
    logits, loc, scale, atoms = tf.split(outputs, [*sizes, outputs.shape[-1] - sum(sizes)], -1)
    loc += tf.reduce_mean(loc, -1, keepdims=True)
    return tf.nn.log_softmax(tf.concat([logits, atoms], -1)), loc, softplus(scale) + MIN_SCALE
