"""Penalties: more terms in the loss. See docs/make-it-your-own.md."""

from kvae.penalties.base import Penalty, Step

__all__ = ["Penalty", "Step"]
