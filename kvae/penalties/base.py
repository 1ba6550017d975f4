"""The base class of penalties, and what a penalty sees."""

import abc
import dataclasses
import inspect
import re
from typing import Any

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from kvae.base.parts import Part


@dataclasses.dataclass(frozen=True)
class Step:
    """One batch of B rows on its way through the model.

    Attributes:
        x: The examples, in the data's shape and units. In a gap, it equals `mean`. For a denoiser
            it is the noisy input, and `y` the clean one.
        y: What came beside x: a tensor, a dict or a tuple of them, or None. A model's condition
            comes in numbers. An unknown label is filled in, with one row for each likely class.
        q: q(z|x), with batch shape [B].
        z: One draw from it, [B, latent_dim].
        mean: The reconstruction: the mean of p(x|z) at that draw, shaped like `x`.
        mask: Shaped like `x`, and false in its gaps.
        spread: How widely the values of the training data vary, as one number in its units.
    """

    x: tf.Tensor
    y: Any
    q: tfd.Distribution
    z: tf.Tensor
    mean: tf.Tensor
    mask: tf.Tensor
    spread: tf.Tensor


class Penalty(Part, abc.ABC):
    """A term that is added to the loss, and logged under its `name`. `elbo` does not include it.

    It is a Keras layer, whose weights train and save with the model. By default its name is that
    of its class, in snake case.
    """

    has_weights = True  # which its first call may make. Without any, loading a model skips that.

    def __init__(self, *, name: str | None = None, **kwargs: Any) -> None:
        # Keras's own default counts the instances so far, which a callback could not monitor.
        default = re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()
        super().__init__(name=name or default, **kwargs)

    def build(self, shapes: Any) -> None:
        """Optional: adds weights. `shapes` has those of a step's `x`, `y`, `z` and `mean`."""

    @abc.abstractmethod
    def call(self, step: Step) -> tf.Tensor:
        """One number for each example, [B]. It may also take `training`."""

    def __call__(self, step: Step, **kwargs: Any) -> tf.Tensor:
        # By keyword, since Keras takes nothing but tensors by position.
        argument = next(iter(inspect.signature(self.call).parameters))
        return super().__call__(**{argument: step}, **kwargs)
