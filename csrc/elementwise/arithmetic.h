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

INLINE void combine_span(const hp_operator kind, const int accumulate, const float *a,
                         const float *b, float *out, ptrdiff_t count) {
    ptrdiff_t i = 0;
    for (; i + WIDTH <= count; i += WIDTH) {
        const floats y = combined(kind, load(a + i), load(b + i));
        store(out + i, accumulate ? y + load(out + i) : y);
    }
    if (i == count) return;
    const floats y = combined(kind, load_upto(a + i, count - i), load_upto(b + i, count - i));
    store_upto(out + i, accumulate ? y + load_upto(out + i, count - i) : y, count - i);
}

/* For operands that do not repeat: a loop for each case, with no choice left inside it. */
static void combine_spans(int kind, int accumulate, const float *a, const float *b, float *out,
                          ptrdiff_t count) {
    UNROLLED for (int each = 0; each < 2 * HP_OPERATORS; each++) {
        if (each == 2 * kind + !!accumulate) combine_span(each / 2, each % 2, a, b, out, count);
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
    if (c.a.row_step == c.columns && c.b.row_step == c.columns && c.a.column_step &&
        c.b.column_step) {
        combine_spans(c.kind, c.accumulate, c.a.values + begin, c.b.values + begin, c.out + begin,
                      end - begin);
        return;
    }
    UNROLLED for (int kind = 0; kind < HP_OPERATORS; kind++) {
        if (begin < end && kind == (int)c.kind) combine_by(kind, c, begin, end);
    }
}
