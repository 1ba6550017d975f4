"""Grids of images, as they are or as a model makes them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kvae.base import noise
from kvae.base.arguments import whole_number
from kvae.base.batch import CHANNELS_LAST
from kvae.conditions import Label
from kvae.core import sampling
from kvae.data.rows import Rows
from kvae.evaluation.evaluator import evaluator_of
from kvae.model import VAE

MAX_IMAGES = 2500
MAX_CLASSES_SHOWN = 30


def image_grid(
    images: Any,
    columns: int | None = None,
    *,
    title: str | None = None,
    row_labels: Sequence[str] | None = None,
    value_range: tuple[float, float] | None = None,
) -> Figure:
    """Draws images [N, H, W] or [N, H, W, C] in a grid.

    Args:
        value_range: The values drawn as black and white. By default, nearly the images' own.
    """
    images = as_images(images)
    count, height, width, channels = images.shape
    whole_number("the number of images", count, most=MAX_IMAGES)
    columns = whole_number("columns", columns or math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    low, high = value_range or np.nanpercentile(images, [1, 99.9])
    images = np.nan_to_num(np.clip((images - low) / (high - low or 1), 0, 1), nan=0.5)
    padding = [(0, rows * columns - count), (0, 1), (0, 1), (0, 0)]
    tiles = np.pad(images, padding, constant_values=1)
    tiles = tiles.reshape(rows, columns, height + 1, width + 1, channels).swapaxes(1, 2)
    sheet = tiles.reshape(rows * (height + 1), columns * (width + 1), channels)[:-1, :-1]

    inches = min(0.6 * columns, 10)
    size = (inches + bool(row_labels), inches * sheet.shape[0] / sheet.shape[1] + 0.5)
    figure = Figure(size, layout="compressed")
    axes = figure.subplots()
    axes.imshow(sheet, cmap="gray", vmin=0, vmax=1)
    axes.set(xticks=[], yticks=[], frame_on=False)
    if row_labels:
        middles = np.arange(rows) * (height + 1) + height / 2
        axes.set_yticks(middles, row_labels, parse_math=False)
        axes.tick_params(length=0)
    axes.set_title(title or "", parse_math=False)
    return figure


def samples(
    model: VAE,
    n: int = 64,
    seed: int | None = 0,
    *,
    condition: Any = None,
    temperature: float = 1.0,
) -> Figure:
    """Draws `n` samples without noise: by default, of each label in turn or of the mean vector."""
    n = whole_number("n", n, most=MAX_IMAGES)
    y = _or_typical(model, condition, n)
    is_flat = not sampling.draws_pictures(evaluator_of(model).inference)
    draw = model.sample_mean if is_flat else model.sample
    images = draw(n, seed, condition=y, temperature=temperature)
    return image_grid(images, title="Samples")


def reconstructions(model: VAE, x: Any, n: int = 12, *, condition: Any = None) -> Figure:
    """Draws the first `n` images of `x` above their reconstructions."""
    x, y = _first(model, x, condition, n)
    both = np.concatenate([x, model.reconstruct(x, condition=uncoded(model, y))])
    span = float(np.nanmin(x)), float(np.nanmax(x))
    return image_grid(both, len(x), row_labels=["data", "reconstruction"], value_range=span)


def styles(model: VAE, x: Any, n: int = 8, *, condition: Any = None) -> Figure:
    """Draws each of the first `n` images of `x`, and beside it its latents under every class."""
    if not isinstance(model.condition, Label):
        raise ValueError("This model has no classes. Make it with condition='label'.")
    x, y = _first(model, x, condition, whole_number("n", n, most=50))
    names = model.condition.classes[:MAX_CLASSES_SHOWN]
    z = model.encode(x, condition=uncoded(model, y)).repeat(len(names), 0)
    drawn = model.decode(z, condition=np.tile(np.arange(len(names)), len(x)))
    rows = np.concatenate([x[:, None], drawn.reshape(len(x), len(names), *x.shape[1:])], 1)
    images = as_images(np.concatenate(rows))
    span = float(np.nanmin(x)), float(np.nanmax(x))
    figure = image_grid(images, len(names) + 1, value_range=span)
    middles = np.arange(len(names) + 1) * (images.shape[2] + 1) + images.shape[2] / 2
    slant = 45 * any(len(str(name)) > 6 for name in names)
    figure.axes[0].set_xticks(middles, ["data", *map(str, names)], parse_math=False, rotation=slant)
    figure.axes[0].tick_params(length=0, labeltop=True, labelbottom=False)
    return figure


def interpolation(
    model: VAE, start: Any, end: Any, steps: int = 12, *, condition: Any = None
) -> Figure:
    """Decodes the line between the latents of two examples, under the first one's condition."""
    x, y = _first(model, np.stack([start, end]), condition, 2)
    first, last = model.encode(x, condition=uncoded(model, y))
    z = np.linspace(first, last, whole_number("steps", steps, least=2, most=MAX_IMAGES))
    images = model.decode(z, condition=_of_first(model, y))
    return image_grid(images, steps, title="Interpolation")


