/* One pass over the parameters for each optimizer. */

enum { VALUES_AHEAD = 1024, TERMS_AHEAD = 256 };
enum { FEW_TERMS = 4 }; /* can be fetched side by side, behind the arithmetic */

/* Updates up to WIDTH values at `i`. */
INLINE void update(const bool is_adam, const hp_update *u, ptrdiff_t i, floats gradient,
                   ptrdiff_t count) {
    floats value = load_upto(u->values + i, count), first = load_upto(u->first + i, count), step;
    floats g = multiply_add(value, splat(u->weight_decay), gradient * u->gradient_scale);
    if (is_adam) {
        floats second = load_upto(u->second + i, count);
        first = multiply_add(g - first, splat(1 - u->beta1), first);
        second = multiply_add(g * g - second, splat(1 - u->beta2), second);
        step = first / (square_root(second * u->second_correction) + u->epsilon);
        store_upto(u->second + i, second, count);
        value = multiply_add(value, splat(-u->shrink), value);
    } else
        step = first = multiply_add(first, splat(u->beta1), g);
    store_upto(u->first + i, first, count);
    store_upto(u->values + i, multiply_add(step, splat(-u->rate * u->first_correction), value),
               count);
}

INLINE void update_piece(const bool is_adam, const hp_update *u, ptrdiff_t at, ptrdiff_t size,
                         ptrdiff_t end, const float *terms, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < size; i += WIDTH) {
        /* Every thread has read the values, and a distant core is slow to give up its copy. */
        __builtin_prefetch(u->values + hp_min(at + i + VALUES_AHEAD, end - 1), 1);
        floats gradient = load_upto(terms + i, size - i);
        __builtin_prefetch(terms + i + TERMS_AHEAD);
        for (ptrdiff_t term = 1; term < count; term++) {
            __builtin_prefetch(terms + term * u->gradient.stride + i + TERMS_AHEAD);
            gradient += load_upto(terms + term * u->gradient.stride + i, size - i);
        }
        update(is_adam, u, at + i, gradient, size - i);
    }
}

INLINE void update_all(const bool is_adam, const hp_update u, ptrdiff_t begin, ptrdiff_t end) {
    const float *given = u.gradient.values;
    const bool is_summed = u.gradient.count > FEW_TERMS || u.gradient.is_narrow;
    for (ptrdiff_t at = begin; !u.rows && at < end; at += SUM_PIECE) {
        float sums[SUM_PIECE];
        const ptrdiff_t size = hp_min(SUM_PIECE, end - at);
        if (is_summed) sum_terms(u.gradient, at, size, false, sums);
        update_piece(is_adam, &u, at, size, end, is_summed ? sums : given + at,
                     is_summed ? 1 : u.gradient.count);
    }
    for (ptrdiff_t i = begin; u.rows && i < end; i++) {
        const int64_t soon = u.rows[hp_min(i + ROWS_AHEAD, end - 1)];
        prefetch_row(u.values, soon, u.width), prefetch_row(u.first, soon, u.width);
        if (is_adam) prefetch_row(u.second, soon, u.width);
        for (ptrdiff_t j = 0; j < u.width; j += WIDTH)
            update(is_adam, &u, u.rows[i] * u.width + j,
                   load_upto(given + i * u.width + j, u.width - j), u.width - j);
    }
}

static void sgd(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    update_all(false, *(const hp_update *)args, begin, end);
}

static void adam(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    update_all(true, *(const hp_update *)args, begin, end);
}
