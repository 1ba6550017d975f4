"""The functions of an exported VAE whose pictures may have any size."""

import tensorflow as tf

from kvae.base import places, spans
from kvae.core.inference import CHUNK_PLACES, Inference
from kvae.export.saved_model import Endpoint, checked, checked_data


def endpoints(inference: Inference) -> dict[str, Endpoint]:
    """`encode`, `decode` and `reconstruct`. They share one graph of each network."""
    likelihood = inference.likelihood
    specs = {
        "x": tf.TensorSpec((None, *likelihood.data_shape), likelihood.data_dtype),
        "z": tf.TensorSpec((None, *inference.latent_shape)),
    }
    encode_chunk = tf.function(lambda x: inference.encode(x, None), [specs["x"]], autograph=False)
    decode_chunk = tf.function(lambda z: inference.decode(z, None), [specs["z"]], autograph=False)

    def encode(x: tf.Tensor) -> tf.Tensor:
        x = checked_data(likelihood, x)
        rows, height, width, *_ = places.sides(x)
        size = _chunk_rows(height * width)
        return spans.in_chunks(lambda _, span: encode_chunk(x[span]), rows, size, specs["z"])

    def decode(z: tf.Tensor) -> tf.Tensor:
        z = checked(z, tf.reduce_all(tf.math.is_finite(z)), "`z` must be finite.")
        rows, height, width, _ = places.sides(z)
        size = _chunk_rows(height * width * inference.decoder.places_per_latent)
        return spans.in_chunks(lambda _, span: decode_chunk(z[span]), rows, size, specs["x"])

    def reconstruct(x: tf.Tensor) -> tf.Tensor:
        _, height, width, *_ = places.sides(x)
        return decode(encode(x))[:, :height, :width]

    return {
        "encode": Endpoint(inference.variables, encode, specs, "z"),
        "decode": Endpoint(inference.variables, decode, specs, "x"),
        "reconstruct": Endpoint(inference.variables, reconstruct, specs, "x"),
    }


def _chunk_rows(pixels: tf.Tensor) -> tf.Tensor:
    return tf.maximum(CHUNK_PLACES // tf.maximum(pixels, 1), 1)
