cdef enum:
    POINTS = 36
    SLICE_PATCHES = 24
    SLICE_IMAGES = 4


cdef evaluation():
    """From the 9 taps of a kernel to its values at the points, over Lagrange's denominators."""
    points = [0, HP_NEAR, -HP_NEAR, HP_FAR, -HP_FAR]
    gaps = np.subtract.outer(points, points) + np.eye(5)
    line = np.vstack([np.vander(points, 3, True) / gaps.prod(axis=1, keepdims=True), [0, 0, 1]])
    return np.kron(line, line).astype(np.float32)


cdef object EVALUATION = evaluation()


cdef hp_filter filter_of(hp_format format, x, Py_ssize_t outputs, other) except *:
    cdef hp_filter args
    memset(&args, 0, sizeof(args))
    args.count, height, width, args.inputs = x.shape
    if args.inputs % 16 or outputs % 16:
        raise ValueError("need channels in multiples of 16")
    args.height, args.width, args.outputs, args.x = height - 2, width - 2, outputs, floats(x, x.size)
    args.other = floats(other, x.size // args.inputs * outputs)
    hp_multiplications[<int>format] += 9.0 * args.count * args.height * args.width * args.inputs * outputs
    return args


cdef hp_filter forward_filter(hp_format format, x, out, added, bias) except *:
    cdef hp_filter args = filter_of(format, x, out.shape[3], added)
    args.out, args.bias = floats(out, x.size // args.inputs * args.outputs), floats(bias, args.outputs)
    return args


cdef Py_ssize_t patches_in(const hp_filter *args) noexcept:
    return args.count * ((args.height + 3) // 4) * ((args.width + 3) // 4)


cdef run_filter(hp_task task, hp_filter *args, Py_ssize_t items, Py_ssize_t item_size):
    cdef int failed = False
    args.failed = &failed
    run(task, args, items, item_size)
    if failed:
        raise MemoryError("no room for a convolution's work space")


cdef sums_of_slices(hp_task task, hp_filter *args, Py_ssize_t least, Py_ssize_t taps):
    """Each slice has at least so many items, since it has a sum of its own to write and to add."""
    args.slices = max(min(args.count // least, hp_threads()), 1)
    sums = aligned_empty(args.slices * taps * args.inputs * args.outputs, cnp.NPY_FLOAT32)
    args.out = floats(sums, sums.size)
    run_filter(task, args, args.slices, GRAIN)
    return sums.reshape(args.slices, -1)


def winograd_prepare(kernel):
    taps = kernel.reshape(9, -1)
    out = aligned_empty(POINTS * extent(taps, 1), cnp.NPY_FLOAT32).reshape(POINTS, -1)
    return gemm(EVALUATION, taps, out)


def winograd(x, prepared, out, added=None, bias=None):
    cdef hp_filter args = forward_filter(HP_FP32, x, out, added, bias)
    args.kernel = floats(prepared, POINTS * args.inputs * args.outputs)
    run_filter(current.path.winograd, &args, patches_in(&args), 4 * args.inputs * args.outputs)


def winograd_kernel(x, dz not None, out):
    cdef hp_filter args = filter_of(HP_FP32, x, extent(out, 1), dz)
    args.count = patches_in(&args)
    sums = sums_of_slices(current.path.winograd_kernel, &args, SLICE_PATCHES, POINTS)
    gemm(np.tile(EVALUATION.T, args.slices), sums.reshape(POINTS * args.slices, -1), out.reshape(9, -1))


def slide(x, Packed kernel not None, out, added=None, bias=None, uint64_t dither=0):
    cdef hp_filter args = forward_filter(HP_INT8, x, out, added, bias)
    if kernel.kernels != &current.path.gemm[<int>HP_INT8] or kernel.k > HP_INT8_DEPTH:
        raise ValueError("need a kernel that is one block of int8")
    if kernel.shape != (9 * args.inputs, args.outputs):
        raise ValueError(f"need a kernel of {9 * args.inputs} x {args.outputs}")
    args.kernel, args.dither = cnp.PyArray_DATA(kernel.lanes), dither
    run_filter(current.path.slide, &args, args.count, args.height * args.width * args.inputs)


def slide_kernel(x, dz not None, out, uint64_t dither=0):
    cdef hp_filter args = filter_of(HP_INT8, x, extent(out, 1), dz)
    args.dither = dither
    column_sums(sums_of_slices(current.path.slide_kernel, &args, SLICE_IMAGES, 9), out)
