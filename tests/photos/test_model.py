import zipfile
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import kvae
from kvae.photos import PhotoModel, patches, split
from kvae.photos.features import Extractor
from tests.photos.helpers import belts, fitted_on, gravel, holed, tiny_backbone

GOOD, NEW = belts(80), belts(4, seed=1)


@pytest.fixture(scope="module")
def model():
    return fitted_on(GOOD)


@pytest.mark.parametrize("left", [0, 34, 68])
def test_a_hole_is_found_and_marked_anywhere_in_a_wide_photograph(model, left):
    clean, faulty = model.findings([NEW[0], holed(NEW[0], left)])
    assert faulty.anomaly_score > model.threshold(0.025)
    row, column = np.unravel_index(faulty.map.argmax(), faulty.map.shape)
    assert 15 <= row < 27
    assert left <= column < left + 12
    assert faulty.map.max() > model.map_range[1] > clean.map.max()


def test_new_good_photographs_are_alarms_at_about_the_rate_asked_for(model):
    assert 0.03 < np.mean(model.anomaly_score(belts(200, seed=2)) > model.threshold(0.2)) < 0.25


def test_a_patchs_cost_is_minus_the_elbo_of_the_vae(model):
    grid = Extractor(tiny_backbone(), 56).traced()(holed(NEW[0], 9))
    elbos = model.vae.elbo(np.reshape(grid, (-1, 6)), 500, condition=patches.places(grid).numpy())
    costs = model._state.scorer._replace(layout=None).costs(holed(NEW[0], 9), grid)
    assert float(patches.score(costs)) == pytest.approx(-elbos.min(), rel=0.05)


def test_a_part_that_is_usual_elsewhere_is_a_fault_in_the_wrong_place():
    model = fitted_on([holed(photo, 4) for photo in GOOD[:40]])
    assert model.anomaly_score([holed(NEW[0], 60)]) > model.threshold()


def sample_of(grids, random):
    return patches.Sample.join([patches.Sample.draw(grid, len(grids), random) for grid in grids])


def test_a_rare_fault_is_left_out_of_training_and_a_mark_on_every_part_is_not():
    random = np.random.default_rng(0)
    grids = random.normal(size=(40, 20, 20, 6)).astype("float32")
    grids[:, 0, 0, 0] += 20
    grids[:2, 5, :3, 1] += 20
    kept = sample_of(grids, random).trimmed().features
    marks, faults = (kept[:, :2] > 10).sum(0)
    assert marks >= 20
    assert (faults, len(kept) - marks) == (0, 40 * 399 - 6)


def test_faults_are_left_out_where_each_photograph_gives_few_patches(monkeypatch):
    monkeypatch.setattr(patches, "MAX_VALUES", 6 * 10 * 1000)
    random = np.random.default_rng(0)
    grids = random.normal(size=(1000, 20, 20, 6)).astype("float32")
    grids[random.random(1000) < 0.05, :2, :, 0] += 20
    sample = sample_of(grids, random)
    assert (sample.features > 10).sum() > 30
    assert (sample.trimmed().features > 10).sum() == 0


def test_a_file_of_one_photograph_is_not_taken_for_many(model, tmp_path):
    np.save(tmp_path / "one.npy", NEW[0])
    with pytest.raises(ValueError, match=r"x\[None\]"):
        model.anomaly_score(tmp_path / "one.npy")


def test_an_array_a_list_and_a_folder_give_the_same(model, tmp_path):
    for index, photo in enumerate(NEW):
        Image.fromarray(photo).save(tmp_path / f"{index}.png")
    scores, maps = model.anomaly_score(NEW), model.explain(NEW)
    assert (scores.shape, maps.shape) == ((4,), (4, 45, 80))
    for same in list(NEW), tmp_path, str(tmp_path), tf.constant(NEW):
        assert_array_equal(model.anomaly_score(same), scores)
        assert_array_equal(model.explain(same), maps)
    assert_array_equal(model.explain(NEW[2:3])[0], maps[2])
    assert [found.name for found in model.findings(tmp_path)] == [f"{n}.png" for n in range(4)]
    assert model.explain(NEW[:0]).shape == (0, 45, 80)


