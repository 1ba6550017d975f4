"""Objectives: what training minimises."""

from kvae.objectives.base import Objective
from kvae.objectives.elbo import ELBO
from kvae.objectives.iwae import IWAE

NAMED: dict[str, type[Objective]] = {"elbo": ELBO, "iwae": IWAE}

__all__ = ["ELBO", "IWAE", "Objective"]
