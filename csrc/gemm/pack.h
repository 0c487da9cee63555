/* Operands to panels. Compiled once for each instruction set. */

enum { LINE_VALUES = 16 };
enum { ROWS_AT_ONCE = 8 }; /* source rows read together: long runs on both sides of the copy */

/* The source runs across the lines, as a panel does, so runs of it are dealt out to the panels. */
INLINE void deal(const float *from, ptrdiff_t stride, ptrdiff_t lines, ptrdiff_t depth,
                 ptrdiff_t panel_depth, const int width, hp_lane *to) {
    ptrdiff_t line = 0;
    for (; line + width <= lines; line += width, to += panel_depth * width)
        for (ptrdiff_t k = 0; k < depth; k++) {
            /* Weights are in another core's cache, in runs too short for the hardware to follow. */
            for (int i = 0; i + LINE_VALUES <= width; i += LINE_VALUES)
                __builtin_prefetch(from + (k + ROWS_AT_ONCE) * stride + line + i);
            memcpy(to + k * width, from + k * stride + line, width * sizeof(hp_lane));
        }
    if (line == lines) return;
    for (ptrdiff_t k = 0; k < depth; k++)
        for (int i = 0; i < width; i += WIDTH) {
            ptrdiff_t left = lines - line - i;
            floats run = left > 0 ? load_upto(from + k * stride + line + i, left) : splat(0);
            store_upto(to + k * width + i, run, width - i);
        }
}

INLINE void pack_across(hp_operand from, ptrdiff_t lines, ptrdiff_t depth, const int width,
                        hp_lane *to) {
    for (ptrdiff_t k = 0; from.k_offsets && k < depth; k++)
        deal((const float *)from.data + from.k_offsets[k], 0, lines, 1, depth, width,
             to + k * width);
    for (ptrdiff_t k = 0; !from.k_offsets && k < depth; k += ROWS_AT_ONCE)
        deal((const float *)from.data + k * from.k_stride, from.k_stride, lines,
             hp_min(ROWS_AT_ONCE, depth - k), depth, width, to + k * width);
}

/* Turn WIDTH lines that run along k into one vector's column of a panel. */
INLINE void transpose(const float *from, ptrdiff_t stride, ptrdiff_t lines, ptrdiff_t depth,
                      hp_lane *to) {
    ptrdiff_t k = 0;
    for (; lines >= WIDTH && k + 4 <= depth; k += 4) {
        /* Four turns fetch a cache line of each of the next WIDTH lines. */
        UNROLLED for (int i = 0; i < WIDTH / 4; i++)
            __builtin_prefetch(from + (WIDTH + k / 4 % 4 * (WIDTH / 4) + i) * stride + k);
        floats q[4];
        UNROLLED for (int i = 0; i < 4; i++) q[i] = load_quads(from + i * stride + k, 4 * stride);
        floats low[2] = {interleave_low(q[0], q[2]), interleave_low(q[1], q[3])};
        floats high[2] = {interleave_high(q[0], q[2]), interleave_high(q[1], q[3])};
        store(to + k * NR, interleave_low(low[0], low[1]));
        store(to + (k + 1) * NR, interleave_high(low[0], low[1]));
        store(to + (k + 2) * NR, interleave_low(high[0], high[1]));
        store(to + (k + 3) * NR, interleave_high(high[0], high[1]));
    }
    for (; k < depth; k++) {
        store(to + k * NR, splat(0));
        for (ptrdiff_t i = 0; i < hp_min(lines, WIDTH); i++)
            memcpy(to + k * NR + i, from + i * stride + k, sizeof(hp_lane));
    }
}

#include "convert.h"

INLINE void pack(const hp_format format, const bool is_a, hp_operand from, ptrdiff_t lines,
                 ptrdiff_t depth, hp_block to) {
    if (format != HP_FP32)
        convert(format, is_a, from, lines, depth, to);
    else if (from.line_stride == 1)
        pack_across(from, lines, depth, is_a ? MR : NR, to.lanes);
    else /* only B: an fp32 A whose lines are contiguous is read in place */
        for (ptrdiff_t line = 0; line < lines; line += WIDTH)
            transpose((const float *)from.data + line * from.line_stride, from.line_stride,
                      lines - line, depth, to.lanes + line / NR * NR * depth + line % NR);
}
