/* Random numbers as a function of (key, row, column): any rank can make any block. */

INLINE uint64_t row_key(uint64_t key, int64_t row) { return hp_mix(hp_mix(key) + (uint64_t)row); }

/* Uniform on [0, 1), for WIDTH columns from `column` on. */
INLINE floats uniform_at(uint64_t key, ptrdiff_t column) {
    words x = ((words)lane_numbers() + (uint32_t)column) * 0x9e3779b9u + (uint32_t)key;
    x = (x ^ x >> 16) * 0x7feb352du + (uint32_t)(key >> 32);
    x = (x ^ x >> 15) * 0x846ca68bu;
    return to_floats((ints)((x ^ x >> 16) >> 8)) * 0x1p-24f;
}

static void uniform(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_random r = *(const hp_random *)args;
    for (ptrdiff_t i = begin; i < end; i++) {
        const uint64_t key = row_key(r.key, r.rows[i]);
        for (ptrdiff_t j = 0; j < r.columns; j += WIDTH) {
            floats u = uniform_at(key, r.first_column + j);
            store_upto(r.out + i * r.columns + j,
                       multiply_add(u, splat(r.high - r.low), splat(r.low)), r.columns - j);
        }
    }
}

static void dropout(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_random r = *(const hp_random *)args;
    const float gain = 1 / (1 - r.rate);
    for (ptrdiff_t i = begin; i < end; i++) {
        const uint64_t key = row_key(r.key, r.rows[i]);
        for (ptrdiff_t j = 0; j < r.columns; j += WIDTH) {
            ints kept = uniform_at(key, r.first_column + j) >= r.rate;
            floats x = load_upto(r.x + i * r.columns + j, r.columns - j);
            store_upto(r.out + i * r.columns + j, choose(kept, x * gain, splat(0)), r.columns - j);
        }
    }
}
