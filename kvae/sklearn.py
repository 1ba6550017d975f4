"""`TableModel` as scikit-learn estimators, for pipelines and searches.

They take a DataFrame as `TableModel` does, or an array of numbers with NaN for a gap. A sparse
matrix is made dense. All take:

- `types`: "number", "date", "category" or "ignore" for some columns, in place of the guess.
- `rules`: What every row must keep, such as "end > start".
- `subject`: The column that says whom each row is about, or False. By default it is found.
- `max_steps`: The most training steps. By default it goes by the table's size.
- `random_state`: Decides the held-out rows and the training.

The fitted `TableModel` is `model_`. joblib pickles an estimator, so share `model_.save(path)`.
"""

import tempfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import base
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from kvae.base.limits import MAX_CONTAMINATION, MAX_INT32
from kvae.tables import TableModel
from kvae.tables.split import MIN_ROWS

__all__ = ["Embedder", "Imputer", "OutlierDetector"]


class _Estimator(base.BaseEstimator):
    def __init__(
        self,
        *,
        types: Mapping[Any, str] | None = None,
        rules: Sequence[str] | None = None,
        subject: Hashable | None = None,
        max_steps: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        """Takes what `TableModel` and its `fit` take. The fitted one is `model_`."""
        self.types = types
        self.rules = rules
        self.subject = subject
        self.max_steps = max_steps
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Fits `model_` to the rows of `X`. `y` is ignored."""
        return self._fit(X, None)

    def _fit(self, X: Any, contamination: float | None) -> Self:
        seed = int(check_random_state(self.random_state).randint(MAX_INT32))
        table = self._table(X, first=True)
        types = dict(self.types or {})
        if not isinstance(X, pd.DataFrame):  # whose every column is meant as a feature
            types = dict.fromkeys(table, "number") | types
        self.model_ = TableModel(seed, types, self.rules or ())
        self.model_.fit(
            table,
            subject=self.subject,
            max_steps=self.max_steps,
            verbose=False,
            contamination=contamination,
        )
        return self

    def _table(self, X: Any, first: bool = False) -> pd.DataFrame:
        """With the columns named as they were in `fit`, since scikit-learn goes by position."""
        if not first:
            check_is_fitted(self)
        if isinstance(X, pd.DataFrame):
            table = validate_data(self, X, reset=first, skip_check_array=True)
        else:
            least = MIN_ROWS if first else 1
            finite = "allow-nan" if first else False  # an infinite reading is an outlier
            options = {"ensure_all_finite": finite, "ensure_min_samples": least}
            X = validate_data(self, X, reset=first, dtype="float64", accept_sparse="csr", **options)
            table = pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
        if first:
            self._columns = table.columns
        return table.set_axis(self._columns, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """For joblib, the model is the bytes of its own file."""
        state = dict(super().__getstate__())
        if "model_" in state:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "model.kvae")
                self.model_.save(path)
                state["model_"] = path.read_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"subject": None} | state)  # which was not saved before release 0.4
        if "model_" in state:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "model.kvae")
                path.write_bytes(state["model_"])
                self.model_ = TableModel.load(path)


class Embedder(base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, _Estimator):
    """Turns each row into the mean of its latents."""

    def transform(self, X: Any) -> np.ndarray:
        """The embeddings, [rows, latents] in float64."""
        table = self._table(X)
        return self.model_.encode(table).to_numpy("float64", copy=True)

    @property
    def _n_features_out(self) -> int:
        return self.model_.vae.latent_dim


class Imputer(base.OneToOneFeatureMixin, base.TransformerMixin, _Estimator):
    """Fills every gap of the modelled columns. A DataFrame comes back as one."""

    def transform(self, X: Any) -> np.ndarray | pd.DataFrame:
        """`X` with its gaps filled, also those that a rule explains."""
        table = self._table(X)
        filled = self.model_.impute(table, fill_all=True)
        return filled if isinstance(X, pd.DataFrame) else filled.to_numpy(copy=True)


class OutlierDetector(base.OutlierMixin, _Estimator):
    """Predicts -1 for a strange row and 1 for a normal one.

    Args:
        contamination: The share of the training rows that it calls strange, in (0, 0.5].
    """

    def __init__(
        self,
        *,
        contamination: float = 0.05,
        types: Mapping[Any, str] | None = None,
        rules: Sequence[str] | None = None,
        subject: Hashable | None = None,
        max_steps: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        super().__init__(
            types=types,
            rules=rules,
            subject=subject,
            max_steps=max_steps,
            random_state=random_state,
        )
        self.contamination = contamination

    def fit(self, X: Any, y: None = None) -> Self:
        """Fits `model_`, and sets `offset_` to the `contamination` quantile of `score_samples`."""
        if not 0 < self.contamination <= 0.5:
            raise ValueError(f"`contamination` must be in (0, 0.5]. Received: {self.contamination}")
        self._fit(X, min(self.contamination, MAX_CONTAMINATION))
        self.offset_ = float(np.quantile(self.score_samples(X), self.contamination))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus `anomaly_score`: as in scikit-learn, lower is stranger."""
        table = self._table(X)
        return -self.model_.anomaly_score(table).to_numpy()

    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples` minus `offset_`, which is negative for a strange row."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for each strange row, and 1 for each normal one."""
        return np.where(self.decision_function(X) < 0, -1, 1)
