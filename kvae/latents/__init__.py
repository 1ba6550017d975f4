"""Latents: how z is laid out, as one vector, a ladder of groups, or tokens."""

from kvae.latents.base import Latents
from kvae.latents.ladder.kind import Ladder
from kvae.latents.single import Single
from kvae.latents.tokens.kind import Tokens

NAMED: dict[str, type[Latents]] = {"single": Single, "ladder": Ladder, "tokens": Tokens}

__all__ = ["Ladder", "Latents", "Single", "Tokens"]
