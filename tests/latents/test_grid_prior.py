"""The flow that `fit_prior` learns for a grid."""

import math

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import kvae
from kvae.base import noise
from kvae.conditions import Attributes, Label, Vector
from kvae.evaluation.evaluator import Evaluator
from kvae.latents import Grid
from kvae.latents.grid.flow import network, training
from kvae.latents.grid.flow.conditions import source_and_condition
from kvae.latents.grid.flow.prior import midpoint_rule
from kvae.latents.grid.flow.states import States
from kvae.training.checkpoints import Checkpoints
from tests.pretrained.autoencoders import pictures, write_folder

RANDOM = np.random.default_rng(0)
SIDES = np.array(["left", "right"])[RANDOM.integers(2, size=200)]
IS_LIT = (np.arange(14) < 7) == (SIDES == "left")[:, None, None]
X = (IS_LIT * RANDOM.uniform(150, 200, (200, 1, 1)) + RANDOM.normal(30, 3, (200, 8, 14))).round()


def lean(drawn):
    """How much brighter the left half of each picture is."""
    return drawn[:, :, :7].mean((1, 2)) - drawn[:, :, 7:].mean((1, 2))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model = kvae.VAE(latents=Grid(2, 4), seed=0)
    model.fit(X, epochs=30, verbose=0)
    path = tmp_path_factory.mktemp("grid") / "grid.keras"
    model.save(path)
    return path


@pytest.fixture(scope="module")
def model(saved):
    model = kvae.load(saved)
    model.fit_prior(X, SIDES, max_steps=300, verbose=False)
    return model


def test_the_midpoint_rule_is_exact_for_a_ramp_and_of_second_order():
    assert_allclose(midpoint_rule(lambda z, t: 2 * t + 0 * z, tf.ones(1), 3), 2, rtol=1e-6)
    assert_allclose(midpoint_rule(lambda z, t: z, tf.ones(1), 4), (1 + 1 / 4 + 1 / 32) ** 4, 1e-6)


def test_an_untrained_flow_carries_the_standard_normal_to_itself():
    layout = network.Layout((23, 17), 3)  # which no patch divides
    velocity = network.Velocity(layout, 0)
    start = noise.normal([2, 23, 17, 3], noise.make_seed(0))
    flow = tf.function(lambda z, t: velocity(z, tf.fill([2], t), tf.zeros((2, 0))))
    assert layout.patch == 2
    assert_allclose(midpoint_rule(flow, start, 32), start, atol=2e-3)
    assert_array_equal(layout.states(layout.tokens(start)), start)


def test_states_lose_nothing_and_weigh_channels_by_their_precision():
    codes = RANDOM.normal([9, 0, -2], 2, size=(500, 4, 5, 3)).astype("float32")
    states = States(3)
    states.adapt(codes, noise=np.array([0.1, 0.2, 0.2]))
    found = states.of(codes).numpy()
    assert_allclose(states.codes(found), codes, atol=1e-5)
    assert_allclose(np.square(found).mean((0, 1, 2)), [2, 0.5, 0.5], rtol=0.05)


def test_the_network_is_told_how_each_grid_was_turned():
    grids = RANDOM.normal(size=(64, 3, 3, 2)).astype("float32")
    turned, turns = map(np.array, training.turned(tf.constant(grids), noise.make_seed(0)))
    assert turns.any(0).all()
    for grid, result, (across, down, diagonal) in zip(grids, turned, turns, strict=True):
        grid = grid[:: -1 if down else 1, :: -1 if across else 1]
        assert_array_equal(result, grid.swapaxes(0, 1) if diagonal else grid)


