cdef hp_terms terms_of(cnp.ndarray terms, Py_ssize_t size) except *:
    cdef hp_terms found
    cdef int dtype = cnp.NPY_UINT16 if cnp.PyArray_TYPE(terms) == cnp.NPY_UINT16 else cnp.NPY_FLOAT32
    found.is_narrow, found.count, found.stride = dtype == cnp.NPY_UINT16, 1, 0
    if cnp.PyArray_NDIM(terms) != 2 or extent(terms, 1) != size:
        found.values = memory(terms, dtype, size)
        return found
    cdef hp_operand rows = operand(terms, 1, dtype)
    if rows.k_stride != 1 or not extent(terms, 0):
        raise ValueError("need at least one term, each of them contiguous")
    found.values, found.count, found.stride = rows.data, extent(terms, 0), rows.line_stride
    return found


def add_up(terms not None, cnp.ndarray out not None, bint accumulate=False):
    cdef hp_sum args
    cdef Py_ssize_t size = cnp.PyArray_SIZE(out)
    args.terms, args.accumulate = terms_of(terms, size), accumulate
    args.is_narrow = cnp.PyArray_TYPE(out) == cnp.NPY_UINT16 and not accumulate
    args.out = memory(out, cnp.NPY_UINT16 if args.is_narrow else cnp.NPY_FLOAT32, size)
    keep(current.path.add_up, &args, sizeof(args), size, args.terms.count)


cdef update(hp_task task, hp_update *u, values, gradient, first, rows):
    cdef Py_ssize_t size = values.size, items = size if rows is None else len(rows)
    u.width = 1 if rows is None else extent(values, 1)
    u.values, u.first = floats(values, size), floats(first, size)
    u.gradient, u.rows = terms_of(gradient, items * u.width), NULL
    if rows is not None:
        u.gradient.values = floats(gradient, items * u.width)
        u.rows = indices(rows, items, len(values))
    run(task, u, items, 1 if rows is None else u.width + 64)


def sgd(values, gradient, velocity, rate, scale, decay, momentum, rows=None):
    cdef hp_update u
    u.rate, u.gradient_scale, u.weight_decay = rate, scale, decay
    u.beta1, u.first_correction, u.shrink = momentum, 1, 0
    update(current.path.sgd, &u, values, gradient, velocity, rows)


def adam(values, gradient, first, second, rate, scale, decay, beta1, beta2, epsilon, step, rows=None,
         float shrink=0):
    cdef hp_update u
    u.rate, u.gradient_scale, u.weight_decay = rate, scale, decay
    u.second, u.shrink = floats(second, values.size), shrink
    u.beta1, u.beta2, u.epsilon = beta1, beta2, epsilon
    u.first_correction, u.second_correction = 1 / (1 - beta1**step), 1 / (1 - beta2**step)
    update(current.path.adam, &u, values, gradient, first, rows)


cdef struct Total:
    const float *parts
    double *out


cdef void add_parts(const void *args, ptrdiff_t begin, ptrdiff_t end) noexcept nogil:
    cdef double result = 0
    for i in range(begin, end):
        result += (<const Total *>args).parts[i]
    (<const Total *>args).out[0] = result


cpdef double total(cnp.ndarray parts) except? -1:
    cdef double result
    cdef Total args = Total(floats(parts, cnp.PyArray_SIZE(parts)), &result)
    add_parts(&args, 0, cnp.PyArray_SIZE(parts))
    if recording:
        (<Trace>recording).kept.append(parts)
        args.out = &(<Trace>recording).calls.loss
        note(add_parts, &args, sizeof(args), cnp.PyArray_SIZE(parts), 0)
    return result


cdef loss(hp_task task, outputs, const void *targets, weights, gradient, float scale):
    cdef hp_loss args
    cdef cnp.npy_intp rows = extent(outputs, 0)
    losses = cnp.PyArray_EMPTY(1, &rows, cnp.NPY_FLOAT32, 0)
    args.columns, args.targets, args.gradient_scale = extent(outputs, 1), targets, scale
    args.outputs = floats(outputs, rows * args.columns)
    args.gradient = floats(gradient, rows * args.columns)
    args.weights, args.losses = floats(weights, rows), floats(losses, rows)
    keep(task, &args, sizeof(args), rows, args.columns)
    return total(losses)


