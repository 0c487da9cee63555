/* fp32 products that skip the zeros of A, as rectifiers and dropout leave them. The other terms are
 * added in the order of the dense kernel, so the results are the same to the bit.
 *
 * One row of C is in registers. HP_WORD rows of B stay in L1 while a run of A's rows passes them,
 * and the sums wait in a buffer for the next such part of B. */

enum { RUN_ROWS = 96, SPARSE_VECTORS = SPARSE_PANELS * PANEL_VECTORS };

static void mark_nonzeros(const hp_strip *s, uint64_t *marks) {
    const float *a = (const float *)s->a.lanes;
    for (ptrdiff_t k = 0; k < s->depth; k += HP_WORD) {
        const ptrdiff_t count = hp_min(HP_WORD, s->depth - k);
        uint64_t *word = marks + k / HP_WORD;
        for (ptrdiff_t i = 0; s->a_step == 1 && i < s->rows; i++) {
            uint64_t bits = 0;
            for (ptrdiff_t j = 0; j < count; j += WIDTH)
                bits |= (uint64_t)sign_bits(
                            (floats)(load_upto(a + i * s->a_row + k + j, count - j) != 0))
                        << j;
            word[i * HP_WORDS] = bits;
        }
        /* In panels, a vector has one value of each of several rows. */
        for (ptrdiff_t i = 0, lanes; s->a_step != 1 && i < s->rows; i += lanes) {
            const float *values = a + (i - i % MR) * s->depth + k * MR + i % MR;
            words halves[2] = {0};
            for (int half = 0; half < 2; half++)
                for (ptrdiff_t j = hp_min(count, 32 * half + 32) - 1; j >= 32 * half; j--)
                    halves[half] = 2 * halves[half] - (words)(load(values + j * MR) != 0);
            lanes = hp_min(hp_min(WIDTH, MR - i % MR), s->rows - i);
            for (ptrdiff_t lane = 0; lane < lanes; lane++)
                word[(i + lane) * HP_WORDS] = (uint64_t)halves[1][lane] << 32 | halves[0][lane];
        }
    }
}

INLINE void finish_row(hp_strip *s, const hp_strip *first, ptrdiff_t row, const int vectors,
                       floats sums[MR][ROW_ROOM]) {
    s->c = (float *)first->c + row * s->c_stride;
    if (s->epilogue.gate) s->epilogue.gate = first->epilogue.gate + row * s->epilogue.gate_stride;
    if (s->columns == vectors * WIDTH) {
        finish_tile(HP_FP32, s, NULL, 0, 1, vectors, WIDTH, sums, NULL);
        return;
    }
    floats kept[SPARSE_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) kept[v] = sums[0][v];
    for (ptrdiff_t column = 0; column < s->columns; column += WIDTH) {
        sums[0][0] = kept[column / WIDTH];
        finish_tile(HP_FP32, s, NULL, column, 1, 1, s->columns - column, sums, NULL);
    }
}

/* Adds the terms that `bits` marks, of HP_WORD values of A and as many rows of B. */
INLINE void add_terms(uint64_t bits, const float *a, ptrdiff_t a_step, const hp_lane *b,
                      ptrdiff_t b_panel, const int vectors, floats sums[ROW_ROOM]) {
    const hp_lane *panels[SPARSE_PANELS];
    UNROLLED for (int p = 0; p < vectors / PANEL_VECTORS; p++) {
        panels[p] = b + p * b_panel;
        __asm__("" : "+r"(panels[p])); /* or the compiler works each address out again, each term */
    }
    for (; bits; bits &= bits - 1) {
        const size_t j = (unsigned)__builtin_ctzll(bits);
        const floats left = splat(a[j * a_step]);
        size_t row = j * NR;
        __asm__("" : "+r"(row));
        UNROLLED for (int v = 0; v < vectors; v++) sums[v] = multiply_add(
            left, load(panels[v / PANEL_VECTORS] + row + v % PANEL_VECTORS * WIDTH), sums[v]);
    }
}

INLINE void sweep_sparse(const hp_strip *s, const uint64_t *marks, const int vectors) {
    const ptrdiff_t a_step = s->a_step, b_panel = s->b_panel;
    floats waiting[RUN_ROWS][SPARSE_VECTORS], sums[MR][ROW_ROOM];
    const float *rows[RUN_ROWS + 2];
    hp_strip finishing = *s;
    for (ptrdiff_t top = 0; top < s->rows; top += RUN_ROWS) {
        const ptrdiff_t count = hp_min(RUN_ROWS, s->rows - top);
        for (ptrdiff_t i = 0; i < count + 2; i++) {
            const ptrdiff_t row = hp_min(top + i, s->rows - 1);
            rows[i] = (const float *)s->a.lanes +
                      (a_step == 1 ? row * s->a_row : (row - row % MR) * s->depth + row % MR);
        }
        for (ptrdiff_t k = 0; k < s->depth; k += HP_WORD)
            for (ptrdiff_t i = 0; i < count; i++) {
                const float *a = rows[i] + k * a_step;
                UNROLLED for (int line = 0; line < HP_WORD; line += 16)
                    __builtin_prefetch(rows[i + 2] + (k + line) * a_step);
                UNROLLED for (int v = 0; v < vectors; v++) sums[0][v] =
                    k ? waiting[i][v] : splat(0);
                add_terms(marks[(top + i) * HP_WORDS + k / HP_WORD], a, a_step, s->b.lanes + k * NR,
                          b_panel, vectors, sums[0]);
                if (k + HP_WORD >= s->depth)
                    finish_row(&finishing, s, top + i, vectors, sums);
                else
                    UNROLLED for (int v = 0; v < vectors; v++) waiting[i][v] = sums[0][v];
            }
    }
}

/* For any number of rows, and up to SPARSE_PANELS panels. */
static void multiply_sparse(const hp_strip *s, const uint64_t *marks) {
    UNROLLED for (int panels = 1; panels <= SPARSE_PANELS;
                  panels++) if (hp_ceil_div(s->columns, NR) == panels)
        sweep_sparse(s, marks, panels * PANEL_VECTORS);
}
