"""The fit of a photo model: it surveys the photographs, learns some, and scores the others."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kvae.base.text import printable
from kvae.evaluation.evaluator import evaluator_of
from kvae.photos import layouts, patches, products, split
from kvae.photos.calibration import Calibration
from kvae.photos.features import Extractor, each, progress
from kvae.photos.layouts import Cells, Layout, Misfit
from kvae.photos.patches import Sample
from kvae.photos.products import Scales
from kvae.photos.scoring import Costs, Scorer
from kvae.photos.sources import Photographs, names
from kvae.photos.storage import FittedPhotos

MAX_NAMED = 5  # photographs in a warning

Grid = Callable[[np.ndarray], tf.Tensor]  # from a photograph to its features


class _Survey(NamedTuple):
    """Of some photographs, in the order of their fingerprints."""

    embeddings: np.ndarray
    samples: list[Sample]
    cells: list[Cells | None]  # of the first, as far as memory allows

    def sample(self, rows: np.ndarray) -> Sample:
        return Sample.join([self.samples[row] for row in rows])

    def cells_of(self, rows: np.ndarray) -> list[Cells]:
        return [cells for row in rows if (cells := self.cells[row]) is not None]


class _HeldOut(NamedTuple):
    """A held-out photograph, with the costs of its patches and the fit of its layout."""

    embedding: np.ndarray
    costs: tf.Tensor
    misfit: Misfit

    def statistics(self, layout: Layout) -> tuple[float, float, float]:
        return Calibration.statistics(self.costs + layout.weight * self.misfit.costs)


def fit(photos: Photographs, extractor: Extractor, seed: int, verbose: bool) -> FittedPhotos:
    grid = extractor.traced()
    order = _shuffled(photos, verbose)
    surveyed = order[: split.MAX_SURVEYED]
    survey = _survey(photos, surveyed, grid, seed, verbose)
    plan = split.Split.from_embeddings(survey.embeddings)

    learned = Sample.join([survey.sample(rows).trimmed() for rows in plan.learned])
    validation = survey.sample(np.concatenate(plan.held_out))
    cells = survey.cells_of(np.concatenate(plan.learned))
    del survey
    vae = patches.fit(learned, validation, seed, verbose)
    layout = Layout.fit(cells, learned.features)
    del cells

    # In a large folder, a fifth are more photographs than were surveyed.
    further_count = split.held_out_count(len(photos)) - split.held_out_count(len(surveyed))
    further = order[len(surveyed) :][:further_count]
    chosen = [surveyed[rows].tolist() for rows in plan.held_out]
    costs = Scorer(evaluator_of(vae).inference, None, None).traced()
    held = _held_out(photos, np.concatenate([*chosen, further]), grid, costs, layout, verbose)
    strays = surveyed[plan.strays].tolist()
    for number in further:
        place = products.place_of(held[number].embedding, plan.products)
        group = strays if place is None else chosen[place]
        group.append(number)
    _warn_of_strays(strays, names(photos))

    # Between products, scores differ for other reasons than faults.
    largest = [held[number] for number in chosen[0]]
    layout = layout.weighted([each.misfit for each in largest], [each.costs for each in largest])
    parts = [Calibration.from_rows([held[n].statistics(layout) for n in group]) for group in chosen]
    if len(parts) == 1:
        return FittedPhotos(extractor, vae, parts[0], None, layout)
    scales = Scales.fit(plan.products, [part.scores for part in parts])
    return FittedPhotos(extractor, vae, Calibration.join(parts, scales), scales, layout)


def _shuffled(photos: Photographs, verbose: bool) -> np.ndarray:
    """The photographs' numbers, in the order of their fingerprints."""
    with progress("read", len(photos), verbose) as bar:
        fingerprints = list(each(split.fingerprint, photos, range(len(photos)), bar))
    return np.argsort(fingerprints, kind="stable")


def _survey(
    photos: Photographs, numbers: np.ndarray, grid: Grid, seed: int, verbose: bool
) -> _Survey:
    learned_count = len(numbers) - split.held_out_count(len(numbers))

    def look_at(photo: np.ndarray) -> tuple[np.ndarray, Sample, Cells]:
        features = grid(photo)
        embedding = products.embedding(features).numpy()
        if not np.isfinite(embedding).all():
            raise ValueError("The backbone must give features, and they must be finite.")
        random = np.random.default_rng([seed, split.fingerprint(photo)])
        cells = Cells.from_photo(np.atleast_3d(photo), features)
        return embedding, Sample.draw(features, learned_count, random), cells

    ranks = np.argsort(numbers)  # the files are read in their own order
    seen = {}
    with progress("features", len(numbers), verbose) as bar:
        found = each(look_at, photos, numbers[ranks].tolist(), bar)
        for rank, (embedding, sample, cells) in zip(ranks, found, strict=True):
            has_room = rank * np.prod(cells.features.shape) < layouts.MAX_VALUES
            seen[rank] = embedding, sample, cells if has_room else None
    embeddings, samples, kept = zip(*(seen[rank] for rank in sorted(seen)), strict=True)
    return _Survey(np.array(embeddings, "float64"), list(samples), list(kept))


def _held_out(
    photos: Photographs,
    numbers: np.ndarray,
    grid: Grid,
    costs: Costs,
    layout: Layout,
    verbose: bool,
) -> dict[int, _HeldOut]:
    def judge(photo: np.ndarray) -> _HeldOut:
        features = grid(photo)
        misfit = layout.misfit(np.atleast_3d(photo), features)
        return _HeldOut(products.embedding(features).numpy(), costs(photo, features), misfit)

    in_order = sorted(numbers)
    with progress("held out", len(numbers), verbose) as bar:
        return dict(zip(in_order, each(judge, photos, in_order, bar), strict=True))


def _warn_of_strays(strays: list[int], all_names: Sequence[str | int]) -> None:
    if strays:
        listed = ", ".join(printable(all_names[number]) for number in sorted(strays)[:MAX_NAMED])
        more = " and others" if len(strays) > MAX_NAMED else ""
        warnings.warn(
            f"{len(strays)} of the photographs are of another kind than the rest, and too few to "
            f"learn from: {listed}{more}. They are left out, so their like will raise alarms.",
            stacklevel=4,
        )
