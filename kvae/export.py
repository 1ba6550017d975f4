"""Writing a SavedModel that needs TensorFlow alone."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from kvae import files
from kvae.evaluation import generate, importance
from kvae.evaluation.evaluator import estimate_chunk

INTEGER = tf.TensorSpec((), tf.int32)
_SAVED_MODEL_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets", ".DS_Store"}


class Endpoint(tf.Module):
    """One function of a SavedModel.

    As a module that holds the weights, it keeps them alive in `tf.saved_model.load(p).sample(5)`,
    where the loaded object is collected before the call. A plain function would not.

    Args:
        function: Its parameters' names and defaults become those of the endpoint.
        specs: One for each parameter.
        output: The result's name in the serving signature. None if the result is a dict.
    """

    def __init__(
        self,
        model: keras.Model,
        function: Callable[..., Any],
        specs: Sequence[tf.TensorSpec],
        output: str | None,
    ) -> None:
        super().__init__()
        # Bare variables: the Keras model would bring its optimiser, and a need for TFP.
        self.weights = [variable.value for variable in model.variables]
        self.__call__ = tf.function(function, input_signature=specs, autograph=False)
        self._layout = function, specs, output

    def signatures(self, name: str) -> dict[str, tf.types.experimental.ConcreteFunction]:
        """The function with named inputs and outputs, for serving.

        A signature cannot have optional inputs. So `name` takes the required ones alone, and
        `name_seeded` takes all.
        """
        function, specs, output = self._layout
        parameters = inspect.signature(function).parameters.values()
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


def write(endpoints: Mapping[str, Endpoint], folder: files.PathLike) -> None:
    """Saves `endpoints`. The first is also the default serving signature."""
    path = Path(folder)
    if path.exists() and not _replaceable(path):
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
    with files.replacing(path) as draft:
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


def _finite(name: str, value: tf.Tensor) -> tf.Tensor:
    return _checked(value, tf.reduce_all(tf.math.is_finite(value)), f"`{name}` must be finite.")


def endpoints(model: keras.Model) -> dict[str, Endpoint]:
    """The functions of an exported VAE."""

    def draw(n: tf.Tensor, seed: tf.Tensor, mean: bool) -> tf.Tensor:
        n = within("n", n, 0, generate.most_samples(model))
        return generate.sample(model, n, seed_or_fresh(seed), mean)

    def data(x: tf.Tensor) -> tf.Tensor:
        message = f"`x` must hold {model.likelihood.support}."
        return _checked(x, tf.reduce_all(model.likelihood.accepts(_finite("x", x))), message)

    def sample(n: tf.Tensor, seed: Any = -1) -> tf.Tensor:
        return draw(n, seed, mean=False)

    def sample_mean(n: tf.Tensor, seed: Any = -1) -> tf.Tensor:
        return draw(n, seed, mean=True)

    def encode(x: tf.Tensor) -> tf.Tensor:
        return generate.encode(model, data(x))

    def decode(z: tf.Tensor) -> tf.Tensor:
        return generate.decode(model, _finite("z", z))

    def log_prob(x: tf.Tensor, num_samples: Any = 1000, seed: Any = 0) -> tf.Tensor:
        x, seed = data(x), seed_or_fresh(seed)
        count = within("num_samples", num_samples, 1, 10**9)
        draws, size = importance.chunk_shape(model.likelihood.size, count)

        def chunk(index: tf.Tensor, span: slice) -> tf.Tensor:
            # Padded as the library pads, so that both draw the same noise.
            rows = tf.shape(x[span])[0]
            padded = tf.gather(x[span], tf.minimum(tf.range(size), rows - 1))
            return estimate_chunk(model, padded, seed, index, count, draws).log_prob[:rows]

        return generate.in_chunks(chunk, tf.shape(x)[0], size, tf.TensorSpec((None,)))

    x_spec = tf.TensorSpec((None, *model.data_shape), model.likelihood.data_dtype)
    return {
        "sample": Endpoint(model, sample, [INTEGER, INTEGER], "x"),
        "sample_mean": Endpoint(model, sample_mean, [INTEGER, INTEGER], "x"),
        "encode": Endpoint(model, encode, [x_spec], "z"),
        "decode": Endpoint(model, decode, [tf.TensorSpec((None, model.latent_dim))], "x"),
        "log_prob": Endpoint(model, log_prob, [x_spec, INTEGER, INTEGER], "log_prob"),
    }
