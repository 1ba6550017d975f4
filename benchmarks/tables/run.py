"""TableModel with its defaults beside its peers, on each of its jobs."""

import argparse
import functools
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingClassifier, IsolationForest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import StandardScaler

from kvae.tables import TableModel
from kvae.tables.evaluation import quality

PENGUINS = Path(__file__).parents[2] / "examples" / "data" / "penguins.csv"
CASES = Path(__file__).parents[2] / "tests" / "tables" / "cases"
Scores = dict[str, float]


def fitted(table: pd.DataFrame, **options: float) -> TableModel:
    return TableModel(seed=0).fit(table, verbose=False, **options)


def read(path: Path, seed: int) -> pd.DataFrame:
    table = pd.read_csv(path, na_values="?")
    return table.iloc[np.random.default_rng(seed).permutation(len(table))]


def as_numbers(rows: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    """With each text as its place among those of `table`."""
    text = table.select_dtypes(exclude="number")
    codes = {c: {v: i for i, v in enumerate(text[c].dropna().unique())} for c in text}
    return rows.assign(**{c: rows[c].map(codes[c]) for c in codes}).to_numpy(float, na_value=np.nan)


def anomalies(path: Path, seed: int, **options: float) -> Scores:
    """AUROC. Half the normal rows train; the rest and all anomalies are the test."""
    data = np.load(path)
    normal = np.random.default_rng(seed).permutation(data["X"][data["y"] == 0])
    train, rest = np.split(normal, [len(normal) // 2])
    test = np.concatenate([rest, data["X"][data["y"] == 1]])
    return detectors(train, test, np.arange(len(test)) >= len(rest), **options)


def unlabelled(path: Path, seed: int, **options: float) -> Scores:
    """AUROC, when all rows train and the same rows are scored."""
    if path.suffix == ".csv":
        x, y = np.split(pd.read_csv(path).to_numpy(), [-1], 1)
        return detectors(x, x, y[:, 0], **options)
    data = np.load(path)
    return detectors(data["X"], data["X"], data["y"], **options)


def detectors(train: np.ndarray, test: np.ndarray, labels: np.ndarray, **options: float) -> Scores:
    scaler = StandardScaler().fit(train)
    known, new = scaler.transform(train), scaler.transform(test)
    scores = {
        "kvae": fitted(pd.DataFrame(train), **options).anomaly_score(pd.DataFrame(test)),
        "5th neighbour": NearestNeighbors().fit(known).kneighbors(new)[0][:, -1],
        "mixture": -GaussianMixture(4, reg_covar=0.01, random_state=0)
        .fit(known)
        .score_samples(new),
        "isolation forest": -IsolationForest(random_state=0).fit(train).score_samples(test),
    }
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


def synthesis(path: Path, peer: str | None, seed: int) -> Scores:
    """The detector's AUROC on the raw values, and the share nearest to a training row."""
    table = read(path, seed)
    size = min(len(table) // 2, 5000)
    train, held = (as_numbers(rows, table) for rows in (table[:size], table[size : 2 * size]))
    made = {"kvae": fitted(table[:size]).sample(size, seed=0, gaps=True)}
    if peer:
        with tempfile.TemporaryDirectory() as folder:
            table[:size].to_csv(given := Path(folder, "in.csv"), index=False)
            script = Path(__file__).with_name("with_mostlyai.py")
            subprocess.run([peer, script, given, given], check=True, capture_output=True)
            made["mostlyai"] = pd.read_csv(given)[list(table)]
    found = {
        "independent": quality.detector_auroc(
            held, np.random.default_rng(0).permuted(train, axis=0)
        )
    }
    text = ~table.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy()
    for name, rows in made.items():
        found[name] = quality.detector_auroc(held, x := as_numbers(rows, table))
        found[f"{name}, nearest"] = quality.nearest_is_training(x, train, held, text)
    return found


def prediction(path: Path, seed: int) -> Scores:
    """AUROC for the last column, which has two values, from 3,000 rows."""
    table = read(path, seed)
    train, test, model = table[:3000], table[3000:13_000], fitted(table[:3000])
    target, x = table.columns[-1], as_numbers(test, table)

    def boosted(rows: pd.DataFrame) -> float:
        known = as_numbers(rows, table)
        trees = HistGradientBoostingClassifier(random_state=0).fit(known[:, :-1], known[:, -1])
        return roc_auc_score(x[:, -1], trees.predict_proba(x[:, :-1])[:, 1])

    shares = model.predict_proba(test, target)
    return {
        "predict_proba": roc_auc_score(test[target] == shares.columns[0], shares.iloc[:, 0]),
        "boosting, synthetic": boosted(model.sample(3000, seed=0, gaps=True)),
        "boosting, real": boosted(train),
    }


def embedding(name: str, seed: int) -> Scores:
    """Five-neighbour accuracy for a label that the model never saw."""
    if name == "digits":
        table, labels = datasets.load_digits(return_X_y=True, as_frame=True)
    else:
        labels = (table := read(PENGUINS, seed)).pop("species")
    return {
        "kvae": cross_val_score(KNeighborsClassifier(), fitted(table).encode(table), labels).mean()
    }


def rules(seed: int) -> Scores:
    """The share of synthetic bookings that break each rule, with none stated."""
    table = read(CASES / "bookings.csv", seed)
    model, cities = fitted(table), table.groupby("city")
    rows, own = model.sample(5000, seed=0, gaps=True), table.rate[table.room == "suite"]
    nights = (pd.to_datetime(rows.departure) - pd.to_datetime(rows.arrival)).dt.days
    places = [
        (rows[c], cities[c].min()[rows.city].array, cities[c].max()[rows.city].array)
        for c in ("lat", "lon")
    ]
    broken = {
        "country": rows.country != rows.city.map(cities.country.first()),
        "place": np.any([(x < low) | (x > high) for x, low, high in places], 0),
        "order": nights <= 0,
        "net": abs(rows.net - rows.rate * nights) > 0.006,
        "total": abs(rows.total - rows.net - rows.extras) > 0.006,
        "points": rows.points.isna() != (rows.member == "no"),
        "suite": ~model.sample(1000, {"room": "suite"}, 0).rate.between(own.min(), own.max()),
    }
    return {name: float(np.mean(each)) for name, each in broken.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--anomalies", type=Path, nargs="*", default=[], help=".npz with X and y")
    parser.add_argument("--synthesis", type=Path, nargs="*", default=[PENGUINS], help="CSV files")
    parser.add_argument("--prediction", type=Path, nargs="*", default=[], help="CSV files")
    parser.add_argument(
        "--imputation", nargs="*", default=["breast_cancer", "diabetes", "wine", "digits"]
    )
    parser.add_argument("--mostlyai", help="a Python that has mostlyai-engine")
    parser.add_argument("--only", nargs="*", help="the titles of some jobs")
    parser.add_argument("--split", type=int, default=0, help="the seed of the splits and masks")
    args, case = parser.parse_args(), functools.partial
    warnings.simplefilter("ignore")
    jobs = {
        "Rules": {"bookings": rules},
        "Synthesis": {path.stem: case(synthesis, path, args.mostlyai) for path in args.synthesis},
        "Prediction": {path.stem: case(prediction, path) for path in args.prediction},
        "Embeddings": {name: case(embedding, name) for name in ("penguins", "digits")},
        "Imputation": {
            f"{name} {rate}": case(imputation, name, rate)
            for name in args.imputation
            for rate in (0.5, 0.2)
        },
        "Clump": {"clump": case(unlabelled, CASES / "clump.csv")},
        "Clean": {path.stem: case(anomalies, path) for path in args.anomalies},
        "Clean, stated": {
            path.stem: case(anomalies, path, contamination=0) for path in args.anomalies
        },
        "Unlabelled": {path.stem: case(unlabelled, path) for path in args.anomalies},
        "Unlabelled, stated": {
            path.stem: case(unlabelled, path, contamination=0.1) for path in args.anomalies
        },
    }
    for title, cases in jobs.items():
        if cases and title in (args.only or jobs):
            results = pd.DataFrame({name: run(args.split) for name, run in cases.items()}).T
            if len(cases) > 2:
                results.loc["mean"] = results.mean()
            print(f"\n{title}\n{results.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
