"""Short messages that stand for the difference between two flat buffers."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from hpcnn.autodiff.operation import Role
from hpcnn.autodiff.parameters import Parameters
from hpcnn.config import ParallelConfig
from hpcnn.kernels import Array
from hpcnn.system.arithmetic import ceil_div


class Compressor(Protocol):
    message_size: int  # in float32 values, the same for every message

    def encode(self, values: Array, reference: Array, message: Array) -> None: ...

    def add(self, message: Array, factor: float, out: Array) -> None:
        """out += factor * the difference that the message stands for."""


class Sign:
    """One bit a value, times the mean magnitude in its tensor, or its row of an embedding table."""

    def __init__(self, parameters: Parameters, dense_only: bool) -> None:
        self._parameters = parameters
        self._kernels = parameters.kernels
        self._dense_only = dense_only
        self._shapes = [
            p.shape if p.role is Role.TABLE else (1, p.size) for p in parameters.listed(dense_only)
        ]
        self._sizes = [
            rows + ceil_div(rows * ceil_div(columns, 16), 2) for rows, columns in self._shapes
        ]
        self.message_size = sum(self._sizes)

    def _tensors(self, flat: Array) -> Iterator[Array]:
        for (_, view), shape in zip(
            self._parameters.views(flat, self._dense_only), self._shapes, strict=True
        ):
            yield view.reshape(shape)

    def _parts(self, message: Array) -> Iterator[tuple[Array, Array]]:
        """Each tensor's scales, and its bits."""
        start = 0
        for (rows, columns), size in zip(self._shapes, self._sizes, strict=True):
            bits = message[start + rows : start + size].view(np.uint16)
            yield message[start : start + rows], bits[: rows * ceil_div(columns, 16)]
            start += size

    def encode(self, values: Array, reference: Array, message: Array) -> None:
        tensors = zip(self._tensors(values), self._tensors(reference), strict=True)
        for (x, base), part in zip(tensors, self._parts(message), strict=True):
            self._kernels.encode_signs(x, base, *part)

    def add(self, message: Array, factor: float, out: Array) -> None:
        for x, part in zip(self._tensors(out), self._parts(message), strict=True):
            self._kernels.add_signs(*part, factor, x)


class TopK:
    """The largest differences, exactly, with their places."""

    def __init__(self, parameters: Parameters, dense_only: bool, share: float) -> None:
        self._size = parameters.dense_size if dense_only else parameters.size
        self._kept = max(1, round(share * sum(p.size for p in parameters.listed(dense_only))))
        self._sizes = parameters.kernels.empty(self._size)
        self.message_size = 2 * self._kept

    def encode(self, values: Array, reference: Array, message: Array) -> None:
        sizes = np.subtract(values[: self._size], reference[: self._size], out=self._sizes)
        places = np.abs(sizes, out=sizes).argpartition(-self._kept)[-self._kept :]
        message[: self._kept] = values[places] - reference[places]
        message[self._kept :].view(np.int32)[...] = places

    def add(self, message: Array, factor: float, out: Array) -> None:
        out[message[self._kept :].view(np.int32)] += factor * message[: self._kept]


def compressor_for(settings: ParallelConfig, parameters: Parameters) -> Compressor | None:
    dense_only = settings.mix_rows != "all"
    if settings.compress == "topk":
        return TopK(parameters, dense_only, settings.topk or 1)
    return Sign(parameters, dense_only) if settings.compress == "sign" else None
