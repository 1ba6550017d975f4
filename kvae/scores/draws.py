"""The draws of z that scores share, and what each value costs under them."""

from typing import NamedTuple

import tensorflow as tf

from kvae.base import noise
from kvae.core.inference import Inference
from kvae.core.joint import Joint


class FixedDraws(NamedTuple):
    joint: Joint
    z: tf.Tensor  # [K, B, J]
    log_q: tf.Tensor  # [K, B]


def fixed_draws(model: Inference, x: tf.Tensor, y: tf.Tensor | None, count: int) -> FixedDraws:
    """All rows share one fixed noise, so no score depends on where its row stands."""
    batch = model.encoder.batch(x, y, observe=model.likelihood.observe_alike)
    joint = model.infer(batch)
    with tf.init_scope():
        eps = noise.normal([count, 1, *joint.q.event_shape], noise.make_seed(0)).numpy()
    z, log_q = noise.reparameterise(joint.q, tf.constant(eps))
    return FixedDraws(joint, z, log_q)


def excess_cost(joint: Joint, z: tf.Tensor) -> tf.Tensor:
    """[B, D]: the nats that each value costs beyond the model's own draws, and zero in a gap."""
    likelihood = joint.decoder.likelihood
    batch = joint.batch
    params = joint.params(z)
    drawn = likelihood.sample(params, noise.make_seed(1))
    of_draws = likelihood.log_prob(params, drawn)
    of_data = likelihood.log_prob_of_seen(params, batch.x, batch.mask)
    return tf.where(batch.mask, tf.reduce_mean(of_draws - of_data, 0), 0.0)
