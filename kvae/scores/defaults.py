"""Which score suits which data."""

from kvae.networks import Encoder
from kvae.scores.base import Score
from kvae.scores.image import ImageSurprisal
from kvae.scores.misfit import Misfit
from kvae.scores.residuals import PearsonResiduals
from kvae.scores.surprisal import DRAWS, Surprisal


def score_for_data(encoder: Encoder, draws: int = DRAWS) -> Score:
    """For the data that `encoder` reads. `draws` are those of an estimate of log p(x)."""
    if encoder.data_kind == "signal":
        return Misfit()
    if encoder.likelihood.size_factor:
        return PearsonResiduals()
    if encoder.data_kind == "image":
        return ImageSurprisal(draws)
    return Surprisal(draws)
