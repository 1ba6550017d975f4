import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from kvae.base import devices
from kvae.networks import fast_conv, strips, winograd
from kvae.networks.fast_conv import FastConv
from kvae.networks.pixels import Pixels
from kvae.networks.strips import Strips

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def small_pictures_in_strips(monkeypatch):
    monkeypatch.setattr(fast_conv, "MIN_PIXELS", 0)
    monkeypatch.setattr(fast_conv, "MIN_INPUTS", 0)
    monkeypatch.setattr(strips, "STRIP_PIXELS", 50)


def normal(*shape):
    return tf.constant(RANDOM.normal(size=shape), tf.float32)


def layer_and_reference(zoom):
    layer = FastConv(5, 7, zoom)
    layer.set_weights([normal(3, 3, 5, 7), normal(7)])

    def by_conv2d(x):
        x = tf.repeat(tf.repeat(x, zoom, 1), zoom, 2)
        return tf.nn.conv2d(x, layer.weight, 1, "SAME") + layer.bias

    return layer, by_conv2d


def value_and_gradients(function, x, weights):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
        loss = tf.reduce_sum(y * tf.sin(tf.cumsum(tf.ones_like(y), 1) + tf.cumsum(y * 0 + 2, 2)))
    return [y, *map(tf.convert_to_tensor, tape.gradient(loss, [x, *weights]))]


@pytest.mark.parametrize("product", [winograd._both_axes_at_once, winograd._one_axis_at_a_time])
def test_each_kind_of_processor_gets_the_same_transform(product):
    matrix = winograd.TRANSFORMS[1].to_tile
    values = normal(6, 6, 5)
    expected = np.einsum("ia,jb,abn->ijn", matrix, matrix, values)
    assert_allclose(np.reshape(product(matrix, values), (4, 4, 5)), expected, atol=1e-4)


@pytest.mark.parametrize("zoom", [1, 2])
@pytest.mark.parametrize("sides", [(1, 1, 1), (9, 2, 3), (2, 8, 12), (3, 21, 13)])
def test_it_is_conv2d_in_values_and_gradients(zoom, sides):
    layer, by_conv2d = layer_and_reference(zoom)
    x = normal(*sides, 5)
    found = value_and_gradients(layer, x, layer.weights)
    for ours, theirs in zip(found, value_and_gradients(by_conv2d, x, layer.weights), strict=True):
        assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


@pytest.mark.parametrize("zoom", [1, 2])
@pytest.mark.parametrize("sides", [(None, 21, 13), (None, None, None)])
def test_so_it_is_in_a_graph_for_one_size_or_for_any(zoom, sides):
    layer, by_conv2d = layer_and_reference(zoom)
    graph = tf.function(
        lambda x: value_and_gradients(layer, x, layer.weights), [tf.TensorSpec([*sides, 5])]
    )
    x = normal(3, 21, 13, 5)
    expected = value_and_gradients(by_conv2d, x, layer.weights)
    for ours, theirs in zip(graph(x), expected, strict=True):
        assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


def test_upsampling_needs_only_25_of_the_36_products():
    kernel = normal(3, 3, 5, 7)
    assert [len(winograd.at_points(kernel, zoom)) for zoom in (1, 2)] == [36, 25]


@pytest.mark.parametrize("zoom", [1, 2])
def test_a_gpu_gets_plain_conv2d(monkeypatch, zoom):
    monkeypatch.setattr(devices, "has_gpu", lambda: True)
    monkeypatch.setattr(winograd, "at_points", None)
    monkeypatch.setattr(strips, "GPU_STRIP_PIXELS", 50)
    layer, by_conv2d = layer_and_reference(zoom)
    x = normal(2, 21, 13, 5)
    assert_allclose(layer(x), by_conv2d(x), atol=1e-4)


@pytest.mark.parametrize(("sides", "pieces"), [((2, 21, 13), 12), ((9, 2, 3), 2)])
def test_strips_have_the_moments_of_whole_pictures_however_far_from_zero(sides, pieces):
    x = normal(*sides, 3) + 1000 + 10 * np.arange(sides[1])[:, None, None]
    cut = Strips.cut(x)
    assert sum(map(len, cut.groups)) == pieces
    mean, variance = cut.moments()
    assert_allclose(mean, np.mean(x, (1, 2), "float64"), 1e-6)
    assert_allclose(variance, np.var(x, (1, 2), "float64"), 1e-4)
    assert np.array_equal(cut.join(), x)


def test_a_map_lets_go_of_each_strip_as_it_passes():
    cut = Strips.cut(normal(1, 20, 13, 3))
    (group,) = cut.groups
    seen = []
    cut.map(lambda strip: seen.append(len(group) + len(cut.groups)) or strip.rows)
    assert seen == [0] * 5


@pytest.mark.parametrize(("cost", "heights"), [(2, [16, 5]), (8, [4, 4, 4, 4, 4, 1])])
def test_strips_are_cut_anew_without_a_join(monkeypatch, cost, heights):
    monkeypatch.setattr(strips, "STRIP_PIXELS", 400)
    x = normal(2, 21, 13, 3)
    cut = Strips.cut(x, cost=4)
    with monkeypatch.context() as patch:
        patch.setattr(Strips, "join", None)
        cut = cut.recut(cost)
    assert [[strip.shape[1] for strip in group] for group in cut.groups] == [heights] * 2
    assert np.array_equal(cut.join(), x)


@pytest.mark.parametrize("zoom", [1, 2])
def test_threads_give_what_one_thread_gives_under_a_tape(zoom):
    layer, _ = layer_and_reference(zoom)
    x = normal(3, 21, 13, 5)
    assert_allclose(layer(x), value_and_gradients(layer, x, [])[0], atol=1e-5)


def test_strips_of_many_widths_are_lists_of_one_length():
    rows = [normal(1, 4, width, 64) for width in range(30, 160, 13)]
    assert len({Pixels.of(each, each, each).values.shape[1] for each in rows}) == 1
