"""Writing a SavedModel that needs TensorFlow alone."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from kvae import files
from kvae.batch import map_arrays
from kvae.evaluation import generate, importance
from kvae.evaluation.evaluator import MOST_DRAWS, run_sampler
from kvae.evaluation.importance import Sampler

INTEGER = tf.TensorSpec((), tf.int32)
_SAVED_MODEL_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets", ".DS_Store"}


class Endpoint(tf.Module):
    """One function of a SavedModel.

    As a module that holds the weights, it keeps them alive in `tf.saved_model.load(p).sample(5)`,
    where the loaded object is collected before the call. A plain function would not.

    Args:
        function: Those of its parameters that `specs` names become the endpoint's.
        output: The result's name in the serving signature. None if the result is a dict.
        **fixed: Values for its other parameters.
    """

    def __init__(
        self,
        model: keras.Model,
        function: Callable[..., Any],
        specs: Mapping[str, tf.TensorSpec],
        output: str | None,
        **fixed: Any,
    ) -> None:
        super().__init__()
        parameters = [p for p in inspect.signature(function).parameters.values() if p.name in specs]
        signature = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])

        def endpoint(*args: Any, **kwargs: Any) -> Any:
            return function(**signature.bind(*args, **kwargs).arguments, **fixed)

        endpoint.__signature__ = signature  # type: ignore[attr-defined]
        ordered = tuple(specs[parameter.name] for parameter in parameters)
        # Bare variables: the Keras model would bring its optimiser, and a need for TFP.
        self.weights = [variable.value for variable in model.variables]
        self.__call__ = tf.function(endpoint, input_signature=ordered, autograph=False)
        self._layout = tuple(parameters), ordered, output

    def signatures(self, name: str) -> dict[str, tf.types.experimental.ConcreteFunction]:
        """The function with named inputs and outputs, for serving.

        A signature cannot have optional inputs. So `name` takes the required ones alone, and
        `name_seeded` takes all.
        """
        parameters, specs, output = self._layout
        inputs = {
            parameter.name: tf.TensorSpec(spec.shape, spec.dtype, parameter.name)
            for parameter, spec in zip(parameters, specs, strict=True)
        }
        required = {p.name: inputs[p.name] for p in parameters if p.default is p.empty}

        @tf.function(autograph=False)
        def serve(**kwargs: tf.Tensor) -> Any:
            result = self.__call__(**kwargs)
            return result if output is None else {output: result}

        found = {name: serve.get_concrete_function(**required)}
        if len(required) < len(inputs):
            found[f"{name}_seeded"] = serve.get_concrete_function(**inputs)
        return found


def write(endpoints: Mapping[str, Endpoint], folder: files.PathLike, keep: bool = True) -> None:
    """Saves `endpoints`. The first is also the default serving signature.

    All workers of a cluster must call this, and all but one with `keep=False`.
    """
    path = Path(folder)
    if keep and path.exists() and not _replaceable(path):
        raise FileExistsError(
            f"{path} holds something other than a SavedModel, so it was left as it is. "
            "Export to a new or empty folder."
        )
    root = tf.Module()
    signatures = {}
    for name, endpoint in endpoints.items():
        setattr(root, name, endpoint)
        signatures.update(endpoint.signatures(name))
    signatures["serving_default"] = next(iter(signatures.values()))
    with files.replacing(path, keep=keep) as draft:
        tf.saved_model.save(root, str(draft), signatures)


def _replaceable(path: Path) -> bool:
    if not path.is_dir():
        return False
    names = {entry.name for entry in path.iterdir()}
    return not names or ("saved_model.pb" in names and names <= _SAVED_MODEL_FILES)


def seed_or_fresh(seed: tf.Tensor) -> tf.Tensor:
    """A stateless seed, which is fresh if `seed` is negative."""
    # Only this raw op differs between processes whatever `tf.random.set_seed` was given.
    fresh = tf.raw_ops.RandomUniformInt(shape=[2], minval=0, maxval=2**31 - 1, seed=0, seed2=0)
    return tf.where(seed < 0, fresh, tf.stack([seed, 0]))


def within(name: str, value: tf.Tensor, least: int, most: int) -> tf.Tensor:
    """Returns `value`, once the graph has checked its range."""
    message = f"`{name}` must be from {least} to {most:,}. Received:"
    return _checked(value, (value >= least) & (value <= most), message, value)


def _checked(value: tf.Tensor, fine: tf.Tensor, *message: Any) -> tf.Tensor:
    with tf.control_dependencies([tf.debugging.Assert(fine, list(message))]):
        return tf.identity(value)


def _data(model: keras.Model, x: tf.Tensor) -> tf.Tensor:
    valid = tf.math.is_nan(x) | (tf.math.is_finite(x) & model.likelihood.accepts(x))
    return _checked(x, tf.reduce_all(valid), f"`x` must hold {model.likelihood.support}, or NaN.")


def _log_prob(model: keras.Model, x: tf.Tensor, y: Any, count: Any, seed: Any) -> tf.Tensor:
    seed, count = seed_or_fresh(seed), within("num_samples", count, 1, MOST_DRAWS)
    draws, size = importance.chunk_shape(model.likelihood.size, count)

    def chunk(index: tf.Tensor, span: slice) -> tf.Tensor:
        # Padded as the library pads, so that both draw the same noise.
        rows = tf.shape(x[span])[0]
        padding = tf.minimum(tf.range(size), rows - 1)
        own_x, own_y = map_arrays(lambda part: tf.gather(part[span], padding), (x, y))

        def estimate(gaps: bool) -> tf.Tensor:
            options = {"job": Sampler.estimates, "draws": draws, "gaps": gaps, "refine": gaps}
            return run_sampler(model, own_x, own_y, seed, index, count, **options).log_prob[:rows]

        gaps = tf.reduce_any(tf.math.is_nan(own_x))
        return tf.cond(gaps, lambda: estimate(True), lambda: estimate(False))

    return generate.in_chunks(chunk, tf.shape(x)[0], size, tf.TensorSpec((None,)))


def endpoints(model: keras.Model) -> dict[str, Endpoint]:
    """The functions of an exported VAE. An unconditional one has no `condition` parameters."""

    def for_rows(condition: tf.Tensor | None, rows: tf.Tensor) -> tf.Tensor | None:
        if condition is None:
            return None
        valid = tf.reduce_all(model.condition.accepts(condition))
        condition = _checked(condition, valid, "`condition` is out of range. Received:", condition)
        shape = model.condition.value_shape
        return tf.broadcast_to(tf.reshape(condition, [-1, *shape]), [rows, *shape])

    def sample(n: tf.Tensor, condition: Any, seed: Any = -1, *, mean: bool = False) -> tf.Tensor:
        n = within("n", n, 0, generate.most_samples(model))
        return generate.sample(model, n, for_rows(condition, n), seed_or_fresh(seed), mean)

    def encode(x: tf.Tensor, condition: Any) -> tf.Tensor:
        return generate.encode(model, _data(model, x), for_rows(condition, tf.shape(x)[0]))

    def decode(z: tf.Tensor, condition: Any) -> tf.Tensor:
        z = _checked(z, tf.reduce_all(tf.math.is_finite(z)), "`z` must be finite.")
        return generate.decode(model, z, for_rows(condition, tf.shape(z)[0]))

    def log_prob(x: tf.Tensor, condition: Any, num_samples: Any = 1000, seed: Any = 0) -> tf.Tensor:
        y = for_rows(condition, tf.shape(x)[0])
        return _log_prob(model, _data(model, x), y, num_samples, seed)

    specs = {
        "x": tf.TensorSpec((None, *model.data_shape), model.data_dtype),
        "z": tf.TensorSpec((None, model.latent_dim)),
        **dict.fromkeys(["n", "seed", "num_samples"], INTEGER),
    }
    fixed: dict[str, Any] = {"condition": None}
    if model.condition is not None:
        specs["condition"], fixed = tf.TensorSpec(None, model.condition.value_dtype), {}
    return {
        "sample": Endpoint(model, sample, specs, "x", **fixed),
        "sample_mean": Endpoint(model, sample, specs, "x", mean=True, **fixed),
        "encode": Endpoint(model, encode, specs, "z", **fixed),
        "decode": Endpoint(model, decode, specs, "x", **fixed),
        "log_prob": Endpoint(model, log_prob, specs, "log_prob", **fixed),
    }
