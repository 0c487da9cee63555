/* Sums of the gradients of threads, ranks and nodes, always in the same order. */

enum { SUM_PIECE = 1024 }; /* stays in L1, while the terms stream past one by one */

INLINE float term_at(const bool is_narrow, const void *values, ptrdiff_t at) {
    if (!is_narrow) return ((const float *)values)[at];
    return ((union {
               uint32_t bits;
               float value;
           }){(uint32_t)((const uint16_t *)values)[at] << 16})
        .value;
}

INLINE void sum_terms_of(const bool is_narrow, hp_terms t, ptrdiff_t at, ptrdiff_t size,
                         bool accumulate, float *restrict out) {
    for (ptrdiff_t term = 0; term < t.count; term++, at += t.stride)
        if (term || accumulate)
            for (ptrdiff_t i = 0; i < size; i++) out[i] += term_at(is_narrow, t.values, at + i);
        else
            for (ptrdiff_t i = 0; i < size; i++) out[i] = term_at(is_narrow, t.values, at + i);
}

static void sum_terms(hp_terms t, ptrdiff_t at, ptrdiff_t size, bool accumulate, float *out) {
    t.is_narrow ? sum_terms_of(true, t, at, size, accumulate, out)
                : sum_terms_of(false, t, at, size, accumulate, out);
}

static void add_up(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_sum s = *(const hp_sum *)args;
    for (ptrdiff_t at = begin; at < end; at += SUM_PIECE) {
        union {
            float values[SUM_PIECE];
            uint32_t bits[SUM_PIECE];
        } sums;
        const ptrdiff_t size = hp_min(SUM_PIECE, end - at);
        sum_terms(s.terms, at, size, s.accumulate, s.is_narrow ? sums.values : (float *)s.out + at);
        for (ptrdiff_t i = 0; s.is_narrow && i < size; i++)
            ((uint16_t *)s.out)[at + i] = HP_ROUNDED_TO_BF16(sums.bits[i]) >> 16;
    }
}