def test_draws_are_whole_pictures_of_the_class_that_was_asked_for(model):
    drawn = model.sample(100, 0)
    assert drawn.shape == (100, 8, 14)
    assert np.mean(abs(lean(drawn)) > 100) > 0.9
    assert 0.25 < np.mean(lean(drawn) > 0) < 0.75
    assert np.mean(abs(lean(model.sample(100, 0, exact=True))) > 100) < 0.3
    assert np.mean(lean(model.sample(40, 0, condition="left")) > 100) > 0.9
    assert np.mean(lean(model.sample(40, 0, condition="right")) < -100) > 0.9
    with pytest.raises(ValueError, match="no class 'up'"):
        model.sample(1, condition="up")


def test_seeds_and_temperatures(model):
    assert_allclose(model.sample(3, 1), model.sample(5, 1)[:3], atol=1e-2)
    assert abs(model.sample(3, 1) - model.sample(3, 2)).max() > 1
    assert np.ptp(model.sample(3, temperature=0), axis=0).max() < 1e-2
    assert model.sample(0).shape == (0, 8, 14)


def test_densities_stay_under_the_standard_normal(model, saved):
    before = kvae.load(saved)
    assert_array_equal(model.log_prob(X[:2], 4), before.log_prob(X[:2], 4))
    assert_array_equal(model.anomaly_score(X[:2]), before.anomaly_score(X[:2]))
    assert_allclose(model.evaluate(X[:2], verbose=0), before.evaluate(X[:2], verbose=0), 1e-6)


