"""Telling whether a checkpoint comes from the same settings and the same data."""

import hashlib
import json
import math
import re
import zlib
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from kvae.data.adapter import Feed
from kvae.data.sources import ArraySource
from kvae.training import distribute

_INCIDENTAL = {"module", "name", "shared_object_id", "build_config", "compile_config"}


def described(part: object) -> Any:
    """Its config or, if something in it has none, the name of its class."""
    try:
        return keras.saving.serialize_keras_object(part)
    except (NotImplementedError, TypeError):
        return {"class_name": type(part).__name__}


def comparable(settings: dict[str, Any]) -> dict[str, Any]:
    """Without where classes live, or Keras's automatic names, which count what else was built."""

    def essential(config: dict[str, Any]) -> dict[str, Any]:
        if "min_delta" in config:  # Keras flips its sign on first use
            config["min_delta"] = abs(config["min_delta"])
        if config.get("registered_name"):  # which lasts, though the class may be renamed
            config.pop("class_name", None)
        return {name: value for name, value in config.items() if name not in _INCIDENTAL}

    text = re.sub(r'_\d+"(?!:)', '"', json.dumps(settings, default=str))
    return json.loads(text, object_hook=essential)


def agrees(saved: Any, now: Any) -> bool:
    """Only names that both have count, so that a later release may add settings."""
    if isinstance(saved, dict) and isinstance(now, dict):
        return all(agrees(value, now[key]) for key, value in saved.items() if key in now)
    if isinstance(saved, list) and isinstance(now, list):
        return len(saved) == len(now) and all(map(agrees, saved, now))
    return bool(saved == now)


def of_arrays(arrays: Iterable[np.ndarray]) -> str:
    total = 0
    for array in arrays:
        total = zlib.crc32(repr(array.shape).encode(), total)
        total = zlib.crc32(array.tobytes(), total)
    return f"{total:08x}"


def of_weights(layer: keras.Layer) -> str:
    return of_arrays(weight.numpy() for weight in layer.weights)


def of_data(feed: Feed, strategy: distribute.Strategy) -> tuple[str, int]:
    """A hash. A dataset may shuffle itself, so its hash ignores order and comes with its rows."""
    source = feed.source.whole
    if isinstance(source, ArraySource):
        layout = [(a.shape, a.dtype.str) for a in source.rows.arrays()]
        digest = hashlib.sha256(repr(layout).encode())
        for rows in ArraySource(source.rows, 1024).batches():
            for part in rows.arrays():
                digest.update(part.tobytes())
        return digest.hexdigest(), 0
    hashed = count = 0
    for rows in feed.survey():
        for row in zip(*rows.arrays(), strict=True):
            hashed += zlib.crc32(b"".join(np.asarray(part).tobytes() for part in row))
        count += len(rows.x)
    hashed, count = distribute.gather(strategy, np.array([[hashed % 2**40, count]])).sum(0)
    return f"{int(hashed) % 2**40:x}", int(count)


def same_data(feed: Feed, strategy: distribute.Strategy, now: Any, saved: Any) -> bool:
    """Data that changes with each pass, as under random augmentation, is known by its size."""
    if now[0] == saved[0]:
        return True
    return of_data(feed, strategy)[0] != now[0] and math.isclose(now[1], saved[1], rel_tol=0.05)
