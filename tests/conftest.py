import gc
import os
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its rounding depends on the processor
# Each worker has one core, on which a pool's threads would spin while they wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")])
)

import hypothesis
import numpy as np
import pytest

from tests.helpers import small_vae

hypothesis.settings.register_profile(
    "kvae", derandomize=True, max_examples=25, deadline=None, database=None
)
hypothesis.settings.load_profile("kvae")


def pytest_collection_modifyitems(items):
    """The files with slow tests go first, so that the workers finish together."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="module", autouse=True)
def _short_collections():
    """TensorFlow keeps millions of objects, which each full garbage collection would visit."""
    gc.collect()
    gc.freeze()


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
