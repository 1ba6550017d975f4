"""Fitting a mixture of Gaussians with full covariances, by expectation-maximisation (EM).

A Gaussian's log-density is linear in a point's monomials (1, u_i, u_i u_j), and their sums are its
sufficient statistics. So each half of an EM step is one matrix product, where scikit-learn loops
over the components. Trying every size here is faster than fitting the largest one there.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

SIZES = 2, 4, 8, 16, 32, 64, 128  # the numbers of components to try
MAX_COVARIANCE_VALUES = 2**18
MAX_MIXED_AXES = 32  # along the other axes, all components share one Gaussian
MIN_ROWS_EACH = 10  # for a component, on average
MIN_ROWS_ANY = 5  # for any component, whose mean would otherwise give a row away
MAX_STEPS, MIN_GAIN = 40, 0.005  # of EM; the gain is in nats for one point
CHUNK_ROWS = 4096
MIN_VARIANCE = 1e-4  # of the points' own, below which float32 monomials resolve nothing


class Gaussians(NamedTuple):
    """M weighted Gaussians in J dimensions."""

    log_weights: np.ndarray  # [M]
    means: np.ndarray  # [M, J]
    covariances: np.ndarray  # [M, J, J]


def fit_mixture(
    points: np.ndarray,
    weights: np.ndarray,
    held: np.ndarray,
    random: np.random.Generator,
    sizes: Sequence[int] = SIZES,
) -> tuple[Gaussians, np.ndarray, np.ndarray]:
    """Tries each of `sizes` in turn while the `held` points gain, and then refits on all.

    Args:
        points: [N, J], on a scale near one, with the axes that have the most structure first.
        weights: [N], the number of rows that each point counts as.
        held: [N], true for the points that choose the size.

    Returns:
        The mixture, the log-density of the held points before they were fitted too, and each
        point's shares in the components [N, M].
    """
    size = points.shape[1]
    mixed = min(points.shape[1], MAX_MIXED_AXES)
    mean, factor = _one_gaussian(points[~held], weights[~held])
    white = linalg.solve_triangular(factor, (points - mean).T, lower=True).T
    terms = _monomials(white[:, :mixed])
    train = terms[~held]
    train_weights = weights[~held]
    test = terms[held]
    most = min(MAX_COVARIANCE_VALUES / size**2, train_weights.sum() / MIN_ROWS_EACH)

    best = Gaussians(np.zeros(1), np.zeros((1, mixed)), np.eye(mixed)[None])
    best_scores = _expect(best, test)[1]
    for count in (count for count in sizes if count <= most):
        nearest = _nearest_seed(train[:, 1 : 1 + mixed], count, random)
        candidate = _em(nearest, train, train_weights)
        scores = _expect(candidate, test)[1]
        gain, error = mean_and_error(scores - best_scores, weights[held])
        if gain > error:
            best = candidate
            best_scores = scores
        elif gain < -2 * error:
            break

    if len(best.means) == 1:
        whole_mean, whole_factor = _one_gaussian(points, weights)
        mixture = Gaussians(np.zeros(1), whole_mean[None], (whole_factor @ whole_factor.T)[None])
    else:
        best = _without_lone_points(_em(_expect(best, terms)[0], terms, weights), terms, weights)
        inside, outside = np.split(factor, [mixed], 1)
        covariances = inside @ best.covariances @ inside.T + outside @ outside.T
        mixture = Gaussians(best.log_weights, mean + best.means @ inside.T, covariances)
    unmixed = -0.5 * (np.square(white[held, mixed:]) + math.log(2 * math.pi)).sum(1)
    return mixture, best_scores + unmixed - np.log(np.diag(factor)).sum(), _expect(best, terms)[0]


def class_mixture(points: np.ndarray, start: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each point's shares in one Gaussian for each class, from the first guess `start` [N, M].

    The `known` points keep their shares. They and the last few thousand others are fitted.
    """
    points = (points - points.mean(0)) / (points.std(0) + 1e-3)
    fitted = known | (np.arange(len(points)) >= len(points) - CHUNK_ROWS)
    terms = _monomials(points[fitted])
    weights = np.ones(fitted.sum())
    gaussians = _em(start[fitted], terms, weights, known[fitted])
    chunks = np.split(points, range(CHUNK_ROWS, len(points), CHUNK_ROWS))
    return np.concatenate([_expect(gaussians, _monomials(chunk))[0] for chunk in chunks])


