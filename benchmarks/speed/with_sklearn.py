"""What a user would do with a table or a log instead. None of it is a VAE."""

import functools
import warnings

import frames
import numpy as np
import pandas as pd
import workload as w
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OrdinalEncoder

WINDOW = 24
CYCLE = 24


def on_codes(estimator: object) -> Pipeline:
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    text = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((codes, text), remainder="passthrough"), estimator)


def windows(log: pd.DataFrame) -> np.ndarray:
    values = log.drop(columns="time").to_numpy()
    return np.lib.stride_tricks.sliding_window_view(values, WINDOW, 0).reshape(
        -1, WINDOW * values.shape[1]
    )


def score(rows: int, kind: str) -> w.Work:
    forest = IsolationForest(random_state=0)
    if kind == "series":
        forest.fit(windows(frames.log()))
        log = frames.log(rows)
        return lambda: forest.score_samples(windows(log))
    pipeline = on_codes(forest).fit(frames.table(frames.FITTED_ROWS))
    return functools.partial(pipeline.score_samples, frames.unseen(rows))


def impute(rows: int) -> w.Work:
    pipeline = on_codes(IterativeImputer()).fit(frames.table(frames.FITTED_ROWS))
    return functools.partial(pipeline.transform, frames.with_gaps(frames.unseen(rows)))


def predict(rows: int) -> w.Work:
    known = frames.table(frames.FITTED_ROWS)
    pipeline = on_codes(HistGradientBoostingClassifier()).fit(known.iloc[:, :-1], known.iloc[:, -1])
    return functools.partial(pipeline.predict_proba, frames.unseen(rows).iloc[:, :-1])


def smoothers(rows: int | None) -> list:
    """Exponential smoothing with a daily cycle, for each column."""
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    log = frames.log(rows).drop(columns="time").interpolate(limit_direction="both")
    models = (ETSModel(log[name], seasonal="add", seasonal_periods=CYCLE) for name in log)
    return [model.fit(disp=False) for model in models]


def fit_series(rows: int) -> w.Work:
    smoothers(100)
    return lambda: smoothers(rows)


def forecast(steps: int) -> w.Work:
    fitted = smoothers(None)
    return lambda: [each.simulate(steps, anchor="end", repetitions=100) for each in fitted]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    w.serve(globals())
