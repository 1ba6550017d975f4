"""Penalties: more terms in the loss. See docs/make-it-your-own.md."""

from kvae.penalties.base import Penalty, Step
from kvae.penalties.perceptual import Perceptual

NAMED: dict[str, type[Penalty]] = {"perceptual": Perceptual}

__all__ = ["Penalty", "Perceptual", "Step"]
