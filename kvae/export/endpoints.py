"""The functions of an exported VAE."""

import functools
import math
from typing import Any, cast

import tensorflow as tf

from kvae.base import spans
from kvae.base.batch import map_arrays
from kvae.conditions import Label
from kvae.conditions.label import UNKNOWN
from kvae.core import sampling
from kvae.evaluation.importance import MAX_DRAWS, Sampler, chunk_shape, run_estimates
from kvae.export import any_size
from kvae.export.saved_model import INTEGER, Endpoint, checked, checked_data, seed_or_fresh, within
from kvae.labels.semi_supervised import SemiSupervised
from kvae.labels.supervised import Supervised
from kvae.latents.tokens import coding
from kvae.likelihoods import Likelihood, overloads
from kvae.scores import scoring
from kvae.scores.base import Scorer


def _readings(likelihood: Likelihood, x: tf.Tensor) -> tf.Tensor:
    """`checked_data` for a score, which also takes overloads."""
    ordinary = tf.where(overloads.is_far(likelihood, x), tf.constant(math.nan, x.dtype), x)
    with tf.control_dependencies([checked_data(likelihood, ordinary)]):
        return tf.identity(x)


def _log_prob(model: Supervised, x: tf.Tensor, y: tf.Tensor, count: int, seed: int) -> tf.Tensor:
    seed = seed_or_fresh(seed)
    count = within("num_samples", count, 1, MAX_DRAWS)
    draws, size = chunk_shape(model, count, refine=True)

    def chunk(index: tf.Tensor, span: slice) -> tf.Tensor:
        # Padded as the library pads, so that both draw the same noise.
        rows = tf.shape(x[span])[0]
        padding = tf.minimum(tf.range(size), rows - 1)
        x_in, y_in = map_arrays(lambda part: tf.gather(part[span], padding), (x, y))

        def estimate(gaps: bool) -> tf.Tensor:
            options: dict[str, Any] = {"job": Sampler.estimates, "gaps": gaps, "refine": gaps}
            run = run_estimates(model, x_in, y_in, seed, index, count, draws=draws, **options)
            return run.log_prob[:rows]

        gaps = tf.reduce_any(tf.math.is_nan(x_in))
        return tf.cond(gaps, lambda: estimate(True), lambda: estimate(False))

    return spans.in_chunks(chunk, tf.shape(x)[0], size, tf.TensorSpec((None,)))


