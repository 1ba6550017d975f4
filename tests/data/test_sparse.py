"""A sparse matrix gives what its array gives, and is never dense as a whole."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import sparse

from kvae import cli, evaluation, plots
from kvae.base.sparse import SparseRows
from tests.helpers import assert_same_weights, small_vae

X = np.random.default_rng(0).poisson(0.5, (60, 6)).astype("float32")
Y = np.arange(60) % 3


def trained(x, *y, **options):
    model = small_vae(eager=True, likelihood="counts", condition="label" if y else None)
    model.fit(x, *y, batch_size=30, verbose=0, **options)
    return model


@pytest.mark.parametrize(
    "kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix, sparse.dok_array]
)
@pytest.mark.parametrize("y", [Y, np.where(np.arange(60) < 9, Y, -1)], ids=["labels", "a few"])
def test_fit(kind, y):
    first, second = (trained(x, y, validation_split=0.2) for x in (kind(X), X))
    assert_same_weights(first, second)


@pytest.mark.filterwarnings("ignore:The dataset may not be batched")
def test_a_dataset_of_sparse_tensors():
    slices = tf.data.Dataset.from_tensor_slices
    assert_same_weights(*(trained(slices(x).batch(30)) for x in (tf.sparse.from_dense(X), X)))


def test_every_use():
    model, matrix = trained(X), sparse.csr_array(X)
    for use in (
        *(model.encode, model.reconstruct, model.elbo, model.anomaly_score, model.explain),
        *(model.predict_on_batch, model.test_on_batch),
        lambda x: model.log_prob(x, 3),
        lambda x: model.impute(x, 3),
        lambda x: model.diagnose(x, 3).log_prob,
        lambda x: evaluation.sample_quality(x, x[::-1]),
        lambda x: model.fit_prior(x) or model.sample(2, 0),
        lambda x: plots.latent_space(model, x).axes[0].collections[0].get_offsets(),
    ):
        assert_allclose(use(matrix), use(X))


def test_only_a_batch_is_dense_at_a_time(monkeypatch):
    sizes, take = [], SparseRows.__getitem__
    monkeypatch.setattr(SparseRows, "__getitem__", lambda *a: sizes.append(len(x := take(*a))) or x)
    model, matrix = small_vae(), sparse.csr_array(np.tile(X, (100, 1)))
    model.fit(matrix, validation_split=0.5, verbose=0)
    model.encode(matrix)
    assert 0 < max(sizes) <= 1024


def test_the_commands_read_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sparse.save_npz("x.npz", sparse.csc_matrix(X))
    np.save("x.npy", X)
    assert cli.run(["fit", "x.npz", "-o", "m.keras", "--size-factor", "--epochs", "1"]) == 0
    for name in "npz", "npy":
        assert cli.run(["score", "m.keras", f"x.{name}", "-o", f"{name}.csv"]) == 0
    assert (tmp_path / "npz.csv").read_text() == (tmp_path / "npy.csv").read_text()
    assert cli.run(["evaluate", "m.keras", "x.npz"]) == 0
