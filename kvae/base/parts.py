"""What the interchangeable parts of a VAE have in common."""

from collections.abc import Mapping
from typing import Any, Self, TypeVar

import keras

# A class's registered name is part of the `.keras` format: "kvae>ClassName".
register = keras.saving.register_keras_serializable(package="kvae")


class Settings:
    """A part without weights. Its attributes are its constructor's arguments, and are saved."""

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class Part(keras.Layer):
    """A layer that stays in float32 under mixed precision, as densities must."""

    diagonal_gaussian = False  # if the prior and the posterior both are, the KL has a closed form
    min_latents = 1

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", "autocast": False, **kwargs})

    def needs_data(self) -> bool:
        """Whether a size that `build` needs is still to be read off the data."""
        return False

    def get_build_config(self) -> None:
        """The model builds its parts itself when it is loaded."""

    def _statistic(self, name: str, size: int, value: float, dtype: str = "float32") -> Any:
        """Adds a weight that is read off the data and not trained."""
        start = keras.initializers.Constant(value)
        return self.add_weight((size,), start, dtype, trainable=False, autocast=False, name=name)


def restore_trainable(layer: keras.Layer, trainable: bool) -> None:
    """Gives a loaded layer the `trainable` that it was saved with."""
    if not (layer.trainable and trainable):
        layer.trainable = not trainable  # only a change reaches the layers built since
        layer.trainable = trainable


P = TypeVar("P")


def resolve(argument: str, value: object, base: type, named: Mapping[str, type[P]]) -> P:
    """Returns the part that `value` names, or `value` itself if it is one."""
    if isinstance(value, str) and value in named:
        return named[value]()
    if not isinstance(value, base):
        raise ValueError(
            f"`{argument}` must be one of {list(named)} or a {base.__name__} instance. "
            f"Received: {argument}={value!r}"
        )
    if isinstance(value, keras.Layer) and value.built and value.weights:
        raise ValueError(
            f"This {type(value).__name__} already holds the weights of another model. "
            f"Give `{argument}` a new instance."
        )
    return value  # type: ignore[return-value]
