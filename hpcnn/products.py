"""The matrix product, on NumPy arrays."""

from typing import NamedTuple

import numpy as np

from hpcnn import kernels
from hpcnn.config import ComputeConfig
from hpcnn.kernels import Array, cpu

FLOAT32 = np.dtype(np.float32)
INT32_MAX = 2**31 - 1
INT8_DEPTH = 2**31 // (255 * 128)  # no sum of this many terms can overflow
INT16_TERM = INT32_MAX // 512  # the kernels sum 512 terms in int32 before they widen
LEFT_TYPES: dict[object, object] = {
    np.dtype(b): np.dtype(a) for a, b in (("f4", "f4"), ("u1", "i1"), ("i2", "i2"))
}


class Packed(NamedTuple):
    """The right side of a product, copied into the order in which the kernels read it."""

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    parts: list[Array | kernels.Packed]  # a very deep int8 matrix has several
    largest: int  # magnitude, of an int16 matrix


def _operand(matrix: Array) -> Array:
    matrix = np.asarray(matrix)
    if matrix.ndim != 2:
        raise ValueError(f"need a matrix, not an array of shape {matrix.shape}")
    usable = matrix.itemsize in matrix.strides and matrix.flags.aligned
    return matrix if usable else matrix.copy()


def _largest(matrix: Array) -> int:
    return max(int(matrix.max(initial=0)), -int(matrix.min(initial=0)))


def _split(b: Array) -> Packed:
    """Described and cut into parts, which are not packed yet."""
    b = _operand(b)
    if b.dtype not in LEFT_TYPES:
        raise TypeError(f"the right side must be float32, int8 or int16, not {b.dtype}")
    parts: list[Array | kernels.Packed] = [b]
    if b.itemsize == 1 and len(b) > INT8_DEPTH:
        parts = [b[top : top + INT8_DEPTH] for top in range(0, len(b), INT8_DEPTH)]
    return Packed(b.shape, b.dtype, parts, _largest(b) if b.itemsize == 2 else 0)


def pack(b: Array, precision: str = "fp32") -> Packed:
    """Prepare `b` once, for many calls of `matmul`.

    With the precision bf16, int16 or int8, products with a float32 `b` are rounded to that.
    """
    split, precision = _split(b), ComputeConfig(precision).precision
    parts = [cpu.pack(np.asarray(part), precision) for part in split.parts]
    return Packed(split.shape, split.dtype, list(parts), split.largest)


def _int16_product(a: Array, b: Packed) -> Array:
    if _largest(a) * b.largest <= INT16_TERM:
        return cpu.integer_gemm(a, b.parts[0])
    total: Array = 128 * _int16_product(a >> 7, b) + _int16_product(a & 127, b)
    return total


def _deep_int8_product(a: Array, b: Packed) -> Array:
    total = np.zeros((len(a), b.shape[1]), np.int64)
    for number, part in enumerate(b.parts):
        total += cpu.integer_gemm(a[:, number * INT8_DEPTH :][:, :INT8_DEPTH], part)
    if ((narrow := total.astype(np.int32)) != total).any():
        raise OverflowError("a sum does not fit int32: multiply as int16, which gives int64")
    return narrow


def matmul(a: Array, b: Array | Packed) -> Array:
    """float32 by float32; or, exactly, uint8 by int8 to int32, or int16 by int16 to int64."""
    if getattr(a, "dtype", None) is FLOAT32:
        try:  # first as they are, since a small product takes no longer than the checks below
            return cpu.gemm(a, b.parts[0] if isinstance(b, Packed) else b)
        except (TypeError, ValueError):
            pass
    a, b = _operand(a), b if isinstance(b, Packed) else _split(b)
    if a.dtype != LEFT_TYPES[b.dtype]:
        raise TypeError(
            f"a {b.dtype} matrix needs {LEFT_TYPES[b.dtype]} on its left, not {a.dtype}"
        )
    if a.shape[1] != b.shape[0]:
        raise ValueError("cannot multiply {} x {} by {} x {}".format(*a.shape, *b.shape))
    if a.itemsize == 4:
        return cpu.gemm(a, b.parts[0])
    if a.itemsize == 2:
        return _int16_product(a, b)
    return cpu.integer_gemm(a, b.parts[0]) if len(b.parts) == 1 else _deep_int8_product(a, b)
