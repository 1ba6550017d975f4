"""Each kind of anomaly score of a table. Commit dab0743 ran this file to write their files."""

from pathlib import Path

import numpy as np

from kvae.tables import TableModel
from tests.formats.uses import TABLE

FOLDER = Path(__file__).parent / "dab0743"
KINDS = {
    "clean": (["length", "count", "kind"], 0),
    "forest": (["length", "count", "kind"], 0.1),
    "categories": (["kind", "size", "flag"], None),
}
ROWS = TABLE[:6].assign(length=[4.5, np.nan, 9, -40, 5, np.nan], kind=[*"abcz", None, "a"])


def results(model):
    return np.column_stack([model.anomaly_score(ROWS), model.explain(ROWS)])


if __name__ == "__main__":
    for name, (columns, share) in KINDS.items():
        fitted = TableModel(0).fit(TABLE[columns], max_steps=100, contamination=share)
        fitted.save(FOLDER / f"{name}.kvae")
        np.save(FOLDER / f"{name}.npy", results(fitted))
