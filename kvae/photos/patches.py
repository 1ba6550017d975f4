"""The VAE of patch features: its training, each patch's cost, and the score and map from those."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf
from sklearn.covariance import LedoitWolf

from kvae.conditions import Vector
from kvae.core.inference import Inference
from kvae.latents import Single
from kvae.likelihoods import Gaussian
from kvae.model import VAE
from kvae.networks import MLP
from kvae.scores.draws import fixed_draws
from kvae.training.rounds import Rounds

# docs/photos.md has the ablations.
LATENTS = 16
WIDTH = 128
MIN_SCALE = 2.0  # times the features' spread
STEPS = 1000
ROUNDS = 4
BATCH_SIZE = 256
MAX_VALUES = 2**24  # in the sample of patches
MAX_POOLED = 10  # photographs for one peak, so that with 5% faulty, most peaks are of good ones
DRAWS = 4
TOP_SHARE = 0.01
OWN_SHARE = 0.4  # of a patch's own cost in a map
SURROUNDINGS = 1 / 8  # the deviation of a map's blur, as a share of the photograph's side


class Sample(NamedTuple):
    """Random patches, as many from each photograph, in the photographs' order."""

    features: np.ndarray
    places: np.ndarray
    run: int  # so many in a row stand for one whole photograph

    @classmethod
    def draw(cls, grid: tf.Tensor, count: int, rng: np.random.Generator) -> Self:
        """One photograph's share of the sample from `count` photographs."""
        flat = np.reshape(grid, (-1, grid.shape[-1]))
        chosen = rng.permutation(len(flat))[: math.ceil(MAX_VALUES / flat.shape[1] / count)]
        run = min(len(flat), MAX_POOLED * len(chosen))
        return cls(flat[chosen], places(grid).numpy()[chosen], run)

    @classmethod
    def join(cls, samples: Sequence[Self]) -> Self:
        features = np.concatenate([sample.features for sample in samples])
        where = np.concatenate([sample.places for sample in samples])
        return cls(features, where, samples[-1].run)

    def trimmed(self) -> Self:
        """Without the patches that are further out than all of a typical photograph's.

        So faults among the good photographs are not learned, and a small mark on every part is.
        """
        gaussian = LedoitWolf().fit(self.features)
        centred = self.features - gaussian.location_
        distances = np.einsum("ij,ij->i", centred @ gaussian.precision_, centred)
        peaks = np.maximum.reduceat(distances, range(0, len(distances), self.run))
        kept = distances <= np.median(peaks)
        return self._replace(features=self.features[kept], places=self.places[kept])


def _centres(count: tf.Tensor) -> tf.Tensor:
    """Of so many cells from 0 to 1."""
    return (tf.cast(tf.range(count), tf.float32) + 0.5) / tf.cast(count, tf.float32)


def places(grid: tf.Tensor) -> tf.Tensor:
    """[h w, 8]: cosines of each patch's row and column."""
    rows, columns = (_centres(tf.shape(grid)[axis]) for axis in (0, 1))
    both = tf.stack(tf.meshgrid(rows, columns, indexing="ij"), -1)
    return tf.reshape(tf.cos(math.pi * both[..., None] * tf.range(1.0, 5.0)), [-1, 8])


def fit(sample: Sample, held_out: Sample, seed: int, verbose: bool) -> VAE:
    """The scales have a high floor. Without it, the score follows how plain a patch is."""
    features, where, _ = sample
    if not np.ptp(features, 0).any():
        raise ValueError("The backbone's features must differ between patches.")
    spread = float(np.sqrt(features.var(0).mean()))
    vae = VAE(
        LATENTS,
        latents=Single(code_prior=False),
        likelihood=Gaussian(min_scale=MIN_SCALE * spread),
        condition=Vector(strength=1),
        encoder_body=MLP(WIDTH, 0, dtype="float32"),
        decoder_body=MLP(WIDTH, 1, dtype="float32"),
        seed=seed,
        dtype="float32",
    )
    vae.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(1e-2, STEPS)))
    some = np.random.default_rng(seed).integers(len(held_out.features), size=4 * BATCH_SIZE)
    validation = held_out.features[some], held_out.places[some]
    data = {"x": features, "y": where, "validation_data": validation}
    Rounds(STEPS, STEPS // ROUNDS, ROUNDS, verbose).train(vae, None, batch_size=BATCH_SIZE, **data)
    return vae


def costs(inference: Inference, grid: tf.Tensor) -> tf.Tensor:
    """[h, w]: minus each patch's ELBO."""
    features = tf.reshape(grid, [-1, inference.likelihood.size])
    joint, z, log_q = fixed_draws(inference, features, places(grid), DRAWS)
    return tf.reshape(tf.reduce_mean(log_q - joint.log_prob(z), 0), tf.shape(grid)[:2])


def score(costs: tf.Tensor) -> tf.Tensor:
    """The mean of the highest costs."""
    count = tf.cast(tf.math.ceil(TOP_SHARE * tf.cast(tf.size(costs), tf.float32)), tf.int32)
    return tf.reduce_mean(tf.math.top_k(tf.reshape(costs, [-1]), count).values)


def heat(costs: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    """The map, of `sides`: a mean of each patch's own cost and that of its surroundings.

    The first shows a small fault sharply, and the second a wide, faint one whole.
    """
    deviation = SURROUNDINGS * tf.sqrt(tf.cast(tf.size(costs), tf.float32))

    def blur(axis: int) -> tf.Tensor:
        cells = tf.cast(tf.range(tf.shape(costs)[axis]), tf.float32)
        return tf.nn.softmax(-0.5 * ((cells[:, None] - cells) / deviation) ** 2)

    around = tf.matmul(blur(0) @ costs, blur(1), transpose_b=True)
    mean = OWN_SHARE * costs + (1 - OWN_SHARE) * around
    return tf.image.resize(mean[..., None], sides)[..., 0]
