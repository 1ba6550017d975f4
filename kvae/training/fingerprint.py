"""Telling whether a checkpoint comes from the same settings and the same data."""

import hashlib
import json
import math
import re
import zlib
from typing import Any, NamedTuple

import keras
import numpy as np

from kvae.sources import ArraySource, Feed
from kvae.training import distribute


def of_settings(model: keras.Model, **fit_arguments: Any) -> dict[str, Any]:
    """What decides a run, by name. The number of epochs does not, so a run can be extended."""
    settings = {**model.get_config(), **model.compiled_with, **fit_arguments}
    if not model.seeded:  # the checkpoint brings the seed that the first run drew
        settings["seed"] = None
    return {name: _comparable(value) for name, value in settings.items() if name != "name"}


def _comparable(value: Any) -> Any:
    """Without the counters in Keras's automatic names, which depend on what else was built."""
    text = re.sub(r'_\d+"', '"', json.dumps(value, sort_keys=True, default=str))
    return json.loads(re.sub(r'"shared_object_id": \d+', '"shared_object_id": 0', text))


class DataPrint(NamedTuple):
    digest: str
    rows: int = 0
    mean: float = 0.0  # of the rows' sums
    deviation: float = 0.0

    def resembles(self, other: "DataPrint") -> bool:
        """Whether two passes over data that is drawn at random may have come from one source."""
        error = math.hypot(*(p.deviation / math.sqrt(max(p.rows, 1)) for p in (self, other)))
        return abs(self.mean - other.mean) <= 6 * error and math.isclose(
            self.rows, other.rows, rel_tol=0.05
        )


def of_data(model: keras.Model, feed: Feed) -> DataPrint:
    """A hash of arrays. For a dataset, which may shuffle itself, a hash that ignores order."""
    source = getattr(feed.source, "whole", feed.source)
    if isinstance(source, ArraySource):
        digest = hashlib.sha256(
            repr([(a.shape, a.dtype.str) for a in source.rows.arrays()]).encode()
        )
        for rows in ArraySource(source.rows, 1024).batches():
            for part in rows.arrays():
                digest.update(part.tobytes())
        return DataPrint(digest.hexdigest())
    totals = np.zeros(4)
    for rows in feed.survey():
        hashes = sum(
            zlib.crc32(b"".join(map(np.ndarray.tobytes, map(np.asarray, row))))
            for row in zip(*rows.arrays(), strict=True)
        )
        sums = np.nansum(rows.x, tuple(range(1, rows.x.ndim)), "float64")
        totals += hashes, len(sums), sums.sum(), np.square(sums).sum()
        totals[0] %= 2**40
    hashed, count, first, second = distribute.gather(model.distribute_strategy, totals[None]).sum(0)
    mean = first / count
    return DataPrint(
        f"{int(hashed) % 2**40:x}", int(count), mean, math.sqrt(max(second / count - mean**2, 0))
    )


def same_data(model: keras.Model, feed: Feed, now: DataPrint, saved: DataPrint) -> bool:
    """Data that changes with each pass, as under random augmentation, need only resemble itself."""
    if now.digest == saved.digest:
        return True
    return of_data(model, feed).digest != now.digest and now.resembles(saved)
