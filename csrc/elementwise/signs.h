/* Sign compression: one bit a value, and one scale a row. */

enum { WORD_BITS = 16, FLOAT_RUN = 4096 };

static void encode_signs(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_signs s = *(const hp_signs *)args;
    for (ptrdiff_t row = begin; row < end; row++) {
        const float *x = s.x + row * s.columns, *reference = s.reference + row * s.columns;
        uint16_t *word = s.bits + row * hp_ceil_div(s.columns, WORD_BITS);
        double total = 0; /* a row may be a whole layer, too long for a sum in floats */
        for (ptrdiff_t start = 0; start < s.columns; start += FLOAT_RUN) {
            floats sum = splat(0);
            for (ptrdiff_t j = start; j < hp_min(start + FLOAT_RUN, s.columns); j += WORD_BITS) {
                unsigned bits = 0;
                for (ptrdiff_t at = j; at < hp_min(j + WORD_BITS, s.columns); at += WIDTH) {
                    const ptrdiff_t left = s.columns - at;
                    floats change = load_upto(x + at, left) - load_upto(reference + at, left);
                    sum += magnitude(change);
                    bits |= sign_bits(change) << (at - j);
                }
                *word++ = bits;
            }
            total += sum_of_lanes(sum);
        }
        s.scales[row] = total / s.columns;
    }
}

static void add_signs(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_signs s = *(const hp_signs *)args;
    const words to_sign_bit = (words)(31 - lane_numbers());
    for (ptrdiff_t row = begin; row < end; row++) {
        const uint16_t *word = s.bits + row * hp_ceil_div(s.columns, WORD_BITS);
        const words size = (words)splat(s.factor * s.scales[row]);
        float *x = s.x + row * s.columns;
        for (size_t j = 0; j < (size_t)s.columns; j += WIDTH) {
            words bits = (words){0} + (uint32_t)(word[j / WORD_BITS] >> j % WORD_BITS);
            floats change = (floats)(size ^ (bits << to_sign_bit & 1u << 31));
            store_upto(x + j, load_upto(x + j, s.columns - j) + change, s.columns - j);
        }
    }
}