def complete(x: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The E-step of one Gaussian of mean zero, for rows `x` in which NaN is missing.

    Returns:
        `x` with each gap at its conditional mean, and the mean of the conditional covariances.
    """
    gaps = np.isnan(x)
    precision = np.linalg.inv(covariance)
    x = np.nan_to_num(x)
    patterns, pattern = np.unique(gaps, axis=0, return_inverse=True)
    pairs = patterns[:, None] & patterns[..., None]
    conditional = (np.linalg.inv(np.where(pairs, precision, np.eye(x.shape[1]))) * pairs)[pattern]
    return x - (conditional @ (x @ precision)[..., None])[..., 0], conditional.mean(0)


def mean_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean of `values`, and its standard error over the rows that they count as."""
    mean = np.average(values, weights=weights)
    variance = np.average(np.square(values - mean), weights=weights)
    return float(mean), math.sqrt(variance / weights.sum())


def _one_gaussian(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the Cholesky factor, as if J more rows had come from a Gaussian without tilt."""
    size = points.shape[1]
    count = weights.sum()
    mean = np.average(points, 0, weights)
    scatter = (weights[:, None] * (points - mean)).T @ (points - mean)
    untilted = np.diag(np.diag(scatter) + 1) / (count + 1)
    return mean, np.linalg.cholesky((scatter + size * untilted) / (count + size))


def _monomials(points: np.ndarray) -> np.ndarray:
    """[N, F]: the upper triangle of the outer product of (1, u) with itself, row by row."""
    padded = np.column_stack([np.ones(len(points)), points]).astype("float32")
    return np.hstack([padded[:, i, None] * padded[:, i:] for i in range(padded.shape[1])])


def _nearest_seed(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """[N, count]: one where a point is nearest to that one of the seeds of k-means++."""
    squares = np.square(points).sum(1)
    nearest = np.zeros(len(points), int)
    least = np.full(len(points), np.inf)
    chosen = random.integers(len(points))
    for number in range(count):
        distances = np.maximum(squares - 2 * points @ points[chosen] + squares[chosen], 0)
        nearest[distances < least] = number
        least = np.minimum(least, distances)
        chosen = np.searchsorted(np.cumsum(least), random.random() * least.sum())
    return np.eye(count, dtype="float32")[nearest]


def _em(shares: np.ndarray, terms: np.ndarray, weights: np.ndarray, known: Any = ()) -> Gaussians:
    """Goes on from each point's `shares` [N, M] in the components. `known` points keep theirs."""
    weights = weights.astype("float32")
    last = -np.inf
    known = np.flatnonzero(known)
    size, given = math.isqrt(2 * terms.shape[1]) - 1, shares[known]  # F = (J + 1)(J + 2) / 2
    # Known points pull the rest away from a poor start, but slowly at first.
    least_gain = MIN_GAIN / 100 if len(known) else MIN_GAIN
    for _ in range(MAX_STEPS):
        shares[known] = given
        shares *= weights[:, None]
        # Classes often differ in shape, so theirs are hardly shrunk.
        gaussians = _maximise(shares.T @ terms, size, prior_rows=1 if len(known) else size)
        shares, scores = _expect(gaussians, terms)
        score = np.average(scores, weights=weights)
        if score < last + least_gain:
            break
        last = score
    return gaussians


def _without_lone_points(gaussians: Gaussians, terms: np.ndarray, weights: np.ndarray) -> Gaussians:
    """Hands the points of each component that has very few to the other components."""
    while True:
        is_shared = np.exp(gaussians.log_weights) * weights.sum() >= MIN_ROWS_ANY
        if is_shared.all():
            return gaussians
        others = Gaussians(*(part[is_shared] for part in gaussians))
        shares = _expect(others, terms)[0] * weights.astype("float32")[:, None]
        size = gaussians.means.shape[1]
        gaussians = _maximise(shares.T @ terms, size, prior_rows=size)


def _maximise(sums: np.ndarray, size: int, prior_rows: int) -> Gaussians:
    """From each component's weighted `sums` [M, F] of the monomials.

    Each covariance is shrunk to the pooled one, as if by `prior_rows` more rows, so that a
    component with few points stays well formed.
    """
    moments = np.zeros((len(sums), size + 1, size + 1))
    rows, columns = np.triu_indices(size + 1)
    moments[:, rows, columns] = moments[:, columns, rows] = sums
    counts = moments[:, :1, :1] + 1e-6
    means = moments[:, :1, 1:] / counts
    scatters = moments[:, 1:, 1:] - counts * means.mT * means
    covariances = (scatters + prior_rows * scatters.sum(0) / counts.sum()) / (counts + prior_rows)
    variances, axes = np.linalg.eigh(covariances)
    covariances = axes * np.maximum(variances, MIN_VARIANCE)[:, None] @ axes.mT
    return Gaussians(np.log(counts.ravel() / counts.sum()), means[:, 0], covariances)


def _expect(gaussians: Gaussians, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's shares in the components [N, M], and its log-density [N]."""
    log_weights, means, covariances = gaussians
    count, size = means.shape
    # u - mean is `shift` times (1, u), so the exponent is a quadratic form in (1, u).
    shift = np.concatenate([-means[..., None], np.tile(np.eye(size), (count, 1, 1))], 2)
    form = -0.5 * shift.mT @ np.linalg.solve(covariances, shift)
    form[:, 0, 0] += log_weights - 0.5 * np.linalg.slogdet(2 * math.pi * covariances)[1]
    rows, columns = np.triu_indices(size + 1)
    coefficients = form[:, rows, columns] * np.where(rows == columns, 1, 2)
    shares = terms @ coefficients.T.astype("float32")
    top = shares.max(1, keepdims=True)
    shares -= top
    np.exp(np.maximum(shares, -40, out=shares), out=shares)  # denormal numbers are slow
    total = shares.sum(1, keepdims=True)
    shares /= total
    return shares, (top + np.log(total))[:, 0]
