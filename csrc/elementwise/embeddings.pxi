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
