"""What `explain` finds, laid over the images."""

import heapq
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from kvae.base.arguments import whole_number
from kvae.base.text import printable
from kvae.data.rows import Rows
from kvae.evaluation.evaluator import evaluator_of
from kvae.model import VAE
from kvae.photos import PhotoModel
from kvae.plots.images import as_images, image_grid, uncoded

MARKED = 0.85, 0.99  # the quantiles at which a mark begins and is full, over all the pictures
MARK = 255, 0, 51
MIN_SIDE = 256
MAX_SHOWN = 24

Scale = tuple[float, float]  # the values of a map at which a mark begins and is full


def anomalies(model: VAE, x: Any, n: int = 8, *, condition: Any = None) -> Figure:
    """Draws the `n` strangest images of `x` and, under each, where it is strange in red."""
    n = whole_number("n", n, most=MAX_SHOWN)
    evaluator = evaluator_of(model)
    as_images(np.zeros((1, *(model.data_shape or ()))))  # refuses other data before the work
    worst = np.empty(0)
    kept = list[Rows]()
    places = np.empty(0, int)
    seen = 0
    # In one pass, since a dataset may come in another order each time.
    for rows in evaluator.adapter.source(x, condition).batches():
        scores = model.anomaly_score(rows.x, condition=uncoded(model, rows.y), verbose=False)
        scores = np.concatenate([worst, scores])
        order = np.argsort(-scores, kind="stable")[:n]
        places = np.concatenate([places, seen + np.arange(len(rows.x))])[order]
        worst = scores[order]
        kept = [Rows.join([*kept, rows]).take(order)]
        seen += len(rows.x)
    images = kept[0].x
    y = kept[0].y
    photos, heats, scale = on_one_scale(images, model.explain(images, condition=uncoded(model, y)))
    both = np.stack([*photos, *(_marked(*pair, scale) for pair in zip(photos, heats, strict=True))])
    figure = image_grid(both, len(images), row_labels=["data", "strange"], value_range=(0, 255))
    width = both.shape[2]
    labels = [f"#{place}\n{score:.3g}" for place, score in zip(places, worst, strict=True)]
    figure.axes[0].set_xticks(np.arange(len(images)) * (width + 1) + width / 2, labels)
    figure.set_size_inches(figure.get_size_inches() * 1.5)
    return figure


def defects(model: PhotoModel, photos: Any, n: int = 6) -> Figure:
    """Draws the `n` strangest photographs and, under each, its defects in red."""
    n = whole_number("n", n, most=MAX_SHOWN)
    worst = heapq.nlargest(n, model.findings(photos), key=lambda finding: finding.anomaly_score)
    if not worst:
        raise ValueError("There are no photographs to draw.")
    tallest = np.clip(max(len(heat) / heat.shape[1] for *_, heat in worst), 0.3, 3)
    figure = Figure((1.8 * len(worst), 3.6 * tallest + 0.6), layout="compressed")
    for column, finding in zip(figure.subplots(2, len(worst), squeeze=False).T, worst, strict=True):
        pictures = _in_colour(finding.photo), _marked(finding.photo, finding.map, model.map_range)
        for axes, picture in zip(column, pictures, strict=True):
            axes.imshow(picture)
            axes.set_axis_off()
        label = f"{printable(finding.name)[-24:]}\n{finding.anomaly_score:.4g}"
        column[0].set_title(label, fontsize="small", parse_math=False)
    return figure


def on_one_scale(images: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray, Scale]:
    """Images in any units as uint8 [N, H, W, 3], their maps as [N, H, W], and a scale for those."""
    images = as_images(images)[..., :3]
    heats = as_images(maps).mean(-1)
    low = min(np.nanmin(images), 0)
    high = np.nanmax(images)
    plain = np.nan_to_num((images - low) / (high - low or 1), nan=0.5) * np.ones(3)
    faint, full = np.quantile(heats, MARKED)
    return (255 * plain).round().astype("uint8"), heats, (faint, full)


def save_overlay(path: Path, photo: np.ndarray, heat: np.ndarray, scale: Scale) -> None:
    """Writes a photograph beside its marked copy, large enough to look at."""
    pair = np.concatenate([_in_colour(photo), _marked(photo, heat, scale)], 1)
    times = -(-MIN_SIDE // len(pair))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pair.repeat(times, 0).repeat(times, 1)).save(path, compress_level=1)


def _in_colour(photo: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.atleast_3d(photo), (*photo.shape[:2], 3))


def _marked(photo: np.ndarray, heat: np.ndarray, scale: Scale) -> np.ndarray:
    """The marks go on a grey copy, where no red is the photograph's own."""
    faint, full = scale
    cover = 0.8 * np.clip((heat - faint) / (full - faint or 1), 0, 1)
    marked = Image.fromarray(_in_colour(photo)).convert("L").convert("RGB")
    marked.paste(MARK, mask=Image.fromarray((255 * cover).astype("uint8")))
    return np.asarray(marked)
