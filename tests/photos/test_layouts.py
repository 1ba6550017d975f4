"""A part that is missing, misplaced or of the wrong colour, where each patch is ordinary."""

import numpy as np
import pytest
import tensorflow as tf

from kvae.photos import PhotoModel
from tests.photos.helpers import fitted_on, gravel, tiny_backbone

SCREWS = [(top, left) for top in (8, 96) for left in range(8, 100, 22)]
COLOURS = [(200, 40, 40), (230, 200, 40), (40, 70, 200)]


def boards(count, seed, screws=SCREWS, colours=COLOURS):
    """In a fixture, under a light that varies."""
    board = np.full((112, 112, 3), (30, 110, 60), float)
    for top, left in screws:
        board[top : top + 8, left : left + 8] = 190
    for place, colour in enumerate(colours):
        board[40:70, 15 + 30 * place : 35 + 30 * place] = colour
    random = np.random.default_rng(seed)
    lit = board * random.uniform(0.95, 1.05, (count, 1, 1, 1))
    return (lit + random.normal(0, 3, lit.shape)).clip(0, 255).astype("uint8")


@pytest.fixture(scope="module")
def model():
    return PhotoModel(0, backbone=tiny_backbone(), size=112).fit(boards(40, 0), verbose=False)


@pytest.mark.parametrize(
    ("fault", "place"),
    [
        ({"screws": SCREWS[1:]}, (12, 12)),
        ({"colours": [COLOURS[1], COLOURS[0], COLOURS[2]]}, (55, 40)),
        ({"colours": [COLOURS[0], COLOURS[0], COLOURS[2]]}, (55, 55)),
    ],
    ids=["missing", "swapped", "miscoloured"],
)
def test_a_fault_of_layout_raises_an_alarm_and_shows_in_the_map(model, fault, place):
    faulty = boards(8, 1, **fault)
    assert (model.anomaly_score(faulty) > model.threshold()).all()
    (heat,) = model.explain(faulty[:1])
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx(place, abs=25)


def test_good_boards_pass_also_in_an_export(model, tmp_path):
    assert (model.anomaly_score(boards(40, 2)) > model.threshold()).mean() <= 0.15
    model.export(tmp_path / "boards")
    exported = tf.saved_model.load(str(tmp_path / "boards"))
    some = np.concatenate([boards(1, 3), boards(1, 3, screws=SCREWS[1:])])
    scores = exported.anomaly_score(some)["anomaly_score"]
    np.testing.assert_allclose(scores, model.anomaly_score(some), rtol=1e-3)
    assert (exported.threshold(), exported.threshold(0.2)) == (
        model.threshold(),
        model.threshold(0.2),
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"must be from 0\.048 to 0\.49"):
        exported.threshold(0.01)


def test_a_texture_has_no_layout():
    assert fitted_on(gravel(40))._state.layout.weight == 0
