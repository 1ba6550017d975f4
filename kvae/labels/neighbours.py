"""Guessing every row's class from a few labels, or from none, on a graph of nearest neighbours.

Classes tend to meet where the data is thin, so a good guess cuts few edges of that graph.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors

from kvae.base.mixtures import class_mixture

DIRECTIONS = 50
NEIGHBOURS = 10
FLOW_STEPS = 200
VOTE_STEPS = 8
VOTES = 20
FOLDS = 4
MARGIN = 1.0
MAX_COMPARED_CLASSES = 32
ATTEMPTS = 16
RESEEDINGS = 200
RESEEDING_STEPS = 30
LIKE_CUT = 1.2  # times the shortest


class Graph:
    """Joins each of `points` [N, D] to its nearest, and the nearer the more strongly."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.size = len(points)
        count = min(NEIGHBOURS, len(points) - 1)
        search = NearestNeighbors(n_neighbors=count, algorithm="brute")
        distance, index = search.fit(points).kneighbors()
        weight = np.exp(-4 * np.square(distance / np.maximum(distance[:, -1:], 1e-6)))
        starts = np.arange(0, index.size + 1, count)
        edges = sparse.csr_array((weight.ravel(), index.ravel(), starts), (self.size,) * 2)
        self.edges = (edges + edges.T).astype("float32")
        self.degree = self.edges.sum(1)[:, None]
        self.walk = sparse.csr_array(self.edges / self.degree)

    def flow(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """Poisson learning (Calder et al. 2020): a label is a source for its class, and a sink
        for the others. Unlike plain spreading, that does not go flat when labels are few."""
        known = _one_hot(labels, classes)
        known /= np.maximum(known.sum(0), 1)
        source = (known - known.sum(1, keepdims=True) / known.any(0).sum()) / self.degree
        level = np.zeros_like(source)
        for _ in range(FLOW_STEPS):
            level = source + self.walk @ level
        guess = np.where(known.any(0), level, -np.inf).argmax(1)
        cut_off = ~level.any(1)
        if cut_off.any():  # no label reaches these, so the nearest decides
            nearest = pairwise_distances_argmin(self.points[cut_off], self.points[labels >= 0])
            guess[cut_off] = labels[labels >= 0][nearest]
        return guess

    def vote(self, guess: np.ndarray, classes: int) -> np.ndarray:
        """[N, classes]: where a short walk from each row ends."""
        shares = _one_hot(guess, classes)
        for _ in range(VOTE_STEPS):
            shares = self.walk @ shares
        return shares

    def settle(self, guess: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
        """Repeated votes move each border to where it is shortest (Merkurjev et al. 2013)."""
        for _ in range(VOTES):
            before = guess
            guess = np.where(labels < 0, self.vote(guess, classes).argmax(1), labels)
            if (before == guess).all():
                break
        return guess

    def cut(self, guess: np.ndarray, classes: int) -> float:
        """The normalised cut: the sum, over the classes, of the share of edges that leave it."""
        members = _one_hot(guess, classes)
        inside = (members * (self.edges @ members)).sum(0)
        total = (members * self.degree).sum(0)
        return float((1 - inside / np.maximum(total, 1e-9)).sum())


def guesses(features: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """The probabilities [N, classes] for rows of which some have `labels`, and the others -1."""
    if len(features) <= max(classes, 2) or classes == 1 or not np.ptp(features, axis=0).any():
        return np.full((len(features), classes), 1 / classes)
    points = PCA(min(DIRECTIONS, *features.shape), random_state=0).fit_transform(features)
    points /= points[:, 0].std()
    graph = Graph(points)
    if (labels < 0).all():
        starts = _clusterings(graph, points, classes, np.random.default_rng(0))
        partitions = [graph.settle(start, labels, classes) for start in starts]
        cuts = np.maximum([graph.cut(guess, classes) for guess in partitions], 1e-4)
        uneven = np.array(
            [np.square(np.bincount(guess) / graph.size).sum() for guess in partitions]
        )
        costs = np.where(cuts <= LIKE_CUT * cuts.min(), cuts * uneven**2, np.inf)
        return graph.vote(partitions[costs.argmin()], classes)

    def ways(known: np.ndarray) -> Iterator[np.ndarray]:
        flow = graph.flow(known, classes)
        yield graph.vote(graph.settle(flow, known, classes), classes)
        linear = _fitted(LogisticRegression(), points, known, classes)
        yield (graph.vote(flow, classes) + linear) / 2
        yield class_mixture(points, _one_hot(np.where(known < 0, flow, known), classes), known >= 0)
        yield _fitted(ExtraTreesClassifier(50, random_state=0), points, known, classes)

    return next(itertools.islice(ways(labels), _best(ways, labels, classes), None))


def _best(
    ways: Callable[[np.ndarray], Iterator[np.ndarray]], labels: np.ndarray, classes: int
) -> int:
    """The first way, unless another is clearly better on hidden labels, by its Brier score.

    Where classes do not follow the gaps in the data, the graph wipes them out.
    """
    known = np.flatnonzero((labels >= 0) & (np.bincount(labels + 1)[labels + 1] > 1))
    if len(known) < FOLDS or classes > MAX_COMPARED_CLASSES:
        return 0
    known = known[np.argsort(labels[known], stable=True)]
    errors = []
    for fold in (known[first::FOLDS] for first in range(FOLDS)):
        rest = labels.copy()
        truth = _one_hot(labels[fold], classes)
        rest[fold] = -1
        errors.append([np.square(guess[fold] - truth).sum(1) for guess in ways(rest)])
    table = np.concatenate(errors, 1)
    lead = table[0] - table
    return int(np.argmax(lead.mean(1) - MARGIN * lead.std(1) / np.sqrt(len(known))))


def _fitted(model: Any, points: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """By a classifier of scikit-learn's, from the rows with labels alone."""
    known = labels >= 0
    shares = np.zeros((len(points), classes), "float32")
    present = np.unique(labels[known])
    if len(present) < 2:
        return _one_hot(np.full(len(points), present[0]), classes)
    with warnings.catch_warnings(action="ignore"):  # of few labels a class, or of slow convergence
        shares[:, present] = model.fit(points[known], labels[known]).predict_proba(points)
    return shares


def _clusterings(
    graph: Graph, points: np.ndarray, classes: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """By k-means on the points and on the graph's slowest modes, and by reseeding in those."""
    count = min(4 * classes, classes + 64, graph.size - 1)
    root = np.sqrt(graph.degree)
    symmetric = sparse.csr_array(graph.edges / root / root.T)
    rates, modes = eigsh(symmetric, count, which="LA", tol=1e-4, v0=random.random(graph.size))
    rates = rates[::-1]
    modes = (modes / root)[:, ::-1].astype("float32")
    slowest = modes[:, :classes]
    for space in points, slowest / (np.linalg.norm(slowest, axis=1, keepdims=True) + 1e-12):
        with warnings.catch_warnings(action="ignore"):  # of fewer distinct rows than classes
            guess = KMeans(classes, n_init=3, random_state=random.integers(2**31)).fit_predict(
                space
            )
        yield guess
    faded = modes * np.maximum(rates, 0).astype("float32") ** RESEEDING_STEPS
    for _ in range(np.clip(32 * ATTEMPTS // classes, 1, ATTEMPTS)):
        # Bresson et al. (2014): each cluster grows anew from ever more of its own rows.
        guess = random.integers(classes, size=graph.size)
        for seeds in np.geomspace(1, max(10, graph.size / classes / 20), RESEEDINGS).astype(int):
            members = (np.flatnonzero(guess == cluster) for cluster in range(classes))
            picks = [random.choice(rows if len(rows) else graph.size, seeds) for rows in members]
            guess = (faded @ modes[picks].mean(1).T).argmax(1)
        yield guess


def _one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(classes)).astype("float32")