def test_files_and_exports_draw_alike_and_a_fit_drops_the_prior(model, tmp_path):
    model.save(tmp_path / "m.keras")
    loaded = kvae.load(tmp_path / "m.keras")
    loaded.export(tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served")
    expected = model.sample(3, 1, condition="right", temperature=0.5)
    assert_array_equal(loaded.sample(3, 1, condition="right", temperature=0.5), expected)
    assert_allclose(served.sample(3, 1, seed=1, temperature=0.5), expected, atol=1e-2)
    assert_allclose(served.sample(3, seed=1), model.sample(3, 1), atol=1e-2)
    assert served.classes().numpy().tolist() == [b"left", b"right"]
    assert served.signatures["sample"](n=tf.constant(2))["x"].shape == (2, 8, 14)
    loaded.fit(X[:4], verbose=0)
    with pytest.raises(RuntimeError, match="fit_prior"):
        loaded.sample(1)


@pytest.mark.parametrize(
    ("y", "named", "kind"),
    [
        (None, None, type(None)),
        (X, None, type(None)),
        (SIDES == "left", None, Label),
        (np.eye(4)[np.arange(200) % 4], None, Label),
        (pd.Series(SIDES, name="side"), None, Label),
        (np.where(SIDES == "left", 1, np.nan), None, Label),
        (lean(X), None, Vector),
        (np.arange(200), Vector(), Vector),
        ({"side": SIDES}, None, Attributes),
        (pd.DataFrame({"lean": lean(X)}), Vector(), Attributes),
    ],
)
def test_y_decides_the_kind_of_condition(y, named, kind):
    assert type(source_and_condition(X, y, named)[1]) is kind


def test_a_pretrained_grid_takes_attributes_from_a_dataset(tmp_path):
    model = kvae.from_pretrained(write_folder(tmp_path / "sd"), seed=0)
    y = {"side": np.sort(SIDES[:30]), "light": RANDOM.random(30)}
    dataset = tf.data.Dataset.from_tensor_slices((pictures(3, 30, 16, 21), y)).batch(4)
    model.fit_prior(dataset, max_steps=4, verbose=False)
    model.save(tmp_path / "m.keras")
    wanted = {"light": 0.2, "side": "right"}
    drawn = kvae.load(tmp_path / "m.keras").sample(2, 0, condition=wanted)
    assert drawn.shape == model.sample(2).shape == (2, 16, 21, 3)
    assert_array_equal(drawn, model.sample(2, 0, condition=wanted))
    assert (drawn != model.sample(2, 0, condition=wanted | {"side": "left"})).any()
    model.export(tmp_path / "served")
    assert_allclose(tf.saved_model.load(tmp_path / "served").sample(2, wanted, 0), drawn, atol=0.1)


def test_a_named_condition_waits_for_the_prior(tmp_path):
    model = kvae.VAE(latents=Grid(2, 4), condition=Label(num_classes=3), seed=0)
    model.fit(X, SIDES == "left", verbose=0)
    model.save(tmp_path / "m.keras")
    model = kvae.load(tmp_path / "m.keras")
    model.fit_prior(X, SIDES == "left", max_steps=1, verbose=False)
    assert model.sample(1, condition=2).shape == model.reconstruct(X[:1]).shape


def test_kept_codes_are_not_used_for_other_labels(saved, tmp_path):
    model = kvae.load(saved)
    model.fit_prior(X, SIDES, max_steps=1, checkpoint=tmp_path, verbose=False)
    with pytest.raises(ValueError, match="other data"):
        model.fit_prior(X, SIDES[::-1], max_steps=1, checkpoint=tmp_path)


def test_a_stopped_run_goes_on_without_encoding_again(saved, tmp_path, monkeypatch, capsys):
    whole, stopped, resumed = (kvae.load(saved) for _ in range(3))
    whole.fit_prior(X, max_steps=32, verbose=False)
    save = Checkpoints.save

    def stopping(self, rounds):
        if rounds == 5:
            raise KeyboardInterrupt
        save(self, rounds)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", stopping)
        with pytest.raises(KeyboardInterrupt):
            stopped.fit_prior(X, max_steps=32, checkpoint=tmp_path, verbose=False)
    monkeypatch.delattr(Evaluator, "over_rows")
    resumed.fit_prior(X, max_steps=32, checkpoint=tmp_path)
    assert "8/32" in capsys.readouterr().err
    assert_array_equal(resumed.sample(2, 0), whole.sample(2, 0))
    with pytest.raises(ValueError, match="other data"):
        resumed.fit_prior(X[1:], max_steps=32, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="max_steps"):
        resumed.fit_prior(X, max_steps=33, checkpoint=tmp_path)
    resumed.fit(X[:4], verbose=0)
    with pytest.raises(ValueError, match="encoder's weights"):
        resumed.fit_prior(X, max_steps=32, checkpoint=tmp_path)


def test_it_stops_when_held_out_codes_stop_gaining(saved, monkeypatch):
    trainees = []

    def worse_after_two_rounds(self, codes, number):
        trainees.append(self)
        return tf.abs(tf.cast(self.optimizer.iterations, tf.float32) - 4)

    monkeypatch.setattr(training.Trainee, "_held_out_loss", worse_after_two_rounds)
    model = kvae.load(saved)
    model.fit_prior(X, max_steps=2 * training.ROUNDS, verbose=False)
    trainee = trainees[0]
    assert int(trainee.optimizer.iterations) == 2 * (2 + training.PATIENCE)
    networks = trainee.prior.guide, trainee.prior.velocity, trainee.network
    assert len({math.fsum(each.head.kernel.numpy().flat) for each in networks}) == 3


def test_what_it_cannot_learn_from_is_refused(saved, tmp_path):
    model = kvae.load(saved)
    sizes = tf.data.Dataset.range(2).map(lambda cut: tf.constant(X)[:30, cut:])
    refused = {
        "at least 20 pictures": X[:19],
        "one size": sizes,
        "too large": np.tile(X[:1], (1, 200, 200)),
        "scale": X / 1000,
    }
    for message, x in refused.items():
        with pytest.raises(ValueError, match=message):
            model.fit_prior(x)
    with pytest.raises(ValueError, match="max_steps"):
        model.fit_prior(X, max_steps=0)
    single = kvae.VAE(2)
    single.adapt(X)
    with pytest.raises(ValueError, match="Leave out `checkpoint`"):
        single.fit_prior(X, checkpoint=tmp_path)
