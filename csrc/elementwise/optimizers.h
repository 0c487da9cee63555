/* One pass over the parameters for each optimizer. */

INLINE floats whole_gradient(const hp_update *u, ptrdiff_t i, ptrdiff_t count, floats value) {
    return multiply_add(value, splat(u->weight_decay),
                        load_upto(u->gradient + i, count) * u->gradient_scale);
}

static void sgd(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_update u = *(const hp_update *)args;
    for (ptrdiff_t i = begin; i < end; i += WIDTH) {
        const ptrdiff_t count = end - i;
        floats value = load_upto(u.values + i, count);
        floats velocity = multiply_add(load_upto(u.first + i, count), splat(u.beta1),
                                       whole_gradient(&u, i, count, value));
        store_upto(u.first + i, velocity, count);
        store_upto(u.values + i, multiply_add(velocity, splat(-u.rate), value), count);
    }
}

static void adam(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_update u = *(const hp_update *)args;
    const floats step = splat(-u.rate * u.first_correction);
    for (ptrdiff_t i = begin; i < end; i += WIDTH) {
        const ptrdiff_t count = end - i;
        floats value = load_upto(u.values + i, count), g = whole_gradient(&u, i, count, value);
        floats first = load_upto(u.first + i, count), second = load_upto(u.second + i, count);
        first = multiply_add(g - first, splat(1 - u.beta1), first);
        second = multiply_add(g * g - second, splat(1 - u.beta2), second);
        floats spread = square_root(second * u.second_correction) + u.epsilon;
        store_upto(u.first + i, first, count);
        store_upto(u.second + i, second, count);
        store_upto(u.values + i, multiply_add(first / spread, step, value), count);
    }
}
