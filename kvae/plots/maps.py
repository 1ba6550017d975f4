"""What `explain` finds, laid over the images."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from kvae.base.arguments import whole_number
from kvae.data.rows import Rows
from kvae.evaluation.evaluator import evaluator_of
from kvae.model import VAE
from kvae.plots.images import as_images, image_grid

MARKED = 0.85, 0.99  # the quantiles at which a mark begins and is full, over all the pictures
MARK = np.array([1.0, 0.0, 0.2])
LEAST_SIDE = 256
MOST_SHOWN = 24


def anomalies(model: VAE, x: Any, n: int = 8, *, condition: Any = None) -> Figure:
    """Draws the `n` strangest images of `x` and, under each, where it is strange in red."""
    n, evaluator = whole_number("n", n, most=MOST_SHOWN), evaluator_of(model)
    as_images(np.zeros((1, *(model.data_shape or ()))))  # refuses other data before the work
    worst, kept = np.empty(0), list[Rows]()
    places, seen = np.empty(0, int), 0
    # In one pass, since a dataset may come in another order each time.
    for rows in evaluator.adapter.source(x, condition).batches():
        scores = model.anomaly_score(rows.x, condition=rows.y, verbose=False)
        scores = np.concatenate([worst, scores])
        order = np.argsort(-scores, kind="stable")[:n]
        places = np.concatenate([places, seen + np.arange(len(rows.x))])[order]
        worst, kept = scores[order], [Rows.join([*kept, rows]).take(order)]
        seen += len(rows.x)
    images, y = kept[0].x, kept[0].y
    both = np.concatenate(_plain_and_marked(images, model.explain(images, condition=y)))
    figure = image_grid(both, len(images), row_labels=["data", "strange"], value_range=(0, 1))
    width = both.shape[2]
    labels = [f"#{place}\n{score:.3g}" for place, score in zip(places, worst, strict=True)]
    figure.axes[0].set_xticks(np.arange(len(images)) * (width + 1) + width / 2, labels)
    figure.set_size_inches(figure.get_size_inches() * 1.5)
    return figure


def overlays(images: np.ndarray, maps: np.ndarray) -> Iterator[Image.Image]:
    """Each image beside its marked copy, large enough to look at."""
    for pair in np.concatenate(_plain_and_marked(images, maps), 2):
        times = -(-LEAST_SIDE // len(pair))
        pixels = (255 * pair).round().astype("uint8")
        yield Image.fromarray(pixels.repeat(times, 0).repeat(times, 1))


def _plain_and_marked(images: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both [N, H, W, 3], from 0 to 1. The marks go on a grey copy, where no red is the image's."""
    images, heat = as_images(images)[..., :3], as_images(maps).mean(-1, keepdims=True)
    low, high = min(np.nanmin(images), 0), np.nanmax(images)
    plain = np.nan_to_num((images - low) / (high - low or 1), nan=0.5) * np.ones(3)
    faint, full = np.quantile(heat, MARKED)
    cover = 0.8 * np.clip((heat - faint) / (full - faint or 1), 0, 1)
    return plain, (1 - cover) * plain.mean(-1, keepdims=True) + cover * MARK
