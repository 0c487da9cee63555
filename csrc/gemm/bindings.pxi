cdef dict FORMATS = {"fp32": HP_FP32, "bf16": HP_BF16, "int16": HP_INT16, "int8": HP_INT8}


cdef hp_operand operand(cnp.ndarray matrix, int k_axis, int dtype=cnp.NPY_FLOAT32) except *:
    if cnp.PyArray_TYPE(matrix) != dtype or not cnp.PyArray_ISBEHAVED_RO(matrix):
        raise TypeError(f"need a {cnp.PyArray_DescrFromType(dtype)} matrix, not {matrix.dtype}")
    cdef hp_operand view
    view.dither, view.type, view.k_offsets = 0, type_of(dtype), NULL
    view.data = cnp.PyArray_DATA(matrix)
    view.k_stride = step(matrix, k_axis)
    view.line_stride = step(matrix, 1 - k_axis)
    if view.k_stride != 1 and view.line_stride != 1:
        raise TypeError("need a matrix with contiguous rows or columns")
    return view


cdef hp_type type_of(int dtype) noexcept:
    if dtype == cnp.NPY_UINT8:
        return HP_U8
    if dtype == cnp.NPY_INT8:
        return HP_I8
    return HP_I16 if dtype == cnp.NPY_INT16 else HP_F32


cdef hp_format exact_format(int dtype) noexcept:
    """The format in which a B of this type is multiplied as it is."""
    return HP_INT8 if dtype == cnp.NPY_INT8 else HP_INT16 if dtype == cnp.NPY_INT16 else HP_FP32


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


def values_a_lane(str precision):
    return current.path.gemm[<int>FORMATS[precision]].per_lane


def multiplications():
    return {precision: hp_multiplications[<int>format] for precision, format in FORMATS.items()}


cdef class Packed:
    cdef const hp_gemm_kernels *kernels
    cdef cnp.ndarray lanes
    cdef Py_ssize_t k, n
    cdef readonly object dtype

    def __init__(self, cnp.ndarray b not None, str precision="fp32"):
        cdef int dtype = cnp.PyArray_TYPE(b)
        cdef hp_format exact = exact_format(dtype)
        cdef hp_operand view = operand(b, 0, cnp.NPY_FLOAT32 if exact == HP_FP32 else dtype)
        self.kernels = &current.path.gemm[<int>FORMATS[precision] if exact == HP_FP32 else exact]
        self.k, self.n, self.dtype = extent(b, 0), extent(b, 1), b.dtype
        self.lanes = aligned_empty(hp_packed_lanes(self.kernels, self.k, self.n), cnp.NPY_UINT32)
        cdef hp_lane *to = <hp_lane *>cnp.PyArray_DATA(self.lanes)
        with nogil:
            hp_pack(self.kernels, view, self.k, self.n, to)

    @property
    def shape(self):
        return self.k, self.n


cdef hp_product product_with(b, Py_ssize_t k, int b_type, hp_format format) except *:
    cdef hp_product p
    memset(&p, 0, sizeof(p))
    if isinstance(b, Packed):
        if (<cnp.dtype?>(<Packed>b).dtype).type_num != b_type:
            raise TypeError(f"cannot multiply that type by {b.dtype}")
        p.kernels, p.k, p.n = (<Packed>b).kernels, (<Packed>b).k, (<Packed>b).n
        p.packed_b = <hp_lane *>cnp.PyArray_DATA((<Packed>b).lanes)
    else:
        p.kernels = &current.path.gemm[<int>format]
        p.b = operand(b, 0, b_type)
        p.k, p.n = extent(b, 0), extent(b, 1)
    if k != p.k:
        raise ValueError(f"cannot multiply rows of {k} by {p.k} x {p.n}")
    return p


cdef hp_product product(cnp.ndarray a, int a_type, b, int b_type, hp_format format) except *:
    cdef hp_product p = product_with(b, extent(a, 1), b_type, format)
    p.a, p.m = operand(a, 1, a_type), extent(a, 0)
    return p


cdef cnp.ndarray result_of(const hp_product *p, int dtype):
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = p.m, p.n
    return cnp.PyArray_EMPTY(2, shape, dtype, 0)


cdef int multiply(const hp_product *p) except -1:
    cdef bint done
    with nogil:
        done = hp_multiply(p)
    if not done:
        raise MemoryError("no room to pack a matrix")
    return 0


cdef struct NotedProduct:
    hp_product product
    bint *has_failed


cdef void multiply_again(const void *args, ptrdiff_t begin, ptrdiff_t end) noexcept nogil:
    cdef const NotedProduct *noted = <const NotedProduct *>args
    if not hp_multiply(&noted.product):
        noted.has_failed[0] = True


def integer_gemm(cnp.ndarray a not None, b not None):
    cdef bint wide = cnp.PyArray_TYPE(a) == cnp.NPY_INT16
    cdef int b_type = cnp.NPY_INT16 if wide else cnp.NPY_INT8
    cdef int a_type = cnp.NPY_INT16 if wide else cnp.NPY_UINT8
    cdef hp_product p = product(a, a_type, b, b_type, exact_format(b_type))
    out = result_of(&p, cnp.NPY_INT64 if wide else cnp.NPY_INT32)
    p.c, p.c_stride, p.c_type = cnp.PyArray_DATA(out), p.n, HP_I64 if wide else HP_I32
    multiply(&p)
    return out


def gemm(
    cnp.ndarray a not None,
    b not None,
    cnp.ndarray out=None,
    bint accumulate=False,
    cnp.ndarray bias=None,
    slope=None,
    cnp.ndarray gate=None,
    str precision="fp32",
    a_dither=0,
    b_dither=0,
    bint any_order=False,
    str function=None,
    cnp.ndarray derivative=None,
):
    cdef hp_product p = product(a, cnp.NPY_FLOAT32, b, cnp.NPY_FLOAT32, FORMATS[precision])
    if out is None:
        out = result_of(&p, cnp.NPY_FLOAT32)
    cdef hp_operand view = rows_of(out, p.m, p.n)
    p.c, p.c_stride = <void *>view.data, view.line_stride
    p.a.dither, p.b.dither = a_dither, b_dither

    p.any_order = any_order and bias is None and slope is None and p.c_stride == p.n and not p.packed_b
    p.epilogue.accumulate = accumulate
    p.epilogue.bias = floats(bias, p.n)
    if slope is not None:
        p.epilogue.slope = slope
        p.epilogue.rectify = gate is None
    if gate is not None:
        view = rows_of(gate, p.m, p.n)
        p.epilogue.gate, p.epilogue.gate_stride = <float *>view.data, view.line_stride
    cdef hp_activation finish
    if function is not None:
        finish = activation(function, 0, out, out, None, derivative)
        p.finish, p.any_order = current.path.activate, False
        p.finish_args = lasting(&finish, sizeof(finish)) if recording else <void *>&finish
        p.c_stride = p.n
    cdef NotedProduct noted
    if recording:
        noted.product, noted.has_failed = p, &(<Trace>recording).calls.has_failed
        note(multiply_again, &noted, sizeof(noted), 1, 0)
        note_key(0, a_dither, &noted, &noted.product.a.dither)
        note_key(1, b_dither, &noted, &noted.product.b.dither)
    multiply(&p)
    return out


pack = Packed
