/* The micro-kernel: a tile of C in registers. Compiled once for each instruction set. */

enum { PANEL_VECTORS = NR / WIDTH, MOST_VECTORS = 8, ROW_ROOM = 16 };

/* Where the rows of a tile are, if they lie at offsets. */
typedef struct {
    const hp_lane *a[MR];
    float *c[MR], scales[MR];
} tile_rows;

static void store_integers(const hp_strip *s, ptrdiff_t column, ptrdiff_t columns,
                           const int32_t sums[MR][MOST_VECTORS * WIDTH]) {
    const bool adds = s->epilogue.accumulate;
    for (ptrdiff_t i = 0, at = column; i < s->rows; i++, at += s->c_stride) {
        uint32_t *narrow = (uint32_t *)s->c + at;
        int64_t *wide = (int64_t *)s->c + at;
        if (s->c_type == HP_I32)
            for (ptrdiff_t j = 0; j < columns; j++) narrow[j] = (adds ? narrow[j] : 0) + sums[i][j];
        else
            for (ptrdiff_t j = 0; j < columns; j++) wide[j] = (adds ? wide[j] : 0) + sums[i][j];
    }
}

/* Sums to C, through the epilogue. All but the last vector of a row are whole. */
INLINE void finish_tile(const hp_format format, const hp_strip *s, const tile_rows *at,
                        ptrdiff_t column, const int rows, const int vectors,
                        const ptrdiff_t last_lanes, floats sums[MR][ROW_ROOM],
                        ints whole[MR][ROW_ROOM]) {
#define EACH_VECTOR                                                                                \
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int v = 0; v < vectors; v++)
#define LANES (v == vectors - 1 ? last_lanes : WIDTH)
#define C_AT ((at ? at->c[i] + column : c + i * c_stride) + v * WIDTH)
    const hp_epilogue *e = &s->epilogue;
    const ptrdiff_t c_stride = s->c_stride;
    float *c = (float *)s->c + column;
    if (per_lane(format) == 4)
        EACH_VECTOR whole[i][v] -= (ints)load(s->b.sums + column + v * WIDTH) * s->a_shift;
    if (is_fixed(format) && !at && s->c_type != HP_F32) {
        int32_t exact[MR][MOST_VECTORS * WIDTH];
        EACH_VECTOR store(&exact[i][v * WIDTH], (floats)whole[i][v]);
        store_integers(s, column, (vectors - 1) * WIDTH + last_lanes, exact);
        return;
    }
    if (is_fixed(format))
        EACH_VECTOR sums[i][v] = to_floats(whole[i][v]) * load(s->b.scales + column + v * WIDTH) *
                                 (at ? at->scales : s->a.scales)[i];
    if (e->accumulate) EACH_VECTOR sums[i][v] += load_upto(C_AT, LANES);
    if (e->bias) EACH_VECTOR sums[i][v] += load_upto(e->bias + column + v * WIDTH, LANES);
    if (e->rectify) EACH_VECTOR sums[i][v] = maximum(sums[i][v] * e->slope, sums[i][v]);
    if (!at && e->gate) EACH_VECTOR {
            floats gate = load_upto(e->gate + i * e->gate_stride + column + v * WIDTH, LANES);
            sums[i][v] *= choose(gate > 0, splat(1), splat(e->slope));
        }
    EACH_VECTOR store_upto(C_AT, sums[i][v], LANES);
#undef C_AT
#undef LANES
#undef EACH_VECTOR
}

/* `rows` and `vectors` are constants, so every loop over them unrolls and the sums stay in
 * registers. `column` starts a panel, and the vectors may run on into the next panels. */
