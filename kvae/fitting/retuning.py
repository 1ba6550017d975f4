"""Fine-tuning on data that is unlike what the model has learned.

A trained decoder is sure of itself. On such data its errors are hundreds of scales wide, and their
gradients swamp Adam's averages for longer than a new model would need to learn. So the statistics
are read anew, and the decoder's heads are solved for by least squares. The bodies stay as they are.
"""

import keras
import numpy as np
import tensorflow as tf

from kvae.base import noise
from kvae.base.batch import Batch
from kvae.base.summary import Summary
from kvae.core.inference import CHUNK_VALUES, Inference
from kvae.labels.supervised import Supervised

MIN_HARM = 1.0  # nats for each value, which a model that has barely learned does not reach
MAX_JUDGED_ROWS = 64
RIDGE = 1e-3  # of a feature's mean square
MIN_ROWS = 32


def can_retune(inference: Inference) -> bool:
    """Whether the heads are linear in the means, and the user has frozen nothing that changes."""
    if inference.has_free_size:  # and so no dense heads
        return False
    decoder = inference.decoder
    layers = inference.encoder, decoder, inference.likelihood, *decoder.heads
    is_linear = inference.likelihood.has_linear_means
    is_linear &= all(isinstance(head, keras.layers.Dense) for head in decoder.heads)
    return is_linear and all(layer.trainable for layer in layers)


def is_misled(model: Supervised, x: np.ndarray, y: np.ndarray | None) -> bool:
    """Whether the networks make most rows of `x` far less likely than no networks would."""
    few = slice(min(MAX_JUDGED_ROWS, model.chunk_size))
    decoder = model.inference.decoder
    batch, z = _encoded(model, x[few], None if y is None else y[few])
    params = decoder.params(z, batch.condition)
    blank = tf.nest.map_structure(tf.zeros_like, params)
    harm = decoder.log_prob(batch, blank) - decoder.log_prob(batch, params)
    return bool(np.median(harm) > MIN_HARM * decoder.likelihood.size)


def retune(model: Supervised, data: Summary, y: np.ndarray | None) -> None:
    """Reads the statistics of `data`, and fits the heads to its sample, with conditions `y`."""
    decoder = model.inference.decoder
    likelihood = decoder.likelihood
    count = min(len(data.sample), CHUNK_VALUES // (decoder.positions * decoder.width))
    if count < MIN_ROWS:
        return
    likelihood.adapt(data)
    x = data.sample.reshape(-1, *data.shape)
    features = []
    targets = []
    for start in range(0, count, model.chunk_size):
        span = slice(start, min(start + model.chunk_size, count))
        batch, z = _encoded(model, x[span], None if y is None else y[span])
        features.append(decoder.features(z, batch.condition))
        targets.append(np.reshape(likelihood.first_head_at(batch.x), (len(features[-1]), -1)))
    kernel, bias, errors = _ridge(np.concatenate(features), np.concatenate(targets))

    first, *others = decoder.heads
    first.set_weights([kernel, bias])
    for scale in others:  # through a softplus
        spread = np.maximum(errors, 1e-3)
        scale.set_weights([np.zeros_like(kernel), np.log(np.expm1(spread))])


def _encoded(model: Supervised, x: np.ndarray, y: np.ndarray | None) -> tuple[Batch, tf.Tensor]:
    """Returns the rows as a batch, and a draw of z [B, J] for each."""
    seed = noise.make_seed(0)
    examples = tf.constant(x)
    batch = model.inference.observe(examples, model.likeliest(examples, y), seed)
    z, _ = noise.draw(model.inference.encoder.distribution(batch), 1, seed)
    return batch, z[0]


def _ridge(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the kernel and the bias from `features` to `targets`, and each target's error."""
    centre = features.mean(0, dtype="float64")
    centred = features - centre
    gram = centred.T @ centred
    gram += (RIDGE * np.diag(gram).mean() + 1e-12) * np.eye(len(gram))
    kernel = np.linalg.solve(gram, centred.T @ targets)
    bias = targets.mean(0) - centre @ kernel
    errors = (features @ kernel + bias - targets).std(0)
    return kernel, bias, errors
