"""The level and the spread of each number in made-up groups.

They are drawn from a Gaussian of the real groups'. Under five groups would show through that, so
then the draws go by a coarse grid: they depend on which of its cells the real ones lie in.
"""

from typing import NamedTuple

import numpy as np

from kvae.base import noise
from kvae.base.limits import MIN_SUBJECTS
from kvae.columns import Number
from kvae.series.forecasts import groups
from kvae.series.forecasts.dynamics import Dynamics
from kvae.series.log.layout import Layout
from kvae.series.log.scaling import Scaling

MIN_WIDTH = 0.125  # of a level: a sample tells that of a lone group no more closely than this


class Population(NamedTuple):
    """The real groups' values of K quantities.

    Attributes:
        values: [groups, K].
        holders: [K], how many groups have a value of their own.
        min_widths: [K], of the draws, where those are under five.
    """

    values: np.ndarray
    holders: np.ndarray
    min_widths: np.ndarray

    @property
    def widths(self) -> np.ndarray:
        """[K]: the standard deviation, or for few holders the next power of two."""
        deviations = self.values.std(0)
        with np.errstate(divide="ignore"):
            coarse = 2 ** np.ceil(np.log2(np.maximum(deviations, self.min_widths)))
        return np.where(self.holders < MIN_SUBJECTS, coarse, deviations)

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """[groups, K]. Quantities that many groups have keep their correlation."""
        means = self.values.mean(0)
        _, lengths, axes = np.linalg.svd(self._standardised(), full_matrices=False)
        normal = random.normal(size=(len(self.values), len(lengths)))
        gaussian = means + (normal * lengths) @ axes * self.widths / np.sqrt(len(self.values))
        cells = _cell(means, self.widths) + random.uniform(-1, 2, self.values.shape)
        return np.where(self.holders < MIN_SUBJECTS, cells * self.widths, gaussian)

    def _standardised(self) -> np.ndarray:
        return (self.values - self.values.mean(0)) / np.where(self.widths > 0, self.widths, 1)

    def kept_apart(
        self, drawn: np.ndarray, is_folded: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """`drawn`, with each value moved at random until it is clear of all the real ones.

        It avoids whole cells of a grid, so the holes in many samples do not show a real value.

        Args:
            is_folded: [K], whether a value below zero is to be mirrored.
        """
        drawn = drawn.copy()
        sizes = self.widths / (2 * self.holders)
        # A value that all of many groups share is nobody's own, and differs by rounding alone.
        for k in np.flatnonzero(sizes > 1e-12 * abs(self.values).max(0)):
            taken = _cell(self.values[:, k, None], sizes[k]) + np.arange(-1, 2)
            own = drawn[:, k]
            is_near = np.ones(len(own), bool)
            while is_near.any():
                own[:] = abs(own) if is_folded[k] else own
                is_near = np.isin(_cell(own, sizes[k]), taken)
                own[is_near] += random.normal(0, 2 * sizes[k], is_near.sum())
        return drawn


def with_made_up_groups(layout: Layout, dynamics: Dynamics, seed: int | None) -> Dynamics:
    """`dynamics` with a made-up group in place of each real one."""
    scaling = dynamics.profile.scaling
    random = np.random.default_rng(noise.make_seed(seed).numpy())
    scaling = _made_up_scaling(layout, scaling, dynamics.is_constant, random)
    return dynamics._replace(profile=dynamics.profile._replace(scaling=scaling))


def hold_constants(cells: np.ndarray, dynamics: Dynamics, machines: np.ndarray) -> None:
    """In `cells` [1, machines, steps, columns], holds each number that no real group varied."""
    scaling = dynamics.profile.scaling
    held = np.flatnonzero(dynamics.is_constant & ~scaling.is_total)
    cells[..., held] = _amounts_at(0, scaling)[machines][:, None, held]


def _made_up_scaling(
    layout: Layout, scaling: Scaling, constant: np.ndarray, random: np.random.Generator
) -> Scaling:
    """`scaling` with drawn levels and spreads.

    A level that is positive in all groups is drawn by its logarithm.
    """
    numbers = layout.schema.numbers
    levels = _amounts_at(0, scaling)[:-1]
    spreads = _amounts_at(1, scaling)[:-1] - levels
    is_amount = np.array([column.levels.values[0] >= 0 for column in numbers], bool)
    is_logged = is_amount & (levels > 0).all(0)
    holders = _holders(layout, scaling)

    # A constant must move by more than it is rounded.
    roundings = np.array([_rounding(column) for column in numbers])
    least = np.where(constant, 2 * holders * roundings, spreads.mean(0))
    sizes = abs(levels).mean(0)
    least = np.maximum(least, MIN_WIDTH * sizes) * (~constant | (sizes > 0))
    least = np.where(is_logged, np.log1p(least / np.where(is_logged, sizes, 1)), least)
    logs = np.log(np.where(is_logged, levels, 1))
    population = Population(np.where(is_logged, logs, levels), holders, least)

    drawn = population.kept_apart(population.draw(random), is_amount & ~is_logged, random)
    new_logs = np.where(is_logged, drawn, 0)
    new_levels = np.where(is_logged, np.exp(new_logs), drawn)

    log_scales = np.log(scaling.scales[:-1, : len(numbers)])
    # How fast the spread grows with the level: not at all for pulses, and in step for sales.
    offsets = logs - logs.mean(0)
    growth = (offsets * log_scales).sum(0) / ((offsets**2).sum(0) + MIN_WIDTH**2)
    growth = np.clip(growth, 0, 1)
    shares = log_scales - growth * logs
    new_shares = Population(shares, holders, np.array(MIN_WIDTH)).draw(random)
    return _with_levels(scaling, new_levels, np.exp(new_shares + growth * new_logs))


def _holders(layout: Layout, scaling: Scaling) -> np.ndarray:
    """[numbers], the groups that surely have readings. One without has the mean of all."""
    assert layout.group is not None
    centres = scaling.centres[:, : scaling.number_count]
    unlike_the_mean = np.sum(~np.isclose(centres[:-1], centres[-1], rtol=1e-9, atol=0), 0)
    readings = [sum(column.levels.counts) for column in layout.schema.numbers]
    holders = np.maximum(unlike_the_mean, groups.fewest_holders(layout.group, readings))
    return np.minimum(holders, layout.machine_count)


def _with_levels(scaling: Scaling, levels: np.ndarray, scales: np.ndarray) -> Scaling:
    """`scaling` with these [groups, numbers]. Under a power, it is the knee that sets the level."""
    count = scaling.number_count
    is_linear = scaling.powers == 1
    new = scaling._replace(
        knees=np.ones_like(scaling.knees),
        centres=scaling.centres.copy(),
        scales=scaling.scales.copy(),
    )
    new.scales[:-1, :count] = scales
    new.centres[:-1, :count] = np.where(is_linear, levels, scaling.centres[-1, :count])
    np.divide(abs(levels), _amounts_at(0, new)[:-1], out=new.knees[:-1], where=~is_linear)
    return new


def _amounts_at(deviations: float, scaling: Scaling) -> np.ndarray:
    """[machines + 1, numbers], what each reads that many standard deviations above its centre."""
    standard = np.full(scaling.knees.shape, deviations)
    return scaling.to_amounts(standard, np.arange(len(standard)))


def _rounding(column: Number) -> float:
    decimals = column.levels.decimals
    return 0.0 if decimals is None else 10.0**-decimals


def _cell(values: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.floor(values / np.where(size > 0, size, 1))
