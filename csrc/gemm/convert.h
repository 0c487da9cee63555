/* Packing into the narrow formats: convert a piece that fits the L1 cache, then move it as fp32
 * is moved. A first pass finds the scales, and leaves the source in cache for the second. */

enum { LINES_AT_ONCE = 192 }; /* whole panels of A and of B */
_Static_assert(LINES_AT_ONCE % MR == 0 && LINES_AT_ONCE % NR == 0, "a piece is whole panels");

/* One line that runs along k. Returns its scale. May write a vector too many. */
INLINE float convert_line(const hp_format format, const hp_type type, hp_operand from,
                          ptrdiff_t depth, uint32_t flip, hp_lane *to) {
    floats unit = splat(1);
    if (is_fixed(format) && type == HP_F32) {
        ints largest = {0};
        for (ptrdiff_t k = 0; k < depth; k += WIDTH)
            largest = larger_magnitude(largest, load_values(from.data, type, k, depth - k));
        int32_t top = 0;
        for (int i = 0; i < WIDTH; i++) top = largest[i] > top ? largest[i] : top;
        unit = unit_for(format, (floats)((ints){0} + top));
    }
    const floats per_unit = 1 / unit;
    dither noise = start_dither(from.dither);
    ptrdiff_t k = 0;
    const int per_vector = WIDTH * per_lane(format);
    if (type != HP_F32 && hp_size_of(type) * per_lane(format) == 4) /* they are lanes already */
        for (; k + per_vector <= depth; k += per_vector) {
            const words lanes = (words)load(hp_starting_at(from, 0, k).data);
            store(to + k / per_lane(format), (floats)(lanes ^ flip * 0x01010101));
        }
    for (; k < depth; k += WIDTH) {
        words values = encode(format, load_values(from.data, type, k, depth - k), per_unit, &noise);
        store_narrow(format, (char *)to + k * (4 / per_lane(format)), values ^ flip);
    }
    return unit[0];
}

/* Up to LINES_AT_ONCE lines that lie side by side, into panels of `width`. */
INLINE void convert_across(const hp_format format, const hp_type type, hp_operand from,
                           ptrdiff_t lines, ptrdiff_t depth, uint32_t flip, const int width,
                           hp_block to) {
    const int values = per_lane(format), bits = 32 / values;
    const ptrdiff_t lanes = hp_ceil_div(depth, values), vectors = hp_ceil_div(lines, WIDTH);
    floats per_unit[LINES_AT_ONCE / WIDTH], piece[ROWS_AT_ONCE][LINES_AT_ONCE / WIDTH];
    ints largest[LINES_AT_ONCE / WIDTH] = {0};
    const bool scaled = is_fixed(format) && type == HP_F32;
#define VALUES_AT(k, v)                                                                            \
    load_values(from.data, type, (k)*from.k_stride + (v)*WIDTH, lines - (v)*WIDTH)
    for (ptrdiff_t k = 0; scaled && k < depth; k += 4)
        for (ptrdiff_t v = 0; v < vectors; v++) {
            ints top = largest[v];
            UNROLLED for (int i = 0; i < 4; i++) top =
                larger_magnitude(top, VALUES_AT(hp_min(k + i, depth - 1), v));
            largest[v] = top;
        }
    for (ptrdiff_t v = 0; v < vectors; v++) {
        floats unit = scaled ? unit_for(format, (floats)largest[v]) : splat(1);
        store(to.scales + v * WIDTH, unit);
        per_unit[v] = 1 / unit;
    }
    dither noise = start_dither(from.dither);
    for (ptrdiff_t first = 0; first < lanes; first += ROWS_AT_ONCE) {
        const ptrdiff_t rows = hp_min(ROWS_AT_ONCE, lanes - first);
        for (ptrdiff_t row = 0; row < rows; row++)
            for (ptrdiff_t v = 0, k = (first + row) * values; v < vectors; v++) {
                words lane = {0};
                UNROLLED for (int i = 0; i < values; i++) {
                    if (i && k + i >= depth) break;
                    words value = encode(format, VALUES_AT(k + i, v), per_unit[v], &noise) ^ flip;
                    lane |= (value & ~0u >> (32 - bits)) << i * bits;
                }
                piece[row][v] = (floats)lane;
            }
        deal((float *)piece, LINES_AT_ONCE, lines, rows, lanes, width, to.lanes + first * width);
    }
#undef VALUES_AT
}

INLINE void convert_typed(const hp_format format, const hp_type type, const bool is_a,
                          hp_operand from, ptrdiff_t lines, ptrdiff_t depth, hp_block to) {
    const ptrdiff_t lanes = hp_ceil_div(depth, per_lane(format));
    /* Flipping the top bit adds 128 to a signed byte, and takes 128 from an unsigned one. */
    const bool flips = is_a && per_lane(format) == 4 && QUADS_UNSIGNED_A != (type == HP_U8);
    const uint32_t flip = flips ? 0x80 : 0;
    if (from.k_stride != 1) {
        for (ptrdiff_t line = 0; line < lines; line += LINES_AT_ONCE)
            convert_across(format, type, hp_starting_at(from, line, 0),
                           hp_min(LINES_AT_ONCE, lines - line), depth, flip, is_a ? MR : NR,
                           (hp_block){to.lanes + line * lanes, to.scales + line, NULL});
        return;
    }
    enum { STRIDE = HP_MOST_LANES + WIDTH };
    hp_lane piece[WIDTH * STRIDE];
    for (ptrdiff_t line = 0; line < lines; line++) {
        hp_lane *out = is_a ? to.lanes + line * lanes : piece + line % WIDTH * STRIDE;
        to.scales[line] =
            convert_line(format, type, hp_starting_at(from, line, 0), depth, flip, out);
        const ptrdiff_t first = line - line % WIDTH;
        if (!is_a && (line + 1 == first + WIDTH || line + 1 == lines))
            transpose((float *)piece, STRIDE, line + 1 - first, lanes,
                      to.lanes + first / NR * NR * lanes + first % NR);
    }
}

INLINE void shrink_panels(hp_lane *panel, ptrdiff_t lines, ptrdiff_t lanes) {
    for (ptrdiff_t line = 0; line < lines; line += NR, panel += NR * lanes)
        for (ptrdiff_t at = 0; at < NR * lanes; at += WIDTH) {
            const words pairs = (words)load(panel + at);
            store_shorts(panel + at / 2, (pairs & 0xff) | (pairs >> 8 & 0xff00));
        }
}

INLINE void convert(const hp_format format, const bool is_a, hp_operand from, ptrdiff_t lines,
                    ptrdiff_t depth, hp_block to) {
    const hp_type exact = format == HP_INT16 ? HP_I16 : is_a ? HP_U8 : HP_I8;
    if (is_fixed(format) && from.type == exact)
        convert_typed(format, exact, is_a, from, lines, depth, to);
    else
        convert_typed(format, HP_F32, is_a, from, lines, depth, to);
    if (!is_a && b_shrink(format) == 2) shrink_panels(to.lanes, lines, hp_ceil_div(depth, 2));
    if (is_a || per_lane(format) != 4) return;
    /* B's sums let the kernel take A's shift out again. */
    const ptrdiff_t lanes = hp_ceil_div(depth, 4);
    for (ptrdiff_t line = 0; line < lines; line += WIDTH) {
        const hp_lane *column = to.lanes + line / NR * NR * lanes + line % NR;
        ints sum = {0};
        for (ptrdiff_t k = 0; k < lanes; k++)
            sum = multiply_add_quads((ints){0} + 0x01010101, (ints)load(column + k * NR), sum);
        store(to.sums + line, (floats)sum);
    }
}
