/* Sums whose order, and so whose rounding, does not depend on the number of threads. */

/* A band is summed by the thread that has most likely just written it. */
static void column_sums(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    enum { ROWS = 8 };
    const hp_reduction r = *(const hp_reduction *)args;
    const ptrdiff_t pieces = hp_ceil_div(r.columns, HP_PIECE);
    for (ptrdiff_t item = begin; item < end; item++) {
        const ptrdiff_t band = item / pieces, last = hp_min((band + 1) * r.band, r.rows);
        const ptrdiff_t first = item % pieces * HP_PIECE,
                        width = hp_min(HP_PIECE, r.columns - first);
        float *out = r.out + band * r.columns + first;
        if (!r.accumulate) memset(out, 0, width * sizeof(float));
        for (ptrdiff_t row = band * r.band; row < last; row += ROWS)
            for (ptrdiff_t j = 0, left = width; left > 0; j += WIDTH, left -= WIDTH) {
                floats sum = load_upto(out + j, left);
                for (ptrdiff_t i = row; i < hp_min(row + ROWS, last); i++)
                    sum += load_upto(r.x + i * r.columns + first + j, left);
                store_upto(out + j, sum, left);
            }
    }
}

static void row_squares(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_reduction r = *(const hp_reduction *)args;
    for (ptrdiff_t i = begin; i < end; i++) {
        floats sum = splat(0);
        for (ptrdiff_t j = 0; j < r.columns; j += WIDTH) {
            floats x = load_upto(r.x + i * r.columns + j, r.columns - j);
            sum = multiply_add(x, x, sum);
        }
        r.out[i] = sum_of_lanes(sum);
    }
}
