/* Codes to the wide inputs that they stand for. */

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
