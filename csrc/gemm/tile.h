/* The micro-kernel: a tile of C in registers. Compiled once for each instruction set. */
#include "gemm.h"

enum { PANEL_VECTORS = NR / WIDTH, MOST_VECTORS = 8 };

/* Sums to C, through the epilogue. All but the last vector of a row are whole. */
INLINE void finish_tile(const hp_strip *s, ptrdiff_t column, const int rows, const int vectors,
                        const ptrdiff_t last_lanes, floats sums[MR][MOST_VECTORS]) {
#define EACH_VECTOR                                                                                \
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int v = 0; v < vectors; v++)
#define LANES (v == vectors - 1 ? last_lanes : WIDTH)
    const hp_epilogue *e = &s->epilogue;
    const ptrdiff_t c_stride = s->c_stride;
    float *c = s->c + column;
    if (e->accumulate) EACH_VECTOR sums[i][v] += load_upto(c + i * c_stride + v * WIDTH, LANES);
    if (e->bias) EACH_VECTOR sums[i][v] += load_upto(e->bias + column + v * WIDTH, LANES);
    if (e->rectify) EACH_VECTOR sums[i][v] = maximum(sums[i][v] * e->slope, sums[i][v]);
    if (e->gate) EACH_VECTOR {
            floats gate = load_upto(e->gate + i * e->gate_stride + column + v * WIDTH, LANES);
            sums[i][v] *= choose(gate > 0, splat(1), splat(e->slope));
        }
    EACH_VECTOR store_upto(c + i * c_stride + v * WIDTH, sums[i][v], LANES);
#undef LANES
#undef EACH_VECTOR
}

/* `rows` and `vectors` are constants, so every loop over them unrolls and the sums stay in
 * registers. `column` starts a panel, and the vectors may run on into the next panels. */
INLINE void tile(const hp_strip *s, ptrdiff_t column, const int rows, const int vectors,
                 const ptrdiff_t last_lanes) {
    const ptrdiff_t depth = s->depth, a_row = s->a_row, a_step = s->a_step;
    const ptrdiff_t b_panel = s->b_panel, b_step = s->b_step;
    const hp_lane *a = s->a, *b = s->b + column / NR * b_panel;
    floats sums[MR][MOST_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int v = 0; v < vectors; v++) {
        sums[i][v] = splat(0);
        if (v * WIDTH % 16 == 0) __builtin_prefetch(s->c + i * s->c_stride + column + v * WIDTH, 1);
    }
#pragma GCC unroll 4
    for (ptrdiff_t k = 0; k < depth; k++, a += a_step, b += b_step) {
        floats right[MOST_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) right[v] =
            load(b + v / PANEL_VECTORS * b_panel + v % PANEL_VECTORS * WIDTH);
        UNROLLED for (int i = 0; i < rows; i++) {
            floats left = splat(*(const float *)(a + i * a_row));
            UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] =
                multiply_add(left, right[v], sums[i][v]);
        }
    }
    finish_tile(s, column, rows, vectors, last_lanes, sums);
}

INLINE void sweep(const hp_strip *s, const int rows) {
    /* A few rows take several panels at once, to have enough sums in flight. */
    const int panels = hp_max(1, hp_min(MR / rows, MOST_VECTORS / PANEL_VECTORS));
    ptrdiff_t column = 0;
    if (panels > 1)
        for (; column + panels * NR <= s->columns; column += panels * NR)
            tile(s, column, rows, panels * PANEL_VECTORS, WIDTH);
    for (; column + NR <= s->columns; column += NR) tile(s, column, rows, PANEL_VECTORS, WIDTH);
    const ptrdiff_t rest = s->columns - column;
    UNROLLED for (int vectors = 1; vectors <= PANEL_VECTORS;
                  vectors++) if (hp_ceil_div(rest, WIDTH) == vectors)
        tile(s, column, rows, vectors, rest - (vectors - 1) * WIDTH);
}

static void multiply_strip(const hp_strip *s) {
    _Static_assert(MR == 4 || MR == 6, "one case for each number of rows");
    switch (s->rows) {
    case 1:
        sweep(s, 1);
        break;
    case 2:
        sweep(s, 2);
        break;
    case 3:
        sweep(s, 3);
        break;
    case 4:
        sweep(s, 4);
        break;
    case 5:
        sweep(s, hp_min(5, MR));
        break;
    default:
        sweep(s, MR);
    }
}
