/* Dot-product attention within each sentence. Its products are too small for the GEMM driver. */

INLINE float dot(const float *a, const float *b, ptrdiff_t width) {
    floats sums[4] = {0};
    ptrdiff_t j = 0;
    for (; j + 4 * WIDTH <= width; j += 4 * WIDTH)
        UNROLLED for (int v = 0; v < 4; v++) sums[v] =
            multiply_add(load(a + j + v * WIDTH), load(b + j + v * WIDTH), sums[v]);
    for (; j < width; j += WIDTH)
        sums[0] += load_upto(a + j, width - j) * load_upto(b + j, width - j);
    return sum_of_lanes(sums[0] + sums[1] + (sums[2] + sums[3]));
}

INLINE void add_multiple(float *to, float factor, const float *x, ptrdiff_t width) {
    for (ptrdiff_t j = 0, left = width; left > 0; j += WIDTH, left -= WIDTH)
        store_upto(to + j,
                   multiply_add(load_upto(x + j, left), splat(factor), load_upto(to + j, left)),
                   left);
}

INLINE const int64_t *keys_of(const hp_attention *p, ptrdiff_t sentence, ptrdiff_t *count) {
    *count = p->asked.starts[sentence + 1] - p->asked.starts[sentence];
    return p->asked.rows + p->asked.starts[sentence];
}

#define EACH_QUERY                                                                                 \
    for (ptrdiff_t sentence = begin; sentence < end; sentence++)                                   \
        for (int64_t at = p.asking.starts[sentence]; at < p.asking.starts[sentence + 1]; at++)

static void attend(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_attention p = *(const hp_attention *)args;
    const ptrdiff_t kw = p.key_width, vw = p.value_width;
    EACH_QUERY {
        ptrdiff_t count;
        const int64_t row = p.asking.rows[at], *keys = keys_of(&p, sentence, &count);
        float *weights = memset(p.weights + row * p.most_keys, 0, p.most_keys * sizeof(float));
        for (ptrdiff_t k = 0; k < count; k++)
            weights[k] = dot(p.queries + row * kw, p.keys + keys[k] * kw, kw);
        const float total = sum_of_powers(weights, count, largest_of(weights, count), weights);
        for (ptrdiff_t k = 0; k < count; k++)
            add_multiple(p.out + row * vw, weights[k] /= total, p.values + keys[k] * vw, vw);
    }
}

static void attend_back(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_attention p = *(const hp_attention *)args;
    const ptrdiff_t kw = p.key_width, vw = p.value_width;
    EACH_QUERY {
        ptrdiff_t count;
        const int64_t row = p.asking.rows[at], *keys = keys_of(&p, sentence, &count);
        const float *weights = p.weights + row * p.most_keys, *dy = p.out + row * vw;
        float slopes[p.most_keys], mean = 0;
        for (ptrdiff_t k = 0; k < count; k++)
            mean += weights[k] * (slopes[k] = dot(dy, p.values + keys[k] * vw, vw));
        for (ptrdiff_t k = 0; k < count; k++) {
            const float slope = weights[k] * (slopes[k] - mean);
            add_multiple(p.d_queries + row * kw, slope, p.keys + keys[k] * kw, kw);
            add_multiple(p.d_keys + keys[k] * kw, slope, p.queries + row * kw, kw);
            add_multiple(p.d_values + keys[k] * vw, weights[k], dy, vw);
        }
    }
}

#undef EACH_QUERY
