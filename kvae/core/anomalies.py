"""Which examples are strange, and where, by their likelihood."""

import math

import numpy as np
import tensorflow as tf

from kvae.base import noise
from kvae.core.inference import Inference
from kvae.core.joint import Joint

DRAWS = 32
BLUR = 2.2  # pixels, or steps of a signal
_REACH = math.ceil(3 * BLUR)
BELL = np.exp(-0.5 * (np.arange(-_REACH, _REACH + 1) / BLUR) ** 2, dtype="float32")


def fixed_draws(
    inference: Inference, x: tf.Tensor, y: tf.Tensor | None, count: int
) -> tuple[Joint, tf.Tensor, tf.Tensor]:
    """With z and log q(z). All rows share one fixed noise, so none depends on where it stands."""
    joint = inference.infer(inference.batch(x, y, observe=inference.likelihood.observe_alike))
    with tf.init_scope():
        eps = noise.normal([count, 1, inference.latent_dim], noise.make_seed(0)).numpy()
    return joint, *noise.reparameterise(joint.q, tf.constant(eps))


def negative_log_prob(
    inference: Inference, x: tf.Tensor, y: tf.Tensor | None, draws: int = DRAWS
) -> tf.Tensor:
    """[B]: minus log p(x). The values of an image count as its likelihood says they should."""
    joint, z, log_q = fixed_draws(inference, x, y, draws)
    if inference.encoder.data_kind == "image":
        each = inference.likelihood.image_log_prob(joint.params(z), joint.batch.x, joint.batch.mask)
        log_likelihood = tf.reduce_sum(each, -1)
    else:
        log_likelihood = joint.log_likelihood(z)
    prior = inference.prior_given(joint.batch.condition, tf.identity)
    log_prior = prior.plain_log_prob(inference.encoder.gaussian, z)
    total = tf.reduce_logsumexp(log_likelihood + log_prior - log_q, 0)
    classes = joint.batch.classes
    return math.log(draws) - (total if classes is None else classes.marginal(total))


def excess_cost(joint: Joint, z: tf.Tensor) -> tf.Tensor:
    """[B, D]: the nats that each value costs beyond the model's own draws, and zero in a gap."""
    likelihood = joint.decoder.likelihood
    params = joint.params(z)
    batch = joint.batch
    of_draws = likelihood.log_prob(params, likelihood.sample(params, noise.make_seed(1)))
    of_data = likelihood.log_prob_of_seen(params, batch.x, batch.mask)
    return tf.where(batch.mask, tf.reduce_mean(of_draws - of_data, 0), 0.0)


def squared_residuals(
    inference: Inference, x: tf.Tensor, y: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """[B, D]: Pearson's, whose mean is 1 whatever a row's sum, and zero in a gap. With the mask."""
    joint = inference.infer(inference.batch(x, y))
    p = inference.likelihood.features(
        joint.params(inference.encoder.posterior.centre(joint.gaussian))
    )
    squares = (tf.cast(joint.batch.x, p.dtype) - p.mean()) ** 2 / p.variance()
    return tf.where(joint.batch.mask, tf.cast(squares, tf.float32), 0.0), joint.batch.mask


def per_pixel(values: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """[B, D] as [B, H, W, 1], the mean over the channels."""
    return tf.reduce_mean(tf.reshape(values, [-1, *shape[:2], math.prod(shape[2:])]), -1, True)


def blurred_map(image: tf.Tensor, mask: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """[B, H, W, 1] in the data's `shape`. One value says little, and a flaw shows at its edges."""
    kernel = np.outer(BELL, BELL)[..., None, None]
    total, weight = (tf.nn.conv2d(t, kernel, 1, "SAME") for t in (image, tf.ones_like(image[:1])))
    blurred = tf.reshape(tf.repeat(total / weight, math.prod(shape[2:]), -1), [-1, *shape])
    return tf.where(tf.reshape(mask, [-1, *shape]), blurred, 0.0)
