"""The sample of rows that `fit` keeps."""

import numpy as np
import pytest
from scipy import sparse, stats

from kvae.data import reservoir
from kvae.data.reservoir import Reservoir
from kvae.data.rows import Rows
from tests.helpers import small_vae

X = np.arange(50_000, dtype="float32")[:, None]


@pytest.fixture(scope="module")
def adapter():
    model = small_vae(condition="label")
    model.adapt(X[:10], np.arange(10))
    return model._adapter


@pytest.mark.parametrize("batch_size", [7, 1000, len(X)])
def test_every_row_is_as_likely_however_the_rows_are_batched(adapter, batch_size):
    kept = Reservoir(adapter, seed=0)
    for start in range(0, len(X), batch_size):
        batch = X[start : start + batch_size]
        kept.add(Rows(batch, batch[:, 0] % 10))
    x, y, _ = kept.rows
    assert len(np.unique(x)) == len(x) == reservoir.MAX_ROWS
    assert stats.kstest(x[:, 0] / len(X), "uniform").pvalue > 0.01
    np.testing.assert_array_equal(y, x[:, 0] % 10)


def test_data_that_was_drawn_from_the_same_seed_is_sampled_fairly(adapter):
    x = np.random.default_rng(0).random((50_000, 1))
    kept = Reservoir(adapter, seed=0)
    kept.add(Rows(x, np.zeros(len(x))))
    assert kept.rows.x.mean() == pytest.approx(0.5, abs=0.02)


def test_few_rows_of_a_sparse_array_are_made_dense():
    x = sparse.eye(5000, 2048, format="csr")
    model = small_vae()
    model.adapt(x[:10])
    kept = Reservoir(model._adapter, seed=0)
    kept.add(Rows.from_arrays(x, None, None))
    assert kept.rows.x.shape == (1024, 2048)


def test_it_holds_copies_and_no_row_without_weight(adapter):
    x = X[:6].copy()
    kept = Reservoir(adapter, seed=0)
    kept.add(Rows(x, np.zeros(6), np.array([0, 1, 0, 2, 0, 3.0])))
    x *= 100
    assert kept.rows.x.ravel().tolist() == [1, 3, 5]
    assert kept.rows.weight.tolist() == [1, 2, 3]
