/* Deciding whether a product should skip zeros. In fp32 that changes its speed, and not its result.
 */
#include "gemm.h"

#include "../threads.h"

enum { SAMPLES = 256, LEAST_SIDE = 2 * HP_WORD, BAND = 16 };
enum { TRANSPOSING = 24 }; /* a value of C, in the time of so many multiplications */

/* The share of values that are not zero under which skipping wins. A narrow format starts faster.
 */
static float break_even(const hp_gemm_kernels *kernels) {
    return kernels->per_lane == 1 ? kernels->sparse->break_even : 0.5f / kernels->per_lane;
}

/* `toll` is what else skipping costs, in multiplications for each value of C. */
static bool is_sparse(const hp_product *p, float toll) {
    if (p->k < LEAST_SIDE || p->n < LEAST_SIDE) return false;
    int found = 0;
    for (uint32_t i = 1; i <= SAMPLES; i++) {
        /* Steps of these two fractions cover a square evenly. */
        const ptrdiff_t line = i * 0xc13fa9a9u * (uint64_t)p->m >> 32,
                        k = i * 0x91e10da5u * (uint64_t)p->k >> 32;
        found += *(const float *)hp_starting_at(p->a, line, k).data != 0;
        if (i == SAMPLES / 8 && found > 0.75f * i) return false;
    }
    return found < (break_even(p->kernels) - toll / p->k) * SAMPLES;
}

typedef struct {
    const hp_product *product;
    const float *transposed;
} transposition;

/* Items are bands of the rows of C. */
static void transpose_back(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const transposition *t = args;
    const hp_product p = *t->product;
    for (ptrdiff_t top = begin * BAND; top < end * BAND; top += BAND)
        for (ptrdiff_t left = 0; left < p.n; left += BAND / 2)
            for (ptrdiff_t i = top; i < hp_min(top + BAND, p.m); i++)
                for (ptrdiff_t j = left; j < hp_min(left + BAND / 2, p.n); j++)
                    ((float *)p.c)[i * p.c_stride + j] = t->transposed[j * p.m + i];
}

bool hp_multiply(const hp_product *p) {
    if (p->m == 0 || p->n == 0) return true;
    const bool is_bound = p->packed_b && p->kernels->format != HP_FP32;
    if (p->a.type != HP_F32 || p->at.lines || is_bound) return hp_multiply_in_parts(p, false);
    hp_product plain = *p;
    if (is_sparse(p, 0)) {
        plain.kernels -= p->kernels->format; /* a path's formats are an array, from fp32 on */
        return hp_multiply_in_parts(&plain, true);
    }
    /* The zeros of B are those of the left side of the transposed product. */
    const hp_epilogue *e = &p->epilogue;
    hp_product transposed = {.kernels = p->kernels,
                             .m = p->n,
                             .n = p->m,
                             .k = p->k,
                             .a = p->b,
                             .b = p->a,
                             .c_stride = p->m,
                             .any_order = p->any_order};
    if (p->packed_b || e->accumulate || e->bias || e->rectify || e->gate || p->finish ||
        !is_sparse(&transposed, TRANSPOSING))
        return hp_multiply_in_parts(p, false);
    transposed.kernels -= p->kernels->format;
    transposed.c = hp_scratch(HP_SHARED, p->m * p->n * sizeof(float));
    if (!transposed.c || !hp_multiply_in_parts(&transposed, true)) return false;
    hp_parallel(transpose_back, &(transposition){p, transposed.c}, hp_ceil_div(p->m, BAND), 1);
    return true;
}
