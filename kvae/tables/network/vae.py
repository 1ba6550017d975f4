"""The VAE of a table, in which each cell depends on z and on the cells that are known.

The encoder reads any subset of a row's cells. The decoder's output for z, plus a term straight
from the encoder's body, gives each other cell's distribution. So one pass predicts all missing
cells, and a row is drawn a cell at a time in any order.
"""

from typing import Any, cast

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base import noise
from kvae.base.batch import Batch
from kvae.base.parts import register
from kvae.model import VAE
from kvae.networks.mlp import Dropout
from kvae.objectives.base import Terms
from kvae.tables.network.likelihood import Group, Row
from kvae.tables.network.rarity import Emphasis

IN_ORDER, FEW_HIDDEN = 0.6, 0.2  # shares of the training rows; in the rest any subset is hidden
ELBO_WEIGHT, BETA = 0.5, 0.4  # with the whole KL, z keeps too little to be a good embedding
CATEGORY_WEIGHT = 5.0  # since the noise in numbers' gradients would drown theirs


@register
class Trunk(keras.Model):
    """A sum of embeddings, from which one cell's can be taken out again; then residual blocks."""

    def __init__(self, width: int, depth: int, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.width = width
        self.depth = depth
        self.dropout = dropout
        self.drop = Dropout(dropout, dtype="float32", seed=0)

    def build(self, input_shape: Any) -> None:
        width = self.width
        depth = self.depth
        shape = (input_shape[-1], width)
        square = (width, width)
        self.embedding = self.add_weight(shape, "glorot_uniform", name="embedding")
        initializer = keras.initializers.RandomNormal(0, width**-0.5)
        self.inner = [self.add_weight(square, initializer, name="inner") for _ in range(depth)]
        self.outer = [self.add_weight(square, "zeros", name="outer") for _ in range(depth)]
        self.biases = self.add_weight((depth, width), "zeros", name="biases")

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.blocks(x @ self.embedding.value, training)

    def blocks(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        for inner, outer, bias in zip(self.inner, self.outer, tf.unstack(self.biases), strict=True):
            size = tf.math.rsqrt(tf.reduce_mean(tf.square(hidden), -1, keepdims=True) + 0.1)
            change = size * (hidden @ inner.value) + bias
            change *= tf.sigmoid(change)
            if training and self.dropout:
                change = self.drop(change, training=True)
            hidden += change @ outer.value
        return hidden

    def get_config(self) -> dict[str, Any]:
        sizes = {"width": self.width, "depth": self.depth, "dropout": self.dropout}
        return {**super().get_config(), **sizes}


@register
class TableVAE(VAE):
    """A `VAE` with a `Row` likelihood and `Trunk` bodies.

    Args:
        order: The features, in the order in which `sample` draws them.
        gaps: The features that say whether a cell is empty.
    """

    def __init__(self, *args: Any, order: list[int], gaps: list[int], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.order = np.array(order, int)
        self.gaps = np.array(gaps, int)
        self.emphasis: Emphasis | None = None  # for training alone

    @property
    def row(self) -> Row:
        return cast(Row, self.likelihood)

    @property
    def trunk(self) -> Trunk:
        return cast(Trunk, self.encoder.body)

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        shape = self.trunk.width, self.row.heads()["cells"]
        self.direct = self.add_weight(shape, "zeros", name="direct")

    def _terms(self, batch: Batch, seed: tf.Tensor, step: tf.Tensor | None) -> Terms:
        return self.terms(batch.given, seed, training=step is not None)

    def terms(self, x: tf.Tensor, seed: tf.Tensor, training: bool) -> Terms:
        """The loss is the cost of the hidden cells given the shown ones, less those ones' ELBO."""
        shown, weights = self._hide(~tf.math.is_nan(x), seed)
        x = tf.where(tf.math.is_nan(x), 0.0, x)
        hidden = self.trunk(self.row.inputs(x, shown), training=training)
        q = self.encoder.gaussian_from(hidden)
        z = tf.concat([q.loc[None], noise.draw(q, 1, noise.fold(seed, 3))[0]], 0)
        at_mean, at_draw = tf.unstack(self.decoder.params(z, None, training)["cells"], 2)
        # A shown cell is scored from z alone, since the direct term has seen it.
        sizes = np.concatenate([[group.output_size] * group.count for group in self.row.groups])
        wide = tf.gather(shown, np.repeat(np.arange(self.row.size), sizes), axis=1)
        outputs = tf.where(wide, at_draw, at_mean + hidden @ self.direct.value)
        each = self.row.log_prob({"cells": outputs}, x)
        is_gap = np.isin(np.arange(self.row.size), self.gaps)
        reconstruction = tf.reduce_sum(tf.where(shown & ~is_gap, each, 0.0), -1)
        kl = tfd.kl_divergence(q, self.prior_distribution())
        weights *= self._importance()
        if training and self.emphasis is not None:
            weights *= self.emphasis.of_rows(x, shown)
        cost = -tf.reduce_sum(weights * each, -1)
        elbo = reconstruction - kl
        elbo_weight = ELBO_WEIGHT / self.row.size**0.5
        loss = cost - elbo_weight * (reconstruction - BETA * kl)
        parts = {"cost": cost, "elbo": elbo, "reconstruction": reconstruction, "kl": kl}
        return {"loss": loss, **parts}

    def _importance(self) -> np.ndarray:
        weights = np.repeat([1, CATEGORY_WEIGHT], [len(self.row.levels), len(self.row.classes)])
        weights[self.gaps] /= len(self.gaps)  # since most gaps fall at random
        return weights.astype("float32")

    def _hide(self, present: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Which cells are shown, and the weight of each in the loss. Rows are hidden as in use."""
        size = self.row.size
        rank = np.argsort(self.order).astype("float32")
        draws = noise.uniform([tf.shape(present)[0], size + 3], seed)
        kind, rate, with_gaps = (draws[:, i : i + 1] for i in range(3))
        in_order = kind < IN_ORDER
        cut = tf.floor(rate * size)
        few = tf.equal(rank, cut) | (draws[:, 3:] < 0.1)
        at_random = tf.where(kind > 1 - FEW_HIDDEN, few, draws[:, 3:] < rate)
        hidden = tf.where(in_order, rank >= cut, at_random)
        if len(self.gaps):  # only sampling asks whether a cell is empty, and must do so first
            present &= in_order | (with_gaps < 0.25) | ~np.isin(np.arange(size), self.gaps)
        asked = tf.cast(hidden & present, tf.float32)
        share = tf.math.rsqrt(tf.maximum(tf.reduce_sum(asked, -1, keepdims=True), 1))
        return present & ~hidden, asked * tf.where(in_order & tf.equal(rank, cut), 2.0, share)

    # Using it. `total` is the sum [B, width] of the known cells' embeddings.

    def embed(self, x: tf.Tensor) -> tf.Tensor:
        """The `total` of codes [B, D], in which NaN is unknown."""
        return self.row.inputs(x, None) @ self.trunk.embedding.value

    def embeddings(self, group: Group, x: tf.Tensor) -> tf.Tensor:
        """What each of the group's codes [B, count] adds to it, as [count, B, width]."""
        kernel = tf.reshape(self.trunk.embedding[group.inputs], [group.count, group.input_size, -1])
        return tf.transpose(self.row.group_inputs(group, x), [1, 0, 2]) @ kernel

    def predict_cells(self, group: Group, totals: tf.Tensor) -> tf.Tensor:
        """The head's outputs [B, count, output_size], from each one's total [count, B, width]."""
        hidden = self.trunk.blocks(tf.reshape(totals, [-1, self.trunk.width]))
        loc = self.encoder.heads[0]
        (head,) = self.decoder.heads
        body = cast(Trunk, self.decoder.body).call(hidden @ loc.kernel.value + loc.bias)

        def through(values: tf.Tensor, kernel: Any) -> tf.Tensor:
            weights = tf.reshape(kernel[:, group.outputs], [-1, group.count, group.output_size])
            values = tf.reshape(values, [group.count, tf.shape(totals)[1], kernel.shape[0]])
            return values @ tf.transpose(weights, [1, 0, 2])

        outputs = tf.transpose(through(hidden, self.direct) + through(body, head.kernel), [1, 0, 2])
        return outputs + tf.reshape(head.bias[group.outputs], [group.count, group.output_size])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "order": self.order.tolist(), "gaps": self.gaps.tolist()}
