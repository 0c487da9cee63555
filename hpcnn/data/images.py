"""Image files as a source of examples. A folder's name is the class of all that is under it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.digest import Digest
from hpcnn.data.encoding import Encoding
from hpcnn.data.folders import files_under, image_parts, is_image
from hpcnn.data.image_decoding import DeepImage, decode_image
from hpcnn.data.image_features import BYTES, FLOATS, INTEGERS, ImageFeatures
from hpcnn.data.pixel_range import Extremes, extremes, fills_16_bits, pixel_range
from hpcnn.data.rows import Rows
from hpcnn.data.scaling import moments
from hpcnn.data.source import CHUNK_VALUES, Then, as_it_is
from hpcnn.data.target import Classes, Target
from hpcnn.data.workers import ALONE, SameFile, Workers
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.system import heartbeat
from hpcnn.system.arithmetic import ceil_div

USUAL_MOST_SIDE, MOST_SIDE, SAMPLE, SHAPE_SAMPLE = 64, 512, 512, 64

T = TypeVar("T")


def _on_threads(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    step = ceil_div(len(items), cpu.threads()) or 1
    shares = (items[start : start + step] for start in range(0, len(items), step))
    with ThreadPoolExecutor(cpu.threads()) as pool:
        return list(chain(*pool.map(lambda share: list(map(function, share)), shares)))


def _in_chunks(items: Sequence[Any], features: ImageFeatures) -> Iterator["_Chunk"]:
    step = max(4 * CHUNK_VALUES // features.width, 1)
    return (_Chunk(items[start : start + step]) for start in range(0, len(items), step))


class _Chunk:
    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items
        self._files = [SameFile(Path(item)) for item in items if isinstance(item, str)]

    def pixels(self, features: ImageFeatures) -> Array:
        """A row for each image."""
        heartbeat.beat()
        return np.array(_on_threads(features.pixels_of, self.items)).reshape(len(self.items), -1)


def _labelled(
    encoding: Encoding, folder: Path | None, then: Then, chunk: _Chunk
) -> tuple[Any, Digest]:
    pixels, digest = chunk.pixels(_features(encoding)), Digest()
    digest.add("pixels", pixels)
    labels = np.array([_label(item, folder) for item in chunk.items])
    return then(Rows(pixels, encoding.target.encode(labels))), digest


def _unlabelled(features: ImageFeatures, then: Then, chunk: _Chunk) -> Any:
    return then((Rows(chunk.pixels(features)), {"file": list(chunk.items)}))


def _label(item: str, folder: Path | None) -> str | None:
    """That of an image that is within a class folder."""
    label, is_within, _ = item.removeprefix(f"{folder}/").partition("/")
    return label if is_within else None


def _features(encoding: Encoding) -> ImageFeatures:
    if not isinstance(encoding.features, ImageFeatures):
        raise UserError("this model was not trained on image files")
    return encoding.features


class _Measures(NamedTuple):
    is_float: bool
    fills_16_bits: bool
    extremes: tuple[Extremes, Extremes]


def _measures_if_deep(item: Any) -> _Measures | None:
    if not isinstance(image := decode_image(item), DeepImage):
        return None
    values = image.values
    return _Measures(values.dtype.kind == "f", fills_16_bits(values), extremes(values))


def _depth(files: Sequence[str]) -> tuple[str, list[float] | None]:
    """The type of the pixels, and their range if every image is deep."""
    deep: dict[str, _Measures] = {}
    for start in range(0, len(files), SHAPE_SAMPLE):
        heartbeat.beat()
        chunk = files[start : start + SHAPE_SAMPLE]
        found = zip(chunk, _on_threads(_measures_if_deep, chunk), strict=True)
        deep |= {file: measures for file, measures in found if measures}
        if shallow := [file for file in chunk if file not in deep]:
            if dim := [file for file, measures in deep.items() if not measures.fills_16_bits]:
                raise UserError(
                    f"{shallow[0]} has 8 bits, but {dim[0]} has more, on an unknown scale: "
                    "convert all the images to one depth"
                )
            return BYTES, None  # later deep images are checked as they are encoded
    pixel_type = FLOATS if all(measures.is_float for measures in deep.values()) else INTEGERS
    return pixel_type, list(pixel_range([measures.extremes for measures in deep.values()]))


@dataclass
class ImageSource:
    items: Sequence[Any]
    folder: Path | None = None  # whose subfolders are the classes
    workers: Workers = ALONE
    digest: Digest = field(default_factory=Digest)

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
        labels = ((item, _label(item, self.folder)) for item in self.items if self.folder)
        return {item: label for item, label in labels if label is not None}

    @property
    def unlabelled(self) -> int:
        return len(self.items) - len(self._labels)

    def count(self, config: DataConfig, given: Target | None = None) -> int:
        config.refuse_columns("a folder of images")
        if config.task == "regression" or config.threshold is not None or not self._labels:
            raise UserError(
                "to learn from images, give one folder that has a folder for each class"
            )
        return len(self._labels)

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        items = np.array(list(self._labels), object)[training].tolist()
        sample = items[:: ceil_div(len(items), SAMPLE)]
        if (config.image_size or 0) > MOST_SIDE:
            raise UserError(f"--image-size can be at most {MOST_SIDE}")
        shaped = sample[:: SAMPLE // SHAPE_SAMPLE][:SHAPE_SAMPLE]
        size = np.median([decode_image(item).size[::-1] for item in shaped], axis=0)
        side = config.image_size or min(size.max(), USUAL_MOST_SIDE)
        height, width = np.maximum(np.round(size * side / size.max()), 1).astype(int).tolist()
        # Held-out images count here, so that no seed clips one, and an ensemble has one range.
        pixel_type, ends = _depth(list(self._labels))
        black = [ends[0] if ends else 0.0] * 3
        features = ImageFeatures(
            [height, width, 3], black, [1.0] * 3, pixel_type=pixel_type, pixel_range=ends
        )
        # Bytes are bounded, but a sample could miss deep images that are far brighter.
        chunks = _in_chunks(items if ends else sample, features)
        decoded = self.workers.map(partial(_Chunk.pixels, features=features), chunks)
        found = moments(pixels.reshape(-1, 3) for pixels in decoded)
        features = replace(features, mean=found.mean.tolist(), scale=found.scale.tolist())
        return Encoding(features, Classes(["folder"], sorted(set(self._labels.values()))))

    def chunks(self, encoding: Encoding, then: Then = as_it_is) -> Iterator[Any]:
        self.digest = Digest()
        chunks = _in_chunks(list(self._labels), _features(encoding))
        work = partial(_labelled, encoding, self.folder, then)
        for result, digest in self.workers.map(work, chunks):
            self.digest.extend(digest)
            yield result

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = (), then: Then = as_it_is
    ) -> Iterator[Any]:
        if keep:
            raise UserError("images have no columns to --keep")
        features = _features(encoding)
        work = partial(_unlabelled, features, then)
        return self.workers.map(work, _in_chunks(self.items, features))
