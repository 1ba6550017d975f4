"""The score of counts with a size factor, whose minus log p(x) would grow with a row's sum."""

import tensorflow as tf

from kvae.core.inference import Inference
from kvae.scores.base import Score


class PearsonResiduals(Score):
    """The mean squared Pearson residual, which is 1 for a usual row of any sum."""

    def anomaly_score(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        squares, mask = _squared_residuals(model, x, y)
        seen = tf.reduce_sum(tf.cast(mask, tf.float32), 1)
        return tf.reduce_sum(squares, 1) / tf.maximum(seen, 1.0)

    def explain(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        squares, _ = _squared_residuals(model, x, y)
        return tf.reshape(squares, [-1, *model.likelihood.data_shape])


def _squared_residuals(
    model: Inference, x: tf.Tensor, y: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the squares [B, D], which are zero in a gap, and the mask of the gaps."""
    batch = model.encoder.batch(x, y)
    joint = model.infer(batch)
    centre = model.encoder.posterior.centre(joint.gaussian)
    counts = model.likelihood.features(joint.params(centre))
    squares = (tf.cast(batch.x, counts.dtype) - counts.mean()) ** 2 / counts.variance()
    return tf.where(batch.mask, tf.cast(squares, tf.float32), 0.0), batch.mask
