cdef hp_channels channels_of(z, other) except *:
    cdef hp_channels args
    memset(&args, 0, sizeof(args))
    _, height, width, args.channels = z.shape
    args.height, args.width = height - 2, width - 2
    args.z, args.other = floats(z, z.size), floats(other, z.size)
    return args


def channel_sums(z, out, gradient=None, gate=None):
    cdef hp_channels args = channels_of(z, gradient)
    args.gate, args.out = floats(z if gate is None else gate, z.size), floats(out, 2 * len(z) * args.channels)
    run(current.path.channel_sums, &args, len(z), args.height * args.width * args.channels)
    cdef cnp.npy_intp[2] shape = [2, args.channels]
    cdef cnp.ndarray totals = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, 0)
    cdef double *total = <double *>cnp.PyArray_DATA(totals)
    cdef Py_ssize_t image, i
    for image in range(len(z)):
        for i in range(2 * args.channels):
            total[i] += args.out[image * 2 * args.channels + i]
    return totals


def channel_affine(z, other, factors, bint rectify, out):
    cdef hp_channels args = channels_of(z, other)
    args.factors, args.rectify, args.out = floats(factors, 3 * args.channels), rectify, floats(out, z.size)
    run(current.path.channel_affine, &args, len(z), args.height * args.width * args.channels)


def sample(source, windows not None, out, bint is_back=False):
    cdef hp_sampling args
    images, args.rows, args.columns, args.taken = source.shape
    _, height, width, args.channels = out.shape
    if args.taken > args.channels or min(height, width) < 2:
        raise ValueError("the windows do not fit")
    args.height, args.width, args.is_back = height - 2, width - 2, is_back
    args.source, args.out = floats(source, source.size), floats(out, images * height * width * args.channels)
    args.windows = <hp_window *>memory(windows, cnp.NPY_INT64, 4 * images)
    run(current.path.sample, &args, images, height * width * args.channels)
