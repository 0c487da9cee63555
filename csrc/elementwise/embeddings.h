/* Rows of an embedding table. They are far apart, so each loop asks for them a little ahead. */

enum { ROWS_AHEAD = 12 };

INLINE void prefetch_row(const float *table, int64_t row, ptrdiff_t width) {
    __builtin_prefetch(table + row * width);
    __builtin_prefetch(table + (row + 1) * width - 1);
}

static void embed(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_embedding e = *(const hp_embedding *)args;
    for (ptrdiff_t i = begin; i < end; i++)
        for (ptrdiff_t j = 0; j < e.width; j += WIDTH) {
            floats sum = splat(0), squares = splat(0);
            float *vector = e.vectors + i * e.stride + j;
            for (ptrdiff_t at = i * e.fields; at < (i + 1) * e.fields; at++, vector += e.factors) {
                if (!j)
                    prefetch_row(e.table, e.ids[hp_min(at + ROWS_AHEAD, end * e.fields - 1)],
                                 e.width);
                floats row = load_upto(e.table + e.ids[at] * e.width + j, e.width - j);
                sum += row, squares = multiply_add(row, row, squares);
                if (j < e.factors) store_upto(vector, row, e.factors - j);
            }
            floats pairs = (sum * sum - squares) * 0.5f;
            store_upto(e.sums + i * e.width + j, sum, e.width - j);
            store_upto(e.pooled + i * e.width + j, choose(first_lanes(e.factors - j), pairs, sum),
                       e.width - j);
        }
}

static void embed_back(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_embedding e = *(const hp_embedding *)args;
    for (ptrdiff_t i = begin; i < end; i++)
        for (ptrdiff_t j = 0; j < e.width; j += WIDTH) {
            const floats sum = load_upto(e.sums + i * e.width + j, e.width - j);
            const floats pooled = load_upto(e.pooled + i * e.width + j, e.width - j);
            for (ptrdiff_t field = 0; field < e.fields; field++) {
                const ptrdiff_t at = i * e.stride + field * e.factors + j, left = e.factors - j;
                floats gradient = pooled;
                if (left > 0) {
                    floats others = sum - load_upto(e.vectors + at, left);
                    floats both = multiply_add(pooled, others, load_upto(e.gradient + at, left));
                    gradient = choose(first_lanes(left), both, pooled);
                }
                store_upto(e.out + (i * e.fields + field) * e.width + j, gradient, e.width - j);
            }
        }
}

static void sum_rows(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_row_sums s = *(const hp_row_sums *)args;
    for (ptrdiff_t i = begin; i < end; i++)
        for (ptrdiff_t j = 0; j < s.width; j += WIDTH) {
            floats sum = splat(0);
            for (int64_t at = s.starts[i]; at < s.starts[i + 1]; at++) {
                if (!j)
                    prefetch_row(s.values, s.order[hp_min(at + ROWS_AHEAD, s.starts[end] - 1)],
                                 s.width);
                sum += load_upto(s.values + s.order[at] * s.width + j, s.width - j);
            }
            store_upto(s.out + i * s.width + j, sum, s.width - j);
        }
}
