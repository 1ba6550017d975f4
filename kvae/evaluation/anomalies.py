"""Which examples are strange, and where."""

import math
from typing import cast

import numpy as np
import tensorflow as tf

from kvae.base import noise
from kvae.base.stepwise import Walk
from kvae.core.inference import Inference
from kvae.core.joint import Joint
from kvae.latents.levels import Level, is_image
from kvae.latents.networks import LadderEncoder
from kvae.latents.typicality import profile

DRAWS = 32
BLUR = 2.2  # pixels
MISFIT = 32.0  # the weight of a squared error in standard units, beside nats


def by_levels(inference: Inference) -> bool:
    return len(inference.levels) > 1


def draws(inference: Inference) -> int:
    """A ladder's sums run over so many latents that one draw is steady."""
    return 1 if by_levels(inference) else DRAWS


def _drawn(
    inference: Inference, x: tf.Tensor, y: tf.Tensor | None
) -> tuple[Joint, tf.Tensor, tf.Tensor]:
    """With z and log q(z). All rows share one fixed noise, so none depends on where it stands."""
    batch = inference.batch(x, y, observe=inference.likelihood.observe_alike)
    joint, q, _ = inference.infer(batch)
    with tf.init_scope():
        eps = noise.normal([draws(inference), 1, inference.latent_dim], noise.make_seed(0)).numpy()
    return joint, *noise.reparameterise(q, tf.constant(eps))


def score(inference: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
    """Minus log p(x) or, for a ladder of images, how unusual the costs at its levels are."""
    if by_levels(inference):
        inference, y = inference.given_labels, inference.likeliest(x, y)
    joint, z, log_q = _drawn(inference, x, y)
    log_likelihood = joint.log_likelihood(z)
    if by_levels(inference):
        own = profile(joint.q.drawn, inference.levels, log_likelihood[0], joint.batch.mask)
        return cast(LadderEncoder, inference.encoder).typicality.distance(own)
    prior = inference.prior.given(joint.batch.condition)
    log_prior = prior.plain_log_prob(inference.encoder.gaussian, z)
    total, classes = tf.reduce_logsumexp(log_likelihood + log_prior - log_q, 0), joint.batch.classes
    return math.log(DRAWS) - (total if classes is None else classes.marginal(total))


def surprise(inference: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
    """What each value costs beyond what the model's own draws cost. It is zero in a gap."""
    inference, y = inference.given_labels, inference.likeliest(x, y)
    (joint, z, _), likelihood = _drawn(inference, x, y), inference.likelihood
    params, mask, shape = joint.params(z), joint.batch.mask, likelihood.data_shape
    usual = likelihood.log_prob(params, likelihood.sample(params, noise.make_seed(1)))
    own = likelihood.log_prob_of_seen(params, joint.batch.x, mask)
    excess = tf.where(mask, tf.reduce_mean(usual - own, 0), 0.0)
    if is_image(shape):
        layout = [-1, *shape[:2], channels := math.prod(shape[2:])]
        image = tf.reduce_mean(tf.reshape(excess, layout), -1, keepdims=True)
        if by_levels(inference):
            # The model forgives a sharp edge by widening its scale, so the plain error counts too.
            centre = likelihood.standardise(likelihood.mean(joint.params(joint.q.loc)))
            errors = tf.where(mask, tf.square(centre - likelihood.standardise(joint.batch.x)), 0.0)
            image = tf.nn.relu(image + _of_latents(joint.q.drawn, inference.levels) / channels)
            image += MISFIT * tf.reduce_mean(tf.reshape(errors, layout), -1, keepdims=True)
        spread = tf.repeat(_blurred(image), channels, -1)
        excess = tf.where(mask, tf.reshape(spread, [-1, likelihood.size]), 0.0)
    return tf.reshape(excess, [-1, *shape])


def _of_latents(walk: Walk, levels: list[Level]) -> tf.Tensor:
    """[B, H, W, 1]: the like for a ladder's latents, shared among the pixels that each paints."""
    excess = 0.5 * (tf.square(walk.loc[0]) + tf.square(walk.scale[0]) - 1)
    parts = tf.split(excess, [level.groups * level.group_size for level in levels], -1)
    (rows, columns, _), total = levels[-1].image, 0.0
    for depth, (level, part) in enumerate(zip(levels[:0:-1], parts[:0:-1], strict=True), 1):
        grid = tf.reshape(part, [-1, level.groups, *level.grid, level.latents])
        grid = tf.reduce_sum(grid, [1, 4])[..., None] / 4**depth
        larger = tf.image.resize(grid, [2**depth * side for side in level.grid], "nearest")
        total += larger[:, :rows, :columns]
    return total


def _blurred(image: tf.Tensor) -> tf.Tensor:
    """One value says little, and a flaw shows at its edges: this fills it in."""
    reach = math.ceil(3 * BLUR)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / BLUR) ** 2, dtype="float32")
    kernel = np.outer(bell, bell)[..., None, None]
    total, weight = (tf.nn.conv2d(t, kernel, 1, "SAME") for t in (image, tf.ones_like(image[:1])))
    return total / weight
