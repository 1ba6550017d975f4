"""The base class of posteriors."""

import abc

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.parts import Part
from kvae.base.places import AtEachPlace


class Posterior(Part, abc.ABC):
    """q(z|x), made from the encoder's Gaussian. A subclass defines `distribution`."""

    def build(self, latent_dim: int) -> None:
        """Optional: adds the weights."""
        self.latent_dim = latent_dim

    @abc.abstractmethod
    def distribution(self, gaussian: tfd.MultivariateNormalDiag) -> tfd.Distribution:
        """`gaussian` itself, or a `TransformedDistribution` of it."""

    def centre(self, gaussian: tfd.MultivariateNormalDiag) -> tf.Tensor:
        """The image of the Gaussian's mean, [B, J]. A flow's own mean has no closed form."""
        q = self.distribution(gaussian)
        if q is gaussian or isinstance(q, AtEachPlace):
            return gaussian.loc
        return q.bijector.forward(gaussian.loc)
