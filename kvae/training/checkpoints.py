"""Checkpoints, from which `fit` goes on as if it had never stopped.

Each is one `.npz` file: `header` (JSON), `variable_<i>` for the model and then the optimiser,
and `best_<callback>_<i>` for the weights that early stopping holds.
"""

import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kvae import files, private
from kvae.sources import Feed
from kvae.training import distribute, fingerprint

FORMAT_VERSION = 1
KEPT = 2
# What Keras's callbacks remember between epochs. Your own callbacks can use the same names.
CALLBACK_STATE = (
    "wait",
    "best",
    "best_epoch",
    "stopped_epoch",
    "cooldown_counter",
    private.EMA_SWAPPED,
)
CALLBACK_SETTINGS = ("monitor", "min_delta", "patience", "factor", "cooldown", "min_lr")


class Checkpoints:
    """The checkpoints of one run, in `folder`."""

    def __init__(
        self,
        folder: files.PathLike,
        model: keras.Model,
        callbacks: keras.callbacks.CallbackList,
        feeds: list[Feed],
        **fit_arguments: Any,
    ) -> None:
        self.folder, self.model, self.feeds = Path(folder), model, feeds
        stateful = [
            c for c in callbacks.callbacks if any(hasattr(c, name) for name in CALLBACK_STATE)
        ]
        self.callbacks = stateful
        names = [type(callback).__name__ for callback in stateful]
        self.settings = fingerprint.of_settings(
            model,
            callbacks=names,
            callback_settings=[_attributes(c, CALLBACK_SETTINGS) for c in stateful],
            validates=len(feeds) > 1,
            **fit_arguments,
        )
        self.data = [fingerprint.of_data(model, feed) for feed in feeds]
        self._chief = distribute.is_chief(model.distribute_strategy)
        # Read before the callbacks begin, so that a refusal leaves their files untouched.
        self._found = self._newest()
        self.epoch: int = self._found[0]["epoch"] if self._found else 0
        epochs = distribute.gather(model.distribute_strategy, np.array([[self.epoch]]))
        if (epochs != self.epoch).any():
            raise ValueError(
                f"The workers see different checkpoints in {folder}. It must be shared."
            )
        if self._found:
            self._require_same_run(self._found[0])
            for callback in callbacks.callbacks:
                if isinstance(callback, keras.callbacks.CSVLogger):
                    callback.append = True

    @property
    def _variables(self) -> list[keras.Variable]:
        return [*self.model.variables, *self.model.optimizer.variables]

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob("epoch-" + "[0-9]" * 8 + ".npz"))

    def _newest(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        paths = self._paths()
        for path in reversed(paths):
            try:
                with (
                    files.reading_archive(path, "header.npy", "checkpoint"),
                    np.load(path) as saved,
                ):
                    arrays = dict(saved)
            except ValueError as error:
                warnings.warn(f"{error} Trying the one before it.", stacklevel=4)
                continue
            header = json.loads(arrays["header"].item())
            files.check_version(header["format_version"], FORMAT_VERSION)
            return header, arrays
        if paths:
            raise ValueError(
                f"Every checkpoint in {self.folder} is damaged. Delete it to start again."
            )
        return None

    def _require_same_run(self, header: dict[str, Any]) -> None:
        # Only the saved names count, so a later release may add settings.
        changed = [k for k, v in header["settings"].items() if not _agrees(v, self.settings.get(k))]
        saved = (fingerprint.DataPrint(*each) for each in header["data"])
        pairs = zip(self.feeds, self.data, saved, strict=False)
        if changed or not all(fingerprint.same_data(self.model, *pair) for pair in pairs):
            what = f"other settings ({', '.join(changed)})" if changed else "other data"
            raise ValueError(
                f"The checkpoint in {self.folder} comes from a run with {what}. Go back to that "
                "run's, choose another folder, or delete this one to start again."
            )

    def restore(self) -> None:
        """Call it after `on_train_begin`, which resets the callbacks."""
        if self._found is None:
            return
        (header, arrays), self._found = self._found, None
        for index, variable in enumerate(self._variables):
            variable.assign(arrays[f"variable_{index}"])
        for number, (callback, state) in enumerate(
            zip(self.callbacks, header["callbacks"], strict=True)
        ):
            vars(callback).update(state)
            if f"best_{number}_0" in arrays:
                callback.best_weights = [
                    arrays[f"best_{number}_{i}"] for i in range(len(self.model.weights))
                ]
        self.model.history.epoch, self.model.history.history = header["epochs"], header["history"]
        self.model.stop_training = header["stopped"]

    def save(self, epoch: int) -> None:
        """Writes the state after `epoch` epochs."""
        if not self._chief:
            return
        arrays = {f"variable_{i}": variable.numpy() for i, variable in enumerate(self._variables)}
        for number, callback in enumerate(self.callbacks):
            best = getattr(callback, "best_weights", None) or []
            arrays.update({f"best_{number}_{i}": weight for i, weight in enumerate(best)})
        header = {
            "format_version": FORMAT_VERSION,
            "epoch": epoch,
            # Early stopping is final. Any other stop, such as a time limit, is a pause.
            "stopped": any(getattr(c, "stopped_epoch", 0) for c in self.callbacks),
            "settings": self.settings,
            "data": self.data,
            "epochs": self.model.history.epoch,
            "history": self.model.history.history,
            "callbacks": [_attributes(callback, CALLBACK_STATE) for callback in self.callbacks],
        }
        path = self.folder / f"epoch-{epoch:08}.npz"
        with files.replacing(path) as draft:
            text = json.dumps(header, default=lambda value: np.asarray(value).tolist())
            np.savez(draft, allow_pickle=False, header=text, **arrays)
        for old in [other for other in self._paths() if other <= path][:-KEPT]:
            old.unlink()
        for abandoned in self.folder.glob(".epoch-*.draft"):
            shutil.rmtree(abandoned)


def _attributes(callback: keras.callbacks.Callback, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in vars(callback).items() if name in names}


def _agrees(saved: Any, now: Any) -> bool:
    if isinstance(saved, dict) and isinstance(now, dict):
        return all(_agrees(value, now[key]) for key, value in saved.items() if key in now)
    if isinstance(saved, list) and isinstance(now, list):
        return len(saved) == len(now) and all(map(_agrees, saved, now))
    return bool(saved == now)
