"""Image files as a source of examples. A folder's name is the class of all that is under it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from hpcnn.arithmetic import ceil_div
from hpcnn.config import DataConfig
from hpcnn.data.encoding import Encoding, ImageFeatures
from hpcnn.data.folders import files_under, image_parts, is_image
from hpcnn.data.moments import standardisation
from hpcnn.data.rows import Rows
from hpcnn.data.source import CHUNK_VALUES, Kept
from hpcnn.data.target import Classes
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu

USUAL_MOST_SIDE, MOST_SIDE, SAMPLE = 64, 512, 512


def _upright(item: Any, least_side: int | None = None) -> Any:
    """A file, a Pillow image or an array of bytes, in RGB, with any transparency on white."""
    from PIL import Image, ImageOps

    try:
        if isinstance(item, str | Path):
            with Image.open(item) as opened:
                if least_side:  # a JPEG can be decoded at a fraction of its size
                    opened.draft("RGB", (2 * least_side, 2 * least_side))
                image = ImageOps.exif_transpose(opened)
        else:
            image = item if isinstance(item, Image.Image) else Image.fromarray(item)
        if image.mode == "F":
            raise ValueError("its pixels are floats, not bytes")
        if image.mode.startswith("I"):  # 16 bits, which Pillow would clip
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(
                Image.new("RGBA", image.size, "white"), image.convert("RGBA")
            )
        return image if image.mode == "RGB" else image.convert("RGB")
    except (OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError) as error:
        name = item if isinstance(item, str | Path) else "in memory"
        raise UserError(f"cannot read the image {name}: {error}") from error


def _pixels(height: int, width: int, items: Sequence[Any]) -> bytes:
    """Each is scaled to cover that size, and its middle is kept."""
    images = (_upright(item, max(height, width)) for item in items)
    from PIL.ImageOps import fit

    return b"".join(
        (i if i.size == (width, height) else fit(i, (width, height))).tobytes() for i in images
    )


def _decoded(items: Sequence[Any], height: int, width: int) -> Array:
    step = ceil_div(len(items), cpu.threads()) or 1
    with ThreadPoolExecutor(cpu.threads()) as pool:
        parts = pool.map(
            partial(_pixels, height, width),
            (items[i : i + step] for i in range(0, len(items), step)),
        )
        return np.frombuffer(b"".join(parts), np.uint8).reshape(len(items), height * width * 3)


@dataclass(frozen=True)
class ImageSource:
    items: Sequence[Any]
    folder: Path | None = None  # whose subfolders are the classes

    def __post_init__(self) -> None:
        if not find_spec("PIL"):
            raise UserError("images need Pillow: `pip install pillow`")

    @staticmethod
    def of_folder(folder: Path, part: str) -> "ImageSource":
        parts = image_parts(folder)
        folder = parts.get(part) or parts.get("train") or folder
        if not (items := list(filter(is_image, files_under(folder)))):
            raise UserError(f"there is no image in {folder}")
        return ImageSource(items, folder)

    @cached_property
    def _labels(self) -> dict[str, str]:
        """Of each image that is within a class folder."""
        splits = (item.removeprefix(f"{self.folder}/").partition("/") for item in self.items)
        pairs = zip(self.items, splits, strict=True) if self.folder else ()
        return {item: label for item, (label, within, _) in pairs if within}

    @property
    def unlabelled(self) -> int:
        return len(self.items) - len(self._labels)

    def count(self, config: DataConfig) -> int:
        config.refuse_columns("a folder of images")
        if config.task == "regression" or config.threshold is not None or not self._labels:
            raise UserError(
                "to learn from images, give one folder that has a folder for each class"
            )
        return len(self._labels)

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        sample = np.array(list(self._labels), object)[training]
        sample = sample[:: ceil_div(len(sample), SAMPLE)]
        if (config.image_size or 0) > MOST_SIDE:
            raise UserError(f"--image-size can be at most {MOST_SIDE}")
        size = np.median(
            [_upright(item).size[::-1] for item in sample[:: SAMPLE // 64][:64]], axis=0
        )
        side = config.image_size or min(size.max(), USUAL_MOST_SIDE)
        height, width = np.maximum(np.round(size * side / size.max()), 1).astype(int).tolist()
        mean, scale = standardisation([_decoded(list(sample), height, width).reshape(-1, 3)])
        features = ImageFeatures([height, width, 3], mean.tolist(), scale.tolist())
        return Encoding(features, Classes(["folder"], sorted(set(self._labels.values()))))

    def _chunks(
        self, items: Sequence[Any], encoding: Encoding
    ) -> Iterator[tuple[Sequence[Any], Array]]:
        if not isinstance(features := encoding.features, ImageFeatures):
            raise UserError("this model was not trained on image files")
        step = max(4 * CHUNK_VALUES // features.width, 1)
        for start in range(0, len(items), step):
            yield (
                items[start : start + step],
                _decoded(items[start : start + step], *features.shape[:2]),
            )

    def chunks(self, encoding: Encoding) -> Iterator[Rows]:
        for items, pixels in self._chunks(list(self._labels), encoding):
            yield Rows(pixels, encoding.target.encode(np.array([self._labels[i] for i in items])))

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Rows, Kept]]:
        if keep:
            raise UserError("images have no columns to --keep")
        for items, pixels in self._chunks(self.items, encoding):
            yield Rows(pixels), {"file": list(items)}
