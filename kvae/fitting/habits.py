"""Habits from Keras that a VAE would otherwise pass over in silence."""

from kvae.base.batch import is_target
from kvae.base.shapes import kind_of
from kvae.conditions.label import are_one_hot
from kvae.data.rows import Rows

_PENALTY = "For another term in the loss, pass VAE(penalties=[...]). See docs/make-it-your-own.md."
_OWN_STEP = "Override `train_step`, `test_step` or `predict_step` in its place."
# The methods that Keras's own steps and loops call, and kvae's do not.
UNCALLED = {
    "compute_loss": _PENALTY,
    "call": f"For other networks, pass `encoder_body` and `decoder_body`. {_PENALTY}",
    "make_train_function": _OWN_STEP,
    "make_test_function": _OWN_STEP,
    "make_predict_function": _OWN_STEP,
}


def overrides(model: object, base: type, name: str) -> bool:
    """Whether the method `name` of `model` is another than that of its `base` class."""
    return getattr(getattr(model, name), "__func__", None) is not getattr(base, name)


def refuse_uncalled_overrides(model: object, base: type) -> None:
    for name, remedy in UNCALLED.items():
        if overrides(model, base, name):
            raise NotImplementedError(
                f"{type(model).__name__} overrides `{name}`, which the steps of a VAE never call. "
                f"{remedy}"
            )


def refuse_unclear_y(rows: Rows, is_read: bool) -> None:
    """For a model without a condition, y is either the clean x or something that it passes over.

    Args:
        is_read: Whether a penalty or a step of the user's may read y.
    """
    x, y, _ = rows
    if is_target(x, y):
        if y.ndim == 2 and are_one_hot(y) and not are_one_hot(x.reshape(y.shape)):
            raise ValueError(
                "y has the size of x, so it would be taken for the clean version of x, but it "
                "looks like one-hot labels. Leave it out, or pass y.argmax(1). To denoise one-hot "
                "rows, pass y[..., None]."
            )
    elif not is_read and kind_of(getattr(y, "shape", ())[1:]) == "image":
        raise ValueError(
            "A VAE learns to draw x or, as a denoiser, a y of the same shape. Received: examples "
            f"of shape {x.shape[1:]} in x, and {y.shape[1:]} in y. Resize one of them, or leave y "
            "out."
        )
