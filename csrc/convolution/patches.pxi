cdef const int64_t *offsets(table, Py_ssize_t room) except? NULL:
    return indices(table, len(table), room + 1)


cdef hp_product scattered(a, lines, ks, out, c_rows, Py_ssize_t columns, hp_product p) except *:
    """Gives p an A and a C that lie at offsets."""
    p.m, p.k, p.n = len(lines), len(ks), columns
    p.a.data, p.a.type, p.a.k_stride = floats(a, a.size), HP_F32, 1
    p.at.ks = offsets(ks, a.size)
    cdef int64_t reach = 0
    for k in range(p.k):
        reach = max(reach, p.at.ks[k])
    p.at.lines = offsets(lines, a.size - 1 - reach)
    p.c = floats(out, out.size)
    p.at.c_rows = indices(c_rows, p.m, out.size - columns + 1)
    return p


def convolve(x, pixels, taps, w, out, places, bint accumulate=False, bias=None, slope=None,
             str precision="fp32", uint64_t dither=0):
    cdef hp_product p = product_with(w, len(taps), cnp.NPY_FLOAT32, FORMATS[precision])
    if not len(pixels):
        return
    p = scattered(x, pixels, taps, out, places, p.n, p)
    p.epilogue.accumulate, p.epilogue.bias = accumulate, floats(bias, p.n)
    p.epilogue.rectify, p.epilogue.slope = slope is not None, slope or 0
    p.a.dither, p.at.images, p.at.image_size = dither, len(x), x.size // len(x)
    if p.kernels.format != HP_FP32 and x.shape[x.ndim - 1] % 16:
        raise ValueError("a narrow format needs channels in multiples of 16")
    multiply(&p)


def convolve_weights(x, pixels, taps, dz, places, out):
    cdef hp_product p
    memset(&p, 0, sizeof(p))
    if not len(pixels):
        out.fill(0)
        return
    cdef cnp.ndarray rows = cnp.PyArray_Arange(0, out.size, extent(out, 1), cnp.NPY_INT64)
    p = scattered(x, taps, pixels, out, rows, extent(out, 1), p)
    p.kernels = &current.path.gemm[<int>HP_FP32]
    p.b.data, p.b.type, p.b.line_stride = floats(dz, dz.size), HP_F32, 1
    p.any_order, p.c_stride = True, p.n
    p.b.k_offsets = indices(places, p.k, dz.size - p.n + 1)
    multiply(&p)
