import io

import numpy as np
import pytest

from kvae import plots


def test_a_grid_puts_each_image_in_its_place():
    images = np.arange(5)[:, None, None] * np.ones((5, 2, 3))
    sheet = plots.image_grid(images, 3, value_range=(0, 4)).axes[0].images[0].get_array()
    assert sheet.shape == (5, 11)
    np.testing.assert_allclose(sheet[::3, ::4], [[0, 0.25, 0.5], [0.75, 1, 1]])


def test_data_that_is_no_image_is_refused():
    with pytest.raises(ValueError, match=r"\(3, 7\)"):
        plots.image_grid(np.zeros((3, 7)))


def test_labels_stay_text(fitted, data):
    labels = np.where(np.arange(70) % 2, r"$\nonsense{$", "_hidden")
    figure = plots.latent_space(fitted, data, labels)
    figure.savefig(io.BytesIO())
    assert {text.get_text() for text in figure.legends[0].get_texts()} == set(labels)


def test_curves_show_the_history(fitted):
    line = plots.training_curves(fitted.history).axes[2].lines[0]
    assert list(line.get_ydata()) == fitted.history.history["kl"]


def test_pictures_of_the_latents_decode_the_right_points(fitted, data, monkeypatch):
    monkeypatch.setattr(plots, "image_grid", lambda images, *args, **kwargs: images)
    line = plots.interpolation(fitted, data[0], data[1], steps=5)
    np.testing.assert_allclose(line[[0, -1]], fitted.reconstruct(data[:2]), rtol=1e-5)
    monkeypatch.setattr(fitted, "decode", lambda z: z)
    moved = plots.traversals(fitted, data, steps=3).reshape(2, 3, 2)
    assert ((moved == fitted.encode(data)[0]).all(1).sum(1) == 1).all()
    np.testing.assert_allclose(plots.manifold(fitted, side=3)[2], 0.967, atol=0.08)
