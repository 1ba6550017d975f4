"""Latents: how z is laid out, as one vector or as a ladder of groups."""

from kvae.latents.base import Latents, Single
from kvae.latents.ladder import Ladder

NAMED: dict[str, type[Latents]] = {"single": Single, "ladder": Ladder}

__all__ = ["Ladder", "Latents", "Single"]
