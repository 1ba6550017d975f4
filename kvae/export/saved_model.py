"""Writing a SavedModel that needs TensorFlow alone."""

import inspect
import keyword
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import keras
import tensorflow as tf

from kvae.base import files
from kvae.likelihoods import Likelihood

Spec: TypeAlias = tf.TensorSpec | dict[str, tf.TensorSpec]

INTEGER = tf.TensorSpec((), tf.int32)
_SAVED_MODEL_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets", ".DS_Store"}


class Endpoint(tf.Module):
    """One function of a SavedModel.

    As a module that holds the weights, it keeps them alive in `tf.saved_model.load(p).sample(5)`,
    where the loaded object is collected before the call. A plain function would not.

    Args:
        function: Those of its parameters that `specs` names become the endpoint's.
        output: The result's name in the serving signature. None if the result is a dict.
        defaults: For parameters that have none in `function`.
        **fixed: Values for its other parameters.
    """

    def __init__(
        self,
        variables: Sequence[keras.Variable],
        function: Callable[..., Any],
        specs: Mapping[str, Spec],
        output: str | None,
        defaults: Mapping[str, object] | None = None,
        **fixed: Any,
    ) -> None:
        super().__init__()
        parameters = [p for p in inspect.signature(function).parameters.values() if p.name in specs]
        defaults = {p.name: p.default for p in parameters} | dict(defaults or {})
        parameters = [p.replace(default=defaults[p.name], annotation=p.empty) for p in parameters]
        signature = inspect.Signature(parameters)

        def endpoint(*args: Any, **kwargs: Any) -> Any:
            return function(**signature.bind(*args, **kwargs).arguments, **fixed)

        endpoint.__signature__ = signature  # type: ignore[attr-defined]
        ordered = tuple(specs[parameter.name] for parameter in parameters)
        # Bare variables: the Keras model would bring its optimiser, and a need for TFP.
        self.weights = [variable.value for variable in variables]
        self.__call__ = tf.function(endpoint, input_signature=ordered, autograph=False)
        # In a closure, since a module would track and save a dict of specs.
        self._layout = lambda: (parameters, ordered, output)

    def signatures(self, name: str) -> dict[str, Callable[..., Any]]:
        """The function with named inputs and outputs, for serving.

        A signature cannot have optional inputs. So `name` takes the required ones alone,
        `name_seeded` all but a temperature, and `name_tempered` that too. `name_exact` is
        `name_seeded` with exact=True. A label that may be left out is in none of those, and each
        has a twin that ends in `_labelled`. `name_at_rate` takes a false alarm rate. Each entry of
        a dict is an input of its own.
        """
        parameters, specs, output = self._layout()
        inputs = {p.name: _named(p.name, spec) for p, spec in zip(parameters, specs, strict=True)}
        required = [p.name for p in parameters if p.default is p.empty]

        def serving(names: list[str], **fixed: object) -> Callable[..., Any]:
            layout = [inputs[name] for name in names]

            def serve(*args: tf.Tensor) -> Any:
                values = tf.nest.pack_sequence_as(layout, args)
                result = self.__call__(**dict(zip(names, values, strict=True)), **fixed)
                return result if output is None else {output: result}

            # Left for `save` to trace, which would otherwise store each graph twice.
            return tf.function(serve, tf.nest.flatten(layout), autograph=False)

        has_label = "condition" in inputs and "condition" not in required
        usual = [key for key in inputs if key != "exact" and not (has_label and key == "condition")]
        seeded = [key for key in usual if key != "temperature"]
        variants: dict[str, tuple[list[str], dict[str, object]]] = {name: (required, {})}
        if len(required) < len(usual):
            variants[f"{name}_seeded" if "seed" in inputs else f"{name}_at_rate"] = seeded, {}
        if "temperature" in inputs:
            variants[f"{name}_tempered"] = usual, {}
        if "exact" in inputs:
            variants[f"{name}_exact"] = seeded, {"exact": True}
        for key, (names, fixed) in list(variants.items()) if has_label else ():
            variants[f"{key}_labelled"] = [*names, "condition"], fixed
        return {key: serving(names, **fixed) for key, (names, fixed) in variants.items()}


def _named(name: str, spec: Spec) -> Spec:
    """An entry of a dict is named after both, as in `condition_kind`."""
    if isinstance(spec, tf.TensorSpec):
        return tf.TensorSpec(spec.shape, spec.dtype, name)
    keys = _identifiers(f"{name}_{key}" for key in spec)
    return {key: _named(new, spec[key]) for key, new in zip(spec, keys, strict=True)}


