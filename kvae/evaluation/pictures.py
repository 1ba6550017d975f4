"""Pictures as a pretrained network sees them, for `sample_quality`."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from kvae.base.batch import CHANNELS_LAST
from kvae.pretrained import dinov2

SIDE = 8 * dinov2.PATCH  # to which every picture is resized
BATCH_SIZE = 32
USUAL_RANGES = (0, 1), (-1, 1), (0, 255)


def dinov2_features(real: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Maps pictures on the scale of the `real` ones to DINOv2-small's class tokens."""
    if real.ndim < 3 or real.shape[3:] not in ((), (1,), (3,)):
        raise ValueError(
            "features='dinov2' takes pictures of shape (N, H, W), or (N, H, W, C) with 1 or 3 "
            f"channels. Received: shape {real.shape}. {CHANNELS_LAST * (real.ndim == 4)}".strip()
        )
    black, white = _value_range(real)
    summarise = tf.function(dinov2.class_tokens(), [tf.TensorSpec((None, SIDE, SIDE, 3))])

    def of_batch(pictures: np.ndarray) -> np.ndarray:
        pixels = (pictures.astype("float32") - black) * (255 / (white - black))
        pixels = pixels.clip(0, 255).round()  # as a file holds them
        pixels = pixels.reshape(*pictures.shape[:3], -1)
        return summarise(tf.image.resize(pixels, (SIDE, SIDE)) + tf.zeros(3)).numpy()

    def features(pictures: np.ndarray) -> np.ndarray:
        batches = np.split(pictures, range(BATCH_SIZE, len(pictures), BATCH_SIZE))
        return np.concatenate([of_batch(batch) for batch in batches])

    return features


def _value_range(real: np.ndarray) -> tuple[float, float]:
    """The narrowest usual range that holds them, or else their own."""
    low = float(np.nanmin(real))
    high = float(np.nanmax(real))
    for black, white in USUAL_RANGES:
        if black <= low and high <= white:
            return black, white
    return low, max(high, low + 1e-6)
