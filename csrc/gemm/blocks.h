/* How a product is cut into blocks, for the files of the driver. */
#pragma once
#include <stdatomic.h>
#include <string.h>

#include "../threads.h"
#include "gemm.h"

enum {
    SLACK_LANES = 64,       /* at least a panel, and the vector by which packers may overrun */
    THREAD_GRAIN = 1 << 18, /* fewer multiplications than this do not repay a thread */
};

typedef struct {
    ptrdiff_t begin, end;
} span;

typedef struct {
    const hp_product *product;
    ptrdiff_t row_parts, column_parts, depth_parts;
    atomic_bool *failed;
    bool is_sparse;
    float *sums;     /* of the slices of k after the first, which goes to C */
    hp_block images; /* all of an A that lies at offsets */
} job;

static inline ptrdiff_t round_up(ptrdiff_t value, ptrdiff_t unit) {
    return hp_ceil_div(value, unit) * unit;
}

/* The size of equal blocks that cover `total`, so that the last one is not a sliver. */
static inline ptrdiff_t even_block(ptrdiff_t total, ptrdiff_t most, ptrdiff_t unit) {
    total = hp_max(total, 1);
    most = hp_max(most / unit, 1) * unit;
    return round_up(hp_ceil_div(total, hp_ceil_div(total, most)), unit);
}

static inline span share(ptrdiff_t total, ptrdiff_t unit, ptrdiff_t parts, ptrdiff_t part) {
    ptrdiff_t units = hp_ceil_div(total, unit);
    return (span){units * part / parts * unit, hp_min(units * (part + 1) / parts * unit, total)};
}

/* Depends on k alone, so a row's result is the same in any batch and on any number of threads. */
static inline ptrdiff_t depth_block(const hp_gemm_kernels *kernels, ptrdiff_t k) {
    return even_block(k, kernels->depth, 16);
}

static inline ptrdiff_t lanes_in(const hp_gemm_kernels *kernels, ptrdiff_t depth) {
    return hp_ceil_div(depth, kernels->per_lane);
}

/* A block's memory holds its scales, its sums and then its lanes. */
static inline ptrdiff_t line_room(ptrdiff_t lines) {
    return round_up(lines, SLACK_LANES) + SLACK_LANES;
}

static inline ptrdiff_t block_size(ptrdiff_t lines, ptrdiff_t lanes) {
    return line_room(lines) * (lanes + 2);
}

static inline hp_block block_in(hp_lane *memory, ptrdiff_t lines) {
    return (hp_block){memory + 2 * line_room(lines), (float *)memory,
                      (int32_t *)memory + line_room(lines)};
}

static inline hp_block from_line(hp_block block, ptrdiff_t line, ptrdiff_t lanes) {
    return (hp_block){block.lanes + line * lanes, block.scales + line, block.sums + line};
}

/* Where a packed B keeps the block that starts at this k. */
static inline ptrdiff_t block_start(const hp_gemm_kernels *kernels, ptrdiff_t k, ptrdiff_t kc,
                                    ptrdiff_t n) {
    return k / kc * block_size(n, lanes_in(kernels, kc));
}

/* The bias joins the first partial sum; all else waits for the last. */
static inline hp_epilogue epilogue_at(const hp_product *p, ptrdiff_t row, ptrdiff_t column,
                                      span depth) {
    hp_epilogue epilogue = p->epilogue;
    bool first = depth.begin == 0, last = depth.end == p->k;
    epilogue.accumulate |= !first;
    epilogue.rectify &= last;
    epilogue.bias = first && epilogue.bias ? epilogue.bias + column : NULL;
    epilogue.gate =
        last && epilogue.gate ? epilogue.gate + row * epilogue.gate_stride + column : NULL;
    return epilogue;
}

/* In offsets.c. */
void hp_multiply_at_offsets(const hp_product *p, span rows, hp_strip *strip, span columns,
                            span depth);
bool hp_prepare_images(job *work);
