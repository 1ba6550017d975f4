"""What the loops need to know about Keras's callbacks."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from kvae.base import files, private
from kvae.training import distribute

_LOG_WRITERS = keras.callbacks.CSVLogger | keras.callbacks.TensorBoard
# The logs that are better the higher they are, and those that are better lower. The KL is neither.
_MODES = {
    **dict.fromkeys(["elbo", "iwae", "reconstruction"], "max"),
    **dict.fromkeys(["bits_per_dim", "mmd", "tc"], "min"),
}


def listed(
    model: keras.Model,
    given: Any,
    verbose: int | str,
    history: bool = False,
    penalties: Sequence[str] = (),
    **params: object,
) -> keras.callbacks.CallbackList:
    """`given`, with a progress bar. In a cluster, the chief alone shows and writes logs."""
    if isinstance(given, keras.callbacks.CallbackList):
        given = given.callbacks
    chief = distribute.is_chief(model.distribute_strategy)
    if not chief:
        given = [c for c in tf.nest.flatten(given or []) if not isinstance(c, _LOG_WRITERS)]
    for callback in tf.nest.flatten(given or []):
        if isinstance(callback, keras.callbacks.ModelCheckpoint) and not callback.save_weights_only:
            files.refuse_hdf5(callback.filepath)  # now, and not after the first epoch
        _settle_mode(callback, _MODES | dict.fromkeys(penalties, "min"))
    params = {"verbose": verbose, "epochs": 1, **params}
    return keras.callbacks.CallbackList(given, history, verbose != 0 and chief, model, **params)


def _settle_mode(callback: keras.callbacks.Callback, modes: dict[str, str]) -> None:
    """Tells a callback that monitors one of a VAE's own logs which way is better."""
    if getattr(callback, "mode", None) == "auto":
        name = str(getattr(callback, "monitor", "")).removeprefix("val_")
        callback.mode = modes.get(name, "auto")


def swapped_average(callbacks: keras.callbacks.CallbackList) -> bool:
    """Whether `SwapEMAWeights` has put the average of the weights in their place for now."""
    return any(getattr(callback, private.EMA_SWAPPED, False) for callback in callbacks.callbacks)


def want_each_batch(callbacks: keras.callbacks.CallbackList, mode: str) -> bool:
    """Whether a callback counts batches, or is a user's own code that listens to them."""
    hooks = [f"on_{mode}_batch_begin", f"on_{mode}_batch_end"]
    hooks += ["on_batch_begin", "on_batch_end"] if mode == "train" else []

    def wants(callback: keras.callbacks.Callback) -> bool:
        if isinstance(callback, keras.callbacks.TensorBoard) and private.profiles_batches(callback):
            return True
        paces = (getattr(callback, name, "epoch") for name in ("update_freq", "save_freq"))
        modules = (str(getattr(getattr(callback, hook), "__module__", "")) for hook in hooks)
        return any(p != "epoch" for p in paces) or any(not m.startswith("keras.") for m in modules)

    return any(map(wants, callbacks.callbacks))
