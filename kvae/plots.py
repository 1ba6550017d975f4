"""Pictures of a model. Each function returns a Matplotlib figure: call `savefig` on it.

The figures do not go through pyplot, so they need no display and are never left open.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kvae import noise
from kvae.arguments import whole_number
from kvae.evaluation import Report, generate

if TYPE_CHECKING:
    from kvae.model import VAE

__all__ = [
    "diagnosis",
    "image_grid",
    "interpolation",
    "latent_space",
    "manifold",
    "reconstructions",
    "samples",
    "training_curves",
    "traversals",
]

MOST_IMAGES = 2500
MOST_LEGEND_LABELS = 20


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
    images = _as_images(images)
    count, height, width, channels = images.shape
    whole_number("the number of images", count, most=MOST_IMAGES)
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


def samples(model: "VAE", n: int = 64, seed: int | None = 0) -> Figure:
    """Draws `model.sample_mean(n)`."""
    images = model.sample_mean(whole_number("n", n, most=MOST_IMAGES), seed)
    return image_grid(images, title="Samples")


def reconstructions(model: "VAE", x: Any, n: int = 12) -> Figure:
    """Draws the first `n` images of `x` above their reconstructions."""
    x = np.asarray(x[:n])
    return image_grid(
        np.concatenate([x, model.reconstruct(x)]),
        len(x),
        row_labels=["data", "reconstruction"],
        value_range=(float(np.nanmin(x)), float(np.nanmax(x))),
    )


def training_curves(history: keras.callbacks.History | Mapping[str, Sequence[float]]) -> Figure:
    """Draws the ELBO and its two terms over the epochs, from what `fit` returned."""
    logs = getattr(history, "history", history)
    epochs = len(logs["elbo"])
    figure = Figure((11, 3.2), layout="constrained")
    titles = {"elbo": "ELBO", "reconstruction": "Reconstruction", "kl": "KL"}
    for axes, (name, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for key, label in ((name, "training"), (f"val_{name}", "validation")):
            if values := logs.get(key):
                stride = epochs // len(values)  # validation need not run every epoch
                axes.plot(stride * np.arange(1, len(values) + 1), values, ".-", label=label)
        axes.set(title=title, xlabel="epoch", ylabel="nats per example")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].legend()
    return figure


def latent_space(model: "VAE", x: Any, labels: Any = None) -> Figure:
    """Draws `model.encode(x)`. More than two latents are shown by their principal components."""
    z = model.encode(x)
    names = ["latent 0", "latent 1"]
    if z.shape[1] > 2:
        z = z - z.mean(0)
        z = z @ np.linalg.eigh(z.T @ z)[1][:, :-3:-1]
        names = ["first principal component", "second principal component"]
    elif z.shape[1] == 1:
        z, names[1] = np.column_stack([z, np.arange(len(z))]), "row"
    figure = Figure((6.5, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.set(title="Latent space", xlabel=names[0], ylabel=names[1])
    style: dict[str, Any] = {"s": 5 if len(z) > 1000 else 16, "linewidths": 0}
    if labels is None:
        axes.scatter(z[:, 0], z[:, 1], **style)
        return figure
    if np.shape(labels) != (len(z),):
        raise ValueError(f"Expected {len(z)} labels. Received: shape {np.shape(labels)}")
    classes, index = np.unique(np.asarray(labels), return_inverse=True)
    if len(classes) > MOST_LEGEND_LABELS:
        numeric = classes.dtype.kind in "iuf"
        figure.colorbar(axes.scatter(z[:, 0], z[:, 1], c=labels if numeric else index, **style))
        return figure
    colours = "tab10" if len(classes) <= 10 else "tab20"
    points = axes.scatter(
        z[:, 0], z[:, 1], c=index, cmap=colours, vmin=0, vmax=int(colours[3:]), **style
    )
    handles = points.legend_elements(num=list(range(len(classes))))[0]
    # The names come afterwards, since Matplotlib 3.9 drops any that starts with an underscore.
    legend = figure.legend(handles, ["class"] * len(classes), loc="outside right center")
    for text, name in zip(legend.get_texts(), classes, strict=True):
        text.set(text=str(name), parse_math=False)
    return figure


def interpolation(model: "VAE", start: Any, end: Any, steps: int = 12) -> Figure:
    """Decodes the straight line between the latents of two examples."""
    first, last = model.encode(np.stack([start, end]))
    z = np.linspace(first, last, whole_number("steps", steps, least=2, most=MOST_IMAGES))
    return image_grid(model.decode(z), steps, title="Interpolation")


def traversals(model: "VAE", x: Any, latents: int = 8, steps: int = 11) -> Figure:
    """Moves one latent at a time of the first example in `x`, over the range that `x` spans.

    There is a row for each of the `latents` that vary most.
    """
    z = _spread_of(model, x)
    order = np.argsort(-z.var(0))[: whole_number("latents", latents, most=50)]
    moved = np.tile(z[0], (len(order), whole_number("steps", steps, least=2, most=50), 1))
    for row, latent in zip(moved, order, strict=True):
        low, high = np.quantile(z[:, latent], [0.005, 0.995])
        row[:, latent] = np.linspace(low, high, steps)
    images = model.decode(np.concatenate(moved))
    return image_grid(images, steps, title="Traversals", row_labels=[f"latent {j}" for j in order])


def manifold(model: "VAE", x: Any = None, side: int = 15) -> Figure:
    """Decodes a grid over two latents, spaced by the quantiles of `x` or else of the prior.

    With more than two latents, it takes the two that vary most and holds the rest at their mean.
    """
    if model.latent_dim < 2:
        raise ValueError("A manifold needs two latents. For one, use `traversals`.")
    z = _spread_of(model, x)
    pair = np.sort(np.argsort(-z.var(0))[:2])
    levels = (np.arange(whole_number("side", side, most=50)) + 0.5) / side
    across, up = np.quantile(z[:, pair], levels, axis=0).T
    points = np.tile(z.mean(0), (side * side, 1))
    points[:, pair] = np.stack(np.meshgrid(across, up[::-1]), -1).reshape(-1, 2)
    title = f"Latent {pair[0]} across, latent {pair[1]} up"
    return image_grid(model.decode(points), side, title=title)


def _spread_of(model: "VAE", x: Any) -> np.ndarray:
    """The latents of `x`, or draws from the prior if there are too few to show a spread."""
    z = np.empty((0, model.latent_dim)) if x is None else model.encode(x)
    if len(z) >= 20:
        return z
    model.require_fit()
    return np.concatenate([z, generate.latents(model, 4096, noise.make_seed(0))])


def diagnosis(report: Report) -> Figure:
    """Draws a report from `model.diagnose`."""
    figure = Figure((11, 3.2), layout="constrained")
    latents, draws, costs = figure.subplots(1, 3)
    latents.bar(np.arange(len(report.kl_per_latent)) + 1, np.sort(report.kl_per_latent)[::-1])
    latents.set(title=f"{report.active_units} active units", xlabel="latent, by rank", ylabel="KL")
    latents.xaxis.set_major_locator(MaxNLocator(integer=True))
    edges = np.geomspace(1, report.num_samples + 1, 30)
    draws.hist(np.maximum(report.effective_draws, 1), edges.tolist())
    draws.set(title="Importance weights", xscale="log", xlabel="effective draws", ylabel="rows")
    values = [report.distortion, report.rate, report.gap]
    costs.bar_label(costs.bar(["distortion", "rate", "gap"], values), fmt="%.2f")
    costs.set(title=f"ELBO {report.elbo:.2f}, log p(x) {report.log_prob:.2f}", ylabel="nats")
    costs.margins(y=0.1)
    return figure


def _as_images(images: Any) -> np.ndarray:
    """Returns [N, H, W, C]. Flat examples of a square length are taken as square images."""
    images = np.asarray(images, "float32")
    if images.ndim == 2 and (side := math.isqrt(images.shape[1])) ** 2 == images.shape[1]:
        images = images.reshape(-1, side, side)
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[-1] not in (1, 3, 4):
        raise ValueError(
            "Expected images of shape (N, H, W), or (N, H, W, C) with 1, 3 or 4 channels. "
            f"Received: shape {images.shape}"
        )
    return images
