"""Latents: how z is laid out, as one vector, a grid, a ladder of groups, or tokens."""

from kvae.latents.base import Latents
from kvae.latents.grid.kind import Grid
from kvae.latents.ladder.kind import Ladder
from kvae.latents.single import Single
from kvae.latents.tokens.kind import Tokens

NAMED: dict[str, type[Latents]] = {
    "single": Single,
    "grid": Grid,
    "ladder": Ladder,
    "tokens": Tokens,
}

__all__ = ["Grid", "Ladder", "Latents", "Single", "Tokens"]
