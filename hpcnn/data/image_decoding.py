"""From a file, a Pillow image or an array to upright pixels, with all the bits that they have."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import Array

BITS_PER_SAMPLE, SAMPLE_FORMAT, UNSIGNED = 258, 339, (1,)  # two TIFF tags, and the last's default
OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class DeepImage(NamedTuple):
    """Of more than 8 bits a channel, which Pillow would clip on its way to RGB."""

    pixels: Array  # [height, width, channels]: grey or RGB, and then perhaps alpha

    @staticmethod
    def of(pixels: Array) -> "DeepImage":
        pixels = pixels[..., None] if pixels.ndim == 2 else pixels
        if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
            raise ValueError(f"its shape is {pixels.shape}, not (height, width, 1 to 4 channels)")
        if np.ma.is_masked(pixels):
            pixels = np.ma.filled(pixels.astype(np.float64), np.nan)
        return DeepImage(np.asarray(pixels))

    @property
    def values(self) -> Array:
        return self.pixels[..., : 1 if self.pixels.shape[2] < 3 else 3]

    @property
    def opacity(self) -> Array | None:
        if self.pixels.shape[2] % 2:
            return None
        opaque = 1 if self.pixels.dtype.kind == "f" else np.iinfo(self.pixels.dtype).max
        return np.clip(np.nan_to_num(self.pixels[..., -1:] / opaque), 0, 1)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, as Pillow has them."""
        return self.pixels.shape[1], self.pixels.shape[0]


def name_of(item: Any) -> str:
    return f"the image {item}" if isinstance(item, str | Path) else "an image in memory"


def _raw_mode(tile: Any) -> str:
    return str(tile[3][0] if isinstance(tile[3], tuple) and tile[3] else tile[3])


def _has_16_bit_colours(image: Any) -> bool:
    tiles = getattr(image, "tile", [])  # only until the image is loaded
    return bool(tiles and getattr(image, "filename", "")) and _raw_mode(tiles[0])[:-1] in (
        "RGB;16",
        "RGBA;16",
    )


def _16_bit_colours(image: Any) -> Array:
    """Pillow keeps only the high bytes. Told the opposite byte order, it keeps the low ones."""
    from PIL import Image, ImageOps

    def reversed_bytes(tile: Any) -> Any:
        mode = _raw_mode(tile)[:-1] + OTHER_BYTE_ORDER[_raw_mode(tile)[-1]]
        parts = (*tile[:3], (mode, *tile[3][1:]) if isinstance(tile[3], tuple) else mode)
        return getattr(tile, "_make", tuple)(parts)

    with Image.open(image.filename) as high, Image.open(image.filename) as low:
        for copy in high, low:
            copy.seek(image.tell())
        low.tile = list(map(reversed_bytes, low.tile))
        halves = [np.asarray(ImageOps.exif_transpose(half), np.uint16) for half in (high, low)]
    return halves[0] << 8 | halves[1]


def in_rgb(image: Any) -> Any:
    """With any transparency on white."""
    from PIL import Image

    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _upright(image: Any) -> Any:
    from PIL import ImageOps

    if _has_16_bit_colours(image):
        return DeepImage.of(_16_bit_colours(image))
    tags = getattr(image, "tag_v2", {})
    image = ImageOps.exif_transpose(image)
    if not image.mode.startswith(("I", "F")):
        return in_rgb(image)
    pixels = np.asarray(image)
    if tags.get(BITS_PER_SAMPLE) == (32,) and tags.get(SAMPLE_FORMAT, UNSIGNED) == UNSIGNED:
        pixels = pixels.view(np.uint32)  # which Pillow takes to be signed
    return DeepImage.of(pixels)


def decode_image(item: Any, least_side: int | None = None) -> Any:
    """A Pillow image in RGB, or else a DeepImage."""
    from PIL import Image

    try:
        if isinstance(item, str | Path):
            with Image.open(item) as opened:
                if least_side:  # a JPEG can be decoded at a fraction of its size
                    opened.draft("RGB", (2 * least_side, 2 * least_side))
                return _upright(opened)
        if isinstance(item, Image.Image):
            return _upright(item)
        pixels = np.asanyarray(item)
        if pixels.dtype.kind in "iuf" and pixels.dtype != np.uint8:
            return DeepImage.of(pixels)
        return in_rgb(Image.fromarray(pixels))
    except (OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"cannot read {name_of(item)}: {error}") from error
