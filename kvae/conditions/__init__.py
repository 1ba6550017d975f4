"""Conditions: a label, a vector or named attributes, which the encoder and the decoder both see."""

from kvae.conditions.attributes import Attributes
from kvae.conditions.base import Condition
from kvae.conditions.label import Label
from kvae.conditions.vector import Vector

NAMED: dict[str, type[Condition]] = {"label": Label, "vector": Vector, "attributes": Attributes}

__all__ = ["Attributes", "Condition", "Label", "Vector"]
