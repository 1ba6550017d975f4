"""Priors: the distribution p(z) that the latents come from."""

from kvae.priors.base import Prior
from kvae.priors.flow import FlowPrior
from kvae.priors.mixture import MixturePrior, VampPrior
from kvae.priors.normal import NormalPrior

NAMED: dict[str, type[Prior]] = {
    "normal": NormalPrior,
    "mixture": MixturePrior,
    "vamp": VampPrior,
    "flow": FlowPrior,
}

__all__ = ["FlowPrior", "MixturePrior", "NormalPrior", "Prior", "VampPrior"]
