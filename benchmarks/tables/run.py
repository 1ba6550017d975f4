"""TableModel with its defaults beside its peers, on each of its jobs."""

import argparse
import dataclasses
import functools
import subprocess
import tempfile
import warnings
from collections.abc import Callable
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
from kvae.tables.anomalies.clusters import Centres
from kvae.tables.evaluation import quality

PENGUINS = Path(__file__).parents[2] / "examples" / "data" / "penguins.csv"
CASES = Path(__file__).parents[2] / "tests" / "tables" / "cases"
Scores = dict[str, float]


def fitted(table: pd.DataFrame) -> TableModel:
    return TableModel(seed=0).fit(table, verbose=False)


def read(path: Path, seed: int) -> pd.DataFrame:
    table = pd.read_csv(path, sep=None, engine="python", na_values="?")
    return table.iloc[np.random.default_rng(seed).permutation(len(table))]


def as_numbers(rows: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    """With each text as its place among those of `table`."""
    text = table.select_dtypes(exclude="number")
    codes = {c: {v: i for i, v in enumerate(text[c].dropna().unique())} for c in text}
    return rows.assign(**{c: rows[c].map(codes[c]) for c in codes}).to_numpy(float, na_value=np.nan)


def anomalies(path: Path, seed: int) -> Scores:
    """AUROC. Half the normal rows train; the rest and all anomalies are the test."""
    data = np.load(path)
    normal = np.random.default_rng(seed).permutation(data["X"][data["y"] == 0])
    train, rest = np.split(normal, [len(normal) // 2])
    test = np.concatenate([rest, data["X"][data["y"] == 1]])
    return detectors(train, test, np.arange(len(test)) >= len(rest))


def unlabelled(path: Path, seed: int) -> Scores:
    """AUROC, when all rows train and the same rows are scored."""
    if path.suffix == ".csv":
        x, y = np.split(pd.read_csv(path).to_numpy(), [-1], 1)
        return detectors(x, x, y[:, 0])
    data = np.load(path)
    return detectors(data["X"], data["X"], data["y"])


def detectors(train: np.ndarray, test: np.ndarray, labels: np.ndarray) -> Scores:
    scores = by_kvae(fitted(pd.DataFrame(train)), pd.DataFrame(test))
    return {k: roc_auc_score(labels, v) for k, v in (scores | by_peers(train, test)).items()}


def by_kvae(model: TableModel, test: pd.DataFrame) -> dict[str, np.ndarray]:
    """Without the network no cell costs anything, which leaves the distance and the rules.

    `contamination` decides only the centres, so the network need not be trained again for it.
    """
    state, cells = model._state, model.schema.cells(test)
    x = state.scorer.without_gap_flags(model.schema.codes(cells))
    centres = Centres.fit(model.schema.standardised(state.train_codes), state.split.subjects, 0)
    stated = dataclasses.replace(state.scorer, centres=centres)
    stated.learn(state.train_codes, state.held_codes)
    return {
        "kvae": model.anomaly_score(test).to_numpy(),
        "no network": state.scorer.score_from(cells, x, np.full(x.shape, np.nan)).numpy(),
        "contamination=0": stated.scores(cells, None),
    }


def by_peers(train: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
    scaler = StandardScaler().fit(train)
    known, new = scaler.transform(train), scaler.transform(test)
    mixture = GaussianMixture(4, reg_covar=0.01, random_state=0).fit(known)
    return {
        "5th neighbour": NearestNeighbors().fit(known).kneighbors(new)[0][:, -1],
        "mixture": -mixture.score_samples(new),
        "isolation forest": -IsolationForest(random_state=0).fit(train).score_samples(test),
    }


def swapped(path: Path, seed: int) -> dict[str, Scores]:
    """AUROC, when two cells in each of 200 out of 2,000 rows come from other rows.

    Another row often has the same value. So it is measured again with values that differ.
    """
    table, random = read(path, seed), np.random.default_rng(seed)
    model, found = fitted(train := table[:5000]), {}
    for name in ("any values", "other values"):
        test = table[5000:7000].copy()
        for row in range(200):
            for column in random.choice(table.shape[1], 2, replace=False):
                values = table.iloc[7000:, column].dropna()
                if name == "other values":
                    values = values[values != test.iat[row, column]]
                test.iat[row, column] = values.iloc[random.integers(len(values))]
        coded = pd.get_dummies(pd.concat([train, test])).to_numpy(float)
        scores = by_kvae(model, test) | by_peers(*np.split(coded, [len(train)]))
        found[name] = {k: roc_auc_score(np.arange(2000) < 200, v) for k, v in scores.items()}
    return found


def false_alarms(path: Path, rows: int, seed: int) -> Scores:
    """The share of other rows that pass `threshold(0.05)`, for five seeds of the model."""
    table = pd.read_csv(path, na_values="?")
    train, new, rates = table[:rows], table[rows : rows + 10_000], {}
    for own in range(seed, seed + 5):
        model = TableModel(own).fit(train, verbose=False)
        rates[f"seed {own}"] = np.mean(model.anomaly_score(new) > model.threshold(0.05))
    return rates | {"mean": np.mean(list(rates.values()))}


def privacy(seed: int) -> Scores:
    """The share of synthetic visits that hold each of a real person's fields."""
    table = read(CASES / "visits.csv", seed)
    rows = fitted(table).sample(1000, seed=0)
    groups = {"salary": ["salary"], "all fields": [name for name in rows if name != "cost"]}
    return {k: len(rows.merge(table[v].drop_duplicates())) / len(rows) for k, v in groups.items()}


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
        "independent": quality.detector(
            held, np.random.default_rng(0).permuted(train, axis=0)
        ).value
    }
    text = ~table.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy()
    for name, rows in made.items():
        found[name] = quality.detector(held, x := as_numbers(rows, table)).value
        found[f"{name}, nearest"] = quality.nearest_is_training(x, train, held, text).value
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


def three_splits(measure: Callable[[int], Scores], seed: int) -> dict[str, Scores]:
    found = {f"split {each}": measure(each) for each in range(seed, seed + 3)}
    return found | {"mean": pd.DataFrame(found).mean(axis=1).to_dict()}


def _frame(found: Scores | dict[str, Scores]) -> pd.DataFrame:
    return pd.DataFrame(found if isinstance(next(iter(found.values())), dict) else {"": found}).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--anomalies", type=Path, nargs="*", default=[], help=".npz with X and y")
    parser.add_argument("--synthesis", type=Path, nargs="*", default=[PENGUINS], help="CSV files")
    parser.add_argument("--people", type=Path, nargs="*", default=[], help="CSV files, as Adult")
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
        "Privacy": {"visits": privacy},
        "False alarms": {"towns": case(false_alarms, CASES / "towns.csv", 300)}
        | {path.stem: case(false_alarms, path, 5000) for path in args.people},
        "Synthesis": {
            path.stem: case(three_splits, case(synthesis, path, args.mostlyai))
            for path in args.synthesis
        },
        "Prediction": {path.stem: case(prediction, path) for path in args.people},
        "Swapped cells": {path.stem: case(swapped, path) for path in args.people},
        "Embeddings": {name: case(embedding, name) for name in ("penguins", "digits")},
        "Imputation": {
            f"{name} {rate}": case(imputation, name, rate)
            for name in args.imputation
            for rate in (0.5, 0.2)
        },
        "Clump": {"clump": case(unlabelled, CASES / "clump.csv")},
        "Clean": {path.stem: case(anomalies, path) for path in args.anomalies},
        "Unlabelled": {path.stem: case(unlabelled, path) for path in args.anomalies},
    }
    for title, cases in jobs.items():
        if cases and title in (args.only or jobs):
            results = pd.concat({n: _frame(run(args.split)) for n, run in cases.items()})
            if title.startswith(("Clean", "Unlabelled")):  # the score was chosen on every other one
                halves = {"chosen on": results[::2], "others": results[1::2], "all": results}
                means = pd.DataFrame({("mean", n): rows.mean() for n, rows in halves.items()})
                results = pd.concat([results, means.T])
            print(f"\n{title}\n{results.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
