/* From raw numbers to inputs and codes, and from codes to the inputs that they stand for. */

static void standardise(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_standardising s = *(const hp_standardising *)args;
    ints infinite = {0};
    for (ptrdiff_t row = begin * s.columns; row < end * s.columns; row += s.columns)
        for (ptrdiff_t j = 0, left = s.columns; left > 0; j += WIDTH, left -= WIDTH) {
            floats z = load_upto((const float *)s.x + row + j, left) - load_upto(s.mean + j, left);
            z *= load_upto(s.gain + j, left);
            infinite |= magnitude(z) == INFINITY;
            store_upto(s.out + row + j, choose(z == z, z, splat(0)), left);
        }
    if (sign_bits((floats)infinite)) *s.has_infinity = 1;
}

static void scale_pixels(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_standardising s = *(const hp_standardising *)args;
    for (ptrdiff_t row = begin * s.columns; row < end * s.columns; row += s.columns) {
        const uint8_t *restrict bytes = (const uint8_t *)s.x + row;
        float *restrict out = s.out + row;
        if (s.is_bytes)
            for (ptrdiff_t j = 0; j < s.columns; j++) out[j] = bytes[j];
        else
            memcpy(out, (const float *)s.x + row, s.columns * sizeof(float));
        for (ptrdiff_t j = 0; j < s.columns; j++) out[j] = (out[j] - s.mean[j]) * s.gain[j];
    }
}

enum { NUMBER_ROWS = 128 }; /* whose cache lines of the result stay in L1 */

INLINE floats inverse_sinh(floats x) {
    const floats size = magnitude(x);
    const floats root = choose(size > 1e9f, size, square_root(multiply_add(x, x, splat(1))));
    return (floats)((ints)logarithm(size + root) | ((ints)x & INT32_MIN));
}

/* Bisects without branches, which would be mispredicted half of the time. */
INLINE float place_among(const double *knots, ptrdiff_t count, double x) {
    const double *below = knots;
    for (ptrdiff_t gaps = count - 1; gaps > 1; gaps -= gaps / 2)
        below += (below[gaps / 2] <= x) * (gaps / 2);
    const double share = (x - below[0]) / (below[1] - below[0]);
    return (below - knots) + (share < 0 ? 0 : share > 1 ? 1 : share);
}

INLINE void encode_column(const hp_numbers *n, ptrdiff_t column, ptrdiff_t top, ptrdiff_t rows) {
    const hp_number_fit fit = n->fits[column];
    const int64_t *slots = n->slots + 3 * column, *starts = n->knot_starts + column;
    const double *x = n->columns[column] + top, gain = 1 / fit.spread;
    float *out = n->out + top * n->width, tamed[NUMBER_ROWS] = {0};
    for (ptrdiff_t i = 0; i < rows; i++) {
        const double value = isnan(x[i]) ? fit.median : x[i];
        const double units = (value - fit.origin) * gain;
        tamed[i] = units < -1e30 ? -1e30 : units > 1e30 ? 1e30 : units;
        if (slots[1] < n->width) out[i * n->width + slots[1]] = isnan(x[i]) != 0;
        if (starts[1] - starts[0] > 1 && slots[2] < n->width)
            out[i * n->width + slots[2]] =
                place_among(n->knots + starts[0], starts[1] - starts[0], value);
    }
    for (ptrdiff_t i = 0; i < rows; i += WIDTH) {
        const floats z = (inverse_sinh(load(tamed + i)) - (float)fit.mean) / (float)fit.scale;
        store(tamed + i, -maximum(-maximum(z, splat(-fit.limit)), splat(-fit.limit)));
    }
    for (ptrdiff_t i = 0; slots[0] < n->width && i < rows; i++)
        out[i * n->width + slots[0]] = tamed[i];
}

static void encode_numbers(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_numbers n = *(const hp_numbers *)args;
    for (ptrdiff_t top = begin; top < end; top += NUMBER_ROWS)
        for (ptrdiff_t column = 0; column < n.count; column++)
            encode_column(&n, column, top, hp_min(NUMBER_ROWS, end - top));
}

static void expand(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_expansion e = *(const hp_expansion *)args;
    for (ptrdiff_t row = begin; row < end; row++) {
        const float *x = e.x + row * (e.plain + e.codes);
        float *out = e.out + row * e.width;
        const float *out_end = out + e.width;
        memcpy(out, x, e.plain * sizeof(float));
        out += e.plain;
        for (ptrdiff_t code = 0; code < e.codes; out += e.sizes[code++])
            /* A vector may spill into the next code's inputs, which are written later. */
            for (int j = 0; j < e.sizes[code]; j += WIDTH) {
                floats past = x[e.plain + code] - to_floats(lane_numbers() + j);
                floats ramp = maximum(splat(0), choose(past < 1, past, splat(1))) - 0.5f;
                floats one_hot = choose(past == 1, splat(1), splat(0));
                store_upto(out + j, code < e.ramps ? ramp : one_hot, out_end - out - j);
            }
    }
}
