"""The VAE of a photograph's whole layout, which sees a missing or misplaced part.

A patch of bare board is ordinary wherever it lies, so the patches' VAE misses those. This one has a
few latents for all the cells together. It is linear, so that tens of photographs are enough, and
its best weights are known: the principal components (Tipping and Bishop 1999; Lucas et al. 2019).
"""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy import linalg
from sklearn.decomposition import PCA

from kvae.photos import patches

SIDE = 24  # in cells
FEATURES = 64
LATENTS = 16
COLOUR = 3.0  # the spread of a colour, beside that of a feature
MAX_WEIGHT = 4.0
MAX_VALUES = 2**25  # in the cells of the photographs that it learns


class Cells(NamedTuple):
    """One photograph or several, on a grid of `SIDE` x `SIDE` whatever their shapes."""

    features: tf.Tensor
    colours: tf.Tensor

    @classmethod
    def from_photo(cls, photo: tf.Tensor, grid: tf.Tensor) -> Self:
        colours = tf.image.resize(photo, (SIDE, SIDE), "area") + tf.zeros(3)
        return cls(tf.image.resize(grid, (SIDE, SIDE), "area"), colours)


class Misfit(NamedTuple):
    """How a layout fits one photograph.

    Attributes:
        costs: [h, w], for each patch.
        error, variance: The mean square of its cells from the layout, and from their own mean.
    """

    costs: tf.Tensor
    error: tf.Tensor
    variance: tf.Tensor


class Layout(NamedTuple):
    """A linear VAE of the cells' values: their leading features, and then their colours.

    Attributes:
        projection: [C + 3, values], from a cell's features and colours.
        mean: [SIDE, SIDE, values].
        decoder: [latents, SIDE, SIDE, values], orthonormal. Its transpose is the encoder.
        variances: [SIDE, SIDE], of the noise.
        weight: Of its costs, beside those of the patches.
    """

    projection: np.ndarray
    mean: np.ndarray
    decoder: np.ndarray
    variances: np.ndarray
    weight: np.ndarray

    @classmethod
    def fit(cls, cells: list[Cells], sample: np.ndarray) -> Self:
        """`sample` [patches, C] gives the leading features. The weight is left at one."""
        pca = PCA(min(FEATURES, *sample.shape), svd_solver="covariance_eigh").fit(sample)
        features = pca.components_.T / np.sqrt(pca.explained_variance_.mean())
        colours = np.eye(3) * COLOUR / max(np.std([each.colours for each in cells]), 1)
        projection = linalg.block_diag(features, colours).astype("float32")
        values = np.array([_values(each, projection) for each in cells])
        mean = values.mean(0)
        centred = (values - mean).reshape(len(values), -1)
        _, _, directions = np.linalg.svd(centred, full_matrices=False)
        decoder = directions[: min(LATENTS, len(values) // 4)]
        errors = (centred - centred @ decoder.T @ decoder).reshape(values.shape)
        variances = np.mean(errors**2, (0, 3))
        # A few photographs say little of one cell's noise, so it is pooled with that of all.
        variances = (variances + variances.mean()) / 2 + np.finfo("float32").eps
        return cls(
            projection, mean, decoder.reshape(-1, *mean.shape), variances, np.ones((), "float32")
        )

    def misfit(self, photo: tf.Tensor, grid: tf.Tensor) -> Misfit:
        values = _values(Cells.from_photo(photo, grid), self.projection)
        z = tf.tensordot(self.decoder, values - self.mean, 3)
        squares = tf.reduce_mean((values - self.mean - tf.tensordot(z, self.decoder, 1)) ** 2, -1)
        costs = tf.image.resize((squares / self.variances)[..., None], tf.shape(grid)[:2], "area")
        variance = tf.reduce_mean(tf.math.reduce_variance(values, (0, 1)))
        return Misfit(self.weight * costs[..., 0], tf.reduce_mean(squares), variance)

    def weighted(self, misfits: list[Misfit], patch_costs: list[tf.Tensor]) -> Self:
        """With the weight that held-out photographs bear out.

        If the layout explains two thirds of their cells' variance, its scores count as much as the
        patches' do. That share is high for a part in a fixture, and low for a texture.
        """
        error = np.median([each.error for each in misfits])
        explained = max(np.median([each.variance for each in misfits]) - error, 0)
        own = np.std([patches.score(each.costs) for each in misfits])
        other = np.std([patches.score(costs) for costs in patch_costs])
        weight = 0.0
        if error > 0 and own > 0:  # as they may not be for copies of one photograph
            weight = min((explained / error / 2) ** 2, MAX_WEIGHT) * other / own
        return self._replace(weight=np.array(weight, "float32"))


def _values(cells: Cells, projection: np.ndarray) -> tf.Tensor:
    return tf.concat([cells.features, cells.colours], -1) @ projection
