"""Where importance sampling takes its draws from."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from kvae.base import noise
from kvae.base.batch import Batch
from kvae.core.inference import Inference

FITTING_STEPS = 100
FITTING_DRAWS = 8
FITTING_RATE = 0.15
MAX_FITTED_LATENTS = 4096  # since each row's covariance has the square of that
WIDENING = 1.2  # a proposal that is too narrow costs far more than one that is too wide


class Draws(NamedTuple):
    """K draws for each of B rows."""

    z: tf.Tensor  # [K, B, J]
    log_proposal: tf.Tensor  # [K, B]
    log_q: tf.Tensor  # [K, B]
    from_q: tf.Tensor  # [K, B] or a scalar


class FittedGaussian(NamedTuple):
    """A Gaussian with full covariance for each row. TFP's own would add 40 kB to an export."""

    loc: tf.Tensor  # [B, J]
    scale_tril: tf.Tensor  # [B, J, J]

    def log_prob(self, z: tf.Tensor) -> tf.Tensor:
        """[K, B], for z [K, B, J]."""
        offsets = tf.transpose(z - self.loc, [1, 2, 0])
        eps = tf.transpose(tf.linalg.triangular_solve(self.scale_tril, offsets), [2, 0, 1])
        return noise.log_density(eps, tf.linalg.diag_part(self.scale_tril))


def fitted_values(inference: Inference) -> int:
    """Of one row's covariance, if it needs one."""
    needs_one = not (inference.encoder.heeds_gaps or inference.has_free_size)
    return needs_one * inference.latent_dim**2


class Proposal:
    """q(z|x) for a batch, helped on rows with missing values.

    An encoder that never saw gaps in training is both wrong and too sure about them. So with
    `refine`, every second draw for such a row comes from a Gaussian with full covariance that is
    fitted to that row's own posterior, and the weights are those of the mixture.

    Args:
        shared: Use the same noise for all rows, so that no result depends on a row's position.
    """

    def __init__(
        self, inference: Inference, batch: Batch, seed: tf.Tensor, refine: bool, shared: bool
    ) -> None:
        self.inference = inference
        self.shared = shared
        self.joint = inference.infer(batch)
        self.fitted = None
        self.q = self.joint.q
        gaussian = self.joint.gaussian
        if refine and 0 < fitted_values(inference) <= MAX_FITTED_LATENTS**2:
            centre = inference.encoder.posterior.centre(gaussian)
            self.fitted = self._fit(centre, gaussian.stddev(), noise.fold(seed, -3))

    def draw(self, index: tf.Tensor, total: tf.Tensor, seed: tf.Tensor) -> Draws:
        """The draws numbered `index` [K] out of `total`."""
        rows = 1 if self.shared else tf.shape(self.joint.batch.x)[0]
        eps = noise.normal([tf.size(index), rows, *self.q.event_shape], seed)
        z, log_q = noise.reparameterise(self.q, eps)
        if self.fitted is None:
            return Draws(z, log_q, log_q, tf.constant(True))
        complete = tf.reduce_all(self.joint.batch.mask, -1)
        from_q = complete | (index % 2 == 0)[:, None]
        z = tf.where(from_q[..., None], z, _shifted(self.fitted.loc, self.fitted.scale_tril, eps))
        log_q = tf.where(from_q, log_q, self.q.log_prob(z))
        share = tf.cast(total // 2, tf.float32) / tf.cast(total, tf.float32)
        both = [log_q + tf.math.log(1 - share), self.fitted.log_prob(z) + tf.math.log(share)]
        return Draws(z, tf.where(complete, log_q, tf.reduce_logsumexp(both, 0)), log_q, from_q)

    def _fit(self, centre: tf.Tensor, scale: tf.Tensor, seed: tf.Tensor) -> FittedGaussian:
        """Maximises each row's ELBO by Adam, over a mean and a Cholesky factor."""

        def factor(raw: tf.Tensor) -> tf.Tensor:
            diagonal = tf.exp(tf.linalg.diag_part(raw))
            unit = tf.linalg.set_diag(tf.linalg.band_part(raw, -1, 0), tf.ones_like(diagonal))
            return unit * diagonal[..., None, :]

        def step(index: tf.Tensor, *state: list[tf.Tensor]) -> Any:
            values = state[0]
            eps = noise.normal([FITTING_DRAWS // 2, 1, centre.shape[-1]], noise.fold(seed, index))
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(values)
                z = _shifted(values[0], factor(values[1]), tf.concat([eps, -eps], 0))
                elbo = tf.reduce_mean(self.joint.log_prob(z), 0) + tf.linalg.trace(values[1])
            time = tf.cast(index + 1, tf.float32)
            rate = FITTING_RATE * (1 - time / FITTING_STEPS) * tf.sqrt(1 - 0.9**time)
            moved = []
            for value, mean, square, slope in zip(*state, tape.gradient(elbo, values), strict=True):
                mean = 0.8 * mean + 0.2 * slope
                square = 0.9 * square + 0.1 * tf.square(slope)
                moved.append((value + rate * mean * tf.math.rsqrt(square + 1e-12), mean, square))
            after = tuple(map(list, zip(*moved, strict=True)))
            return index + 1, *tf.nest.map_structure(keep_shape, after, state)

        start = [centre, tf.linalg.diag(tf.math.log(scale) + math.log(2))]
        zeros = [tf.zeros_like(value) for value in start]
        _, (loc, raw), _, _ = tf.while_loop(
            lambda index, *_: index < FITTING_STEPS, step, (0, start, zeros, zeros)
        )
        return FittedGaussian(loc, WIDENING * factor(raw))


def _shifted(loc: tf.Tensor, factor: tf.Tensor, eps: tf.Tensor) -> tf.Tensor:
    """loc [B, J] + factor [B, J, J] times eps [K, B or 1, J]."""
    return loc + tf.einsum("bij,kbj->kbi", factor, eps + tf.zeros_like(loc))


def keep_shape(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
    """Gives a loop variable the static shape that it had, as `tf.while_loop` demands."""
    return tf.ensure_shape(new, old.shape)
