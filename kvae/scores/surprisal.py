"""The default score: minus log p(x)."""

import math

import tensorflow as tf

from kvae.base import places
from kvae.core.inference import Inference
from kvae.core.joint import Joint
from kvae.scores.base import Score
from kvae.scores.draws import excess_cost, fixed_draws

DRAWS = 32


class Surprisal(Score):
    """Minus log p(x), by importance sampling from `draws` fixed draws."""

    is_surprisal = True

    def __init__(self, draws: int = DRAWS) -> None:
        self.draws = draws

    def anomaly_score(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        joint, z, log_q = fixed_draws(model, x, y, self.draws)
        prior = model.prior_given(joint.batch.condition, tf.identity)
        log_prior = places.totals(prior.plain_log_prob(model.encoder.gaussian, z), 2)
        log_weights = self.log_likelihood(joint, z) + log_prior - log_q
        return math.log(self.draws) - tf.reduce_logsumexp(log_weights, 0)

    def log_likelihood(self, joint: Joint, z: tf.Tensor) -> tf.Tensor:
        return joint.log_likelihood(z)

    def explain(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        joint, z, _ = fixed_draws(model, x, y, self.draws)
        return places.to_examples(excess_cost(joint, z), model.likelihood.data_shape)
