"""The times at which a log has rows: one of pandas's offsets, and the hours at which it is open."""

import dataclasses
import itertools
import math
from typing import Any, Self

import numpy as np
import pandas as pd
import tensorflow as tf

MINUTE = 60.0
HOUR = 3600.0
DAY = 86_400.0
WEEK = 7 * DAY
YEAR = 365.2425 * DAY
MONTH = YEAR / 12
OFFSETS = {
    kind.__name__: kind
    for kind in (
        pd.offsets.DateOffset,
        pd.offsets.MonthEnd,
        pd.offsets.BusinessMonthEnd,
        pd.offsets.BusinessMonthBegin,
        pd.offsets.WeekOfMonth,
        pd.offsets.LastWeekOfMonth,
        pd.offsets.SemiMonthBegin,
        pd.offsets.SemiMonthEnd,
    )
}
LATEST_TIMES = 50  # times, by which an offset is chosen
RARE = 0.1  # the share of weeks in which a closed hour may still have a row
_MONTH_STARTS = np.arange("1970-01", "2370-02", dtype="M8[M]").astype("M8[s]").astype("float64")

Offset = tuple[str, dict[str, Any]]  # a name in `OFFSETS`, and its arguments


def months(wall: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The whole months since 1970, the seconds since the month began, and its length in seconds."""
    eras = wall // _MONTH_STARTS[-1]  # 400 years repeat exactly
    rest = wall % _MONTH_STARTS[-1]
    month = tf.searchsorted(_MONTH_STARTS[1:-1], rest, "right")
    start = tf.gather(_MONTH_STARTS, month)
    end = tf.gather(_MONTH_STARTS, month + 1)
    return eras * 4800 + tf.cast(month, tf.float64), rest - start, end - start


def whole_months(step: float) -> int:
    """The months in a `step`, or 0 if it is no whole number of them."""
    count = round(step / MONTH)
    return count if abs(step - count * MONTH) < 1.5 * DAY * count else 0


def offset_of(instants: np.ndarray, wall: np.ndarray, step: float) -> Offset | None:
    """The offset that most often leads from one time to the next, on the local clock.

    None stands for a fixed length of time, which takes no notice of a change of the clocks.
    """
    is_regular = [np.mean(np.diff(seconds) == step) for seconds in (instants, wall)]
    if step <= HOUR or step % 1 or is_regular[0] > is_regular[1]:
        return None
    times = pd.to_datetime(wall[-LATEST_TIMES:], unit="s")
    day = int(np.median(times.day))
    candidates = list[Offset]()
    n = whole_months(step)
    if n:
        weekday = {"n": n, "weekday": times[-1].weekday()}
        candidates += [
            ("MonthEnd", {"n": n}),
            *[("DateOffset", {"months": n, "day": d}) for d in sorted({day, *times.day.tolist()})],
            ("BusinessMonthEnd", {"n": n}),
            ("BusinessMonthBegin", {"n": n}),
            ("LastWeekOfMonth", weekday),
            ("WeekOfMonth", weekday | {"week": min((day - 1) // 7, 3)}),
        ]
    elif whole_months(2 * step) == 1:
        for name in ("SemiMonthBegin", "SemiMonthEnd"):
            candidates += [(name, {"day_of_month": d}) for d in range(2, 28)]
    unit = DAY if np.ptp(wall % DAY) == 0 else 1
    candidates.append(("DateOffset", {"seconds": int(round(step / unit) * unit)}))

    def matches(offset: Offset) -> int:
        shift = OFFSETS[offset[0]](**offset[1])
        return sum(time + shift == then for time, then in itertools.pairwise(times))

    if step % WEEK == 0:
        candidates.reverse()  # so that whole weeks win a tie
    return max(candidates, key=matches)


@dataclasses.dataclass
class OpeningHours:
    """A week, or a day, in slots. The log has rows in some of them, and never in the others.

    Attributes:
        start: When a first slot begins, in seconds on the local clock.
        step: The seconds between two rows while it is open.
        on_grid: Whether the rows come on time, so that a late one does not move the next.
    """

    start: float
    step: float
    is_open: list[bool]
    on_grid: bool

    @property
    def width(self) -> float:
        return max(self.step, MINUTE)

    @classmethod
    def from_times(cls, wall: np.ndarray, gaps: np.ndarray, step: float) -> Self | None:
        """Finds the hours in which the times `wall` fall.

        It gives None if the log is always open, or if chance could have left its empty slots empty.

        Args:
            gaps: The seconds from each row to the next of its machine.
        """
        gaps, counts = np.unique(gaps.round(), return_counts=True)
        common = math.gcd(int(DAY), *gaps[counts > RARE * counts.sum()].astype(int))
        step = min(step, common if common >= MINUTE else DAY)
        span = np.ptp(wall)
        # An outage would look like closed hours, unless each slot has come twice.
        width = max(step, MINUTE)
        period = WEEK if span >= 2 * WEEK else DAY
        if period % width or span < 2 * period:
            return None
        start = wall.min() - wall.min() % MINUTE * (step < MINUTE) - step / 2
        slots = np.unique((wall - start) // width).astype("int64")
        count = round(period / width)
        turns = (slots[-1] - np.arange(count)) // count + 1
        filled = np.bincount(slots % count, minlength=count) / turns
        is_open = filled > RARE
        if is_open.all() or not is_open.any():
            return None
        by_chance = np.sum((1 - filled[is_open].mean()) ** np.ceil((1 - RARE) * turns[is_open]))
        is_off_grid = abs((wall - start) / step % 1 - 0.5) > 0.01
        on_grid = bool(np.mean(is_off_grid) < RARE)
        return cls(float(start), step, is_open.tolist(), on_grid) if by_chance < 0.1 else None

    def steps(self, wall: tf.Tensor) -> tf.Tensor:
        """The steps of open time from `start` to each time. So Monday may follow Friday."""
        is_open = np.array(self.is_open, "float64")
        place = (wall - self.start) / self.width
        slot = tf.cast(tf.floor(place), tf.int64) % len(is_open)
        before = tf.gather(np.cumsum(is_open) - is_open, slot)
        in_whole_turns = place // len(is_open) * is_open.sum()
        in_this_slot = place % 1 * tf.gather(is_open, slot)
        slots = in_whole_turns + before + in_this_slot
        return slots * (self.width / self.step)

    def steps_in(self, period: float) -> int:
        """The rows in a day that is open, or in a longer `period`."""
        is_open = np.array(self.is_open)
        per_day = round(DAY / self.width)
        slots = is_open.mean() * period / self.width
        if period == DAY and len(is_open) % per_day == 0:
            days = is_open.reshape(-1, per_day).sum(1)
            slots = np.median(days[days > 0])
        return round(slots * self.width / self.step)

    def after(self, wall: float, count: int) -> np.ndarray:
        """The next `count` times at which it is open."""
        is_open = np.array(self.is_open)
        turns = math.ceil(count * self.step / self.width / is_open.sum()) + 1
        first = self.start + self.step / 2
        if self.on_grid:
            wall = first + round((wall - first) / self.step) * self.step
        step_count = turns * len(is_open) * self.width // self.step
        times = wall + self.step * np.arange(1, step_count + 1)
        slots = ((times - self.start) // self.width).astype(int) % len(is_open)
        return times[is_open[slots]][:count]
