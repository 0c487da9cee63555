/* C = epilogue(A B), by one blocked driver over the kernels of an instruction set.
 *
 * Kernels work on 32-bit lanes. A lane holds as many values, consecutive in k, as fit in it.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint32_t __attribute__((may_alias)) hp_lane;

/* A matrix seen along the summed index: lines are the rows of A, or the columns of B.
 * Strides count values, and one of the two is 1. */
typedef struct {
    const void *data;
    ptrdiff_t line_stride, k_stride;
} hp_operand;

/* What happens to the sums on their way to C, in this order. */
typedef struct {
    bool accumulate;   /* add what C already holds */
    const float *bias; /* add one value a column, unless NULL */
    bool rectify;      /* multiply negative results by `slope` */
    const float *gate; /* multiply by `slope` where this is not positive, unless NULL */
    ptrdiff_t gate_stride;
    float slope;
} hp_epilogue;

/* Some rows of A times a block of B. */
typedef struct {
    ptrdiff_t rows, columns, depth; /* rows is 1 to MR; depth counts lanes */
    const hp_lane *a;               /* lane (i, k) is a[i * a_row + k * a_step] */
    ptrdiff_t a_row, a_step;
    const hp_lane *b;          /* lane (k, j) is b[j / NR * b_panel + k * b_step + j % NR] */
    ptrdiff_t b_panel, b_step; /* the last panel is readable in full */
    float *c;
    ptrdiff_t c_stride;
    hp_epilogue epilogue;
} hp_strip;

/* Copy `lines` by `depth` values into panels of [lanes][MR] for A, or [lanes][NR] for B.
 * May write one vector past the last panel. */
typedef void (*hp_packer)(hp_operand from, ptrdiff_t lines, ptrdiff_t depth, hp_lane *to);

/* One number format on one instruction set. */
typedef struct {
    int mr, nr; /* a tile: the part of C that is held in registers */
    int kc;     /* MR rows of this many lanes stay in the L1 cache */
    int block;  /* this many lanes of B stay in the L2 cache */
    hp_packer pack_a, pack_b;
    void (*multiply)(const hp_strip *);
} hp_gemm_kernels;

typedef struct {
    const hp_gemm_kernels *kernels;
    ptrdiff_t m, n, k;
    hp_operand a, b;
    const hp_lane *packed_b; /* from hp_pack with the same kernels; replaces b unless NULL */
    float *c;                /* row-major, disjoint from A and B */
    ptrdiff_t c_stride;
    hp_epilogue epilogue;
} hp_product;

/* Returns false when memory has run out. */
bool hp_multiply(const hp_product *product);

ptrdiff_t hp_packed_lanes(const hp_gemm_kernels *kernels, ptrdiff_t k, ptrdiff_t n);
void hp_pack(const hp_gemm_kernels *kernels, hp_operand b, ptrdiff_t k, ptrdiff_t n, hp_lane *to);
