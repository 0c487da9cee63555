/* Each row's loss, and its gradient in the same pass. */

INLINE float largest_of(const float *x, ptrdiff_t count) {
    floats tops = splat(-INFINITY);
    for (ptrdiff_t j = 0, left = count; left > 0; j += WIDTH, left -= WIDTH)
        tops = maximum(choose(first_lanes(left), load_upto(x + j, left), tops), tops);
    return largest_lane(tops);
}

/* Of e^(x - top). The terms go to `powers`, which may be x or NULL. */
INLINE float sum_of_powers(const float *x, ptrdiff_t count, float top, float *powers) {
    floats totals = splat(0);
    for (ptrdiff_t j = 0, left = count; left > 0; j += WIDTH, left -= WIDTH) {
        floats terms = exp_of_negative(load_upto(x + j, left) - top);
        totals += choose(first_lanes(left), terms, splat(0));
        if (powers) store_upto(powers + j, terms, left);
    }
    return sum_of_lanes(totals);
}

INLINE void scale_row(float *x, ptrdiff_t count, float factor) {
    for (ptrdiff_t j = 0, left = count; left > 0; j += WIDTH, left -= WIDTH)
        store_upto(x + j, load_upto(x + j, left) * factor, left);
}

/* The probabilities go where the gradient would. */
static void softmax(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_loss l = *(const hp_loss *)args;
    for (ptrdiff_t row = begin; row < end; row++) {
        const float *logits = l.outputs + row * l.columns, top = largest_of(logits, l.columns);
        float *probabilities = l.gradient + row * l.columns;
        scale_row(probabilities, l.columns,
                  1 / sum_of_powers(logits, l.columns, top, probabilities));
    }
}

static void softmax_loss(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_loss l = *(const hp_loss *)args;
    for (ptrdiff_t row = begin; row < end; row++) {
        const float *logits = l.outputs + row * l.columns;
        const uint32_t given = ((const uint32_t *)l.targets)[row];
        /* A replay's labels have not been checked, so a bad one spoils only the result. */
        const ptrdiff_t label = given < l.columns ? given : 0;
        const float weight = label != given ? NAN : l.weights ? l.weights[row] : 1;
        float *gradient = l.gradient ? l.gradient + row * l.columns : NULL;

        const float top = largest_of(logits, l.columns), gap = top - logits[label];
        const float total = sum_of_powers(logits, l.columns, top, gradient);
        const float scale = weight * l.gradient_scale;
        l.losses[row] = weight * (logf(total) + gap);
        if (!gradient) continue;
        scale_row(gradient, l.columns, scale / total);
        gradient[label] -= scale;
    }
}

/* The mean over a row's columns of the squared error. */
static void squared_loss(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_loss l = *(const hp_loss *)args;
    const float *targets = l.targets;
    for (ptrdiff_t row = begin; row < end; row++) {
        const float weight = (l.weights ? l.weights[row] : 1) / l.columns;
        floats squares = splat(0);
        for (ptrdiff_t j = row * l.columns, left = l.columns; left > 0; j += WIDTH, left -= WIDTH) {
            floats error = load_upto(l.outputs + j, left) - load_upto(targets + j, left);
            squares = multiply_add(error, error, squares);
            if (l.gradient)
                store_upto(l.gradient + j, error * (2 * weight * l.gradient_scale), left);
        }
        l.losses[row] = weight * sum_of_lanes(squares);
    }
}
