"""The SavedModel of a photo model."""

import tensorflow as tf

from kvae.export.saved_model import Endpoint, checked
from kvae.photos import patches
from kvae.photos.features import Extractor
from kvae.photos.scoring import Scorer
from kvae.photos.sources import MIN_SIDE


def endpoints(extractor: Extractor, scorer: Scorer) -> dict[str, Endpoint]:
    def one(photo: tf.Tensor) -> dict[str, tf.Tensor]:
        costs = scorer.costs(photo, extractor.grid(photo))
        heat = patches.heat(costs, tf.shape(photo)[:2])
        return {"anomaly_score": patches.score(costs), "map": heat}

    def anomaly_score(photos: tf.Tensor) -> dict[str, tf.Tensor]:
        shape = tf.concat([tf.shape(photos), [1, 1, 1, 1]], 0)[:4]
        fine = (tf.rank(photos) <= 4) & (tf.reduce_min(shape[1:3]) >= MIN_SIDE)
        fine &= tf.reduce_any(shape[3] == [1, 3])
        message = "Expected photographs of shape [N, H, W] or [N, H, W, 3]. Received:"
        photos = tf.reshape(checked(photos, fine, message, tf.shape(photos)), tf.unstack(shape, 4))
        specs = {"anomaly_score": tf.TensorSpec(()), "map": tf.TensorSpec((None, None))}
        some = tf.pad(photos, [[0, tf.maximum(1 - shape[0], 0)], *[[0, 0]] * 3])  # for `map_fn`
        found = tf.map_fn(one, some, fn_output_signature=specs, parallel_iterations=2)
        return {name: values[: shape[0]] for name, values in found.items()}

    variables = [*extractor.backbone.variables, *scorer.inference.variables]
    specs = {"photos": tf.TensorSpec(None, tf.uint8)}
    return {"anomaly_score": Endpoint(variables, anomaly_score, specs, None)}