def test_grey_is_three_equal_colours(model):
    grey = NEW[..., 0]
    for same in grey[..., None], np.stack([grey] * 3, -1):
        assert_array_equal(model.anomaly_score(same), model.anomaly_score(grey))


def test_each_map_has_its_own_photographs_size_upright(model, tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(NEW[0]).transpose(Image.ROTATE_90).save(tmp_path / "a.png", exif=turned)
    Image.fromarray(NEW[0]).resize((800, 450)).convert("L").save(tmp_path / "b.jpg")
    pages = [Image.fromarray(NEW[1]).resize(size) for size in ((5, 900), (30, 31))]
    pages[0].save(tmp_path / "c.tif", save_all=True, append_images=pages[1:])
    maps = model.explain(tmp_path)
    assert [heat.shape for heat in maps] == [(45, 80), (450, 800), (900, 5), (31, 30)]
    assert_array_equal(maps[0], model.explain(NEW[:1])[0])


def test_a_backbone_may_have_a_fixed_grey_input():
    grid = Extractor(tiny_backbone((21, 35, 1)), 56).traced()(NEW[0])
    assert grid.shape == (3, 5, 6)


def test_the_seed_decides_the_model_and_neither_the_order_nor_a_few_of_another_kind(model):
    photos = [*GOOD[::-1], *gravel(6)]
    with pytest.warns(UserWarning, match="6 of the photographs.*80, 81"):
        again = fitted_on(photos)
    assert_array_equal(again.anomaly_score(NEW), model.anomaly_score(NEW))
    assert again.threshold() == model.threshold()


def test_a_second_product_is_learned_and_hides_no_fault_of_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr(split, "MAX_SURVEYED", 60)
    model = fitted_on([*GOOD[:56], *gravel(24)])
    stained = belts(8, seed=3)
    stained[:, 15:27, 30:42] -= 50
    assert (model.anomaly_score(stained) > model.threshold()).all()
    for good in belts(30, seed=2), gravel(30, seed=2):
        assert np.mean(model.anomaly_score(good) > model.threshold()) < 0.2
    mixed = np.concatenate([stained[:1], gravel(1, seed=2)])
    model.save(tmp_path / "m.kvae")
    PhotoModel.load(tmp_path / "m.kvae").export(tmp_path / "exported")
    exported = tf.saved_model.load(str(tmp_path / "exported")).anomaly_score(mixed)
    assert_allclose(exported["anomaly_score"], model.anomaly_score(mixed), rtol=1e-4)


def test_the_held_out_loss_is_of_photographs_that_were_not_learned(monkeypatch):
    train = mock.Mock(side_effect=InterruptedError)
    monkeypatch.setattr(patches.Rounds, "train", train)
    with pytest.raises(InterruptedError):
        fitted_on(GOOD[:16])
    given = train.call_args.kwargs
    learned = set(map(bytes, given["x"]))
    held_out = set(map(bytes, given["validation_data"][0]))
    assert len(held_out) > 100
    assert not learned & held_out


def test_features_that_overflow_give_a_huge_score_also_in_the_export(model, tmp_path):
    overloads = [1e20, 9.9e37, np.inf, -np.inf, np.nan]

    def overloaded(grid):
        """The first row of patches overflows, in a way that the photograph's width chooses."""
        overload = tf.gather(overloads, tf.shape(grid)[2] // 2 - 1)
        return tf.concat([tf.zeros_like(grid[:, :1]) + overload, grid[:, 1:]], 1)

    backbone = keras.Sequential([tiny_backbone(), keras.layers.Lambda(overloaded, lambda s: s)])
    broken = PhotoModel(0)
    broken._fitted = model._state._replace(extractor=Extractor(backbone, 56))
    broken.export(tmp_path / "exported")
    exported = tf.saved_model.load(str(tmp_path / "exported"))
    for patches_across in range(1, len(overloads) + 1):
        photos = belts(1, shape=(80, 5 * patches_across**2))
        (finding,) = broken.findings(photos)
        assert 1e20 < finding.anomaly_score < np.inf
        assert np.isfinite(finding.map).all()
        score = exported.anomaly_score(photos)["anomaly_score"]
        assert_allclose(score, [finding.anomaly_score], rtol=1e-4)


@pytest.mark.parametrize("value", [1e20, 9.9e37, np.inf, -np.inf])
def test_pixels_that_no_photograph_has_are_refused_and_never_wrapped_around(model, value):
    photos = NEW.astype("float32")
    photos[-1, 0, 0] = value
    for given in photos, [NEW[0], photos[-1]]:
        with pytest.raises(ValueError, match="uint8"):
            model.anomaly_score(given)


def test_the_file_holds_all_that_is_needed_and_no_photograph(model, tmp_path):
    model.save(tmp_path / "m.kvae")
    again = PhotoModel.load(tmp_path / "m.kvae")
    assert_array_equal(again.explain(NEW), model.explain(NEW))
    assert (again.threshold(), again.map_range) == (model.threshold(), model.map_range)
    with zipfile.ZipFile(tmp_path / "m.kvae") as file:
        assert {*file.namelist()} == {"photos.json", "vae.keras", "backbone.keras", "arrays.npz"}
        shapes = {name: array.shape for name, array in np.load(file.open("arrays.npz")).items()}
    assert {shapes[name] for name in shapes if not name.startswith("layout")} == {(40,)}
    assert shapes["layout.decoder"][0] == 10  # too few to span the 40 that it learned
    assert kvae.load(tmp_path / "m.kvae").threshold() == model.threshold()


def test_the_saved_model_gives_pythons_scores_and_maps(model, tmp_path):
    model.export(tmp_path / "exported")
    exported = tf.saved_model.load(str(tmp_path / "exported"))
    for photos in NEW, NEW[:1, :30, :, 0], NEW[:0]:
        found = exported.signatures["serving_default"](photos=tf.constant(photos))
        assert_allclose(found["anomaly_score"], model.anomaly_score(photos), rtol=1e-4)
        assert_allclose(found["map"], model.explain(photos), rtol=1e-4, atol=1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Expected photographs"):
        exported.anomaly_score(NEW[0])


def test_a_backbone_that_could_not_be_loaded_is_not_saved(tmp_path):
    backbone = keras.Sequential([tiny_backbone(), keras.layers.Lambda(lambda x: 2 * x)])
    with pytest.raises(ValueError, match=r"Nothing was saved.*Lambda"):
        fitted_on(GOOD[:8], backbone).save(tmp_path / "m.kvae")
    assert not any(tmp_path.iterdir())


def test_the_picture_shows_the_strangest_first(model):
    figure = kvae.plots.defects(model, [NEW[0], holed(NEW[1], 30), NEW[2][..., 0]], 2)
    assert figure.axes[0].get_title().startswith("1\n")
    red, green, _ = figure.axes[2].images[0].get_array()[20, 36]
    assert red > 200 > 50 > green


@pytest.mark.parametrize(
    ("photos", "error", "words"),
    [
        (GOOD[:7], ValueError, "at least 8 photographs"),
        (GOOD / 255, ValueError, "uint8"),
        (GOOD[0], ValueError, r"x\[None\]"),
        (GOOD.transpose(0, 3, 1, 2), ValueError, "colours last"),
        (["a.png"] * 9, TypeError, "as an array"),
        ("no/such/folder", FileNotFoundError, "does not exist"),
        (np.zeros((9, 20, 20), "uint8"), ValueError, "differ between patches"),
    ],
)
def test_bad_photographs_are_refused(photos, error, words):
    with pytest.raises(error, match=words):
        fitted_on(photos)


def test_other_mistakes_are_named(model):
    pooled = keras.Sequential([tiny_backbone(), keras.layers.GlobalAveragePooling2D()])
    with pytest.raises(ValueError, match="leave out any pooling"):
        fitted_on(GOOD, pooled)
    with pytest.raises(RuntimeError, match="Call `fit` first"):
        PhotoModel().anomaly_score(NEW)
    with pytest.raises(ValueError, match=r"Too few photographs.*at least 198"):
        model.threshold(0.01)
