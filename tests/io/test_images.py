"""Images are read as a viewer shows them, and arrays without unpickling."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import sparse

from kvae.io import arrays
from kvae.io.images import Target
from tests.io.helpers import array, data

PIXELS = np.random.default_rng(0).integers(256, size=(3, 4, 5), dtype="uint8")


def test_a_folder_of_images_and_a_pickled_array(tmp_path):
    for index, image in enumerate(PIXELS):
        Image.fromarray(image).save(tmp_path / f"{index}.PNG")
    (tmp_path / ".cache").mkdir()
    Image.new("L", (2, 2)).save(tmp_path / ".cache/0.png")
    (tmp_path / "._0.PNG").write_text("what macOS leaves")
    np.testing.assert_array_equal(array(tmp_path), PIXELS)
    Image.new("L", (2, 2)).save(tmp_path / "small.png")
    with pytest.raises(ValueError, match=r"small\.png has size"):
        array(tmp_path)
    np.savez(tmp_path / "objects.npz", np.array([[{}]]))
    with pytest.raises(ValueError, match="pickle"):
        array(tmp_path / "objects.npz")


def draw(path, colour, mode):
    image = Image.new(mode, (5, 4), colour)
    image.putalpha(Image.fromarray(PIXELS[0]))
    image.save(path)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_a_transparent_image_lies_on_white(mode, tmp_path):
    draw(tmp_path / "a.png", "black", mode)
    np.testing.assert_array_equal(np.atleast_3d(array(tmp_path)[0])[..., 0], 255 - PIXELS[0])


def test_a_white_drawing_needs_another_background(tmp_path):
    draw(tmp_path / "a.png", "white", "LA")
    with pytest.raises(ValueError, match="--background black"):
        array(tmp_path)
    np.testing.assert_array_equal(array(tmp_path, background="black")[0], PIXELS[0])


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png"])
def test_each_page_is_an_example(name, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 40)
    first, *rest = map(Image.fromarray, PIXELS)
    first.save(tmp_path / name, save_all=True, append_images=rest)
    assert len(array(tmp_path)) == 3
    count, found = data(tmp_path).array_chunks(Target((4, 5)))
    rows, x = zip(*found, strict=True)
    assert (count, [part.page.tolist() for part in rows]) == (3, [[1, 2], [3]])
    np.testing.assert_array_equal(np.concatenate(x), PIXELS)


def test_images_are_read_with_the_channels_of_the_model(tmp_path):
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png")
    for channels in (1, 3):
        expected = np.repeat(PIXELS[:1, ..., None], channels, -1)
        np.testing.assert_array_equal(array(tmp_path, (4, 5, channels)), expected)
    Image.new("RGB", (5, 4), "red").save(tmp_path / "b.png")
    with pytest.raises(ValueError, match=r"b\.png is in colour"):
        array(tmp_path, (4, 5))


def test_what_pillow_opens_is_read_through_links_too(tmp_path):
    folder, elsewhere = tmp_path / "photos", tmp_path / "elsewhere"
    for path in (folder, elsewhere):
        path.mkdir()
    image = Image.new("RGB", (8, 8), "red")
    for name in ("a.jpg", "b.avif", "c.jfif", "d.ppm", "e.jp2", "../elsewhere/f.tga"):
        image.save(folder / name)
    image.save(folder / "g", "PNG")
    (folder / "cats").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(folder)
    (folder / "up").symlink_to(tmp_path)
    found = data(folder).pictures(Target())
    assert found.classes() == [None, None, None, "cats", None, None, None]
    assert (found.spooled(None)[..., 0] > 240).all()


def test_nothing_is_cut_off(tmp_path):
    wide = np.full((90, 160), 200, "uint8")
    wide[35:55, 8:28] = 0
    Image.fromarray(wide).save(tmp_path / "a.png")
    assert array(tmp_path, size=(32, 32)).min() == 0


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_an_image_is_upright(suffix, orientation, tmp_path):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(PIXELS[0]).save(path := tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_array_equal(array(path)[0], ImageOps.exif_transpose(Image.open(path)))


@pytest.mark.filterwarnings("error")
def test_a_mistyped_exif_tag_does_no_harm(tmp_path):
    turned, resolution = (0x0112, 3, 1, b"\6\0\0\0"), (0x011A, 2, 3, b"ab\0\0")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (turned, resolution))
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.jpg", exif=exif)
    assert array(tmp_path).shape == (1, 5, 4)


@pytest.mark.parametrize("size", [None, (4, 5)])
@pytest.mark.parametrize("suffix", ["gif", "tif", "png", "webp"])
def test_a_damaged_file_costs_one_warning(suffix, size, tmp_path):
    first, *rest = map(Image.fromarray, PIXELS)
    first.save(tmp_path / "b.png")
    first.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=rest)
    whole = path.read_bytes()
    for share in (0, 0.1, 0.45, 0.8):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.warns(UserWarning, match=f"a.{suffix}") as warned:
            np.testing.assert_array_equal(array(tmp_path, size=size), PIXELS[:1])
        assert len(warned) == 1


def png_of_16_bits(colour_type, channels):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, colour_type, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(b"\0" + b"\x0f\xff" * channels)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


@pytest.mark.parametrize(
    "content",
    [*map(png_of_16_bits, (0, 2, 4, 6), (1, 3, 2, 4)), b"P6 1 1 4095 " + b"\x0f\xff" * 3],
)
def test_more_than_8_bits_are_refused_in_colour_as_in_grey(content, tmp_path):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(ValueError, match="over 8 bits"):
        array(tmp_path)


def test_a_sparse_matrix(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(PIXELS[0]))
    np.testing.assert_array_equal(array(tmp_path / "a.npz")[:], PIXELS[0])
    sparse.save_npz(tmp_path / "a.npz", sparse.coo_array((10**7, 10**7)))
    with pytest.raises(ValueError, match="memory"):
        array(tmp_path / "a.npz")
