"""Objectives: what training minimises."""

from kvae.objectives.base import Objective
from kvae.objectives.elbo import ELBO
from kvae.objectives.iwae import IWAE
from kvae.objectives.mmd import MMD
from kvae.objectives.total_correlation import TotalCorrelation

NAMED: dict[str, type[Objective]] = {"elbo": ELBO, "iwae": IWAE, "tc": TotalCorrelation, "mmd": MMD}

__all__ = ["ELBO", "IWAE", "MMD", "Objective", "TotalCorrelation"]
