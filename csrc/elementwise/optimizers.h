/* One pass over the parameters for each optimizer. */

enum { VALUES_AHEAD = 1024 };

/* Updates up to WIDTH values at `i`, whose gradient is at `from`. */
INLINE void update(const bool is_adam, const hp_update *u, ptrdiff_t i, ptrdiff_t from,
                   ptrdiff_t count) {
    floats value = load_upto(u->values + i, count), first = load_upto(u->first + i, count), step;
    floats g = multiply_add(value, splat(u->weight_decay),
                            load_upto(u->gradient + from, count) * u->gradient_scale);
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
    for (ptrdiff_t i = begin; !u.rows && i < end; i += WIDTH) {
        /* Every thread has read the values, and a distant core is slow to give up its copy. */
        __builtin_prefetch(u.values + hp_min(i + VALUES_AHEAD, end - 1), 1);
        update(is_adam, &u, i, i, end - i);
    }
    for (ptrdiff_t i = begin; u.rows && i < end; i++) {
        const int64_t soon = u.rows[hp_min(i + ROWS_AHEAD, end - 1)];
        prefetch_row(u.values, soon, u.width), prefetch_row(u.first, soon, u.width);
        if (is_adam) prefetch_row(u.second, soon, u.width);
        for (ptrdiff_t j = 0; j < u.width; j += WIDTH)
            update(is_adam, &u, u.rows[i] * u.width + j, i * u.width + j, u.width - j);
    }
}

static void sgd(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    update_all(false, *(const hp_update *)args, begin, end);
}

static void adam(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    update_all(true, *(const hp_update *)args, begin, end);
}
