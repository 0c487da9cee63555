/* Layer norm and RMS norm, over each row. */

#define EACH_PART for (ptrdiff_t j = 0, left = n.columns; left > 0; j += WIDTH, left -= WIDTH)

static void normalise(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_norm n = *(const hp_norm *)args;
    for (ptrdiff_t row = begin; row < end; row++) {
        const float *x = n.x + row * n.columns;
        floats sums = splat(0), squares = splat(0);
        if (n.shift) EACH_PART sums += load_upto(x + j, left);
        const float mean = sum_of_lanes(sums) / n.columns;
        EACH_PART {
            const floats centred =
                choose(first_lanes(left), load_upto(x + j, left) - mean, splat(0));
            squares = multiply_add(centred, centred, squares);
        }
        const float scale = 1 / sqrtf(sum_of_lanes(squares) / n.columns + n.epsilon);
        n.statistics[2 * row] = mean, n.statistics[2 * row + 1] = scale;
        EACH_PART {
            const floats y = (load_upto(x + j, left) - mean) * scale * load_upto(n.gain + j, left);
            store_upto(n.out + row * n.columns + j, n.shift ? y + load_upto(n.shift + j, left) : y,
                       left);
        }
    }
}

static void normalise_back(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_norm n = *(const hp_norm *)args;
    for (ptrdiff_t band = begin; band < end; band++) {
        float *gains = n.sums + 2 * band * n.columns, *shifts = gains + n.columns;
        memset(gains, 0, 2 * n.columns * sizeof(float));
        for (ptrdiff_t row = band * n.band; row < hp_min((band + 1) * n.band, n.rows); row++) {
            const float *x = n.x + row * n.columns;
            const float mean = n.statistics[2 * row], scale = n.statistics[2 * row + 1];
            float *gradient = n.out + row * n.columns;
            floats sums = splat(0), products = splat(0);
            EACH_PART {
                const floats z = (load_upto(x + j, left) - mean) * scale;
                const floats dy = load_upto(gradient + j, left),
                             dz = dy * load_upto(n.gain + j, left);
                store_upto(gains + j, multiply_add(dy, z, load_upto(gains + j, left)), left);
                store_upto(shifts + j, dy + load_upto(shifts + j, left), left);
                sums += dz, products = multiply_add(dz, z, products);
            }
            const float level = n.shift ? sum_of_lanes(sums) / n.columns : 0;
            const float tilt = sum_of_lanes(products) / n.columns * scale;
            EACH_PART {
                const floats dz = load_upto(gradient + j, left) * load_upto(n.gain + j, left);
                store_upto(gradient + j,
                           (dz - level - (load_upto(x + j, left) - mean) * tilt) * scale, left);
            }
        }
    }
}

#undef EACH_PART
