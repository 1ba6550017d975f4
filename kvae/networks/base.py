"""What the encoder and the decoder share: a body, and linear heads on top of it."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from kvae.conditions import Condition
from kvae.likelihoods import Likelihood


class Network(keras.Model):
    """A Keras model that returns a distribution. Only its body runs in mixed precision."""

    def __init__(
        self, body: keras.Layer, likelihood: Likelihood, condition: Condition | None, **kwargs: Any
    ) -> None:
        super().__init__(**{"dtype": "float32", "autocast": False, **kwargs})
        self.body = body
        self.likelihood = likelihood
        self.condition = condition

    @property
    def _condition_size(self) -> int:
        return 0 if self.condition is None else self.condition.size

    def condition_features(self, y: tf.Tensor | None) -> tf.Tensor | None:
        """[B, C] in a conditional model. Any other model ignores y."""
        if self.condition is None:
            return None
        if y is None:
            raise ValueError(f"The {self.name} is conditional, so it needs `condition=`.")
        return self.condition.features(y)

    def _build_body(self, input_shape: Sequence[int]) -> tuple[int, ...]:
        """Returns the shape of the body's output for one example."""
        try:
            hidden = self.body(tf.zeros((1, *input_shape)))
        except ValueError as error:
            raise ValueError(
                f"The {self.name}'s body must take a batch of shape {(None, *input_shape)}. {error}"
            ) from error
        if not tf.is_tensor(hidden):
            raise TypeError(
                f"The {self.name}'s body must return one tensor; kvae adds the heads. "
                f"Received: {type(hidden).__name__}"
            )
        return tuple(hidden.shape[1:])

    def _build_heads(self, width: int, sizes: dict[str, int]) -> None:
        # Small weights start every distribution near the data's own mean and spread.
        self.heads = [
            keras.layers.Dense(
                size,
                kernel_initializer=keras.initializers.VarianceScaling(0.01),
                name=name,
                dtype="float32",
            )
            for name, size in sizes.items()
        ]
        for head in self.heads:
            head.build((None, width))

    def _require_built(self) -> None:
        if not self.built:
            raise RuntimeError(f"The {self.name} has no weights yet. Call `fit` on the VAE first.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._require_built()
        return super().__call__(*args, **kwargs)


def flatten(x: tf.Tensor) -> tf.Tensor:
    """[B, ...] to [B, D], also for B = 0."""
    return tf.reshape(x, [tf.shape(x)[0], x.shape[1:].num_elements()])
