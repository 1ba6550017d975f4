"""The base class of anomaly scores."""

import abc
from typing import Protocol

import tensorflow as tf

from kvae.base.parts import Settings
from kvae.core.inference import Inference
from kvae.networks import Encoder


class Score(Settings, abc.ABC):
    """What `anomaly_score` and `explain` compute. The exports use it too.

    `model` works on tensors, with `encode(x, y)`, `decode(z, y)`, `reconstruct(x, y)`, `encoder`
    and `decoder`. `x` is a batch in the data's shape and units, with NaN in its gaps. `y` is its
    condition, or None. kvae deals with overloads, long signals and unknown labels around a score.
    """

    #: The passes through the decoder that one row takes, which bounds the rows in a chunk.
    draws = 1
    #: Whether it is minus log p(x|y). Then an unknown label is summed over, and not guessed.
    is_surprisal = False

    @abc.abstractmethod
    def anomaly_score(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """How strange each row is, [B]. Higher is stranger."""

    def explain(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """Optional: where each row is strange, shaped like `x`."""
        raise NotImplementedError(f"The score {type(self).__name__} does not define `explain`.")

    def score_for(self, encoder: Encoder) -> "Score":
        return self


class Scorer(Protocol):
    """A `Score`, or a kind of latents, which chooses one once the data is known."""

    def score_for(self, encoder: Encoder) -> Score: ...

    def anomaly_score(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor: ...

    def explain(self, model: Inference, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor: ...
