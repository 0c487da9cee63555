/* Arithmetic on two matrices, either of which may be one row, one column or one value. */

INLINE floats values_at(const hp_repeating *x, ptrdiff_t row, ptrdiff_t column, ptrdiff_t count) {
    const float *start = x->values + row * x->row_step;
    return x->column_step ? load_upto(start + column, count) : splat(*start);
}

INLINE floats combined(const hp_operator kind, floats a, floats b) {
    switch (kind) {
    case HP_ADD:
        return a + b;
    case HP_SUBTRACT:
        return a - b;
    case HP_MULTIPLY:
        return a * b;
    default:
        return a / b;
    }
}

INLINE void combine_by(const hp_operator kind, const hp_arithmetic c, ptrdiff_t begin,
                       ptrdiff_t end) {
    for (ptrdiff_t row = begin / c.columns; row * c.columns < end; row++) {
        const ptrdiff_t last = hp_min(end - row * c.columns, c.columns);
        float *out = c.out + row * c.columns;
        for (ptrdiff_t j = hp_max(begin - row * c.columns, 0); j < last; j += WIDTH) {
            const ptrdiff_t left = last - j;
            floats y = combined(kind, values_at(&c.a, row, j, left), values_at(&c.b, row, j, left));
            store_upto(out + j, c.accumulate ? y + load_upto(out + j, left) : y, left);
        }
    }
}

static void combine(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_arithmetic c = *(const hp_arithmetic *)args;
    UNROLLED for (int kind = 0; kind < HP_OPERATORS; kind++) {
        if (begin < end && kind == (int)c.kind) combine_by(kind, c, begin, end);
    }
}