def endpoints(model: Supervised, scorer: Scorer) -> dict[str, Endpoint]:
    """An unconditional model's have no `condition` parameters."""
    inference = model.inference
    likelihood = inference.likelihood
    kind = inference.condition_of_draws
    variables = model.variables
    infers = isinstance(model, SemiSupervised)

    def for_rows(condition: Any, rows: tf.Tensor, needed: bool = False) -> tf.Tensor | None:
        if kind is None:
            return None
        condition = kind.coded_in_graph(condition)
        valid = tf.reduce_all(kind.accepts(condition))
        if needed and kind.infer:
            valid &= tf.reduce_all(condition != UNKNOWN)
        known = " ".join(kind.vocabulary()) if kind.by_name else ""
        problem = f"`condition` is out of range. {known:.2000}".strip()
        condition = checked(condition, valid, f"{problem} Received:", condition)
        shape = kind.value_shape
        return tf.broadcast_to(tf.reshape(condition, [-1, *shape]), [rows, *shape])

    @tf.function(autograph=False)  # so that `sample` and `sample_mean` share one graph of the prior
    def draw_latents(
        n: tf.Tensor, y: tf.Tensor | None, key: tf.Tensor, temperature: tf.Tensor, exact: tf.Tensor
    ) -> tf.Tensor:
        latents = functools.partial(sampling.draw_latents, inference, n, y, key, exact=exact)
        return tf.cond(temperature == 1, lambda: latents(None), lambda: latents(temperature))

    def sample(
        n: tf.Tensor,
        condition: tf.Tensor,
        seed: int = -1,
        temperature: float = 1.0,
        exact: bool = False,
        *,
        mean: bool,
    ) -> tf.Tensor:
        n = within("n", n, 0, inference.max_samples)
        if inference.prior_of_draws.placeholder:
            n = checked(n, exact, inference.prior_of_draws.placeholder)
        key = seed_or_fresh(seed)
        temperature = within("temperature", temperature, 0, 10**6)
        y = model.drawn_labels(n, for_rows(condition, n), key)
        z = draw_latents(n, y, key, temperature, exact)
        return sampling.generate(inference, z, y, key, model.draws_in_chunk, mean, exact)

    def encode(x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        inputs = checked_data(likelihood, x), for_rows(condition, tf.shape(x)[0])
        return spans.over_rows(model.encode, size, specs["z"], *inputs)

    def decode(z: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        z = checked(z, tf.reduce_all(tf.math.is_finite(z)), "`z` must be finite.")
        inputs = z, for_rows(condition, tf.shape(z)[0], needed=True)
        return spans.over_rows(inference.decode, size, specs["x"], *inputs)

    def tokenize(x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        inputs = checked_data(likelihood, x), for_rows(condition, tf.shape(x)[0])
        return spans.over_rows(
            functools.partial(coding.tokenize, model), size, specs["tokens"], *inputs
        )

    def detokenize(tokens: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        codebook = coding.codebook_of(inference.encoder)
        last = codebook.size - 1
        valid = tf.reduce_all((tokens >= 0) & (tokens <= last))
        tokens = checked(tokens, valid, f"Tokens run from 0 to {last}.")
        return decode(codebook.latents(tokens), condition)

    def log_prob(
        x: tf.Tensor, condition: tf.Tensor, num_samples: int = 1000, seed: int = 0
    ) -> tf.Tensor:
        y = for_rows(condition, tf.shape(x)[0])
        given = _readings(likelihood, x), y, num_samples, seed
        if not infers:
            return _log_prob(model, *given)
        return tf.cond(
            tf.reduce_any(y == UNKNOWN),
            lambda: _log_prob(model, *given),
            lambda: _log_prob(Supervised(inference), *given),
        )

    def predict_proba(x: tf.Tensor) -> tf.Tensor:
        spec = tf.TensorSpec((None, cast(Label, kind).size))
        predict = cast(SemiSupervised, model).predict_proba
        return spans.over_rows(predict, size, spec, checked_data(likelihood, x))

    def classes() -> tf.Tensor:
        return tf.constant(cast(Label, kind).classes.tolist())

    def anomaly_score(x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        inputs = _readings(likelihood, x), for_rows(condition, tf.shape(x)[0])
        rows = -(-size // scoring.passes(inference, scorer))
        score = functools.partial(scoring.anomaly_score, model, scorer=scorer)
        return spans.over_rows(score, rows, tf.TensorSpec((None,)), *inputs)

    size = model.chunk_size
    specs: dict[str, Any] = {
        "x": tf.TensorSpec((None, *likelihood.data_shape), likelihood.data_dtype),
        "z": tf.TensorSpec((None, inference.latent_dim)),
        "temperature": tf.TensorSpec(()),
        "exact": tf.TensorSpec((), tf.bool),
        **dict.fromkeys(["n", "seed", "num_samples"], INTEGER),
    }
    fixed: dict[str, Any] = {"condition": None}
    if kind is not None:
        specs["condition"] = kind.input_spec()
        fixed = {}
    usual = fixed | {"defaults": {"condition": UNKNOWN} if kind and kind.infer else {}}
    functions = {
        "sample": Endpoint(variables, sample, specs, "x", mean=False, **usual),
        "sample_mean": Endpoint(variables, sample, specs, "x", mean=True, **usual),
    }
    if isinstance(kind, Label) and (kind.infer or len(kind.names)):
        functions["classes"] = Endpoint(variables, classes, specs, "classes")
    if inference.has_free_size:
        return functions | any_size.endpoints(inference)
    functions |= {
        "encode": Endpoint(variables, encode, specs, "z", **usual),
        "decode": Endpoint(variables, decode, specs, "x", **fixed),
        "log_prob": Endpoint(variables, log_prob, specs, "log_prob", **usual),
        "anomaly_score": Endpoint(variables, anomaly_score, specs, "anomaly_score", **usual),
    }
    codebook = inference.encoder.codebook
    if codebook:
        specs["tokens"] = tf.TensorSpec((None, *codebook.grid), tf.int32)
        functions["tokenize"] = Endpoint(variables, tokenize, specs, "tokens", **usual)
        functions["detokenize"] = Endpoint(variables, detokenize, specs, "x", **fixed)
    if infers:
        functions["predict_proba"] = Endpoint(variables, predict_proba, specs, "probabilities")
    return functions
