"""The fitted prior and the footprint in a file, beside the model's own variables.

A prior is saved as Keras saves any layer, by its config and its weights, so any registered class
will do. They stand among the weights, so that `save_weights` keeps them too.
"""

import json
from collections.abc import MutableMapping
from typing import NamedTuple

import keras
import numpy as np

from kvae.core.inference import Footprint
from kvae.core.tones import ToneCurve
from kvae.priors import Prior
from kvae.priors.autoregressive import AutoregressivePrior
from kvae.priors.fitted import FittedMixture

Store = MutableMapping[str, np.ndarray]  # a layer's own arrays in the file of weights

FITTED_PRIOR = "fitted_prior"
CODE_PRIOR = "code_prior"
TONES = [f"tones_{field}" for field in ToneCurve._fields]


class Saved(NamedTuple):
    variables: Store  # the rest of the store
    fitted_prior: Prior | None
    footprint: Footprint


class Sizes(NamedTuple):
    """The arguments of `Prior.build`."""

    latent_dim: int
    input_shape: tuple[None, int]


def write(store: Store, fitted_prior: Prior | None, footprint: Footprint) -> None:
    _write_prior(store, FITTED_PRIOR, fitted_prior)
    _write_prior(store, CODE_PRIOR, footprint.code_prior)
    if footprint.tones is not None:
        for name, array in zip(TONES, footprint.tones, strict=True):
            store[name] = array


def read(store: Store, sizes: Sizes) -> Saved:
    rest = {key: np.array(store[key]) for key in list(store.keys())}
    fitted_prior = _take_prior(rest, FITTED_PRIOR, sizes) or _take_from_format_3(rest, sizes)
    code_prior = _take_prior(rest, CODE_PRIOR, sizes)
    tones = ToneCurve(*map(rest.pop, TONES)) if TONES[0] in rest else None
    return Saved(rest, fitted_prior, Footprint(code_prior, tones))


def _write_prior(store: Store, name: str, prior: Prior | None) -> None:
    if prior is None:
        return
    config = json.dumps(keras.saving.serialize_keras_object(prior))
    store[f"{name}_config"] = np.frombuffer(config.encode(), "uint8")
    for number, weight in enumerate(prior.get_weights()):
        store[f"{name}_{number}"] = weight


def _take_prior(store: Store, name: str, sizes: Sizes) -> Prior | None:
    if f"{name}_config" not in store:
        return None
    config = json.loads(store.pop(f"{name}_config").tobytes())
    prior = keras.saving.deserialize_keras_object(config, safe_mode=True)
    prior.build(*sizes)
    prior.set_weights([store.pop(f"{name}_{number}") for number in range(len(prior.weights))])
    return prior


def _take_from_format_3(store: Store, sizes: Sizes) -> Prior | None:
    """Format 3 held no config. The names of the arrays told its two kinds of prior apart."""
    prefix = f"{FITTED_PRIOR}_"
    arrays = {key.removeprefix(prefix): store.pop(key) for key in list(store) if prefix in key}
    if not arrays:
        return None
    if "scale_tril" in arrays:
        return FittedMixture.from_parameters(**arrays)
    prior = AutoregressivePrior(
        levels=arrays["levels"].astype(int).tolist(),
        grid=arrays["grid"].astype(int).tolist(),
        components=len(arrays["logits"]),
        condition_size=len(arrays["slopes"]) - 1,
    )
    prior.build(*sizes)
    prior.set_weights([arrays[weight.name] for weight in prior.weights])
    return prior