INLINE void tile(const hp_format format, const hp_strip *s, const tile_rows *at, ptrdiff_t column,
                 const int rows, const int vectors, const ptrdiff_t last_lanes) {
    const ptrdiff_t depth = s->depth, a_row = s->a_row, a_step = s->a_step;
    const ptrdiff_t b_panel = s->b_panel, b_step = s->b_step / b_shrink(format);
    const hp_lane *a = s->a.lanes, *b = s->b.lanes + column / NR * b_panel;
    const int64_t *ks = s->at.ks;
    floats sums[MR][ROW_ROOM];
    ints whole[MR][ROW_ROOM]; /* in place of `sums`, in fixed point */
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int v = 0; v < vectors; v++) {
        sums[i][v] = splat(0), whole[i][v] = (ints){0};
        if (v * WIDTH % 16 == 0)
            __builtin_prefetch(
                (at ? at->c[i] : (float *)s->c + i * s->c_stride) + column + v * WIDTH, 1);
    }
#pragma GCC unroll 4
    for (ptrdiff_t k = 0; k < depth; k++, a += a_step, b += b_step) {
        const ptrdiff_t tap = at ? ks[k] : 0;
        /* The shorter side waits in registers while the longer one passes. */
        const bool holds_a = rows < vectors;
        floats left[MR], right[MOST_VECTORS];
        UNROLLED for (int term = 0; term < rows * vectors; term++) {
            const int i = holds_a ? term % rows : term / vectors,
                      v = holds_a ? term / rows : term % vectors;
            if (!i)
                right[v] = load_b(format, b + v / PANEL_VECTORS * b_panel +
                                              v % PANEL_VECTORS * WIDTH / b_shrink(format));
            if (!v) left[i] = (floats)((words){0} + (at ? at->a[i][tap] : a[i * a_row]));
            if (is_fixed(format))
                whole[i][v] = multiply_ints(format, (ints)left[i], (ints)right[v], whole[i][v]);
            else
                sums[i][v] = multiply_floats(format, left[i], right[v], sums[i][v]);
        }
    }
    finish_tile(format, s, at, column, rows, vectors, last_lanes, sums, whole);
}

INLINE void sweep(const hp_format format, const hp_strip *s, const tile_rows *at, const int rows) {
    /* A few rows take several panels at once, to have enough sums in flight. */
    const int panels = hp_max(1, hp_min(MR / rows, MOST_VECTORS / PANEL_VECTORS));
    ptrdiff_t column = 0;
    if (panels > 1)
        for (; column + panels * NR <= s->columns; column += panels * NR)
            tile(format, s, at, column, rows, panels * PANEL_VECTORS, WIDTH);
    for (; column + NR <= s->columns; column += NR)
        tile(format, s, at, column, rows, PANEL_VECTORS, WIDTH);
    const ptrdiff_t rest = s->columns - column;
    UNROLLED for (int vectors = 1; vectors <= PANEL_VECTORS;
                  vectors++) if (hp_ceil_div(rest, WIDTH) == vectors)
        tile(format, s, at, column, rows, vectors, rest - (vectors - 1) * WIDTH);
}

INLINE void multiply_strip(const hp_format format, const hp_strip *s) {
    _Static_assert(MR == 4 || MR == 6, "one case for each number of rows");
    switch (s->rows) {
    case 1:
        sweep(format, s, NULL, 1);
        break;
    case 2:
        sweep(format, s, NULL, 2);
        break;
    case 3:
        sweep(format, s, NULL, 3);
        break;
    case 4:
        sweep(format, s, NULL, 4);
        break;
    case 5:
        sweep(format, s, NULL, hp_min(5, MR));
        break;
    default:
        sweep(format, s, NULL, MR);
    }
}

/* A short last tile repeats its last row, which is then stored twice with the same values. */
INLINE void multiply_at_offsets(const hp_format format, const hp_strip *s) {
    for (ptrdiff_t first = 0; first < s->rows; first += MR) {
        tile_rows at;
        UNROLLED for (int i = 0; i < MR; i++) {
            const ptrdiff_t row = hp_min(first + i, s->rows - 1);
            const size_t line = s->at.lines[row];
            at.a[i] = s->a.lanes + line / per_lane(format);
            at.c[i] = (float *)s->c + s->at.c_rows[row];
            if (is_fixed(format)) at.scales[i] = s->a.scales[line / s->at.image_size];
        }
        sweep(format, s, &at, MR);
    }
}
