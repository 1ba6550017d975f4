"""What a model's input said about itself beside its values, to which later input is matched."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import keras

from kvae.base import frames
from kvae.base.frames import Names


@dataclasses.dataclass(frozen=True)
class InputFacts:
    """Each of the first four is None where the input did not say.

    Attributes:
        feature_names: The columns of x.
        condition_names: The columns of y.
        background: The colour that the command put behind transparent images.
        size: The height and width to which the command resized them.
        keeps_columns: Whether y goes on as a dict of its columns, to a condition that matches them.
    """

    feature_names: Names | None = None
    condition_names: Names | None = None
    background: str | None = None
    size: tuple[int, int] | None = None
    keeps_columns: bool = False

    def with_names_from(self, x: Any, y: Any) -> Self:
        """Takes the names that it lacks from the columns of `x` and `y`."""
        feature_names = self.feature_names or frames.names_of(x)
        condition_names = None if self.keeps_columns else frames.names_of(y)
        if sorted(condition_names or ()) == sorted(feature_names or ()):  # a denoiser's clean rows
            condition_names = feature_names if condition_names else None
        return dataclasses.replace(
            self,
            feature_names=feature_names,
            condition_names=self.condition_names or condition_names,
        )

    def has_same_columns(self, other: "InputFacts") -> bool:
        """In any order, as far as both know their names."""
        features = self.feature_names, other.feature_names
        conditions = self.condition_names, other.condition_names
        return all(sorted(a) == sorted(b) for a, b in (features, conditions) if a and b)

    def features_of(self, x: Any) -> Any:
        """`x` with its columns in the model's order, if both have names."""
        return frames.by_name(x, self.feature_names, "data")

    def conditions_of(self, y: Any) -> Any:
        """Likewise for a condition, of which a Series or a dict may also give one row."""
        if not self.keeps_columns:
            return frames.by_name(y, self.condition_names, "condition")
        columns = frames.as_columns(y)
        if not (y is None or isinstance(columns, dict)):
            raise ValueError(
                "Attributes need names, so they must be a DataFrame or a dict. Received: "
                f"{type(y).__name__}. For an array, use condition='label' or 'vector'."
            )
        return columns

    def call_arguments(self, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        """Those of a layer's `call(x, condition, ...)`, with both matched."""
        matchers = {"x": self.features_of, "condition": self.conditions_of}
        leading = [match(arg) for match, arg in zip(matchers.values(), args, strict=False)]
        named = {name: match(kwargs[name]) for name, match in matchers.items() if name in kwargs}
        return (*leading, *args[len(leading) :]), kwargs | named

    def for_latents(self) -> "InputFacts":
        """What holds where z takes the place of x."""
        return InputFacts(condition_names=self.condition_names, keeps_columns=self.keeps_columns)

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """JSON has turned its tuples into lists."""
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in config.items()
        }
        return cls(**fields)


NO_FACTS = InputFacts()


def facts_of(likelihood: keras.Layer) -> InputFacts:
    """The likelihood holds them, since the model and both of its networks share that."""
    return getattr(likelihood, "input_facts", NO_FACTS)


def remember(likelihood: keras.Layer, facts: InputFacts) -> None:
    likelihood.input_facts = facts  # type: ignore[attr-defined]
