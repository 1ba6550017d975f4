"""Checkpoints, from which `fit` goes on as if it had never stopped.

Each is one `.npz` file: `header` (JSON), each variable under its name from `names.py`, and
`best_<callback>/<name>` for the weights that early stopping holds.
"""

import contextlib
import itertools
import json
import shutil
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kvae.base import files
from kvae.base.callers import user_level
from kvae.base.input_facts import InputFacts
from kvae.base.private import EMA_SWAPPED
from kvae.conditions.amplified import STRENGTH_WEIGHT, strength_in_format_3
from kvae.data.adapter import Feed
from kvae.likelihoods.gaussian import MEAN_BOUNDS, no_bounds
from kvae.training import distribute, fingerprint

FORMAT_VERSION = 4  # which added the facts about the input, and a condition's strength
KEPT = 2
PRIOR_FOLDER = "prior"  # inside that of a run, for `fit_prior`
CODES_FILE = "codes.npz"  # inside that
AVERAGE_START = "average_start"  # a variable of a ladder's optimiser, from format 3 on
_STRENGTH = f"condition/{STRENGTH_WEIGHT}#1"
_NAMES = "epoch-" + "[0-9]" * 8 + ".npz"
# What Keras's callbacks remember between epochs. Your own callbacks can use the same names.
CALLBACK_STATE = ("wait", "best", "best_epoch", "stopped_epoch", "cooldown_counter", EMA_SWAPPED)
CALLBACK_SETTINGS = ("monitor", "min_delta", "patience", "factor", "cooldown", "min_lr")


class OtherRunError(ValueError):
    """A checkpoint comes from other data, or else from other values of the `changed` settings."""

    def __init__(self, folder: Path, changed: list[str]) -> None:
        what = f"other settings ({', '.join(changed)})" if changed else "other data"
        super().__init__(
            f"The checkpoint in {folder} comes from a run with {what}. Go back to that "
            "run's, choose another folder, or delete this one to start again."
        )
        self.changed = changed


def discard(folder: Path) -> None:
    """Removes the checkpoints in `folder`, and the folder if nothing else is in it."""
    if (folder / PRIOR_FOLDER).is_dir():
        (folder / PRIOR_FOLDER / CODES_FILE).unlink(missing_ok=True)
        discard(folder / PRIOR_FOLDER)
    for path in _paths(folder):
        path.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()


def batch_size_in(folder: files.PathLike) -> int | None:
    """That of the run in `folder`. The default depends on a model's past, and must give way."""
    return _newest_header(folder).get("settings", {}).get("batch_size")


def part_in(folder: files.PathLike, argument: str) -> str | None:
    """The registered name of one of the model's parts in the run in `folder`, if there is a run."""
    return _newest_header(folder).get("settings", {}).get(argument, {}).get("registered_name")


def origin_of(folder: files.PathLike) -> tuple[int, str] | None:
    """The format of the run in `folder` and its likelihood's registered name, if there is a run."""
    header = _newest_header(folder)
    if not header:
        return None
    return header["format_version"], header["settings"]["likelihood"].get("registered_name")


def input_facts_in(folder: files.PathLike) -> InputFacts:
    """Those of the run in `folder`, if there is one."""
    return _input_facts(_newest_header(folder))


def _input_facts(header: Mapping[str, Any]) -> InputFacts:
    return InputFacts.from_config(header.get("input_facts", {}))


def _newest_header(folder: files.PathLike) -> dict[str, Any]:
    for path in reversed(_paths(Path(folder))):
        # `Checkpoints` says what is wrong with one that cannot be read.
        with contextlib.suppress(ValueError, KeyError), _opened(path) as saved:
            header = _header(saved)
            files.check_version(header["format_version"], FORMAT_VERSION)
            return header
    return {}


