"""A ladder's encoder and decoder. They share the way down, as in Sønderby et al. (2016)."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from kvae.base.batch import Batch
from kvae.base.hierarchical import AncestralSample, Choose, Hierarchical
from kvae.base.parts import register
from kvae.base.shapes import has_grid
from kvae.conditions import Condition
from kvae.latents.ladder import levels
from kvae.latents.ladder.bodies import BottomUp, TopDown
from kvae.latents.ladder.levels import Level
from kvae.latents.ladder.rungs import Mix, State
from kvae.likelihoods import Columns, Likelihood
from kvae.likelihoods.base import Params
from kvae.networks import Decoder, Encoder
from kvae.networks.base import flatten
from kvae.posteriors import NormalPosterior
from kvae.scores.typicality import Typicality, profile


def _like(values: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, *other.shape[1:]])


@register
class LadderDecoder(Decoder):
    """p(x|z), where z holds the whitened latents of all groups, from the top down."""

    body: TopDown

    def __init__(
        self,
        body: TopDown,
        likelihood: Likelihood,
        condition: Condition | None,
        sizes: dict[str, int],
    ) -> None:
        super().__init__(body, likelihood, condition)
        self.sizes = sizes

    def plan(self) -> list[Level]:
        likelihood = self.likelihood
        shape = self.likelihood.data_shape
        size = likelihood.inputs(tf.zeros((1, likelihood.size), likelihood.data_dtype), None).shape
        sides = (1, 1)
        if has_grid(shape) and not isinstance(likelihood, Columns):
            whole = (size[1], *likelihood.heads().values())
            sides = sides if any(n % (shape[0] * shape[1]) for n in whole) else (shape[0], shape[1])
        return levels.plan((*sides, size[1] // math.prod(sides)), **self.sizes)

    def build(self, input_shape: Any) -> None:
        if self.built:
            return
        plan = self.plan()
        self.body.lay_out(plan, self._condition_size)
        self.group_sizes = tuple(rung.level.group_size for rung in self.body.rungs)
        self.latent_dim = sum(self.group_sizes)
        self.row_shape = (self.latent_dim,)
        self.data_shape = self.likelihood.data_shape
        self.head_sizes = tuple(self.likelihood.heads().items())
        last = plan[-1]
        sizes = (n * last.values // math.prod(last.image) for _, n in self.head_sizes)
        self.heads = [Mix(last.width, n, gain=0, dtype=self.body.dtype_policy) for n in sizes]

    def params(
        self, z: tf.Tensor, condition: tf.Tensor | None = None, training: bool = False
    ) -> Params:
        inputs = self._inputs(z, condition)
        flat = tf.reshape(inputs, [-1, inputs.shape[-1]])
        *groups, condition = tf.split(flat, [*self.group_sizes, self._condition_size], -1)
        state = self.body.walk(condition, lambda n, _, scale: _like(groups[n], scale))
        return self.params_from(state, tf.unstack(tf.shape(inputs))[:-1])

    def params_along(
        self, q: Hierarchical, z: tf.Tensor, condition: tf.Tensor | None, training: bool = False
    ) -> Params:
        return q.drawn.params() if q.drawn and q.drawn.z is z else self.params(z, condition)

    def params_from(self, state: State, leading: list[tf.Tensor]) -> Params:
        """The canvas goes to the likelihood's first head, if that is laid out as the input is."""
        outputs = [tf.cast(head(state.hidden), tf.float32) for head in self.heads]
        if outputs[0].shape[-1] == state.canvas.shape[-1]:
            outputs[0] = state.canvas + self.body.rungs[-1].scale * outputs[0]
        return {
            name: tf.reshape(levels.unfold(output, self.body.rungs[-1].level), [*leading, size])
            for (name, size), output in zip(self.head_sizes, outputs, strict=True)
        }

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "sizes": dict(self.sizes)}


