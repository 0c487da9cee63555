"""Checksums of raw columns, which ranks can work out piece by piece."""

import zlib
from functools import cache

from hpcnn.data.spool import as_bytes
from hpcnn.kernels import Array

# CRC-32 is arithmetic on polynomials over GF(2), whose highest bit here is the constant term.
MODULUS, ONE = 0xEDB88320, 1 << 31


def _product(a: int, b: int) -> int:
    product = 0
    for power in range(32):
        if a & (ONE >> power):
            product ^= b
        b = (b >> 1) ^ (MODULUS * (b & 1))
    return product


@cache
def _shift(size: int) -> int:
    """What so many more bytes multiply a checksum by: x to the power of their bits."""
    if size <= 1:
        return ONE >> 8 * size
    half = _shift(size // 2)
    return _product(_product(half, half), _shift(size % 2))


class Digest(dict[str, int]):
    """A checksum of each raw column. Encoded inputs would differ a little between processors."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}

    def add(self, name: str, values: Array) -> None:
        raw = as_bytes(values)
        self[name] = zlib.crc32(raw, self.get(name, 0))
        self._sizes[name] = self._sizes.get(name, 0) + len(raw)

    def extend(self, later: "Digest") -> None:
        """As if its values had been added here."""
        for name, size in later._sizes.items():
            self[name] = _product(self.get(name, 0), _shift(size)) ^ later[name]
            self._sizes[name] = self._sizes.get(name, 0) + size
