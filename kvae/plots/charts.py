"""Charts of training, of the latents and of a diagnosis."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kvae.conditions import Label
from kvae.evaluation import Report
from kvae.model import VAE

MAX_LEGEND_LABELS = 20


def training_curves(history: keras.callbacks.History | Mapping[str, Sequence[float]]) -> Figure:
    """Draws the ELBO and its two terms over the epochs, from what `fit` returned."""
    logs = getattr(history, "history", history)
    epochs = np.array(getattr(history, "epoch", None) or range(len(logs["elbo"]))) + 1
    validated, named = _validated(history, epochs, len(logs.get("val_elbo", ())))
    figure = Figure((11, 3.2), layout="constrained")
    titles = {"elbo": "ELBO", "reconstruction": "Reconstruction", "kl": "KL"}
    for axes, (name, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for key, at, label in ((name, epochs, "training"), (f"val_{name}", validated, named)):
            if len(logs.get(key, ())):
                axes.plot(at, logs[key], ".-", label=label)
        axes.set(title=title, xlabel="epoch", ylabel="nats per example")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].legend()
    return figure


def _validated(history: Any, epochs: np.ndarray, count: int) -> tuple[np.ndarray, str]:
    """The epochs in which validation ran, and its label. A bare dict does not say which."""
    every = (getattr(history, "params", None) or {}).get("validation_freq", 1)
    due = [e for e in epochs if (e in every if isinstance(every, Container) else e % every == 0)]
    if len(due) == count or not count:
        return np.array(due), "validation"
    stride = len(epochs) // count
    return epochs[stride - 1 :: stride][:count], "validation, at guessed epochs"


def latent_space(model: VAE, x: Any, labels: Any = None, *, condition: Any = None) -> Figure:
    """Draws `model.encode(x)`. More than two latents are shown by their principal components."""
    needs_labels = isinstance(model.condition, Label) and not model.condition.infer
    if needs_labels and condition is None and hasattr(x, "shape"):
        condition = labels
    z = model.encode(x, condition=condition)
    names = ["latent 0", "latent 1"]
    if z.shape[1] > 2:
        z = z - z.mean(0)
        z = z @ np.linalg.eigh(z.T @ z)[1][:, :-3:-1]
        names = ["first principal component", "second principal component"]
    elif z.shape[1] == 1:
        z = np.column_stack([z, np.arange(len(z))])
        names[1] = "row"
    across, up = z.T
    figure = Figure((6.5, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.set(title="Latent space", xlabel=names[0], ylabel=names[1])
    style: dict[str, Any] = {"s": 5 if len(z) > 1000 else 16, "linewidths": 0}
    if labels is None:
        axes.scatter(across, up, **style)
        return figure
    if np.shape(labels) != (len(z),):
        raise ValueError(f"Expected {len(z)} labels. Received: shape {np.shape(labels)}")
    classes, index = np.unique(np.asarray(labels), return_inverse=True)
    if len(classes) > MAX_LEGEND_LABELS:
        numeric = classes.dtype.kind in "iuf"
        figure.colorbar(axes.scatter(across, up, c=labels if numeric else index, **style))
        return figure
    colours = 10 if len(classes) <= 10 else 20
    points = axes.scatter(across, up, c=index, cmap=f"tab{colours}", vmin=0, vmax=colours, **style)
    handles = points.legend_elements(num=list(range(len(classes))))[0]
    # The names come afterwards, since Matplotlib 3.9 drops any that starts with an underscore.
    legend = figure.legend(handles, ["class"] * len(classes), loc="outside right center")
    for text, name in zip(legend.get_texts(), classes, strict=True):
        text.set(text=str(name), parse_math=False)
    return figure


def diagnosis(report: Report) -> Figure:
    """Draws a report from `model.diagnose`."""
    return report.plot()
