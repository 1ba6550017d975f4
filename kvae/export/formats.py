"""The formats that a VAE is exported in."""

from kvae.base.files import PathLike
from kvae.export import litert, saved_model
from kvae.export.endpoints import endpoints
from kvae.labels.supervised import Supervised
from kvae.scores.base import Scorer


def write(
    model: Supervised, scorer: Scorer, path: PathLike, format: str, rows: int | None, keep: bool
) -> None:
    if format == "litert":
        return litert.write(model, scorer, path, rows, keep)
    if rows is not None:
        raise ValueError("`batch_size` is only for format='litert'.")
    if format not in ("saved_model", "tf_saved_model"):  # the second is Keras's spelling
        raise ValueError(f"`format` must be 'saved_model' or 'litert'. Received: {format!r}")
    saved_model.write(endpoints(model, scorer), path, keep)
