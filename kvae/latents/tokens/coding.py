"""From examples to tokens, and from tokens to latents."""

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from kvae.base.codebook import Codebook
from kvae.labels.supervised import Supervised
from kvae.networks import Encoder


def codebook_of(encoder: Encoder) -> Codebook:
    if encoder.codebook is None:
        raise ValueError("This model has no tokens. Make it with latents='tokens'.")
    return encoder.codebook


def tokenize(model: Supervised, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
    """int32 [B, *grid]. An unknown label is guessed."""
    codebook = codebook_of(model.inference.encoder)
    z = model.inference.encode(x, model.likeliest(x, y))
    return tf.reshape(codebook.tokens(z), [-1, *codebook.grid])


def latents_of(encoder: Encoder, tokens: ArrayLike) -> np.ndarray:
    """[N, J], once `tokens` are seen to be the model's."""
    codebook = codebook_of(encoder)
    tokens = np.asarray(tokens)
    if tokens.shape[1:] not in (codebook.grid, (codebook.count,)):
        raise ValueError(
            f"Expected a batch of tokens of shape {codebook.grid}. Received: shape "
            f"{tokens.shape}. Use tokens[None] for one example."
        )
    if tokens.dtype.kind not in "iu":
        raise TypeError(f"Tokens must be integers. Received: {tokens.dtype}")
    bad = (tokens < 0) | (tokens >= codebook.size)
    if bad.any():
        raise ValueError(f"Tokens run from 0 to {codebook.size - 1}. Received: {tokens[bad][0]}")
    return codebook.latents(tokens.astype("int32")).numpy()
