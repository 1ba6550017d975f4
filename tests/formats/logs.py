"""Series models of several kinds of log. Commit dab0743 ran this file to write their files."""

from pathlib import Path

import numpy as np
import pandas as pd

from kvae.series import SeriesModel

FOLDER = Path(__file__).parent / "dab0743"
ROW = np.arange(400)
NOISE = (ROW**3 % 101 - 50) / 50
PUMPS = pd.DataFrame(
    {
        "at": pd.date_range("2024-03-24", periods=200, freq="h", tz="Europe/Oslo").repeat(2),
        "pump": ["a", "b"] * 200,
        "flow": (np.sin(ROW * np.pi / 24) + ROW % 2 * 9 + NOISE / 4).round(2),
        "hours": ROW // 2 + (NOISE > 0) / 2,
        "leaks": np.maximum(ROW**2 % 13 - 8, 0),
        "mode": np.where(ROW % 34 < 20, "run", "idle"),
    }
)
MONTHS = pd.DataFrame({"at": pd.date_range("2015-01-31", periods=80, freq="ME")})
MONTHS["flow"] = (100 + ROW + 9 * NOISE + 20 * (ROW % 12 == 11))[:80].round(1)
LOGS = {"pumps": (PUMPS, "pump"), "months": (MONTHS, None)}


def results(model, log):
    faulty = log.copy()
    faulty.loc[50:53, "flow"] += 300
    faulty.loc[60:75, "flow"] = 1.5
    faulty.loc[[40, 77], "flow"] = np.nan
    future = model.forecast(log, 3, 2).draws
    rates = [1e-6, 0.001, 0.0123, 0.05, 0.3, 0.499]
    events = model.alarms(faulty)
    return {
        "scores": model.anomaly_score(faulty),
        "blame": model.explain(faulty),
        "thresholds": [model.threshold(rate) for rate in rates],
        "events": [time.timestamp() % 1e6 for time in (*events.start, *events.end)],
        "expected": model.expected(faulty),
        "log_prob": model.log_prob(log, num_samples=5),
        "filled": model.impute(faulty).flow,
        "forecast": future.select_dtypes("number"),
        "times": [time.timestamp() % 1e6 for time in future.index.get_level_values("at")],
        "context": model.context,
    }


if __name__ == "__main__":
    for name, (table, group) in LOGS.items():
        fitted = SeriesModel(0).fit(table, "at", group=group, max_steps=20, verbose=False)
        fitted.save(FOLDER / f"{name}.kvae")
        np.savez(FOLDER / f"{name}.npz", **results(fitted, table))