@register
class LadderEncoder(Encoder):
    """q(z|x), in which each group is a diagonal Gaussian given those above it."""

    body: BottomUp

    def __init__(self, body: BottomUp, decoder: LadderDecoder) -> None:
        super().__init__(body, decoder.likelihood, decoder.condition, NormalPosterior(), 0)
        self.decoder = decoder

    @property
    def convolves(self) -> bool:
        return True

    @property
    def _borrowed(self) -> list[keras.Layer]:
        return [self.decoder, self.likelihood]

    def build(self, input_shape: Any) -> None:
        self.decoder.build(None)
        self.data_shape = self.row_shape = tuple(input_shape[1:])
        self.latent_dim = self.decoder.latent_dim
        plan = self.levels
        self.input_size = math.prod(plan[-1].image) + self._condition_size
        self.hidden_size = max(8 * level.width * math.prod(level.grid) for level in plan)
        self.heeds_gaps = len(plan) > 1
        self.body.lay_out(plan)
        self.typicality = Typicality(len(plan) + 1)

    @property
    def levels(self) -> list[Level]:
        return list(dict.fromkeys(rung.level for rung in self.decoder.body.rungs))

    @property
    def group_sizes(self) -> tuple[int, ...]:
        return self.decoder.group_sizes

    def gaussian_for(self, batch: Batch, training: bool = False) -> Hierarchical:
        plan = self.levels
        rows = tf.shape(batch.x)[0]
        image = tf.reshape(self.likelihood.inputs(batch.x, batch.mask), [-1, *plan[-1].image])
        views = levels.pyramid(image, self._seen(batch.mask, image), plan)
        features = self.body.features(views, plan)
        below = dict(zip(plan, zip(views, features, strict=True), strict=True))
        condition = tf.zeros((rows, self._condition_size))
        condition += 0.0 if batch.condition is None else batch.condition
        edges = [0, *itertools.accumulate(self.group_sizes)]

        def walk(choose: Choose, draws: int | tf.Tensor) -> AncestralSample:
            def copies(tensor: tf.Tensor) -> tf.Tensor:
                if isinstance(draws, int) and draws == 1:
                    return tensor
                more = tf.tile(flatten(tensor), [draws, 1])
                return tf.reshape(more, [draws * rows, *tensor.shape[1:]])

            def pick(number: int, state: State, scale: tf.Tensor) -> tf.Tensor:
                level = self.decoder.body.rungs[number].level
                span = slice(*edges[number:][:2])
                moments = self.body.guides[number].posterior(state, scale, *copied[level])
                loc, spread = (tf.reshape(t, [draws, rows, level.group_size]) for t in moments)
                groups.append((choose(span, loc, spread), loc, spread))
                return _like(groups[-1][0], scale)

            groups: list[tuple[tf.Tensor, ...]] = []
            copied = {level: tf.nest.map_structure(copies, pair) for level, pair in below.items()}
            state = self.decoder.body.walk(copies(condition), pick)
            z, loc, scale = (tf.concat(parts, -1) for parts in zip(*groups, strict=True))
            params = functools.partial(self.decoder.params_from, state, [draws, rows])
            return AncestralSample(z, loc, scale, params)

        return Hierarchical(walk, batch.x, self.latent_dim)

    def note(self, q: Hierarchical, batch: Batch, terms: Mapping[str, tf.Tensor]) -> None:
        if q.drawn is not None and "reconstruction" in terms:
            costs = profile(q.drawn, self.levels, terms["reconstruction"], batch.mask)
            self.typicality.note(costs[: batch.distinct_rows])

    def _seen(self, mask: tf.Tensor | None, image: tf.Tensor) -> tf.Tensor:
        """Which values of `image` are there. One-hot classes make several of one feature."""
        times, rest = divmod(image.shape[1:].num_elements(), self.likelihood.size)
        if mask is None or rest or (times > 1 and isinstance(self.likelihood, Columns)):
            return tf.ones_like(image)
        seen = tf.cast(mask, tf.float32)
        return _like(seen if times == 1 else tf.repeat(seen, times, -1), image)

    def get_config(self) -> dict[str, Any]:
        return keras.saving.serialize_keras_object({"body": self.body, "decoder": self.decoder})
