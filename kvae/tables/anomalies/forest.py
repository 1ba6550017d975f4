"""An isolation forest (Liu et al. 2008) as plain arrays, which hold no row and need no pickle."""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from sklearn.ensemble import IsolationForest

from kvae.tables.network.levels import or_zero

DEPTH = 8  # of scikit-learn's trees, which each see 256 rows


class Forest(NamedTuple):
    """The nodes of all trees in one list. A leaf is its own child.

    Attributes:
        children: [nodes, 2].
        lengths: The cuts that isolate a row which ends in that node, on average.
    """

    roots: np.ndarray
    features: np.ndarray
    cuts: np.ndarray
    children: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        """For standardised numbers [rows, D]. A gap counts as the mean."""
        trees = [e.tree_ for e in IsolationForest(random_state=0).fit(np.nan_to_num(x)).estimators_]
        roots, parts = np.cumsum([0, *(tree.node_count for tree in trees[:-1])]), []
        for root, tree in zip(roots, trees, strict=True):
            children = np.column_stack([tree.children_left, tree.children_right])
            children = np.where(children < 0, np.arange(len(children))[:, None], children)
            left = tree.n_node_samples
            more = 2 * np.cumsum(1 / np.arange(1, 257))[left - 1] - 2
            lengths = tree.compute_node_depths() - 1 + more
            parts.append((np.maximum(tree.feature, 0), tree.threshold, root + children, lengths))
        return cls(roots, *map(np.concatenate, zip(*parts, strict=True)))

    def isolation(self, x: tf.Tensor) -> tf.Tensor:
        """Minus the mean number of cuts that isolate each row."""
        x = or_zero(x)
        nodes = tf.tile(self.roots[None], [tf.shape(x)[0], 1])
        for _ in range(DEPTH):
            values = tf.gather(x, tf.gather(self.features, nodes), batch_dims=1)
            side = tf.cast(values > tf.gather(self.cuts, nodes), nodes.dtype)
            nodes = tf.gather(self.children.ravel(), 2 * nodes + side)
        return -tf.reduce_mean(tf.gather(self.lengths, nodes), 1)
