"""Posteriors: the family of q(z|x)."""

from kvae.posteriors.base import Posterior
from kvae.posteriors.flow import FlowPosterior
from kvae.posteriors.normal import NormalPosterior

NAMED: dict[str, type[Posterior]] = {"normal": NormalPosterior, "flow": FlowPosterior}

__all__ = ["FlowPosterior", "NormalPosterior", "Posterior"]