def traversals(
    model: VAE, x: Any, latents: int = 8, steps: int = 11, *, condition: Any = None
) -> Figure:
    """Moves one latent at a time of the first example in `x`, over the range that `x` spans.

    There is a row for each of the `latents` that vary most.
    """
    z = _spread_of(model, x, condition)
    y = _first(model, x, condition, 1)[1]
    order = np.argsort(-z.var(0))[: whole_number("latents", latents, most=50)]
    moved = np.tile(z[0], (len(order), whole_number("steps", steps, least=2, most=50), 1))
    for row, latent in zip(moved, order, strict=True):
        low, high = np.quantile(z[:, latent], [0.005, 0.995])
        row[:, latent] = np.linspace(low, high, steps)
    images = model.decode(np.concatenate(moved), condition=_of_first(model, y))
    return image_grid(images, steps, title="Traversals", row_labels=[f"latent {j}" for j in order])


def manifold(model: VAE, x: Any = None, side: int = 15, *, condition: Any = None) -> Figure:
    """Decodes a grid over two latents, spaced by the quantiles of `x` or else of the prior.

    With more than two latents, it takes the two that vary most and holds the rest at their mean.
    """
    if model.latent_dim < 2:
        raise ValueError("A manifold needs two latents. For one, use `traversals`.")
    z = _spread_of(model, x, condition)
    if x is None:
        y = _or_typical(model, condition, 1)
    else:
        y = _of_first(model, _first(model, x, condition, 1)[1])
    pair = np.sort(np.argsort(-z.var(0))[:2])
    levels = (np.arange(whole_number("side", side, most=50)) + 0.5) / side
    across, up = np.quantile(z[:, pair], levels, axis=0).T
    points = np.tile(z.mean(0), (side * side, 1))
    points[:, pair] = np.stack(np.meshgrid(across, up[::-1]), -1).reshape(-1, 2)
    images = model.decode(
        points, condition=y if y is None or isinstance(y, dict) else np.squeeze(y)
    )
    return image_grid(images, side, title=f"Latent {pair[0]} across, latent {pair[1]} up")


def uncoded(model: VAE, y: np.ndarray | None) -> Any:
    """Conditions that the model has coded, as its methods take them."""
    return None if y is None or model.condition is None else model.condition.uncoded(y)


def _of_first(model: VAE, y: np.ndarray | None) -> Any:
    return None if y is None else uncoded(model, y[0])


def _or_typical(model: VAE, condition: Any, count: int) -> Any:
    if condition is None and model.condition is not None:
        evaluator_of(model)  # which refuses a model that has seen no data
        return uncoded(model, model.condition.typical(count))
    return condition


def _first(model: VAE, x: Any, condition: Any, count: int) -> tuple[np.ndarray, Any]:
    """The first `count` rows of any input, and their conditions, guessed where unknown."""
    evaluator = evaluator_of(model)
    batches = []
    for rows in evaluator.adapter.source(x, condition).batches():
        batches.append(rows)
        if sum(len(rows.x) for rows in batches) >= count:
            break
    rows = Rows.join(batches).take(slice(count))
    y = evaluator.model.likeliest(rows.x, rows.y)
    return rows.x, None if y is None else np.asarray(y)


def _spread_of(model: VAE, x: Any, condition: Any) -> np.ndarray:
    """The latents of `x`, or draws from the prior if there are too few to show a spread."""
    evaluator_of(model).inference.require_fixed_size("A plot of single latents")
    z = np.empty((0, model.latent_dim)) if x is None else model.encode(x, condition=condition)
    if len(z) >= 20:
        return z
    return np.concatenate([z, evaluator_of(model).inference.sample_prior(4096, noise.make_seed(0))])


def as_images(images: Any) -> np.ndarray:
    """Returns [N, H, W, C]. Flat examples of a square length are taken as square images."""
    images = np.asarray(images, "float32")
    if images.ndim == 2 and (side := math.isqrt(images.shape[1])) ** 2 == images.shape[1]:
        images = images.reshape(-1, side, side)
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[-1] not in (1, 3, 4):
        raise ValueError(
            "Expected images of shape (N, H, W), or (N, H, W, C) with 1, 3 or 4 channels. "
            f"Received: shape {images.shape}. {CHANNELS_LAST if images.ndim == 4 else ''}".strip()
        )
    return images
