"""The base class of objectives."""

import abc
import numbers
from collections.abc import Callable
from typing import Self

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.parts import Settings

LogLikelihood = Callable[[tf.Tensor], tf.Tensor]  # z [K, B, J] -> log p(x|z) [K, B]
Terms = dict[str, tf.Tensor]  # each [B]

MAX_COMPARED = 256  # the first rows of a batch, with which a term over pairs compares each row


def others(z: tf.Tensor) -> tf.Tensor:
    """[B, M]: which of those are not the row itself, for z [B, J]."""
    rows = tf.range(tf.shape(z)[0])
    return rows[:, None] != rows[:MAX_COMPARED]


class Objective(Settings, abc.ABC):
    """What training minimises. It sees distributions, and never the model or the data."""

    #: The terms that are logged beside the loss. `elbo` is always the true bound.
    terms: tuple[str, ...] = ("elbo", "reconstruction", "kl")

    @abc.abstractmethod
    def __call__(
        self,
        q: tfd.Distribution,
        prior: tfd.Distribution,
        log_likelihood: LogLikelihood,
        seed: tf.Tensor,
        step: tf.Tensor | None = None,
    ) -> Terms:
        """Returns tensors [B] by name: "loss", "elbo", "reconstruction", "kl" and any more to log.

        Args:
            q: q(z|x), with batch shape [B] and event shape [J].
            prior: p(z), with event shape [J].
            log_likelihood: Maps z [K, B, J] to log p(x|z) [K, B].
            seed: A stateless seed.
            step: The number of training steps taken so far, or None outside training.
        """

    def settle(self, closed_form_kl: bool) -> Self:
        """Returns the objective for a model whose KL has a closed form or not, or refuses it."""
        return self

    def constants(self) -> dict[str, object]:
        """The settings that tracing freezes. A change to one of them makes the model trace anew."""
        return {k: v for k, v in vars(self).items() if isinstance(v, numbers.Real | str | None)}
