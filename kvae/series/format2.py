"""What a file of format 1 or 2 lacks, as far as its numbers tell."""

from typing import Any

import numpy as np

from kvae.base.limits import MIN_SUBJECTS
from kvae.export.archive import Arrays
from kvae.series.alarms.calibration import RECENT_STEPS
from kvae.series.alarms.ranges import Ranges
from kvae.series.forecasts import groups
from kvae.series.forecasts.autoregression import FROM_PAST
from kvae.series.forecasts.dynamics import Dynamics
from kvae.series.log.layout import Layout


def migrated(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays with the settings under which they score as they did."""
    columns = len(arrays["norms.runs"])
    norms = {
        "weights": np.ones(columns),
        "span": RECENT_STEPS,
        "echo": 0.0,
        "quiet": 0.0,
        "remote": 0.0,
        **Ranges.unbounded(columns)._asdict(),
    }
    added = {f"norms.{name}": np.array(value) for name, value in norms.items()}
    added["shares"] = np.array([0.5, 0.5])
    return header | {"breaks": [], "end": None}, {**arrays, **added}


def private_labels(layout: Layout, dynamics: Dynamics) -> np.ndarray:
    """[C], as `groups.private_labels`. The file does not say which groups have a label.

    So a label is private unless it has more rows than four groups could hold, or it comes and goes
    in a log of under five groups.
    """
    private = np.zeros(len(layout.channel_columns), bool)
    if layout.group is None:
        return private
    categories = layout.schema.categories
    rows = [count for column in categories for count in column.counts[: len(column.labels)]]
    labels = slice(len(layout.schema.numbers), None)
    # A channel's first input is its own last value, so this is the mean square of its moves.
    pairs = dynamics.regressions[FROM_PAST].covariances[labels, :2, :2]
    changes = (pairs[:, 0, 0] + pairs[:, 1, 1] - 2 * pairs[:, 0, 1]) * sum(layout.group.counts)
    comes_and_goes = (changes >= MIN_SUBJECTS) | dynamics.profile.has_season[labels]
    is_state = comes_and_goes & (layout.machine_count < MIN_SUBJECTS)
    private[labels] = (groups.fewest_holders(layout.group, rows) < MIN_SUBJECTS) & ~is_state
    return private