class Checkpoints:
    """The checkpoints of one run of a Keras model, in `folder`.

    Args:
        variables: All that are saved, by names that last.
        settings: What decides the run. The number of epochs does not, so a run can be extended.
    """

    def __init__(
        self,
        folder: files.PathLike,
        model: keras.Model,
        variables: dict[str, keras.Variable],
        callbacks: keras.callbacks.CallbackList,
        feeds: list[Feed],
        settings: dict[str, Any],
        facts: InputFacts,
    ) -> None:
        self.facts = facts
        self.folder = Path(folder)
        self.model = model
        self.variables = variables
        self.feeds = feeds
        named = {id(variable): name for name, variable in variables.items()}
        self._weights = [named[id(weight)] for weight in model.weights]
        self.callbacks = list(filter(_has_state, callbacks.callbacks))
        described = {
            "callbacks": [type(callback).__name__ for callback in self.callbacks],
            "callback_settings": [_attributes(c, CALLBACK_SETTINGS) for c in self.callbacks],
            "validates": len(feeds) > 1,
        }
        self.settings = fingerprint.comparable(settings | described)
        self.data = [fingerprint.of_data(feed, model.distribute_strategy) for feed in feeds]
        self._chief = distribute.is_chief(model.distribute_strategy)
        # Read before the callbacks begin, so that a refusal leaves their files untouched.
        self._pending = self._newest()
        self.epoch: int = self._pending[0]["epoch"] if self._pending else 0
        epochs = distribute.gather(model.distribute_strategy, np.array([[self.epoch]]))
        if (epochs != self.epoch).any():
            raise ValueError(f"The workers see different checkpoints in {folder}. Share it.")
        if self._pending:
            self._require_same_run(*self._pending)
            for callback in callbacks.callbacks:
                if isinstance(callback, keras.callbacks.CSVLogger):
                    callback.append = True

    def _newest(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        paths = _paths(self.folder)
        for path in reversed(paths):
            try:
                with _opened(path) as saved:
                    arrays = dict(saved)
            except ValueError as error:
                warnings.warn(f"{error} Trying the one before it.", stacklevel=user_level())
                continue
            header = _header(arrays)
            files.check_version(header["format_version"], FORMAT_VERSION)
            if header["format_version"] == 1:
                self._from_format_1(header, arrays)
            if header["format_version"] <= 2:
                self._from_format_2(arrays)
            if header["format_version"] <= 3:
                self._from_format_3(header, arrays)
            return header, arrays
        if paths:
            raise ValueError(f"Every checkpoint in {self.folder} is damaged. Delete the folder.")
        return None

    def _from_format_1(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """Format 1 numbered the variables, in the order that Keras lists them."""
        header["settings"] = fingerprint.comparable(header["settings"])
        variables = itertools.filterfalse(_is_after_format_1, self.variables)
        weights = itertools.filterfalse(_is_after_format_1, self._weights)
        renamed = {f"variable_{i}": name for i, name in enumerate(variables)}
        for number, (i, name) in itertools.product(range(len(self.callbacks)), enumerate(weights)):
            renamed[f"best_{number}_{i}"] = f"best_{number}/{name}"
        arrays.update({new: arrays[old] for old, new in renamed.items() if old in arrays})

    def _from_format_2(self, arrays: dict[str, np.ndarray]) -> None:
        """Up to format 2, a Gaussian's means had no bounds, and an average had no start."""
        arrays[f"optimizer/{AVERAGE_START}#1"] = np.zeros((), "float32")
        for holder, name in itertools.product(_holders(arrays), filter(_is_bounds, self.variables)):
            variable = self.variables[name]
            arrays[holder + name] = no_bounds(variable.shape, variable.dtype)

    def _from_format_3(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """Up to format 3, a condition's strength was fixed, and no weight."""
        condition = header["settings"].get("condition") or {}
        strength = strength_in_format_3(condition.get("config", {}).get("infer"))
        for holder in _holders(arrays):
            arrays[holder + _STRENGTH] = strength

    def _require_same_run(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        if not self.facts.has_same_columns(_input_facts(header)):
            raise OtherRunError(self.folder, [])
        for feed, now, saved in zip(self.feeds, self.data, header["data"], strict=False):
            if not fingerprint.same_data(feed, self.model.distribute_strategy, now, saved):
                raise OtherRunError(self.folder, [])  # first, since the data decides some settings
        saved = {name: value for name, value in header["settings"].items() if name in self.settings}
        changed = [k for k, v in saved.items() if not fingerprint.agrees(v, self.settings[k])]
        fit = (k in arrays and arrays[k].shape == v.shape for k, v in self.variables.items())
        if changed or not all(fit):
            raise OtherRunError(self.folder, changed or ["the shapes of the weights"])

    def restore(self) -> None:
        """Call it after `on_train_begin`, which resets the callbacks."""
        if self._pending is None:
            return
        header, arrays = self._pending
        self._pending = None
        for name, variable in self.variables.items():
            variable.assign(arrays[name])
        for number, callback in enumerate(self.callbacks):
            vars(callback).update(header["callbacks"][number])
            if f"best_{number}/{self._weights[0]}" in arrays:
                callback.best_weights = [arrays[f"best_{number}/{name}"] for name in self._weights]
        self.model.history.epoch = header["epochs"]
        self.model.history.history = header["history"]
        self.model.stop_training = header["stopped"]

    def save(self, epoch: int) -> None:
        """Writes the state after `epoch` epochs."""
        if not self._chief:
            return
        arrays = {name: variable.numpy() for name, variable in self.variables.items()}
        for number, callback in enumerate(self.callbacks):
            best = zip(self._weights, getattr(callback, "best_weights", None) or [], strict=False)
            arrays.update({f"best_{number}/{name}": weight for name, weight in best})
        header = {
            "format_version": FORMAT_VERSION,
            "epoch": epoch,
            # Early stopping is final. Any other stop, such as a time limit, is a pause.
            "stopped": any(getattr(c, "stopped_epoch", 0) for c in self.callbacks),
            "settings": self.settings,
            "data": self.data,
            "input_facts": self.facts.get_config(),
            "epochs": self.model.history.epoch,
            "history": self.model.history.history,
            "callbacks": [_attributes(callback, CALLBACK_STATE) for callback in self.callbacks],
        }
        path = self.folder / f"epoch-{epoch:08}.npz"
        with files.replacing(path) as draft:
            text = json.dumps(header, default=lambda value: np.asarray(value).tolist())
            np.savez(draft, allow_pickle=False, header=text, **arrays)
        for old in [other for other in _paths(self.folder) if other <= path][:-KEPT]:
            old.unlink()
        for abandoned in self.folder.glob(".epoch-*.draft"):
            shutil.rmtree(abandoned)


def _is_bounds(name: str) -> bool:
    return name.startswith(f"likelihood/{MEAN_BOUNDS}#")


def _is_after_format_1(name: str) -> bool:
    return _is_bounds(name) or name == _STRENGTH


def _holders(arrays: Mapping[str, np.ndarray]) -> set[str]:
    """What begins the names of each set of weights: the model's, and those of early stopping."""
    return {"", *(name.split("/")[0] + "/" for name in arrays if name.startswith("best_"))}


def _paths(folder: Path) -> list[Path]:
    """The oldest comes first."""
    return sorted(folder.glob(_NAMES))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    with files.reading_archive(path, "header.npy"), np.load(path) as saved:
        yield saved


def _header(saved: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return json.loads(saved["header"].item())


def _has_state(callback: keras.callbacks.Callback) -> bool:
    return any(hasattr(callback, name) for name in CALLBACK_STATE)


def _attributes(callback: keras.callbacks.Callback, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in vars(callback).items() if name in names}
