"""The score of an image. docs/mathematics.md has the formula."""

import tensorflow as tf

from kvae.core.inference import Inference
from kvae.core.joint import Joint
from kvae.scores import maps
from kvae.scores.draws import excess_cost, fixed_draws
from kvae.scores.specks import without_speck
from kvae.scores.surprisal import Surprisal


class ImageSurprisal(Surprisal):
    """Minus log p(x), in a form that no single pixel can decide."""

    def anomaly_score(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return super().anomaly_score(model, without_speck(model, x, y), y)

    def log_likelihood(self, joint: Joint, z: tf.Tensor) -> tf.Tensor:
        likelihood = joint.decoder.likelihood
        each = likelihood.image_log_prob(joint.params(z), joint.batch.x, joint.batch.mask)
        return tf.reduce_sum(each, -1)

    def explain(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        shape = model.likelihood.data_shape
        joint, z, _ = fixed_draws(model, x, y, self.draws)
        costs = maps.per_pixel(excess_cost(joint, z), shape)
        return maps.blurred(costs, joint.batch.mask, shape)
