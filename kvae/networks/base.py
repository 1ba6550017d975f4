"""What the encoder and the decoder share: a body, and linear heads on top of it."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import tensorflow as tf

from kvae.base import files, private
from kvae.base.input_facts import InputFacts, facts_of, remember
from kvae.base.parts import register, restore_trainable
from kvae.base.shapes import is_photograph
from kvae.conditions import Condition
from kvae.likelihoods import Likelihood
from kvae.networks.conv import ConvBody

SMALL_GAIN = 0.01  # of a head, so that its distribution starts near the data's mean and spread


class Network(keras.Model):
    """A Keras model that returns a distribution. Only its body runs in mixed precision."""

    row_shape: tuple[int, ...]  # of one input
    # Makes the body that replaces a default one if the data turns out to be photographs.
    photograph_body: Callable[[], keras.Layer] | None = None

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

    @property
    def _facts(self) -> InputFacts:
        """Those that its inputs are matched to."""
        return facts_of(self.likelihood)

    @property
    def convolves(self) -> bool:
        """Whether it takes an example's first axes for space or time, and its last for channels."""
        return isinstance(self.body, ConvBody)

    def settle_body(self, shape: Sequence[int]) -> None:
        """Chooses a default body for examples of `shape`. Call it before `build`."""
        if self.photograph_body is not None and is_photograph(shape):
            private.replace_layer(self, "body", self.photograph_body())
        self.photograph_body = None

    def condition_features(self, y: tf.Tensor | None) -> tf.Tensor | None:
        """[B, C] in a conditional model. Any other model ignores y."""
        if self.condition is None:
            return None
        if y is None:
            raise ValueError(f"The {self.name} is conditional, so it needs `condition=`.")
        return self.condition.features(self.condition.coded_in_graph(y))

    def _build_body(self, input_shape: Sequence[int]) -> tuple[int, ...]:
        """Returns the shape of the body's output for one example."""
        try:
            hidden = self._joined_outputs(self.body(tf.zeros((1, *input_shape))))
        except ValueError as error:
            if isinstance(self.body, ConvBody):  # which says itself what is wrong
                raise
            raise ValueError(
                f"The {self.name}'s body must take a batch of shape {(None, *input_shape)}. {error}"
            ) from error
        if not tf.is_tensor(hidden):
            raise TypeError(
                f"The {self.name}'s body must return one tensor; kvae adds the heads. "
                f"Received: {type(hidden).__name__}"
            )
        return tuple(hidden.shape[1:])

    def _joined_outputs(self, outputs: Any) -> Any:
        """What the body gave, as one tensor if this network knows how to read several."""
        return outputs

    @property
    def has_own_body(self) -> bool:
        """Whether a user wrote its body."""
        return not type(self.body).__module__.startswith("kvae.")

    def require_memory(self, num_places: int) -> None:
        """Refuses an example of free size that is too large for this machine."""

    def _build_heads(self, width: int, sizes: dict[str, int], gain: float = SMALL_GAIN) -> None:
        self.heads = []
        for name, size in sizes.items():
            small = keras.initializers.VarianceScaling(gain)
            head = keras.layers.Dense(size, kernel_initializer=small, name=name, dtype="float32")
            head.build((None, width))
            self.heads.append(head)

    def _require_built(self) -> None:
        if not self.built:
            raise RuntimeError(f"The {self.name} has no weights yet. Call `fit` on the VAE first.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """A distribution or, on a `keras.Input`, its means: a layer can only take a tensor."""
        self._require_built()
        if any(isinstance(arg, keras.KerasTensor) for arg in (*args, *kwargs.values())):
            return Means(self)(*args, **kwargs)
        args, kwargs = self._facts.call_arguments(args, kwargs)
        return super().__call__(*args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return super().predict(self._facts.features_of(x), *args, **kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        return super().predict_on_batch(self._facts.features_of(x))

    def means(self, inputs: tf.Tensor, y: tf.Tensor | None, training: bool = False) -> tf.Tensor:
        raise NotImplementedError

    def predict_step(self, data: Any) -> tf.Tensor:
        return self.means(*keras.utils.unpack_x_y_sample_weight(data)[:2])

    def save(self, filepath: files.PathLike, overwrite: bool = True, **kwargs: Any) -> None:
        with files.replacing_keras(filepath, keep=True, overwrite=overwrite) as draft:
            super().save(draft, **kwargs)

    def get_config(self) -> dict[str, Any]:
        parts = {"body": self.body, "likelihood": self.likelihood, "condition": self.condition}
        return keras.saving.serialize_keras_object(parts)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))

    def get_build_config(self) -> dict[str, Any]:
        """For a network that is saved on its own, or inside a model that is no VAE."""
        self._require_built()
        parts = {name: getattr(self, name, None) for name in ("body", "likelihood", "posterior")}
        return {
            "row_shape": self.row_shape,
            "data_shape": self.likelihood.usual_shape,
            "data_dtype": self.likelihood.data_dtype,
            "unseen": self.likelihood.unseen,
            "input_facts": facts_of(self.likelihood).get_config(),
            "trainable": self.trainable,
            "frozen": [name for name, part in parts.items() if part and not part.trainable],
        }

    def build_from_config(self, config: dict[str, Any]) -> None:
        if not self.likelihood.weights:  # or else the other network has built it
            self.likelihood.build((None, *config["data_shape"]), config["data_dtype"])
            self.likelihood.unseen = tuple(config["unseen"])
            remember(self.likelihood, InputFacts.from_config(config.get("input_facts", {})))
            if self.condition is not None:
                self.condition.build((None, *config["data_shape"]))
        self.build((None, *config["row_shape"]))
        restore_trainable(self, config["trainable"])
        for name in config["frozen"]:
            restore_trainable(getattr(self, name), False)


@register
class Means(keras.Layer):
    """The means of a network's distribution, as a layer of another model."""

    def __init__(self, network: Network, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", "autocast": False, **kwargs})
        self.network = network
        self.built = True

    def call(self, x: tf.Tensor, condition: Any = None, training: bool = False) -> tf.Tensor:
        means = tf.cast(self.network.means(x, condition, training), tf.float32)
        return tf.ensure_shape(means, self.compute_output_shape(x.shape))

    def compute_output_shape(self, x_shape: Any) -> Any:
        return self.network.compute_output_shape(x_shape)

    def get_config(self) -> dict[str, Any]:
        network = keras.saving.serialize_keras_object(self.network)
        return {"name": self.name, "network": network}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))


def flatten(x: tf.Tensor) -> tf.Tensor:
    """[B, ...] to [B, D], also for B = 0."""
    return tf.reshape(x, [tf.shape(x)[0], x.shape[1:].num_elements()])
