"""The outside of a conditional model: how each row comes by its condition."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import TypeAlias

import keras
import tensorflow as tf

from kvae.base.batch import Batch
from kvae.core import sampling
from kvae.core.inference import Inference
from kvae.data.adapter import Feed
from kvae.labels.candidates import Candidates
from kvae.objectives.base import Terms

# Of examples x and their known conditions y.
RowFunction: TypeAlias = Callable[[tf.Tensor, tf.Tensor | None], tf.Tensor]
# Of a batch, a seed and, in training, the steps taken.
TermsFunction: TypeAlias = Callable[[Batch, tf.Tensor, tf.Tensor | None], Terms]


@dataclasses.dataclass(frozen=True)
class Supervised:
    """A model whose condition is always given, or that has none. See also `SemiSupervised`."""

    inference: Inference

    @property
    def variables(self) -> list[keras.Variable]:
        return self.inference.variables

    @property
    def num_candidates(self) -> int:
        """The classes that one row is summed over."""
        return 1

    @property
    def chunk_size(self) -> int:
        """The passes in one chunk, each under all its candidates."""
        return max(1, self.inference.chunk_size // self.num_candidates)

    @property
    def draws_in_chunk(self) -> int:
        return max(1, self.inference.draws_in_chunk // self.num_candidates)

    # Unknown labels

    def likeliest(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor | None:
        """`y`, with a guess for each unknown label."""
        return y

    def drawn_labels(self, n: tf.Tensor, y: tf.Tensor | None, seed: tf.Tensor) -> tf.Tensor | None:
        """`y`, with a draw for each unknown label."""
        return y

    def mean(self, function: RowFunction, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """The mean of `function(x, y)` over q(y|x)."""
        return function(x, y)

    def surprisal(self, given_y: RowFunction, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        """Minus log p(x), from a function that gives minus log p(x|y)."""
        return given_y(x, y)

    def observe(
        self,
        x: tf.Tensor,
        y: tf.Tensor | None,
        seed: tf.Tensor,
        training: bool = False,
        gaps: bool = True,
    ) -> tuple[Batch, Candidates | None]:
        """The batch whose likelihood is taken, and any classes that it repeats its rows under."""
        return self.inference.observe(x, y, seed, training, gaps), None

    # Training

    def prepare(self, feed: Feed, is_trained: bool) -> None:
        """Looks at the data before a `fit`."""

    def terms(
        self,
        given_y: TermsFunction,
        x: tf.Tensor,
        y: tf.Tensor | None,
        seed: tf.Tensor,
        step: tf.Tensor | None,
    ) -> Terms:
        """A step's terms for each row, from a function that gives them under a known y."""
        batch, _ = self.observe(x, y, seed, training=step is not None)
        return given_y(batch, seed, step)

    def constants(self) -> Hashable:
        """What a trace of a step freezes."""
        return self.inference.constants()

    # The methods of `Inference`, for any y

    def encode(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self.mean(self.inference.encode, x, y)

    def decode(self, z: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self.inference.decode(z, y)

    def reconstruct(self, x: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
        return self.mean(self.inference.reconstruct, x, y)

    def sample(
        self,
        n: tf.Tensor,
        y: tf.Tensor | None,
        seed: tf.Tensor,
        temperature: tf.Tensor | None = None,
        *,
        mean: bool = False,
        exact: sampling.Flag = False,
    ) -> tf.Tensor:
        """[n, ...]. With `mean`, each is the mean of p(x|z)."""
        y = self.drawn_labels(n, y, seed)
        z = sampling.draw_latents(self.inference, n, y, seed, temperature, exact)
        return sampling.generate(self.inference, z, y, seed, self.draws_in_chunk, mean, exact)