def softmax_loss(logits, labels, weights, gradient, scale):
    cdef Py_ssize_t rows = extent(logits, 0), classes = extent(logits, 1)
    cdef const cnp.int32_t *label = <cnp.int32_t *>memory(labels, cnp.NPY_INT32, rows)
    for i in range(rows):
        if not 0 <= label[i] < classes:
            raise ValueError(f"label {label[i]} is not one of {classes} classes")
    return loss(current.path.softmax_loss, logits, label, weights, gradient, scale)


def softmax(logits, out):
    cdef hp_loss args
    cdef Py_ssize_t rows = extent(logits, 0)
    args.columns = extent(logits, 1)
    args.outputs, args.gradient = floats(logits, rows * args.columns), floats(out, rows * args.columns)
    keep(current.path.softmax, &args, sizeof(args), rows, args.columns + 16)


def squared_loss(outputs, targets, weights, gradient, scale):
    cdef const float *wanted = floats(targets, outputs.size)
    return loss(current.path.squared_loss, outputs, wanted, weights, gradient, scale)


def derive_key(uint64_t key, uint64_t index):
    return hp_mix(hp_mix(key + 1) + index)


cdef hp_random random_block(key, rows, first_column, out) except *:
    cdef hp_random block
    memset(&block, 0, sizeof(block))
    block.key, block.first_column, block.columns = key, first_column, extent(out, 1)
    block.rows = <int64_t *>memory(rows, cnp.NPY_INT64, extent(out, 0))
    block.out = floats(out, out.size)
    return block


def uniform(key, rows, first_column, low, high, out):
    cdef hp_random block = random_block(key, rows, first_column, out)
    block.low, block.high = low, high
    run(current.path.uniform, &block, len(rows), block.columns)


def dropout(key, rows, first_column, rate, x, out):
    cdef hp_random block = random_block(key, rows, first_column, out)
    block.rate, block.x = rate, floats(x, out.size)
    keep(current.path.dropout, &block, sizeof(block), len(rows), block.columns)
    note_key(0, key, &block, &block.key)


def standardise(x, mean, gain, out):
    cdef hp_standardising args
    cdef Py_ssize_t rows = extent(x, 0)
    cdef int has_infinity = False
    args.columns, args.has_infinity = extent(x, 1), &has_infinity
    args.mean, args.gain = floats(mean, args.columns), floats(gain, args.columns)
    args.x, args.out = floats(x, rows * args.columns), floats(out, rows * args.columns)
    run(current.path.standardise, &args, rows, args.columns)
    return not has_infinity


def scale_pixels(cnp.ndarray x not None, mean, gain, out):
    cdef hp_standardising args
    cdef Py_ssize_t rows = extent(x, 0)
    args.columns = extent(x, 1)
    args.mean, args.gain = floats(mean, args.columns), floats(gain, args.columns)
    args.is_bytes, args.out = cnp.PyArray_TYPE(x) == cnp.NPY_UINT8, floats(out, rows * args.columns)
    args.x = memory(x, cnp.NPY_UINT8 if args.is_bytes else cnp.NPY_FLOAT32, rows * args.columns)
    keep(current.path.scale_pixels, &args, sizeof(args), rows, args.columns)


def encode_numbers(list columns, fits, knots, knot_starts, slots, out):
    cdef hp_numbers args
    cdef Py_ssize_t rows = extent(out, 0)
    args.count, args.width, args.out = len(columns), extent(out, 1), floats(out, out.size)
    args.fits = <hp_number_fit *>memory(fits, cnp.NPY_FLOAT64, 6 * args.count)
    args.knots = <double *>memory(knots, cnp.NPY_FLOAT64, len(knots))
    args.knot_starts = indices(knot_starts, args.count + 1, len(knots) + 1)
    args.slots = indices(slots, 3 * args.count, args.width + 1)
    cdef cnp.npy_intp count = args.count
    cdef cnp.ndarray addresses = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INTP, 0)
    args.columns = <const double **>cnp.PyArray_DATA(addresses)
    for i in range(count):
        args.columns[i] = <double *>memory(columns[i], cnp.NPY_FLOAT64, rows)
    run(current.path.encode_numbers, &args, rows, 4 * args.count)


