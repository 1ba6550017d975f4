"""The table and the log that kvae and its peers get."""

import pandas as pd
import workload as w

FITTED_ROWS = 5000
GAP_EVERY = 5  # cells


def table(rows: int, start: int = 0) -> pd.DataFrame:
    whole = pd.read_csv(w.TABLE, na_values="?").sample(frac=1, random_state=0)
    return whole.iloc[start : start + rows]


def unseen(rows: int) -> pd.DataFrame:
    return table(rows, FITTED_ROWS)


def with_gaps(table: pd.DataFrame) -> pd.DataFrame:
    rows = range(len(table))
    columns = range(table.shape[1])
    return table.mask([[(i + j) % GAP_EVERY == 0 for j in columns] for i in rows])


def log(rows: int | None = None) -> pd.DataFrame:
    """Five readings an hour, for up to a year."""
    return pd.read_csv(w.DATA / "weather.csv", nrows=rows)
