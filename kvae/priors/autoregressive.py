"""The prior that `VAE.fit_prior` makes for tokens: each one given those before it."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from kvae.base import noise, spans
from kvae.base.codebook import Codebook
from kvae.base.parts import register
from kvae.priors.base import ConditionalPrior
from kvae.priors.tokens import OverTokens

WIDTH = 128
NEIGHBOURS = [step for step in itertools.product(range(-2, 3), repeat=2) if step < (0, 0)]
GAIN = 6.0  # on a component's weights, which few batches reach; 1 loses 20 points of legibility


@register
class AutoregressivePrior(OverTokens, ConditionalPrior):
    """A mixture of M models that read the tokens in order, and share one network.

    The network is a NADE (Larochelle and Murray 2011) with a residual block on top. Its first layer
    at token t sums what each earlier token adds by its own place, what its `NEIGHBOURS` add by
    their offsets, a term for t, and one for the condition. So a draw takes one pass in all, and not
    one for each token. A component adds its own terms to the logits, and so plans a whole example.
    """

    def __init__(self, levels: Sequence[int], grid: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.codebook = Codebook(tuple(levels), tuple(grid))

    def build(self, latent_dim: int, input_shape: Any) -> None:
        super().build(latent_dim, input_shape)
        count = self.codebook.count
        size = self.codebook.size
        digits = sum(self.codebook.levels)
        given = self.condition_size + 1

        def weight(name: str, *shape: int) -> tf.Variable:
            return self.add_weight(shape, "zeros", autocast=False, name=name).value

        self.logits = weight("logits", self.components)
        self.slopes = weight("slopes", given, self.components)
        self.of_component = weight("of_component", self.components, count, digits)
        self.by_place = weight("by_place", count, digits, WIDTH)
        self.by_offset = weight("by_offset", len(NEIGHBOURS) * digits, WIDTH)
        self.of_place = weight("of_place", count, WIDTH)
        self.of_condition = weight("of_condition", given, WIDTH)
        self.kernels = weight("kernels", 2, WIDTH, WIDTH)
        self.biases = weight("biases", 2, WIDTH)
        self.output_kernel = weight("output", WIDTH, size)
        self.output_bias = weight("output_bias", size)

    @classmethod
    def untrained(
        cls, codebook: Codebook, shares: np.ndarray, conditions: int, random: np.random.Generator
    ) -> Self:
        """It is uniform. `shares` are the components'. A condition has `conditions` features."""
        prior = cls(
            codebook.levels, codebook.grid, components=len(shares), condition_size=conditions
        )
        prior.build(codebook.count * len(codebook.levels), None)
        prior.logits.assign(np.log(shares).astype("float32"))
        for weight in prior.by_place, prior.by_offset, prior.of_place, prior.of_condition:
            weight.assign(random.normal(0, 0.05, weight.shape).astype("float32"))
        prior.kernels[0].assign(random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype("float32"))
        return prior

    def get_config(self) -> dict[str, Any]:
        layout = {"levels": list(self.codebook.levels), "grid": list(self.codebook.grid)}
        return super().get_config() | layout

    def joint_log_prob(
        self, tokens: tf.Tensor, component: tf.Tensor, given: tf.Tensor
    ) -> tf.Tensor:
        """[N]: of `tokens` [N, T] and their components. `given` is as from `_given`."""
        logits = self._network(tokens, given) + self._terms(tf.gather(self.of_component, component))
        weight = tf.gather(self._log_weights(given), component, batch_dims=1)
        return weight + tf.reduce_sum(self._at(tokens, tf.nn.log_softmax(logits)), 1)

    def log_probs(self, tokens: tf.Tensor) -> tf.Tensor:
        """The sum over the components is exact. One product gives the normalisers of them all."""
        flat = tf.reshape(tokens, [-1, self.codebook.count])
        given = tf.tile(self._given(tf.shape(tokens)[1]), [tf.shape(tokens)[0], 1])
        shared = tf.nn.log_softmax(tf.transpose(self._network(flat, given), [1, 0, 2]))  # [T, N, V]
        own = tf.transpose(self.of_component, [1, 0, 2])  # [T, M, digits]
        terms = self._terms(own)
        most = tf.reduce_max(terms, -1, keepdims=True)
        normaliser = tf.matmul(tf.exp(shared), tf.exp(terms - most), transpose_b=True)
        each = GAIN * tf.matmul(self._digits(tf.transpose(flat)), own, transpose_b=True)
        each -= tf.math.log(normaliser + 1e-37) + tf.transpose(most, [0, 2, 1])  # [T, N, M]
        so_far = tf.reduce_logsumexp(self._log_weights(given) + tf.cumsum(each), -1)
        gained = so_far - tf.pad(so_far[:-1], [[1, 0], [0, 0]])
        log_p = gained + self._at(tf.transpose(flat), shared)
        return tf.reshape(tf.transpose(log_p), tf.shape(tokens))

    def draw(self, u: tf.Tensor, temperature: tf.Tensor | None = None) -> tf.Tensor:
        count = self.codebook.count
        neighbours = self._neighbours()
        given = self._given(tf.shape(u)[0])
        component = tf.cast(noise.pick(self._log_weights(given), u[:, count:]), tf.int32)

        def step(place: tf.Tensor, tokens: tf.Tensor, earlier: tf.Tensor) -> Any:
            near = self._near(tokens, tf.gather(neighbours, [place]))[:, 0]
            logits = self._top(earlier + near + tf.gather(self.of_place, place))
            logits += self._terms(tf.gather(tf.gather(self.of_component, place, axis=1), component))
            if temperature is not None:
                logits /= tf.maximum(temperature, 1e-6)
            token = tf.cast(noise.pick(logits, tf.gather(u, [place], axis=1)), tf.int32)
            earlier += self._digits(token) @ tf.gather(self.by_place, place)
            return place + 1, tf.where(tf.range(count) == place, token[:, None], tokens), earlier

        start = tf.constant(0), tf.zeros_like(u[:, :count], tf.int32), given @ self.of_condition
        shapes = tuple(tf.TensorShape([None, *t.shape[1:]][: t.shape.rank]) for t in start)
        return tf.while_loop(lambda place, *_: place < count, step, start, shapes)[1]

    def sample(self, encode: Any, n: Any, seed: tf.Tensor, temperature: Any = None) -> tf.Tensor:
        def chunk(u: tf.Tensor, y: tf.Tensor | None) -> tf.Tensor:
            return self.given(y, self.features).draw(u, temperature)

        u = noise.uniform([n, self.codebook.count + 1], seed)
        y = None if self.y is None else tf.gather(self.y, tf.range(n) % tf.shape(self.y)[0])
        spec = tf.TensorSpec((None, self.codebook.count), tf.int32)
        return self.codebook.latents(spans.over_rows(chunk, 512, spec, u, y))

    def _given(self, rows: tf.Tensor) -> tf.Tensor:
        """[rows, C + 1]: the condition's features and a one, or zeros if there is no condition."""
        zeros = tf.zeros([rows, self.slopes.shape[0]])
        if self.y is None:
            return zeros
        features = self.features(self.y)
        return zeros + tf.concat([features, tf.ones([tf.shape(features)[0], 1])], 1)

    def _log_weights(self, given: tf.Tensor) -> tf.Tensor:
        return tf.nn.log_softmax(self.logits + GAIN * given @ self.slopes)

    def _terms(self, own: tf.Tensor) -> tf.Tensor:
        """[..., V]: what a component adds to each token's logit, from its terms for the digits."""
        flat = tf.reshape(own, [-1, own.shape[-1]]) @ (GAIN * self._table().T)
        return tf.reshape(flat, [*tf.unstack(tf.shape(own))[:-1], self.codebook.size])

    def _at(self, tokens: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.one_hot(tokens, self.codebook.size) * values, -1)

    def _network(self, tokens: tf.Tensor, given: tf.Tensor) -> tf.Tensor:
        """[N, T, V]: the logits that the components share."""
        added = tf.transpose(self._digits(tf.transpose(tokens)) @ self.by_place, [1, 0, 2])
        hidden = tf.cumsum(added, 1, exclusive=True) + self._near(tokens, self._neighbours())
        hidden += self.of_place + (given @ self.of_condition)[:, None]
        logits = self._top(tf.reshape(hidden, [-1, hidden.shape[-1]]))
        return tf.reshape(logits, [-1, self.codebook.count, self.codebook.size])

    def _neighbours(self) -> np.ndarray:
        """[T, NEIGHBOURS]: their places, or T beyond an edge."""
        count = self.codebook.count
        columns = self.codebook.grid[-1]
        places = np.pad(np.arange(count).reshape(-1, columns), 2, constant_values=count)
        shifted = [np.roll(places, (-a, -b), (0, 1))[2:-2, 2:-2].ravel() for a, b in NEIGHBOURS]
        return np.stack(shifted, 1).astype("int32")

    def _table(self) -> np.ndarray:
        """[V, sum of levels]: each token's digits, one-hot."""
        pairs = zip(self.codebook.levels, self.codebook.digits.T, strict=True)
        return np.hstack([np.eye(levels, dtype="float32")[digit] for levels, digit in pairs])

    def _digits(self, tokens: tf.Tensor) -> tf.Tensor:
        """The rows of `_table`. The number past the last token gives zeros."""
        return tf.gather(np.pad(self._table(), [(0, 1), (0, 0)]), tokens)

    def _near(self, tokens: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        """[N, P, WIDTH]: what the neighbours at `places` [P, NEIGHBOURS] add."""
        padded = tf.pad(tokens, [[0, 0], [0, 1]], constant_values=self.codebook.size)
        inputs, width = self.by_offset.shape
        digits = tf.reshape(self._digits(tf.gather(padded, places, axis=1)), [-1, inputs])
        return tf.reshape(digits @ self.by_offset, [-1, places.shape[0], width])

    def _top(self, hidden: tf.Tensor) -> tf.Tensor:
        inner = tf.nn.relu(hidden) @ self.kernels[0] + self.biases[0]
        hidden += tf.nn.relu(inner) @ self.kernels[1] + self.biases[1]
        return tf.nn.relu(hidden) @ self.output_kernel + self.output_bias
