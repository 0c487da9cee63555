cdef enum:
    POINTS = 36
    SLICE_PATCHES = 24  # at least, since each slice has a sum of its own to write and to add


cdef evaluation():
    """From the 9 taps of a kernel to its values at the points, over Lagrange's denominators."""
    points = [0, HP_NEAR, -HP_NEAR, HP_FAR, -HP_FAR]
    gaps = np.subtract.outer(points, points) + np.eye(5)
    line = np.vstack([np.vander(points, 3, True) / gaps.prod(axis=1, keepdims=True), [0, 0, 1]])
    return np.kron(line, line).astype(np.float32)


cdef object EVALUATION = evaluation()


cdef hp_winograd winograd_of(x, Py_ssize_t outputs) except *:
    cdef hp_winograd args
    memset(&args, 0, sizeof(args))
    images, height, width, args.inputs = x.shape
    if args.inputs % 16 or outputs % 16:
        raise ValueError("need channels in multiples of 16")
    args.height, args.width, args.outputs, args.x = height - 2, width - 2, outputs, floats(x, x.size)
    args.patches = images * ((args.height + 3) // 4) * ((args.width + 3) // 4)
    return args


cdef run_winograd(hp_task task, hp_winograd *args, Py_ssize_t items, Py_ssize_t item_size):
    cdef int failed = False
    args.failed = &failed
    run(task, args, items, item_size)
    if failed:
        raise MemoryError("no room for a convolution's patches")


def winograd_prepare(kernel):
    taps = kernel.reshape(9, -1)
    out = aligned_empty(POINTS * extent(taps, 1), cnp.NPY_FLOAT32).reshape(POINTS, -1)
    return gemm(EVALUATION, taps, out)


def winograd(x, prepared, out, added=None, bias=None):
    cdef hp_winograd args = winograd_of(x, out.shape[3])
    cdef Py_ssize_t size = x.size // args.inputs * args.outputs
    args.kernel = floats(prepared, POINTS * args.inputs * args.outputs)
    args.out, args.other, args.bias = floats(out, size), floats(added, size), floats(bias, args.outputs)
    run_winograd(current.path.winograd, &args, args.patches, 4 * args.inputs * args.outputs)


def winograd_kernel(x, dz, out):
    cdef hp_winograd args = winograd_of(x, extent(out, 1))
    cdef Py_ssize_t size = POINTS * args.inputs * args.outputs
    args.other = floats(dz, x.size // args.inputs * args.outputs)
    args.slices = max(min(args.patches // SLICE_PATCHES, hp_threads()), 1)
    sums = aligned_empty(args.slices * size, cnp.NPY_FLOAT32)
    args.out = floats(sums, args.slices * size)
    run_winograd(current.path.winograd_kernel, &args, args.slices, GRAIN)
    gemm(np.tile(EVALUATION.T, args.slices), sums.reshape(POINTS * args.slices, -1), out.reshape(9, -1))
