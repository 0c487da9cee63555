/* Periodic embeddings of numbers. Forward, lanes are rows, and backward they are waves, so that
 * neither has to add up the lanes of a vector. */

static void embed_periodic(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_periodic p = *(const hp_periodic *)args;
    for (ptrdiff_t top = begin; top < end; top += WIDTH)
        for (ptrdiff_t number = 0; number < p.count; number++) {
            const ptrdiff_t rows = hp_min(WIDTH, end - top);
            const float *mix = p.mixes + number * HP_MIXES * HP_WAVES;
            float column[WIDTH] = {0}, results[HP_MIXES][WIDTH];
            for (ptrdiff_t i = 0; i < rows; i++) column[i] = p.x[(top + i) * p.stride + number];
            floats sums[HP_MIXES] = {0};
            for (ptrdiff_t k = 0, own = number * HP_WAVES; k < HP_WAVES; k++, own++) {
                const floats angle =
                    multiply_add(load(column), splat(p.frequencies[own]), splat(p.phases[own]));
                const floats wave = sine(angle * HP_TURN).value;
                UNROLLED for (int m = 0; m < HP_MIXES; m++) sums[m] =
                    multiply_add(wave, splat(mix[m * HP_WAVES + k]), sums[m]);
            }
            UNROLLED for (int m = 0; m < HP_MIXES; m++) store(results[m], sums[m]);
            for (ptrdiff_t i = 0; i < rows; i++) {
                float *out = p.embedded + ((top + i) * p.count + number) * (HP_MIXES + 1);
                UNROLLED for (int m = 0; m < HP_MIXES; m++) out[m] = results[m][i];
                out[HP_MIXES] = column[i];
            }
        }
}

static void embed_periodic_back(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_periodic p = *(const hp_periodic *)args;
    for (ptrdiff_t number = begin; number < end; number++)
        for (ptrdiff_t k = 0; k < HP_WAVES; k += WIDTH) {
            const ptrdiff_t own = number * HP_WAVES + k, mix = number * HP_MIXES * HP_WAVES + k;
            floats d_frequency = splat(0), d_phase = splat(0), d_mixes[HP_MIXES] = {0};
            for (ptrdiff_t row = 0; row < p.rows; row++) {
                const float *dy = p.embedded + (row * p.count + number) * (HP_MIXES + 1);
                const floats x = splat(p.x[row * p.stride + number]);
                const floats angle =
                    multiply_add(x, load(p.frequencies + own), load(p.phases + own));
                const with_derivative wave = sine(angle * HP_TURN);
                floats d_wave = splat(0);
                UNROLLED for (int m = 0; m < HP_MIXES; m++) {
                    d_wave = multiply_add(splat(dy[m]), load(p.mixes + mix + m * HP_WAVES), d_wave);
                    d_mixes[m] = multiply_add(splat(dy[m]), wave.value, d_mixes[m]);
                }
                d_phase = multiply_add(d_wave, wave.derivative, d_phase);
                d_frequency = multiply_add(d_wave * x, wave.derivative, d_frequency);
            }
            store(p.d_frequencies + own, d_frequency * HP_TURN);
            store(p.d_phases + own, d_phase * HP_TURN);
            UNROLLED for (int m = 0; m < HP_MIXES; m++)
                store(p.d_mixes + mix + m * HP_WAVES, d_mixes[m]);
        }
}
