"""The commands for a photo model."""

import contextlib
import math
from pathlib import Path

import numpy as np
import pandas as pd

from kvae.base import files
from kvae.io import Data, writers
from kvae.photos.model import SIZE, PhotoModel
from kvae.plots.maps import save_overlay

load = PhotoModel.load


def _side(data: Data, default: int) -> int:
    """Of the square with the area of --size."""
    return math.isqrt(math.prod(data.options.size or (default, default)))


def fit(data: Data, out: Path, seed: int | None, defects: bool, backbone: Path | None) -> None:
    size = _side(data, SIZE)
    background = data.options.background
    model = PhotoModel(seed or 0, backbone=backbone, size=size, background=background)
    model.fit(data.photographs(background)).save(out)


def score(model: PhotoModel, data: Data, out: Path, rate: float | None, maps: Path | None) -> None:
    if _side(data, model.size) != model.size:
        raise ValueError(f"This model sees every photograph at {model.size}. Leave out --size.")
    ground = model.background or "white"
    if data.options.background not in (None, ground):
        raise ValueError(f"This model sees every photograph on {ground}. Leave out --background.")
    threshold = None if rate is None else model.threshold(rate)
    photos = data.photographs(model.background or data.options.background)
    scores = []
    rows = (
        pd.DataFrame({"row": range(len(photos))})
        if isinstance(photos, np.ndarray)
        else photos.index
    )
    with files.replacing(maps) if maps else contextlib.nullcontext() as folder:
        if folder is None:
            scores = list(model.anomaly_score(photos))
        else:
            for name, photo, score, heat in model.findings(photos):
                save_overlay(files.under(folder, f"{name}.png"), photo, heat, model.map_range)
                scores.append(score)
        rows = rows.assign(anomaly_score=np.array(scores, "float32"))
        if threshold is not None:
            rows["is_anomaly"] = rows["anomaly_score"] > threshold
        writers.write_table([rows], out)
