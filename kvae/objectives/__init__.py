"""Objectives: what training minimises."""

from kvae.objectives.base import Objective
from kvae.objectives.elbo import ELBO

NAMED: dict[str, type[Objective]] = {"elbo": ELBO}

__all__ = ["ELBO", "Objective"]
