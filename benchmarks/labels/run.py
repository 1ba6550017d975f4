"""A few labels, or none, with kvae's defaults beside scikit-learn's methods."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

import kvae
from kvae.labels.neighbours import guesses

MNIST = Path(__file__).parents[2] / "examples/data/mnist.npz"
DRAWS = 3
WORKS = {  # the data, and the labels for each class
    "mnist-100": ("mnist", 10),
    "mnist-1000": ("mnist", 100),
    "mnist-none": ("mnist", 0),
    "digits": ("digits", 5),
    "wine": ("wine", 5),
    "breast-cancer": ("breast_cancer", 5),
}


def load(name: str) -> list[np.ndarray]:
    """x and y, each for training and for the test."""
    if name == "mnist":
        with np.load(MNIST) as file:
            return [file[key] for key in ("x_train", "x_test", "y_train", "y_test")]
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return train_test_split(x, y, test_size=0.3, random_state=0, stratify=y)


def matched(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return linear_sum_assignment(-confusion_matrix(found, truth))[1][found]


def errors(name: str, each: int, seed: int) -> dict[str, float]:
    """The percentage of test rows that each method gets wrong, and kvae's minutes."""
    x, test, y, truth = load(name)
    classes, random, few = int(y.max()) + 1, np.random.default_rng(seed), np.full(len(y), -1)
    for own in range(classes):
        few[random.choice(np.flatnonzero(y == own), each, replace=False)] = own

    start = time.perf_counter()
    model = kvae.VAE(condition=kvae.conditions.Label(classes), seed=seed)
    model.fit(x, few, epochs=20 if len(x) < 10_000 else 6, verbose=0)
    found = {"kvae": model.predict_proba(test).argmax(1)}
    minutes = (time.perf_counter() - start) / 60

    unit = x.max() if name in ("mnist", "digits") else x.std(0)
    x, test = ((own / unit).reshape(len(own), -1).astype("float32") for own in (x, test))
    guessed = guesses(x, few, classes).argmax(1)
    found["kvae without its network"] = KNeighborsClassifier().fit(x, guessed).predict(test)
    if each:
        found["SVC"] = SVC().fit(x[few >= 0], few[few >= 0]).predict(test)
        for alpha in 0.2, 0.99:  # its default, and what suits few labels
            with warnings.catch_warnings(action="ignore"):
                spreading = LabelSpreading("knn", alpha=alpha, max_iter=200).fit(x, few)
                found[f"LabelSpreading {alpha}"] = spreading.predict(test)
    else:
        found["KMeans"] = KMeans(classes, random_state=seed).fit(x).predict(test)
        found = {method: matched(own, truth) for method, own in found.items()}
    return {method: 100 * np.mean(own != truth) for method, own in found.items()} | {"min": minutes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", help=f"of {', '.join(WORKS)}; by default all")
    for work in parser.parse_args().works or WORKS:
        draws = []
        for seed in range(DRAWS):
            draws.append(errors(*WORKS[work], seed))
            print(f"{work}, draw {seed}: {draws[-1]['kvae']:.2f}% wrong", flush=True)
        table = pd.DataFrame(draws)
        table.loc["mean"] = table.mean()
        print(work, table.round(2).to_string(), sep="\n", flush=True)
