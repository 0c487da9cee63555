/* One pass over the parameters for each optimizer. */

enum { VALUES_AHEAD = 1024 };

/* Updates up to WIDTH values at `i`. */
INLINE void update(const bool is_adam, const hp_update *u, ptrdiff_t i, const float *gradient,
                   ptrdiff_t count) {
    floats value = load_upto(u->values + i, count), first = load_upto(u->first + i, count), step;
    floats g =
        multiply_add(value, splat(u->weight_decay), load_upto(gradient, count) * u->gradient_scale);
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

INLINE void update_all(const bool is_adam, const hp_update u, ptrdiff_t begin, ptrdiff_t end) {
    const float *given = u.gradient.values;
    const bool is_summed = u.gradient.count > 1 || u.gradient.is_narrow;
    for (ptrdiff_t at = begin; !u.rows && at < end; at += SUM_PIECE) {
        float sums[SUM_PIECE];
        const ptrdiff_t size = hp_min(SUM_PIECE, end - at);
        if (is_summed) sum_terms(u.gradient, at, size, false, sums);
        for (ptrdiff_t i = 0; i < size; i += WIDTH) {
            /* Every thread has read the values, and a distant core is slow to give up its copy. */
            __builtin_prefetch(u.values + hp_min(at + i + VALUES_AHEAD, end - 1), 1);
            update(is_adam, &u, at + i, (is_summed ? sums : given + at) + i, size - i);
        }
    }
    for (ptrdiff_t i = begin; u.rows && i < end; i++) {
        const int64_t soon = u.rows[hp_min(i + ROWS_AHEAD, end - 1)];
        prefetch_row(u.values, soon, u.width), prefetch_row(u.first, soon, u.width);
        if (is_adam) prefetch_row(u.second, soon, u.width);
        for (ptrdiff_t j = 0; j < u.width; j += WIDTH)
            update(is_adam, &u, u.rows[i] * u.width + j, given + i * u.width + j, u.width - j);
    }
}

static void sgd(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    update_all(false, *(const hp_update *)args, begin, end);
}

static void adam(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    update_all(true, *(const hp_update *)args, begin, end);
}
