/* Each row's loss, and its gradient in the same pass. */

static void softmax_loss(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_loss l = *(const hp_loss *)args;
    for (ptrdiff_t row = begin; row < end; row++) {
        const float *logits = l.outputs + row * l.columns;
        const int32_t label = ((const int32_t *)l.targets)[row];
        const float weight = l.weights ? l.weights[row] : 1;
        float *gradient = l.gradient ? l.gradient + row * l.columns : NULL;

        floats tops = splat(-INFINITY), totals = splat(0);
        for (ptrdiff_t j = 0, left = l.columns; left > 0; j += WIDTH, left -= WIDTH)
            tops = maximum(choose(first_lanes(left), load_upto(logits + j, left), tops), tops);
        const float top = largest_lane(tops);
        for (ptrdiff_t j = 0, left = l.columns; left > 0; j += WIDTH, left -= WIDTH) {
            floats powers = exp_of_negative(load_upto(logits + j, left) - top);
            totals += choose(first_lanes(left), powers, splat(0));
            if (gradient) store_upto(gradient + j, powers, left);
        }
        const float total = sum_of_lanes(totals), scale = weight * l.gradient_scale;
        l.losses[row] = weight * (logf(total) + (top - logits[label]));
        if (!gradient) continue;
        for (ptrdiff_t j = 0, left = l.columns; left > 0; j += WIDTH, left -= WIDTH)
            store_upto(gradient + j, load_upto(gradient + j, left) * (scale / total), left);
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
