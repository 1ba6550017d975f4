"""Writing one `.tflite` file that needs LiteRT alone."""

import contextlib
import io
import re
import tempfile
import warnings
from collections.abc import Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from kvae.base import files
from kvae.base.arguments import whole_number
from kvae.base.callers import user_level
from kvae.export import portable
from kvae.labels.supervised import Supervised
from kvae.scores.base import Scorer

_NO_SAMPLE = "The file has no `sample`, since tokens need `fit_prior` before they can be drawn."


def write(
    model: Supervised, scorer: Scorer, path: files.PathLike, rows: int | None, keep: bool
) -> None:
    inference = model.inference
    inference.require_fixed_size("LiteRT")
    rows = None if rows is None else whole_number("batch_size", rows, most=2**16)
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError as error:
        message = "This format needs kvae's extra 'litert'. In a clone: pip install '.[litert]'"
        raise ImportError(message) from error
    if files.local(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder. A LiteRT model is one file, as in m.tflite.")
    files.require_model_path(path)
    with portable.refusing(inference):
        signatures = portable.functions(model, scorer, rows)
        content = _converted(model.variables, portable.offered(inference, signatures))
        interpreter = Interpreter(model_content=content)

        def run(name: str, inputs: portable.Arrays) -> np.ndarray:
            return interpreter.get_signature_runner(name)(**inputs)[signatures[name].output]

        portable.check(inference, signatures, run)
    if inference.prior.placeholder:
        warnings.warn(_NO_SAMPLE, stacklevel=user_level())
    with files.replacing(path, keep=keep) as draft:
        draft.write_bytes(content)


def _converted(
    variables: Sequence[keras.Variable], signatures: Mapping[str, portable.Function]
) -> bytes:
    root = tf.Module()
    root.weights = [variable.value for variable in variables]
    traced = {name: function.traced() for name, function in signatures.items()}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        tf.saved_model.save(root, folder, traced)
        try:
            return bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())
        except Exception as error:  # the converter's own class is not public
            names = sorted(set(re.findall(r"'tfl?\.(\w+)' op", str(error))))
            raise ValueError(f"It has no built-in {', '.join(names) or error}.") from error
