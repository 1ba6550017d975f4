"""The cells that training leaves out, because too few rows are like them to learn from."""

import numpy as np

from kvae.base.limits import MIN_SUBJECTS
from kvae.series.log.layout import Layout, Log


def without_outliers(layout: Layout, log: Log) -> Log:
    """`log` with gaps for rare labels, overloads and lone readings, so that none moves a model.

    A reading is lone if it lies further outside its machine's range than that range is wide. The
    range runs from the fifth lowest reading to the fifth highest.
    """
    count = len(layout.schema.numbers)
    classes = [np.inf] * count + [len(column.labels) for column in layout.schema.categories]
    cells = np.where(abs(log.cells) < classes, log.cells, np.nan)
    for machine in np.split(cells, log.ends[:-1] + 1):
        for readings in machine.T[:count]:
            seen = np.sort(readings[~np.isnan(readings)])
            if len(seen) >= 8 * MIN_SUBJECTS:
                low, high = seen[[MIN_SUBJECTS - 1, -MIN_SUBJECTS]]
                is_lone = (readings < 2 * low - high) | (readings > 2 * high - low)
                readings[is_lone] = np.nan
    return log._replace(cells=cells)
