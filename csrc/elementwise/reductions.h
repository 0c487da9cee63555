/* Sums whose order, and so whose rounding, does not depend on the number of threads. */

static void column_sums(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    enum { ROWS = 8 };
    const hp_reduction r = *(const hp_reduction *)args;
    if (!r.accumulate) memset(r.out + begin, 0, (end - begin) * sizeof(float));
    for (ptrdiff_t row = 0; row < r.rows; row += ROWS)
        for (ptrdiff_t j = begin; j < end; j += WIDTH) {
            floats sum = load_upto(r.out + j, end - j);
            for (ptrdiff_t i = row; i < hp_min(row + ROWS, r.rows); i++)
                sum += load_upto(r.x + i * r.columns + j, end - j);
            store_upto(r.out + j, sum, end - j);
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
