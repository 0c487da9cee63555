"""The matrix product, on NumPy arrays."""

import numpy as np

from hpcnn.kernels import Array, cpu
from hpcnn.kernels.native import Packed


def _operand(matrix: Array) -> Array:
    matrix = np.asarray(matrix)
    if matrix.dtype != np.float32:
        raise TypeError(f"need a float32 matrix, not {matrix.dtype}; use astype")
    if matrix.ndim != 2:
        raise ValueError(f"need a matrix, not an array of shape {matrix.shape}")
    usable = matrix.itemsize in matrix.strides and matrix.flags.aligned
    return matrix if usable else matrix.copy()


def pack(b: Array) -> Packed:
    """Copy `b` into the kernels' own order, once, for use in many calls of `matmul`."""
    return Packed(_operand(b))


def matmul(a: Array, b: Array | Packed) -> Array:
    """The product of two float32 matrices. `b` may come from `pack`."""
    return cpu.gemm(_operand(a), b if isinstance(b, Packed) else _operand(b))
