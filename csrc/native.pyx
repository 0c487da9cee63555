"""Binds the C kernels: checks the arrays, releases the GIL and calls. See kernels/backend.py.

Arrays are read through NumPy's C interface, because a typed memoryview costs as much to acquire
as a small kernel takes to run.
"""

from functools import partial

import numpy as np

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from declarations cimport *

cnp.import_array()

cdef enum:
    GRAIN = 16384  # fewer values than this do not repay a thread
    BAND = 32  # rows with a partial sum of their own

cdef hp_named_path usable[HP_MOST_PATHS]
cdef int usable_count = hp_usable_paths(usable)
cdef hp_named_path current = usable[usable_count - 1]


def paths():
    return [usable[i].name.decode() for i in range(usable_count)]


def path():
    return current.name.decode()


def use_path(str name):
    global current
    current = usable[<int>paths().index(name)]


def threads():
    return hp_threads()


def set_alone(bint is_alone):
    hp_set_alone(is_alone)


def use_threads(int count):
    hp_set_threads(count)


cdef void *memory(cnp.ndarray array, int dtype, Py_ssize_t size) except? NULL:
    """The start of a contiguous array of this type and size, or NULL for None."""
    if array is None:
        return NULL
    if not (cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_TYPE(array) == dtype):
        raise TypeError(f"need a contiguous {cnp.PyArray_DescrFromType(dtype)} array")
    if cnp.PyArray_SIZE(array) != size:
        raise ValueError(f"need {size} values, not {cnp.PyArray_SIZE(array)}")
    return cnp.PyArray_DATA(array)


cdef inline float *floats(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <float *>memory(array, cnp.NPY_FLOAT32, size)


cdef const int64_t *indices(cnp.ndarray array, Py_ssize_t size, int64_t limit) except? NULL:
    """Each is checked to be from 0 up to, and not including, the limit."""
    cdef const int64_t *values = <int64_t *>memory(array, cnp.NPY_INT64, size)
    cdef int64_t signs = 0
    for i in range(size):
        signs |= values[i] | (limit - 1 - values[i])
    if signs < 0:
        raise IndexError(f"an index is not within {limit}")
    return values


cdef inline Py_ssize_t extent(cnp.ndarray matrix, int axis) except -1:
    if cnp.PyArray_NDIM(matrix) != 2:
        raise ValueError(f"need a matrix, not {cnp.PyArray_NDIM(matrix)} dimensions")
    return cnp.PyArray_DIM(matrix, axis)


cdef cnp.ndarray aligned_empty(Py_ssize_t size, int dtype):
    """`size` 32-bit values from the start of a cache line."""
    cdef cnp.npy_intp padded = size + 16
    cdef cnp.ndarray space = cnp.PyArray_EMPTY(1, &padded, dtype, 0)
    cdef Py_ssize_t skip = (-<size_t>cnp.PyArray_DATA(space) & 63) // 4
    return space[skip : skip + size]


def empty(Py_ssize_t size):
    return aligned_empty(size, cnp.NPY_FLOAT32)


include "replay.pxi"
include "waiting.pxi"
include "gemm/bindings.pxi"
include "elementwise/bindings.pxi"
include "elementwise/arithmetic.pxi"
include "convolution/patches.pxi"
include "convolution/filters.pxi"
include "convolution/images.pxi"
include "elementwise/embeddings.pxi"
include "sequences/bindings.pxi"
