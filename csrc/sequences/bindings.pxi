cdef hp_cell cell_of(gates, recurrent, h_before, c_before, h, c) except *:
    cdef hp_cell args
    cdef Py_ssize_t rows = extent(h, 0)
    args.width = extent(h, 1)
    args.is_gru = extent(gates, 1) == 3 * args.width
    cdef Py_ssize_t size = rows * args.width, wide = size * (3 if args.is_gru else 4)
    args.gates, args.recurrent = floats(gates, wide), floats(recurrent, wide)
    args.h_before, args.c_before = floats(h_before, size), floats(c_before, size)
    args.h, args.c = floats(h, size), floats(c, size)
    return args


def cell(gates, recurrent, h_before, c_before, h, c):
    cdef hp_cell args = cell_of(gates, recurrent, h_before, c_before, h, c)
    run(current.path.cell, &args, extent(h, 0), 8 * args.width)


def cell_back(gates, recurrent, h_before, c_before, dh, c, dh_before, dc):
    cdef hp_cell args = cell_of(gates, recurrent, h_before, c_before, dh, c)
    args.dh_before, args.dc = floats(dh_before, dh.size), floats(dc, dh.size)
    run(current.path.cell_back, &args, extent(dh, 0), 8 * args.width)


cdef hp_groups groups_of(groups, Py_ssize_t sentences, Py_ssize_t rows) except *:
    members, starts = groups
    return hp_groups(indices(members, len(members), rows), indices(starts, sentences + 1, len(members) + 1))


cdef hp_attention attention_of(queries, asking, keys, values, asked, weights, out) except *:
    cdef hp_attention args
    cdef Py_ssize_t rows = extent(queries, 0), sentences = len(asking[1]) - 1
    args.key_width, args.value_width, args.most_keys = extent(keys, 1), extent(values, 1), extent(weights, 1)
    args.asking, args.asked = groups_of(asking, sentences, rows), groups_of(asked, sentences, len(keys))
    for i in range(sentences):
        if args.asked.starts[i + 1] - args.asked.starts[i] > args.most_keys:
            raise ValueError("the weights have no room for the longest sentence")
    args.queries, args.keys = floats(queries, rows * args.key_width), floats(keys, keys.size)
    args.values = floats(values, len(keys) * args.value_width)
    args.weights, args.out = floats(weights, rows * args.most_keys), floats(out, rows * args.value_width)
    return args


def attend(queries, asking, keys, values, asked, weights, out):
    cdef hp_attention args = attention_of(queries, asking, keys, values, asked, weights, out)
    run(current.path.attend, &args, len(asking[1]) - 1, args.most_keys * args.key_width)


def attend_back(queries, asking, keys, values, asked, weights, dy, d_queries, d_keys, d_values):
    cdef hp_attention args = attention_of(queries, asking, keys, values, asked, weights, dy)
    args.d_queries, args.d_keys = floats(d_queries, queries.size), floats(d_keys, keys.size)
    args.d_values = floats(d_values, values.size)
    run(current.path.attend_back, &args, len(asking[1]) - 1, args.most_keys * args.key_width)


def advance_beam(logits, scores, ended, Py_ssize_t sentences, Py_ssize_t beam):
    cdef hp_beam args
    cdef cnp.npy_intp rows = extent(logits, 0), size = sentences * beam
    args.rows, args.beam, args.words = rows // max(sentences, 1), beam, extent(logits, 1)
    args.logits, args.scores = floats(logits, rows * args.words), floats(scores, rows)
    args.ended = <int64_t *>memory(ended, cnp.NPY_INT64, rows)
    parents, choices = cnp.PyArray_EMPTY(1, &size, cnp.NPY_INT64, 0), cnp.PyArray_EMPTY(1, &size, cnp.NPY_INT64, 0)
    new_scores = cnp.PyArray_EMPTY(1, &size, cnp.NPY_FLOAT32, 0)
    args.parents, args.choices = <int64_t *>cnp.PyArray_DATA(parents), <int64_t *>cnp.PyArray_DATA(choices)
    args.new_scores = floats(new_scores, size)
    run(current.path.advance_beam, &args, sentences, args.rows * args.words)
    return parents, choices, new_scores


cdef hp_rows strided_rows(cnp.ndarray matrix, Py_ssize_t rows, Py_ssize_t columns) except *:
    """Its rows may lie apart, as those of some columns of a wider matrix do."""
    cdef cnp.npy_intp *strides = cnp.PyArray_STRIDES(matrix)
    if (extent(matrix, 0), extent(matrix, 1)) != (rows, columns):
        raise ValueError(f"need {rows} x {columns} values")
    if cnp.PyArray_TYPE(matrix) != cnp.NPY_FLOAT32 or strides[0] % 4 or (rows and columns > 1 and strides[1] != 4):
        raise TypeError("need contiguous rows of float32")
    return hp_rows(<float *>cnp.PyArray_DATA(matrix), strides[0] // 4)


def attend_heads(operands, asking, asked, Py_ssize_t heads, bint is_causal, turns, out, gradients=None):
    cdef hp_heads args
    cdef int has_failed = 0
    queries, keys, values = operands
    cdef Py_ssize_t width = extent(out, 1), sequences = len(asking[1]) - 1, longest = 0
    memset(&args, 0, sizeof(args))
    args.heads, args.width, args.is_causal = heads, width // heads, is_causal
    args.asking, args.asked = groups_of(asking, sequences, len(out)), groups_of(asked, sequences, len(keys))
    for i in range(sequences):
        asks, offers = args.asking.starts[i + 1] - args.asking.starts[i], args.asked.starts[i + 1] - args.asked.starts[i]
        if min(asks, offers) < 0:
            raise ValueError("sequences must start in order")
        longest = max(longest, asks, offers)
    if not args.width or width % heads or (turns is not None and (len(turns) < longest or args.width % 2)):
        raise ValueError("the heads do not fit the width, or the angles")
    args.turns = NULL if turns is None else floats(turns, len(turns) * args.width)
    args.queries, args.out = strided_rows(queries, len(out), width), strided_rows(out, len(out), width)
    args.keys, args.values = strided_rows(keys, len(keys), width), strided_rows(values, len(keys), width)
    if gradients:
        args.d_queries = strided_rows(gradients[0], len(out), width)
        args.d_keys, args.d_values = strided_rows(gradients[1], len(keys), width), strided_rows(gradients[2], len(keys), width)
    args.has_failed = <int *>&(<Trace>recording).calls.has_failed if recording else &has_failed
    keep(current.path.attend_heads, &args, sizeof(args), sequences * heads, longest * longest * args.width // 8)
    if args.has_failed[0]:
        raise MemoryError("no room for attention")
