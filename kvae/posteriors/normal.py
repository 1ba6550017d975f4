"""The diagonal Gaussian posterior."""

from tensorflow_probability import distributions as tfd

from kvae.base import places
from kvae.base.parts import register
from kvae.posteriors.base import Posterior


@register
class NormalPosterior(Posterior):
    """The encoder's diagonal Gaussian as it is."""

    diagonal_gaussian = True

    def distribution(self, gaussian: tfd.MultivariateNormalDiag) -> tfd.Distribution:
        return places.joined(gaussian)
