"""How images become a network's inputs: one size, and one scale of brightness for them all."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.image_decoding import DeepImage, decode_image, in_rgb, name_of
from hpcnn.data.pixel_range import fills_16_bits
from hpcnn.data.rows import Expansion
from hpcnn.errors import UserError
from hpcnn.kernels import Array

BYTES, INTEGERS, FLOATS = "bytes", "integers", "floats"


@dataclass(frozen=True)
class ImageFeatures(ArrayFeatures):
    """Rows are bytes, or float32 in deep images' own units. Each channel has a mean and a scale."""

    pixel_type: str = ""  # of the training images; with none, any integers are taken as 16 bits
    pixel_range: list[float] | None = None  # of deep training images, without hot pixels

    @cached_property
    def limits(self) -> tuple[float, float] | None:
        """Where deep pixels are clipped. New images may be somewhat brighter or darker."""
        if not self.pixel_range:
            return None
        low, high = self.pixel_range
        return 2 * low - high, 2 * high - low

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(self.width, pixels=tuple(zip(self.mean, self.scale, strict=True)))

    def describe(self) -> list[str]:
        size = "images of {1} x {0} pixels".format(*self.shape)
        if not self.pixel_range:
            return [size]
        return [f"{size}, of more than 8 bits", f"pixel values from {self._range_in_words}"]

    @property
    def _range_in_words(self) -> str:
        return " to ".join(f"{end:g}" for end in self.pixel_range or (0, 255))

    def encode(self, x: Array) -> Array:
        is_deep = x.dtype != np.uint8
        if (
            is_deep != bool(self.limits)
            or x.dtype.kind not in "iuf"
            or [*x.shape[1:]] != self.shape
        ):
            kind = f"values from {self._range_in_words}" if self.limits else "bytes"
            raise UserError(
                f"the model takes images, or {kind} in rows of {self.shape}, not {x.dtype}{x.shape}"
            )
        if is_deep:
            x = np.array([self._deep_pixels(DeepImage.of(row), row) for row in x], np.float32)
        return x.reshape(len(x), self.width)

    def pixels_of(self, item: Any) -> Array:
        """[height, width, 3], from a file, a Pillow image or an array."""
        image = decode_image(item, max(self.shape[:2]))
        if self.limits and isinstance(image, DeepImage):
            return self._deep_pixels(image, item)
        if self.limits:
            raise UserError(
                f"{name_of(item)} has 8 bits, but the training images have more, with values from "
                f"{self._range_in_words}: give it at their depth"
            )
        return self._fitted(self._in_8_bits(image, item) if isinstance(image, DeepImage) else image)

    def _fitted(self, image: Any) -> Array:
        """Scaled to cover the model's size, with its middle kept."""
        from PIL.ImageOps import fit

        size = self.shape[1], self.shape[0]
        return np.asarray(image if image.size == size else fit(image, size))

    def _in_8_bits(self, image: DeepImage, item: Any) -> Any:
        from PIL import Image

        values = image.values
        is_integer = np.issubdtype(values.dtype, np.integer) and values.itemsize <= 4
        if not is_integer or (self.pixel_type and not fills_16_bits(values)):
            raise UserError(
                f"{name_of(item)} has {values.dtype.name} pixels from {values.min():g} to "
                f"{values.max():g}, whose scale beside 8-bit training images is unknown: "
                "convert all the images to one depth"
            )
        high_bytes = (image.pixels >> 8).astype(np.uint8)
        return in_rgb(
            Image.fromarray(high_bytes if high_bytes.shape[2] > 1 else high_bytes[..., 0])
        )

    def _deep_pixels(self, image: DeepImage, item: Any) -> Array:
        assert self.pixel_range and self.limits
        (low, high), white = self.limits, self.pixel_range[1]
        values = image.values.astype(np.float64)
        is_outside = 2 * np.count_nonzero((values < low) | (values > high)) > values.size
        darkest, brightest = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
        is_rescaled = self.pixel_type == INTEGERS and 0 <= darkest <= brightest <= 1
        if is_outside or (is_rescaled and np.any(values % 1 > 0)):
            raise UserError(
                f"{name_of(item)} has values from {darkest:g} to {brightest:g}, but the training "
                f"images have {self.pixel_type} from {self._range_in_words}: give it on their scale"
            )
        # Before scaling, which would smear a hot or missing pixel over its neighbours.
        values = np.where(np.isnan(values), self.mean[: values.shape[2]], values.clip(low, high))
        if (opacity := image.opacity) is not None:
            values = white + opacity * (values - white)
        planes = values.astype(np.float32).transpose(2, 0, 1)
        if list(planes.shape[1:]) != self.shape[:2]:
            from PIL import Image

            planes = np.stack([self._fitted(Image.fromarray(p)) for p in planes]).clip(low, high)
        return np.broadcast_to(planes.transpose(1, 2, 0), self.shape)
