"""Orientation, and images of more than 8 bits."""

import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from hpcnn.data.image_features import BYTES, ImageFeatures
from hpcnn.errors import UserError
from tests.support import corpus_from, everything

RAMP = np.arange(12 * 16).reshape(12, 16)
EIGHT_BITS = ImageFeatures([12, 16, 3], [0.0] * 3, [1.0] * 3, pixel_type=BYTES)


def save_pillow(pixels, path):
    Image.fromarray(pixels).save(path)


def save_colour_png(pixels, path):
    """Pillow cannot write 16-bit colours."""
    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {3: 2, 4: 6}[channels], 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    chunks = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + data, b"IEND")
    )
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def save_tiff(pixels, path):
    """Pillow would change the type."""
    height, width, channels = np.atleast_3d(pixels).shape
    tags = {256: width, 257: height, 258: 8 * pixels.itemsize, 262: 1 + (channels > 1), 273: 8}
    tags |= {277: channels, 279: pixels.nbytes, 339: "uif".index(pixels.dtype.kind) + 1}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    start = b"II*\0" + struct.pack("<I", 8 + pixels.nbytes)
    Path(path).write_bytes(
        start + pixels.tobytes() + struct.pack("<H", len(tags)) + entries + bytes(4)
    )


def fitted(images, suffix="png", save=save_pillow):
    """The features of a folder of these, and their rows as images."""
    for number, pixels in enumerate(images):
        folder = Path("data", "ab"[2 * number // len(images)])
        folder.mkdir(parents=True, exist_ok=True)
        save(pixels, f"{folder}/{number:04}.{suffix}")
    corpus = corpus_from("data", valid_fraction=0)
    features = corpus.encoding.features
    return features, everything(corpus.train).x.reshape(-1, *features.shape)


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
@pytest.mark.parametrize("loaded", [False, True])
def test_orientation_counts_once_for_files_and_images_in_memory(suffix, loaded):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.uint8(np.rot90(RAMP))).save(f"a.{suffix}", exif=exif, lossless=True)
    with Image.open(f"a.{suffix}") as image:
        if loaded:
            image.load()
        for item in f"a.{suffix}", image, image:
            assert_array_equal(EIGHT_BITS.pixels_of(item)[..., 0], RAMP)


@pytest.mark.parametrize(
    ("pixels", "suffix", "save"),
    [
        (np.uint16(RAMP), "png", save_pillow),
        (np.uint16(RAMP * 10), "pgm", save_pillow),
        (np.uint16(RAMP * 10), "tiff", save_tiff),
        (np.int16(RAMP * 10 - 1000), "tiff", save_tiff),
        (np.int32(RAMP * 10_000 - 500_000), "tiff", save_tiff),
        (np.uint32(RAMP * 20_000_000), "tiff", save_tiff),
        (np.float32(RAMP * 1e-9), "tiff", save_tiff),
        (np.uint16(RAMP[..., None] * [1, 3, 10]), "png", save_colour_png),
        (np.uint16(RAMP[..., None] * [1, 3, 10]), "tiff", save_tiff),
    ],
)
def test_deep_pixels_keep_their_values_from_every_source(pixels, suffix, save):
    images = [pixels, (pixels / 3).astype(pixels.dtype)]
    features, rows = fitted(images, suffix, save)
    wanted = np.broadcast_to(np.stack([np.atleast_3d(image) for image in images]), rows.shape)
    assert_allclose(rows, wanted, rtol=1e-6)
    assert_allclose(features.mean, wanted.mean(axis=(0, 1, 2), dtype=float), rtol=1e-5)
    with Image.open(f"data/a/0000.{suffix}") as image:
        for item in pixels, np.float64(pixels), image:
            assert_array_equal(features.pixels_of(item), rows[0])
    assert_array_equal(features.encode(wanted), rows.reshape(2, -1))


def test_hot_pixels_do_not_set_the_range():
    images = [np.uint16(RAMP) for _ in range(20)]
    for image in images:
        image[[1, 5, 7], [2, 9, 3]] = 65535
    images[3][2:4, 10:12] = 65535
    features, rows = fitted(images)
    assert features.pixel_range[1] <= RAMP.max() and max(features.scale) < 1.5 * RAMP.std()
    assert_array_equal(rows[0, 8:, :, 0], RAMP[8:])


def test_small_spots_that_many_images_have_keep_their_brightness():
    images = [np.uint16(RAMP) for _ in range(4)]
    for number, image in enumerate(images, 1):
        image[4:6, 4:6] = 9000 * number
    assert_array_equal(fitted(images)[1][..., 0], images)


def test_one_bright_image_outside_the_sample_counts():
    images = [np.uint16(RAMP * (300 if number == 301 else 1)) for number in range(520)]
    assert_array_equal(fitted(images)[1][..., 0], images)


def test_gaps_transparency_and_other_sizes():
    features, _ = fitted([np.uint16(RAMP), np.uint16(RAMP * 10)])
    assert_allclose(features.pixels_of(np.full((40, 30), 700, np.uint16)), 700, rtol=1e-6)
    for gaps in np.where(RAMP < 5, np.nan, RAMP), np.ma.masked_less(RAMP, 5):
        assert_allclose(features.pixels_of(gaps)[0, 4:6], [features.mean, [5] * 3], rtol=1e-6)
    save_colour_png(np.zeros((12, 16, 4)), "clear.png")
    assert_allclose(features.pixels_of("clear.png"), features.pixel_range[1])


@pytest.mark.parametrize("pixels", [np.uint8(RAMP), RAMP / 200, np.uint16(RAMP * 300)])
def test_a_deep_model_refuses_other_scales(pixels):
    features, _ = fitted([np.uint16(RAMP), np.uint16(RAMP * 20)])
    with pytest.raises(UserError, match="but the training images have"):
        features.pixels_of(pixels)


def test_an_8_bit_model_takes_deep_images_only_at_full_scale():
    for pixels, wanted in (RAMP * 256 + 9, RAMP), (RAMP // 9 * 257, RAMP // 9):
        assert_array_equal(EIGHT_BITS.pixels_of(np.uint16(pixels))[..., 0], wanted)
    hot = np.uint16(np.where(RAMP == 50, 65535, RAMP))
    for pixels in np.uint16(RAMP * 20), hot, RAMP / 255, np.int16(RAMP - 9):
        with pytest.raises(UserError, match="one depth"):
            EIGHT_BITS.pixels_of(pixels)


def test_a_model_without_a_pixel_type_takes_the_high_byte():
    pixels = replace(EIGHT_BITS, pixel_type="").pixels_of(np.uint16(RAMP * 20))
    assert_array_equal(pixels[..., 0], RAMP * 20 >> 8)


@pytest.mark.parametrize(("usual", "odd"), [(np.uint8, np.uint16), (np.uint16, np.uint8)])
def test_one_image_of_another_depth_is_found_among_many(usual, odd):
    with pytest.raises(UserError, match=r"0301\.png has .* one depth"):
        fitted([(odd if number == 301 else usual)(RAMP) for number in range(520)])


def test_an_offset_that_would_round_the_pixels_away_is_refused():
    with pytest.raises(UserError, match="subtract their offset"):
        fitted([np.int32(RAMP + 2_000_000_000)] * 2, "tiff")