def _identifiers(names: Iterable[str]) -> list[str]:
    """An input's name must be a Python identifier, so any other character becomes "_"."""
    keys: list[str] = []
    for name in names:
        key = re.sub("^(?![A-Za-z])", "column_", re.sub(r"\W", "_", name, flags=re.ASCII))
        while key.lower() in ("self", *map(str.lower, keys)) or keyword.iskeyword(key):
            key += "_"
        keys.append(key)
    return keys


class Scoring(tf.Module):
    """An endpoint from a dict of columns to each row's `anomaly_score` and each cell's `blame`.

    Args:
        blamed: The names of the columns of `blame`, which the result gives as `columns`.
    """

    def __init__(
        self,
        variables: Sequence[keras.Variable],
        function: Callable[[Mapping[str, tf.Tensor]], tuple[tf.Tensor, tf.Tensor]],
        specs: Mapping[str, tf.TensorSpec],
        blamed: Sequence[object],
    ) -> None:
        super().__init__()

        def endpoint(columns: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            sizes = tf.stack([tf.size(cells) for cells in columns.values()])
            alike = tf.reduce_all(sizes == sizes[0])
            with tf.control_dependencies([checked(sizes, alike, "The columns differ in length.")]):
                score, blame = function(
                    {name: tf.identity(cells) for name, cells in columns.items()}
                )
            names = tf.constant(list(map(str, blamed)))
            return {"anomaly_score": score, "blame": blame, "columns": names}

        self.weights = [variable.value for variable in variables]
        self.__call__ = tf.function(endpoint, input_signature=[dict(specs)], autograph=False)
        self._specs = tuple(specs.items())

    def signatures(self, name: str) -> dict[str, Callable[..., Any]]:
        specs = dict(self._specs)
        inputs = list(map(_named, _identifiers(specs), specs.values()))

        def serve(*args: tf.Tensor) -> dict[str, tf.Tensor]:
            return self.__call__(dict(zip(specs, args, strict=True)))

        return {name: tf.function(serve, inputs, autograph=False)}


def write(
    endpoints: Mapping[str, Endpoint | Scoring], folder: files.PathLike, keep: bool = True
) -> None:
    """Saves `endpoints`. The first is also the default serving signature.

    All workers of a cluster must call this, and all but one with `keep=False`.
    """
    path = files.local(folder)
    if keep and path.exists() and not _replaceable(path):
        raise FileExistsError(
            f"{path} holds something other than a SavedModel, so it was left as it is. "
            "Export to a new or empty folder."
        )
    files.require_model_path(path)
    root = tf.Module()
    signatures = {}
    for name, endpoint in endpoints.items():
        setattr(root, name, endpoint)
        signatures.update(endpoint.signatures(name))
    signatures["serving_default"] = next(iter(signatures.values()))
    with files.replacing(path, keep=keep) as draft:
        try:
            tf.saved_model.save(root, str(draft), signatures)
        except tf.errors.OpError as error:
            raise OSError(f"Cannot write {path}: {error.message.split('; ')[-1]}") from error


def require_format(format: str) -> None:
    """For a model that has no other."""
    if format != "saved_model":
        raise ValueError(
            "A table, series or photo model is exported as a 'saved_model' alone. Only a `VAE` "
            f"runs in LiteRT. Received: format={format!r}"
        )


def _replaceable(path: Path) -> bool:
    if not path.is_dir():
        return False
    names = {entry.name for entry in path.iterdir()}
    return not names or ("saved_model.pb" in names and names <= _SAVED_MODEL_FILES)


def seed_or_fresh(seed: tf.Tensor) -> tf.Tensor:
    """A stateless seed, which is fresh if `seed` is negative."""
    # Other ops repeat in each process after `set_seed`, or fail after `enable_op_determinism`.
    fresh = tf.raw_ops.NonDeterministicInts(shape=[2], dtype=tf.int32)
    return tf.where(seed < 0, fresh, tf.stack([seed, 0]))


def within(name: str, value: tf.Tensor, least: int, most: int) -> tf.Tensor:
    """Returns `value`, once the graph has checked its range."""
    message = f"`{name}` must be from {least} to {most:,}. Received:"
    return checked(value, (value >= least) & (value <= most), message, value)


def checked(value: tf.Tensor, fine: tf.Tensor, *message: Any) -> tf.Tensor:
    with tf.control_dependencies([tf.debugging.Assert(fine, list(message))]):
        return tf.identity(value)


def checked_data(likelihood: Likelihood, x: tf.Tensor) -> tf.Tensor:
    valid = tf.math.is_nan(x) | (tf.math.is_finite(x) & likelihood.accepts(x))
    return checked(x, tf.reduce_all(valid), f"`x` must hold {likelihood.support}, or NaN.")
