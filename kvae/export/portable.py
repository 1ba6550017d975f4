"""A VAE's functions without loops, checks or random operations, for other runtimes."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base import noise
from kvae.conditions.label import UNKNOWN
from kvae.core import sampling
from kvae.core.inference import Inference
from kvae.labels.semi_supervised import SemiSupervised
from kvae.labels.supervised import Supervised
from kvae.scores import scoring
from kvae.scores.base import Scorer

TOLERANCE = 1e-3
Arrays = Mapping[str, np.ndarray]


class Function(NamedTuple):
    """`run` takes the `inputs` in their order, and gives one tensor."""

    run: Callable[..., tf.Tensor]
    inputs: list[tf.TensorSpec]
    output: str

    def unconditional(self) -> "Function":
        return Function(lambda first: self.run(first, None), self.inputs[:1], self.output)

    def traced(self) -> tf.types.experimental.PolymorphicFunction:
        def named(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            return {self.output: self.run(*inputs)}

        return tf.function(named, self.inputs, autograph=False)


@contextlib.contextmanager
def refusing(inference: Inference) -> Iterator[None]:
    """Turns a failure to convert into an error that names the model's parts."""
    encoder = inference.encoder
    likelihood = inference.likelihood
    parts = *getattr(likelihood, "parts", [likelihood]), inference.prior, encoder.posterior
    names = dict.fromkeys(type(p).__name__ for p in (*parts, encoder.body, inference.decoder.body))
    try:
        yield
    except (ValueError, RuntimeError) as error:
        raise ValueError(
            f"LiteRT cannot run this model ({', '.join(names)}), so nothing was written. "
            f"{error} A SavedModel can hold any model."
        ) from error


def functions(model: Supervised, scorer: Scorer, rows: int | None = None) -> dict[str, Function]:
    inference = model.inference
    likelihood = inference.likelihood
    kind = inference.decoder.condition
    if likelihood.data_dtype != "float32":
        raise ValueError("Its data needs float64.")
    for body in inference.encoder.body, inference.decoder.body:
        policy = body.dtype_policy.name
        if policy != "float32":
            raise ValueError(
                f"Its networks have the dtype {policy}, and LiteRT needs float32. Make the model "
                "again in float32, call `adapt`, and move the weights with `save_weights`."
            )
    for_z = 2 * inference.latent_dim + 1
    for_x = 2 * likelihood.size
    classifier = model.classifier if isinstance(model, SemiSupervised) else None

    def sample(uniform: tf.Tensor, y: tf.Tensor | None = None) -> tf.Tensor:
        uniform = tf.clip_by_value(uniform, 2**-24, 1 - 2**-24)
        if classifier is not None:
            u = uniform[:, -1:]
            uniform = uniform[:, :-1]
            drawn = tf.cast(noise.pick(classifier.log_shares()[None], u), tf.int32)
            y = drawn if y is None else tf.where(y == UNKNOWN, drawn, y)
        pick, *pair, rest = tf.split(uniform, [1, *[inference.latent_dim] * 2, for_x], -1)
        prior = inference.prior_of_draws.given(y, inference.decoder.condition_features)
        z = prior.from_noise(inference.encoder.gaussian, noise.box_muller(*pair), pick)
        params = inference.decoder.params_for(z, y)
        if sampling.draws_pictures(inference):
            return inference.decoder.shaped(sampling.picture(inference, params))
        return inference.decoder.shaped(likelihood.from_noise(params, tf.split(rest, 2, -1)))

    def function(run: Callable[..., tf.Tensor], name: str, *shape: int, output: str) -> Function:
        inputs = [tf.TensorSpec((rows, *shape), tf.float32, name)]
        if kind is None:
            return Function(run, inputs, output).unconditional()
        condition = tf.TensorSpec((rows, *kind.value_shape), kind.value_dtype, "condition")
        return Function(run, [*inputs, condition], output)

    score = functools.partial(scoring.anomaly_score, model, scorer=scorer)
    named = {
        "encode": function(model.encode, "x", *likelihood.data_shape, output="z"),
        "decode": function(inference.decode, "z", inference.latent_dim, output="x"),
        "sample": function(sample, "noise", for_z + for_x + (classifier is not None), output="x"),
        "anomaly_score": function(score, "x", *likelihood.data_shape, output="anomaly_score"),
    }
    if isinstance(model, SemiSupervised):
        for name in "encode", "sample", "anomaly_score":
            named[f"{name}_labelled"], named[name] = named[name], named[name].unconditional()
        examples = named["encode"].inputs
        named["predict_proba"] = Function(model.predict_proba, examples, "probabilities")
    return named


def offered(inference: Inference, signatures: Mapping[str, Function]) -> dict[str, Function]:
    """Those that a file gets. Tokens without their prior would draw noise."""
    can_draw = inference.prior.placeholder is None
    return {name: f for name, f in signatures.items() if can_draw or not name.startswith("sample")}


def check(
    inference: Inference,
    signatures: Mapping[str, Function],
    run: Callable[[str, Arrays], np.ndarray],
) -> None:
    """Compares `run(name, inputs)` with the model, on its own draws, in two sizes of batch."""
    for inputs in _trials(inference, signatures["sample"]):
        for name, function in offered(inference, signatures).items():
            given = {spec.name: inputs[spec.name] for spec in function.inputs}
            expected = function.run(*map(tf.constant, given.values())).numpy()
            result = run(name, given)
            room = TOLERANCE * max(1, np.nanmax(abs(expected)))
            wrong = result.shape != expected.shape or ~np.isclose(result, expected, 0, room, True)
            # A draw at the very edge of a bin may round the other way.
            if np.mean(wrong) > 0.01 * name.startswith("sample"):
                raise ValueError(f"The converted `{name}` differs from the model's.")


def _trials(inference: Inference, sample: Function) -> Iterator[Arrays]:
    random = np.random.default_rng(0)
    kind = inference.decoder.condition
    fixed = sample.inputs[0].shape[0]
    for rows in [fixed] if fixed else (1, 3):
        inputs = {"noise": random.random((rows, sample.inputs[0].shape[1]), "float32")}
        if kind is not None:
            inputs["condition"] = np.asarray(kind.typical(rows), kind.value_dtype)
        x = sample.run(*(tf.constant(inputs[spec.name]) for spec in sample.inputs)).numpy()
        x.reshape(rows, math.prod(x.shape[1:]))[2:, 0] = np.nan
        z = random.standard_normal((rows, inference.latent_dim), "float32")
        yield inputs | {"x": x, "z": z}
