import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its rounding depends on the processor
os.environ.setdefault("OMP_NUM_THREADS", "1")  # scikit-learn crawls when its threads must share

import hypothesis
import numpy as np
import pytest

from tests.helpers import small_vae

hypothesis.settings.register_profile(
    "kvae", derandomize=True, max_examples=25, deadline=None, database=None
)
hypothesis.settings.load_profile("kvae")


@pytest.fixture(scope="session")
def data():
    """70 examples of shape (4, 3), far from zero and from unit scale."""
    return (np.random.default_rng(0).normal(size=(70, 4, 3)) * 3 + 100).astype("float32")


@pytest.fixture(scope="session")
def fitted(data):
    """A model that tests share, and must not train further."""
    model = small_vae()
    model.fit(data, batch_size=35, epochs=3, verbose=0)
    return model
