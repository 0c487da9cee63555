cdef hp_embedding embedding_of(Py_ssize_t fields, Py_ssize_t factors, joined, sums, pooled) except *:
    cdef hp_embedding args
    cdef Py_ssize_t rows = extent(joined, 0)
    args.fields, args.factors, args.width, args.stride = fields, factors, extent(sums, 1), extent(joined, 1)
    if factors > args.width or fields * factors > args.stride:
        raise ValueError("the vectors do not fit")
    args.vectors = floats(joined, rows * args.stride) + args.stride - fields * factors
    args.sums, args.pooled = floats(sums, rows * args.width), floats(pooled, rows * args.width)
    return args


def embed(table, ids, factors, joined, sums, pooled):
    cdef hp_embedding args = embedding_of(extent(ids, 1), factors, joined, sums, pooled)
    args.table = floats(table, len(table) * args.width)
    args.ids = indices(ids, len(joined) * args.fields, len(table))
    run(current.path.embed, &args, len(joined), args.fields * (args.width + 64))


def embed_back(fields, factors, joined, sums, joined_gradient, pooled_gradient, out):
    cdef hp_embedding args = embedding_of(fields, factors, joined, sums, pooled_gradient)
    args.gradient = floats(joined_gradient, joined.size) + args.stride - args.fields * args.factors
    args.out = floats(out, len(joined) * args.fields * args.width)
    run(current.path.embed_back, &args, len(joined), args.fields * args.width)


def sum_rows(rows, values):
    cdef hp_row_sums args
    cdef Py_ssize_t count = len(rows)
    cdef cnp.ndarray distinct = np.empty(count, np.int64), places = np.empty(2 * count + 1, np.int64)
    cdef int64_t *order = <int64_t *>cnp.PyArray_DATA(places)
    args.width, args.order, args.starts = extent(values, 1), order, order + count
    args.values = floats(values, count * args.width)
    cdef Py_ssize_t found = hp_group_rows(
        indices(rows, count, 2**31), count, <int64_t *>cnp.PyArray_DATA(distinct), order, order + count
    )
    if found < 0:
        raise MemoryError("no room to sort the rows")
    sums = np.empty((found, args.width), np.float32)
    args.out = floats(sums, found * args.width)
    run(current.path.sum_rows, &args, found, args.width + 64)
    return distinct[:found], sums


cdef hp_periodic periodic(x, frequencies, phases, mixes, embedded) except *:
    cdef hp_periodic args
    args.rows, args.stride, args.count = extent(x, 0), extent(x, 1), extent(embedded, 1) // (HP_MIXES + 1)
    if args.count > args.stride:
        raise ValueError(f"need {args.count} columns")
    args.x, args.embedded = floats(x, x.size), floats(embedded, args.rows * args.count * (HP_MIXES + 1))
    args.frequencies, args.phases = floats(frequencies, args.count * HP_WAVES), floats(phases, args.count * HP_WAVES)
    args.mixes = floats(mixes, args.count * HP_MIXES * HP_WAVES)
    return args


def embed_periodic(x, weights, out):
    frequencies, phases, mixes = weights
    cdef hp_periodic args = periodic(x, frequencies, phases, mixes, out)
    keep(current.path.embed_periodic, &args, sizeof(args), args.rows, 4 * HP_WAVES * args.count)


def embed_periodic_back(x, weights, dy, gradients):
    frequencies, phases, mixes = weights
    cdef hp_periodic args = periodic(x, frequencies, phases, mixes, dy)
    args.d_frequencies, args.d_phases = floats(gradients[0], phases.size), floats(gradients[1], phases.size)
    args.d_mixes = floats(gradients[2], mixes.size)
    keep(current.path.embed_periodic_back, &args, sizeof(args), args.count, 4 * HP_WAVES * args.rows)
