"""How like real examples a model's draws are."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from kvae.data.rows import Rows
from kvae.evaluation.pictures import dinov2_features

NEIGHBOURS = 3  # as in Kynkäänniemi et al. (2019)
MAX_ROWS = 10_000  # of each set, since every pair is compared
BATCH_SIZE = 512

Features = Callable[[np.ndarray], ArrayLike]


class SampleQuality(NamedTuple):
    """Compare figures only between sets of the same sizes, on the same features.

    Attributes:
        frechet: The squared Fréchet distance between Gaussians fitted to the two sets. Lower is
            better.
        precision: The share of the draws that lie near a real example: whether they look real.
        recall: The share of the real examples that lie near a draw: whether any kind is left out.
    """

    frechet: float
    precision: float
    recall: float

    def __str__(self) -> str:
        return (
            f"  Frechet distance    {self.frechet:.4g} (lower is better)\n"
            f"  precision           {self.precision:.2f} of the draws are near a real row\n"
            f"  recall              {self.recall:.2f} of the real rows are near a draw"
        )


class PictureQuality(NamedTuple):
    """The figures of `SampleQuality`, on DINOv2's features, and one more.

    Attributes:
        kid: The kernel distance (Bińkowski et al. 2018). Real pictures have about 0 however many
            there are, and blur and speckle both raise it.
    """

    frechet: float
    precision: float
    recall: float
    kid: float

    def __str__(self) -> str:
        return f"  kernel distance     {self.kid:.1f} (lower is better)\n{SampleQuality(*self[:3])}"


@overload
def sample_quality(
    real: ArrayLike, drawn: ArrayLike, features: Literal["dinov2"]
) -> PictureQuality: ...
@overload
def sample_quality(
    real: ArrayLike, drawn: ArrayLike, features: Features | None = None
) -> SampleQuality: ...
def sample_quality(
    real: ArrayLike, drawn: ArrayLike, features: Features | str | None = None
) -> SampleQuality | PictureQuality:
    """Compares `drawn` examples [M, ...] with `real` ones [N, ...], best held-out ones.

    A point is near an example if it is no further from it than that example's third nearest
    neighbour in its own set. Of a set of more than 10,000 rows, a random 10,000 are used.

    Args:
        features: Maps a batch of examples to the numbers to compare, as a classifier's hidden
            layer does. By default the examples' own values are compared. For pictures, "dinov2"
            takes those of a pretrained network, and the result also has `kid`. That needs the
            extra `photos`, and downloads 88 MB once. The pictures may run from 0 to 255, from 0
            to 1 or from -1 to 1, as the real ones show.
    """
    if isinstance(features, str) and features != "dinov2":
        raise ValueError(f"`features` must be 'dinov2' or a function. Received: {features!r}")
    names = [list(x.columns) for x in (real, drawn) if hasattr(x, "columns")]
    if names and names[0] != names[-1]:
        raise ValueError(
            f"`real` and `drawn` must have the same columns in order. Received: {names}"
        )
    real = Rows.from_arrays(real).x
    drawn = Rows.from_arrays(drawn).x
    if real.shape[1:] != drawn.shape[1:]:
        raise ValueError(
            "`real` and `drawn` must hold examples of one shape. Received: shapes "
            f"{real.shape} and {drawn.shape}"
        )
    extract = dinov2_features(real[:]) if isinstance(features, str) else features
    real = _points("real", real, extract)
    drawn = _points("drawn", drawn, extract)
    quality = _compare(real, drawn)
    return (
        PictureQuality(*quality, kernel_distance(real, drawn))
        if isinstance(features, str)
        else quality
    )


def _compare(real: np.ndarray, drawn: np.ndarray) -> SampleQuality:
    origin = real.mean(0)  # far from it, distances would be lost in rounding
    real = real - origin
    drawn = drawn - origin
    return SampleQuality(_frechet(real, drawn), _share_near(drawn, real), _share_near(real, drawn))


def _points(name: str, x: np.ndarray, features: Features | None) -> np.ndarray:
    """[N, F] in float64."""
    if len(x) <= NEIGHBOURS:
        raise ValueError(f"`{name}` needs at least {NEIGHBOURS + 1} rows. Received: {len(x)}")
    rows = np.random.default_rng(0).choice(len(x), min(len(x), MAX_ROWS), replace=False)
    points = x = x[np.sort(rows)]
    if features is not None:
        batches = np.split(x, range(BATCH_SIZE, len(x), BATCH_SIZE))
        points = np.concatenate([np.atleast_1d(features(batch)) for batch in batches])
        if len(points) != len(x):
            raise ValueError(
                f"`features` must give one row for each example. Received: {len(points)} rows "
                f"for {len(x)} examples"
            )
    points = points.reshape(len(x), -1).astype("float64")
    if not np.isfinite(points).all():
        raise ValueError(
            f"The features of `{name}` must be finite. Drop the rows with missing values, or "
            "fill them with `model.impute`."
        )
    return points


def _frechet(first: np.ndarray, second: np.ndarray) -> float:
    """|m1 - m2|^2 + tr(C1 + C2 - 2 (C1 C2)^1/2).

    With C = R'R, the trace of that root is the sum of the singular values of R1 R2'. That needs no
    root of a singular matrix, and no array of features by features where the rows are fewer.
    """
    roots: list[np.ndarray] = []
    for x in (first, second):
        root = (x - x.mean(0)) / np.sqrt(len(x) - 1)
        roots.append(np.asarray(np.linalg.qr(root, "r")) if len(x) > x.shape[1] else root)
    spread = sum(np.square(root).sum() for root in roots)
    overlap = linalg.svdvals(roots[0] @ roots[1].T).sum()
    return max(float(np.square(first.mean(0) - second.mean(0)).sum() + spread - 2 * overlap), 0.0)


def kernel_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The unbiased squared maximum mean discrepancy, under the kernel (u.v / F + 1)^3."""
    size = first.shape[1]

    def total(rows: np.ndarray, columns: np.ndarray) -> float:
        batches = np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE))
        return sum(((batch @ columns.T / size + 1) ** 3).sum() for batch in batches)

    def among(points: np.ndarray) -> float:
        each_with_itself = ((np.square(points).sum(1) / size + 1) ** 3).sum()
        return (total(points, points) - each_with_itself) / (len(points) * (len(points) - 1))

    between = total(first, second) / (len(first) * len(second))
    return float(among(first) + among(second) - 2 * between)


def _share_near(points: np.ndarray, examples: np.ndarray) -> float:
    blocks = _squared_distances(examples, examples)
    reach = np.concatenate([np.partition(block, NEIGHBOURS)[:, NEIGHBOURS] for block in blocks])
    reach += 1e-12 * (reach + np.square(examples).sum(1))  # so that rounding decides no tie
    near = [(block <= reach).any(1) for block in _squared_distances(points, examples)]
    return float(np.concatenate(near).mean())


def _squared_distances(rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
    """The matrix of them, some rows at a time."""
    squares = np.square(columns).sum(1)
    for batch in np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE)):
        yield np.square(batch).sum(1, keepdims=True) - 2 * batch @ columns.T + squares