def expand(x, Py_ssize_t plain, sizes, Py_ssize_t ramps, out):
    cdef hp_expansion args
    cdef Py_ssize_t rows = extent(x, 0)
    args.plain, args.codes, args.ramps, args.width = plain, len(sizes), ramps, plain
    args.sizes = <cnp.int32_t *>memory(sizes, cnp.NPY_INT32, args.codes)
    for code in range(args.codes):
        args.width += args.sizes[code]
    args.x, args.out = floats(x, rows * (plain + args.codes)), floats(out, rows * args.width)
    keep(current.path.expand, &args, sizeof(args), rows, args.width)


def column_sums(x, out, bint accumulate=False):
    cdef hp_reduction args
    args.rows, args.columns, args.band = extent(x, 0), extent(x, 1), BAND
    args.x = floats(x, args.rows * args.columns)
    cdef Py_ssize_t bands = (args.rows + BAND - 1) // BAND
    cdef Py_ssize_t pieces = (args.columns + HP_PIECE - 1) // HP_PIECE, width = min(args.columns, HP_PIECE)
    if bands > 1 and pieces:
        room, args.accumulate = 4 * bands * args.columns, False
        args.out = <float *>(lasting(NULL, room) if recording else hp_scratch(HP_SUMS, room))
        if not args.out:
            raise MemoryError("no room for partial sums")
        keep(current.path.column_sums, &args, sizeof(args), bands * pieces, BAND * width)
        args.x, args.rows, args.band = args.out, bands, bands
    args.out, args.accumulate = floats(out, args.columns), accumulate
    keep(current.path.column_sums, &args, sizeof(args), pieces, args.rows * width)


def sum_of_squares(x):
    cdef hp_reduction args
    cdef Py_ssize_t size = x.size
    args.x, args.columns = floats(x, size), 1024
    cdef Py_ssize_t whole = size // args.columns
    parts = aligned_empty(whole + 1, cnp.NPY_FLOAT32)
    args.out = floats(parts, whole + 1)
    run(current.path.row_squares, &args, whole, args.columns)
    args.x += whole * args.columns
    args.out += whole
    args.columns = size % args.columns
    run(current.path.row_squares, &args, 1, args.columns)
    return total(parts)


cdef signs(hp_task task, x, reference, scales, bits, float factor):
    cdef hp_signs args
    cdef Py_ssize_t rows = extent(x, 0)
    args.columns, args.factor, args.scales = extent(x, 1), factor, floats(scales, rows)
    args.x, args.reference = floats(x, x.size), floats(reference, x.size)
    args.bits = <cnp.uint16_t *>memory(bits, cnp.NPY_UINT16, rows * ((args.columns + 15) // 16))
    run(task, &args, rows, args.columns)


def encode_signs(x, reference not None, scales, bits):
    signs(current.path.encode_signs, x, reference, scales, bits, 0)


def add_signs(scales, bits, factor, out):
    signs(current.path.add_signs, out, None, scales, bits, factor)


def shuffled(uint64_t key, int64_t size, int64_t start, int64_t stop):
    if not 0 <= start <= stop <= size:
        raise ValueError(f"places {start} to {stop} are not within {size}")
    cdef cnp.npy_intp count = stop - start
    cdef cnp.ndarray out = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, 0)
    hp_shuffle(key, size, start, count, <int64_t *>cnp.PyArray_DATA(out))
    return out


def gather_rows(cnp.ndarray source not None, rows, cnp.ndarray out not None):
    cdef hp_gather args
    cdef Py_ssize_t count = len(rows), available = len(source), size = cnp.PyArray_SIZE(source)
    cdef Py_ssize_t width = size // max(available, 1)
    args.rows = indices(rows, count, available)
    if count:
        args.source = <char *>memory(source, cnp.PyArray_TYPE(source), size)
        args.out = <char *>memory(out, cnp.PyArray_TYPE(source), count * width)
        args.row_bytes = width * cnp.PyArray_ITEMSIZE(source)
        run(hp_gather_rows, &args, count, width + 64)
