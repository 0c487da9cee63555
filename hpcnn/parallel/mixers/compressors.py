"""Short messages that stand for the difference between two flat buffers."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from hpcnn.config import ParallelConfig
from hpcnn.kernels import Array, cpu
from hpcnn.parallel.mixers.mixer import Piece
from hpcnn.system.arithmetic import ceil_div


class Compressor(Protocol):
    message_size: int  # in float32 values, the same for every message

    def encode(self, values: Array, reference: Array, message: Array) -> None: ...

    def add(self, message: Array, factor: float, out: Array) -> None:
        """out += factor * the difference that the message stands for."""


class Sign:
    """One bit a value, times the mean magnitude in its tensor, or its row of an embedding table."""

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces
        self._sizes = [p.rows + ceil_div(p.rows * ceil_div(p.columns, 16), 2) for p in pieces]
        self.message_size = sum(self._sizes)

    def _parts(self, message: Array) -> Iterator[tuple[Piece, Array, Array]]:
        """Each piece, its scales, and its bits."""
        for piece, size in zip(self._pieces, self._sizes, strict=True):
            bits = message[piece.rows : size].view(np.uint16)
            yield piece, message[: piece.rows], bits[: piece.rows * ceil_div(piece.columns, 16)]
            message = message[size:]

    def encode(self, values: Array, reference: Array, message: Array) -> None:
        for piece, scales, bits in self._parts(message):
            cpu.encode_signs(piece.of(values), piece.of(reference), scales, bits)

    def add(self, message: Array, factor: float, out: Array) -> None:
        for piece, scales, bits in self._parts(message):
            cpu.add_signs(scales, bits, factor, piece.of(out))


class TopK:
    """The largest differences, exactly, with their places."""

    def __init__(self, size: int, pieces: list[Piece], share: float) -> None:
        self._kept = min(max(1, round(share * sum(p.rows * p.columns for p in pieces))), size)
        self._sizes, self.message_size = cpu.empty(size), 2 * self._kept

    def encode(self, values: Array, reference: Array, message: Array) -> None:
        sizes = np.subtract(values, reference, out=self._sizes)
        places = np.abs(sizes, out=sizes).argpartition(-self._kept)[-self._kept :]
        message[: self._kept] = values[places] - reference[places]
        message[self._kept :].view(np.int32)[...] = places

    def add(self, message: Array, factor: float, out: Array) -> None:
        out[message[self._kept :].view(np.int32)] += factor * message[: self._kept]


def compressor_for(settings: ParallelConfig, size: int, pieces: list[Piece]) -> Compressor:
    return TopK(size, pieces, settings.topk or 1) if settings.compress == "topk" else Sign(pieces)
