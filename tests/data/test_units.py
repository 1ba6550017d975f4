"""Data on another scale than the model learned."""

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import small_vae

RANDOM = np.random.default_rng(0)
# Mostly black, as digits are.
IMAGES = (RANDOM.random((40, 8, 8)) * (RANDOM.random((40, 8, 8)) < 0.2)).astype("float32")


def adapted(x):
    model = small_vae(eager=True)
    model.adapt(x)
    return model


@pytest.mark.parametrize(("first", "then"), [(IMAGES, IMAGES * 255), (IMAGES * 255, IMAGES)])
def test_other_units_give_a_warning_and_no_prior(first, then):
    model = adapted(first)
    dataset = tf.data.Dataset.from_tensor_slices(then).batch(4)
    calls = [
        lambda: model.reconstruct(then),
        lambda: model.encode(then[:1]),
        lambda: model.encode(dataset),
        lambda: model.log_prob(then, 2),
        lambda: model.anomaly_score(then),
        lambda: model.evaluate(then, verbose=0),
        lambda: model.predict(then, verbose=0),
        lambda: model.fit(first, validation_data=then, verbose=0),
    ]
    for call in calls:
        with pytest.warns(UserWarning, match="another scale"):
            call()
    for x in then, dataset:
        with pytest.raises(ValueError, match="another scale"):
            model.fit_prior(x)
    assert model._ex_post.prior is None


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_anomalies_blanks_and_near_copies_give_no_warning():
    model = adapted(IMAGES)
    wild = IMAGES[:1].copy()
    wild[0, 3, 3] = 1e30
    near_copies = IMAGES[:1] + RANDOM.normal(0, 1e-4, IMAGES.shape)
    for x in wild, np.r_[IMAGES, wild], 0 * IMAGES, np.nan * IMAGES, near_copies, IMAGES / 2:
        assert len(model.encode(x)) == len(x)
