"""Priors: the distribution p(z) that the latents come from."""

from kvae.priors.base import Prior
from kvae.priors.normal import NormalPrior

NAMED: dict[str, type[Prior]] = {"normal": NormalPrior}

__all__ = ["NormalPrior", "Prior"]
