cdef dict FUNCTIONS = {
    "rectifier": HP_RECTIFIER, "sigmoid": HP_SIGMOID, "tanh": HP_TANH, "gelu": HP_GELU,
    "silu": HP_SILU, "softplus": HP_SOFTPLUS, "sin": HP_SIN, "cos": HP_COS, "exp": HP_EXP,
    "log": HP_LOG, "sqrt": HP_SQRT, "abs": HP_ABS,
}
cdef dict OPERATORS = {
    "add": HP_ADD, "subtract": HP_SUBTRACT, "multiply": HP_MULTIPLY, "divide": HP_DIVIDE,
}


cdef hp_activation activation(str function, float slope, x, cnp.ndarray out, gradient, derivative) except *:
    cdef hp_activation args
    cdef Py_ssize_t size = cnp.PyArray_SIZE(out)
    args.function, args.slope, args.derivative = FUNCTIONS[function], slope, floats(derivative, size)
    args.x, args.gradient, args.out = floats(x, size), floats(gradient, size), floats(out, size)
    return args


def activate(str function, float slope, x not None, cnp.ndarray out not None, gradient=None, derivative=None):
    cdef hp_activation args = activation(function, slope, x, out, gradient, derivative)
    keep(current.path.activate, &args, sizeof(args), cnp.PyArray_SIZE(out), 1 if args.function == HP_RECTIFIER else 4)


cdef hp_repeating repeating(cnp.ndarray x, Py_ssize_t rows, Py_ssize_t columns) except *:
    cdef hp_repeating view
    cdef Py_ssize_t size = cnp.PyArray_SIZE(x)
    view.values, view.row_step, view.column_step = floats(x, size), columns, 1
    if size == 1:
        view.row_step = view.column_step = 0
    elif size != rows * columns:
        if (extent(x, 0), extent(x, 1)) not in ((1, columns), (rows, 1)):
            raise ValueError(f"need {rows} x {columns} values, a row or a column of them, or one")
        view.row_step, view.column_step = extent(x, 0) != 1, extent(x, 1) != 1
    return view


def combine(str kind, cnp.ndarray a not None, cnp.ndarray b not None, cnp.ndarray out not None, bint accumulate=False):
    cdef hp_arithmetic args
    cdef Py_ssize_t size = cnp.PyArray_SIZE(out), rows = 1
    if not size:
        return
    args.kind, args.accumulate, args.out, args.columns = OPERATORS[kind], accumulate, floats(out, size), size
    if 1 != cnp.PyArray_SIZE(a) != size or 1 != cnp.PyArray_SIZE(b) != size:
        rows, args.columns = extent(out, 0), extent(out, 1)
    args.a, args.b = repeating(a, rows, args.columns), repeating(b, rows, args.columns)
    keep(current.path.combine, &args, sizeof(args), size, 2)


cdef class Chain:
    cdef hp_chain args
    cdef int cost

    def __init__(self, list links, int arrays, list constants):
        cdef hp_link *link
        if len(links) > HP_LINKS or arrays < 1 or arrays + len(constants) > HP_REGISTERS:
            raise ValueError("a chain is too long")
        self.args.array_count, self.args.constant_count = arrays, len(constants)
        for place, constant in enumerate(constants):
            self.args.constants[place] = constant
        for place, (kind, a, b, out, accumulate, slope) in enumerate(links):
            if min(a, b, out) < 0 or max(a, b, out) >= HP_REGISTERS:
                raise ValueError("a chain has too many registers")
            link = &self.args.links[place]
            link.is_function, link.kind = kind in FUNCTIONS, {**FUNCTIONS, **OPERATORS}[kind]
            link.a, link.b, link.out, link.accumulate, link.slope = a, b, out, accumulate, slope
            self.cost += 4 if link.is_function else 1
        self.args.link_count = len(links)

    def __call__(self, *arrays):
        cdef hp_chain args = self.args  # threads may share a chain
        cdef Py_ssize_t place, size = cnp.PyArray_SIZE(<cnp.ndarray?>arrays[0])
        if len(arrays) != args.array_count:
            raise ValueError(f"need {args.array_count} arrays")
        for place in range(args.array_count):
            args.arrays[place] = floats(<cnp.ndarray?>arrays[place], size)
        keep(current.path.chain, &args, sizeof(args), size, self.cost)


chain = Chain


cdef hp_norm norm(x, gain, shift, statistics, out) except *:
    cdef hp_norm args
    args.rows, args.columns, args.band = extent(x, 0), extent(x, 1), BAND
    args.x, args.out = floats(x, args.rows * args.columns), floats(out, args.rows * args.columns)
    args.gain, args.shift = floats(gain, args.columns), floats(shift, args.columns)
    args.statistics = floats(statistics, 2 * args.rows)
    return args


def normalise(x not None, gain not None, shift, float epsilon, statistics not None, out not None):
    cdef hp_norm args = norm(x, gain, shift, statistics, out)
    args.epsilon = epsilon
    keep(current.path.normalise, &args, sizeof(args), args.rows, 3 * args.columns)


def normalise_back(x not None, gain not None, shift, statistics not None, gradient not None, sums not None):
    cdef hp_norm args = norm(x, gain, shift, statistics, gradient)
    cdef Py_ssize_t bands = extent(sums, 0)
    args.band, args.sums = (args.rows + bands - 1) // max(bands, 1), floats(sums, 2 * bands * args.columns)
    keep(current.path.normalise_back, &args, sizeof(args), bands, 3 * args.band * args.columns)
