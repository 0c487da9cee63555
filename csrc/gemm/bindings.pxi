cdef hp_operand operand(cnp.ndarray matrix, int k_axis) except *:
    if cnp.PyArray_TYPE(matrix) != cnp.NPY_FLOAT32 or not cnp.PyArray_ISBEHAVED_RO(matrix):
        raise TypeError(f"need an aligned float32 matrix, not {matrix.dtype}")
    cdef hp_operand view
    view.data = cnp.PyArray_DATA(matrix)
    view.k_stride = step(matrix, k_axis)
    view.line_stride = step(matrix, 1 - k_axis)
    if view.k_stride != 1 and view.line_stride != 1:
        raise TypeError("need a matrix with contiguous rows or columns")
    return view


cdef inline ptrdiff_t step(cnp.ndarray matrix, int axis) except? -1:
    """NumPy leaves a stride arbitrary where it is never taken."""
    if extent(matrix, axis) == 1 or cnp.PyArray_SIZE(matrix) == 0:
        return 1
    return cnp.PyArray_STRIDE(matrix, axis) // cnp.PyArray_ITEMSIZE(matrix)


cdef hp_operand rows_of(cnp.ndarray matrix, Py_ssize_t rows, Py_ssize_t columns) except *:
    cdef hp_operand view = operand(matrix, 1)
    if extent(matrix, 0) != rows or extent(matrix, 1) != columns or view.k_stride != 1:
        raise ValueError(f"need a row-major matrix of {rows} x {columns}")
    return view


cdef class Packed:
    cdef const hp_gemm_kernels *kernels
    cdef cnp.ndarray lanes
    cdef Py_ssize_t k, n

    def __cinit__(self, cnp.ndarray b not None):
        cdef hp_operand view = operand(b, 0)
        self.kernels = &current.path.fp32
        self.k, self.n = extent(b, 0), extent(b, 1)
        self.lanes = aligned_empty(hp_packed_lanes(self.kernels, self.k, self.n), cnp.NPY_UINT32)
        cdef hp_lane *to = <hp_lane *>cnp.PyArray_DATA(self.lanes)
        with nogil:
            hp_pack(self.kernels, view, self.k, self.n, to)

    @property
    def shape(self):
        return self.k, self.n


def gemm(
    cnp.ndarray a not None,
    b not None,
    cnp.ndarray out=None,
    bint accumulate=False,
    cnp.ndarray bias=None,
    slope=None,
    cnp.ndarray gate=None,
):
    cdef hp_product p
    cdef hp_operand view
    cdef Py_ssize_t b_rows
    cdef cnp.npy_intp shape[2]
    cdef bint done
    memset(&p, 0, sizeof(p))
    p.a, p.m, p.k = operand(a, 1), extent(a, 0), extent(a, 1)
    if type(b) is Packed:
        p.kernels, b_rows, p.n = (<Packed>b).kernels, (<Packed>b).k, (<Packed>b).n
        p.packed_b = <hp_lane *>cnp.PyArray_DATA((<Packed>b).lanes)
    else:
        p.kernels, p.b, b_rows, p.n = &current.path.fp32, operand(b, 0), extent(b, 0), extent(b, 1)
    if b_rows != p.k:
        raise ValueError(f"cannot multiply {p.m} x {p.k} by {b_rows} x {p.n}")
    if out is None:
        shape[0], shape[1] = p.m, p.n
        out = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT32, 0)
    view = rows_of(out, p.m, p.n)
    p.c, p.c_stride = <float *>view.data, view.line_stride

    p.epilogue.accumulate = accumulate
    p.epilogue.bias = floats(bias, p.n)
    if slope is not None:
        p.epilogue.slope = slope
        p.epilogue.rectify = gate is None
    if gate is not None:
        view = rows_of(gate, p.m, p.n)
        p.epilogue.gate, p.epilogue.gate_stride = <float *>view.data, view.line_stride
    with nogil:
        done = hp_multiply(&p)
    if not done:
        raise MemoryError("no room to pack a matrix")
    return out
