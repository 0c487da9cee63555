/* C = epilogue(A B), by one blocked driver over the kernels of an instruction set.
 *
 * Kernels work on 32-bit lanes. A lane holds 1, 2 or 4 values that are consecutive in k. Packing
 * converts to the format: floats become fixed point with a scale for each row of A and each column
 * of B, over one block of k, and the epilogue scales the sums back.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../threads.h"

typedef uint32_t __attribute__((may_alias)) hp_lane;

typedef enum { HP_FP32, HP_BF16, HP_INT16, HP_INT8, HP_FORMATS } hp_format;
typedef enum { HP_F32, HP_U8, HP_I8, HP_I16, HP_I32, HP_I64 } hp_type;

static inline ptrdiff_t hp_size_of(hp_type type) {
    return type == HP_U8 || type == HP_I8 ? 1 : type == HP_I16 ? 2 : type == HP_I64 ? 8 : 4;
}

/* A matrix seen along the summed index: lines are the rows of A, or the columns of B.
 * Strides count values, and one of the two is 1. Integers are taken as they are, unscaled. */
typedef struct {
    const void *data;
    ptrdiff_t line_stride, k_stride;
    hp_type type;
    uint64_t dither; /* the key for stochastic rounding to fixed point, or 0 for the nearest */
    const int64_t *k_offsets; /* replaces k_stride unless NULL; only in an fp32 B, with a dense C
                                 and no epilogue */
} hp_operand;

static inline hp_operand hp_starting_at(hp_operand x, ptrdiff_t line, ptrdiff_t k) {
    x.data = (const char *)x.data + (line * x.line_stride + k * x.k_stride) * hp_size_of(x.type);
    if (x.k_offsets) x.k_offsets += k;
    if (x.dither) x.dither += 2 * (((uint64_t)line << 32) + k);
    return x;
}

/* What happens to the sums on their way to C, in this order. Integer results only accumulate. */
typedef struct {
    bool accumulate;   /* add what C already holds */
    const float *bias; /* add one value a column, unless NULL */
    bool rectify;      /* multiply negative results by `slope` */
    const float *gate; /* multiply by `slope` where this is not positive, unless NULL */
    ptrdiff_t gate_stride;
    float slope;
} hp_epilogue;

/* A packed block. Fixed point has a scale for each line, and B may have each line's sum too. */
typedef struct {
    hp_lane *lanes;
    float *scales;
    int32_t *sums;
} hp_block;

/* What makes a product a convolution: A's value (i, k) is at lines[i] + ks[k], and row i of C is at
 * c_rows[i]. In a narrow format, A is converted once, with a scale for each of its images; the
 * values of a lane must then be neighbours in memory. */
typedef struct {
    const int64_t *lines, *ks, *c_rows; /* NULL in a plain product */
    ptrdiff_t images, image_size;
} hp_offsets;

/* Some rows of A times a block of B. */
typedef struct {
    ptrdiff_t rows, columns, depth; /* rows is 1 to MR, or any with offsets; depth counts lanes */
    hp_offsets at;                  /* here `ks` count lanes */
    hp_block a, b;
    ptrdiff_t a_row, a_step;   /* A's lane (i, k) is at i * a_row + k * a_step */
    ptrdiff_t b_panel, b_step; /* B's lane (k, j) is at j / NR * b_panel + k * b_step + j % NR */
    int32_t a_shift;           /* what packing added to each value of A */
    void *c;
    ptrdiff_t c_stride;
    hp_type c_type;
    hp_epilogue epilogue;
} hp_strip;

/* Convert `lines` by `depth` values. B becomes panels of [lanes][NR], zero beyond its last line.
 * A becomes [lines][lanes] if its lines are contiguous, and else panels of [lanes][MR].
 * May write one vector past the end of the lanes of A, or of the scales. */
typedef void (*hp_packer)(hp_operand from, ptrdiff_t lines, ptrdiff_t depth, hp_block to);

/* The fixed-point blocks are the same on every path, so that the scales are too. In the int16
 * format floats become -2047 to 2047, and 512 products of those just fit an int32. */
enum { HP_INT16_DEPTH = 512, HP_INT8_DEPTH = 1024, HP_MOST_LANES = 512 };

/* For an fp32 A that is mostly zeros. Each row of a block has HP_WORDS words, with a bit a value.
 */
enum { HP_WORD = 64, HP_WORDS = HP_MOST_LANES / HP_WORD };
typedef struct {
    int columns;      /* the most in a block of B */
    float break_even; /* the share of nonzeros under which it beats the dense fp32 kernel */
    void (*mark)(const hp_strip *, uint64_t *marks);
    void (*multiply)(const hp_strip *, const uint64_t *marks);
} hp_sparse_kernels;

/* One number format on one instruction set. */
typedef struct {
    hp_format format;
    int per_lane;
    bool unsigned_a; /* of four values a lane: whether the instruction wants A's from 0 to 255 */
    int mr, nr;      /* a tile: the part of C that is held in registers */
    int depth;       /* MR rows of this many values stay in the L1 cache */
    int block;       /* this many lanes of B stay in the L2 cache */
    hp_packer pack_a, pack_b;
    void (*multiply)(const hp_strip *), (*multiply_at_offsets)(const hp_strip *);
    const hp_sparse_kernels *sparse;
} hp_gemm_kernels;

/* C is HP_F32 for float operands. For integers it is HP_I32 or HP_I64, and the caller ensures that
 * the sum over a block of k fits an int32, and the whole sum fits C. Beyond that, sums wrap. */
typedef struct {
    const hp_gemm_kernels *kernels;
    ptrdiff_t m, n, k;
    hp_operand a, b;
    hp_lane *packed_b; /* from hp_pack with the same kernels; replaces b unless NULL */
    void *c;           /* row-major, disjoint from A and B */
    ptrdiff_t c_stride;
    hp_type c_type;
    hp_epilogue epilogue;
    hp_offsets at;
    bool any_order; /* threads may each sum a slice of k, which makes the rounding depend on their
                       number. Only for floats, in a dense C with no epilogue but `accumulate` */
    /* Unless NULL, runs on each run of C's values once it is complete, while it is in cache. */
    hp_task finish;
    const void *finish_args;
} hp_product;

/* How many this thread has asked for, by the format that they really ran in. */
extern _Thread_local double hp_multiplications[HP_FORMATS];

/* Returns false when memory has run out. */
bool hp_multiply(const hp_product *product);

/* The same, for a C that is not empty, once it is decided whether to skip the zeros of A. */
bool hp_multiply_in_parts(const hp_product *product, bool is_sparse);

ptrdiff_t hp_packed_lanes(const hp_gemm_kernels *kernels, ptrdiff_t k, ptrdiff_t n);
void hp_pack(const hp_gemm_kernels *kernels, hp_operand b, ptrdiff_t k, ptrdiff_t n, hp_lane *to);
