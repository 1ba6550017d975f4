"""TableModel with its defaults beside scikit-learn: anomalies, imputation and synthetic rows."""

import argparse
import functools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import ExtraTreesRegressor, IsolationForest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from kvae.tables import TableModel, quality

PENGUINS = Path(__file__).parents[2] / "examples" / "data" / "penguins.csv"
Scores = dict[str, float]


def fitted(table: pd.DataFrame) -> TableModel:
    return TableModel(seed=0).fit(table, verbose=False)


def anomalies(path: Path, seed: int) -> Scores:
    """AUROC. Half the normal rows train; the rest and all anomalies are the test."""
    data = np.load(path)
    normal = np.random.default_rng(seed).permutation(data["X"][data["y"] == 0])
    train, rest = np.split(normal, [len(normal) // 2])
    test = np.concatenate([rest, data["X"][data["y"] == 1]])
    scaler = StandardScaler().fit(train)
    known, new = scaler.transform(train), scaler.transform(test)
    scores = {
        "kvae": fitted(pd.DataFrame(train)).anomaly_score(pd.DataFrame(test)),
        "5th neighbour": NearestNeighbors().fit(known).kneighbors(new)[0][:, -1],
        "mixture": -GaussianMixture(4, reg_covar=0.01, random_state=0)
        .fit(known)
        .score_samples(new),
        "isolation forest": -IsolationForest(random_state=0).fit(train).score_samples(test),
    }
    labels = np.arange(len(test)) >= len(rest)
    return {name: roc_auc_score(labels, score) for name, score in scores.items()}


def imputation(name: str, rate: float, seed: int) -> Scores:
    """MSE on the cells removed from one of scikit-learn's tables, standardised."""
    x = getattr(datasets, f"load_{name}")().data
    x = StandardScaler().fit_transform(x[:, x.std(0) > 0])
    removed = np.random.default_rng(seed).random(x.shape) < rate
    table = pd.DataFrame(np.where(removed, np.nan, x))
    trees = ExtraTreesRegressor(30, max_features=0.5, min_samples_leaf=3, random_state=0)
    filled = {
        "kvae": fitted(table).impute(table).to_numpy(),
        "extra trees": IterativeImputer(trees, max_iter=5, random_state=0).fit_transform(table),
        "neighbours": KNNImputer().fit_transform(table),
    }
    return {name: float(np.mean((each - x)[removed] ** 2)) for name, each in filled.items()}


def synthesis(path: Path, seed: int) -> Scores:
    """The detector's AUROC on the raw values, and the share nearest to a training row."""
    table = pd.read_csv(path)
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))]
    size = min(len(table) // 2, 5000)
    train, held = table[:size], table[size : 2 * size]
    text = ~table.dtypes.map(pd.api.types.is_numeric_dtype)

    def numbers(rows: pd.DataFrame) -> np.ndarray:
        labels = {
            c: {v: i for i, v in enumerate(table[c].dropna().unique())} for c in table.loc[:, text]
        }
        return rows.assign(**{c: rows[c].map(codes) for c, codes in labels.items()}).to_numpy(float)

    ours = numbers(fitted(train).sample(size, seed=0))
    independent = np.random.default_rng(0).permuted(numbers(train), axis=0)
    return {
        "kvae": quality.detector_auroc(numbers(held), ours),
        "independent columns": quality.detector_auroc(numbers(held), independent),
        "kvae, nearest to training": quality.nearest_is_training(
            ours, numbers(train), numbers(held), text.to_numpy()
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--anomalies", type=Path, nargs="*", default=[], help=".npz with X and y")
    parser.add_argument("--synthesis", type=Path, nargs="*", default=[PENGUINS], help="CSV files")
    parser.add_argument(
        "--imputation", nargs="*", default=["breast_cancer", "diabetes", "wine", "digits"]
    )
    parser.add_argument("--split", type=int, default=0, help="the seed of the splits and masks")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    jobs = {
        "Anomalies": {path.stem: functools.partial(anomalies, path) for path in args.anomalies},
        "Synthetic rows": {
            path.stem: functools.partial(synthesis, path) for path in args.synthesis
        },
        "Imputation": {
            f"{name} {rate}": functools.partial(imputation, name, rate)
            for name in args.imputation
            for rate in (0.5, 0.2)
        },
    }
    for title, cases in jobs.items():
        if cases:
            results = pd.DataFrame({name: case(args.split) for name, case in cases.items()}).T
            results.loc["mean"] = results.mean()
            print(f"\n{title}\n{results.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
