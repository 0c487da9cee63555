/* Threads, cache blocks and edges. Nothing here knows an instruction set.
 *
 * A block of B is packed just before its use and stays in L2. A few rows of A stay in L1 while
 * they sweep that block, so C is written along its rows.
 */
#include "gemm.h"

#include <stdatomic.h>

#include "../threads.h"

enum {
    A_BLOCK_LANES = 1 << 19, /* a packed block of A waits in L3 */
    SLACK_LANES = 64,        /* packers may overrun by a vector */
    THREAD_GRAIN = 1 << 18,  /* fewer multiplications than this do not repay a thread */
    FEW_ROWS = 8,            /* up to here the time goes into reading B, whatever the rows */
    BAND = 8,                /* rows of an unpacked B that are read together */
};

typedef struct {
    ptrdiff_t begin, end;
} span;

typedef struct {
    const hp_product *product;
    ptrdiff_t row_parts, column_parts;
    atomic_bool *failed;
} job;

static ptrdiff_t round_up(ptrdiff_t value, ptrdiff_t unit) {
    return hp_ceil_div(value, unit) * unit;
}

/* The size of equal blocks that cover `total`, so that the last one is not a sliver. */
static ptrdiff_t even_block(ptrdiff_t total, ptrdiff_t most, ptrdiff_t unit) {
    total = hp_max(total, 1);
    most = hp_max(most / unit, 1) * unit;
    return round_up(hp_ceil_div(total, hp_ceil_div(total, most)), unit);
}

static span share(ptrdiff_t total, ptrdiff_t unit, ptrdiff_t parts, ptrdiff_t part) {
    ptrdiff_t units = hp_ceil_div(total, unit);
    return (span){units * part / parts * unit, hp_min(units * (part + 1) / parts * unit, total)};
}

/* Depends on k alone, so a row's result is the same in any batch and on any number of threads. */
static ptrdiff_t depth_block(const hp_gemm_kernels *kernels, ptrdiff_t k) {
    return even_block(k, kernels->kc, 16);
}

static hp_operand starting_at(hp_operand operand, ptrdiff_t line, ptrdiff_t k) {
    operand.data = (const float *)operand.data + line * operand.line_stride + k * operand.k_stride;
    return operand;
}

/* The bias joins the first partial sum; all else waits for the last. */
static hp_epilogue epilogue_at(const hp_product *p, ptrdiff_t row, ptrdiff_t column, span depth) {
    hp_epilogue epilogue = p->epilogue;
    bool first = depth.begin == 0, last = depth.end == p->k;
    epilogue.accumulate |= !first;
    epilogue.rectify &= last;
    epilogue.bias = first && epilogue.bias ? epilogue.bias + column : NULL;
    epilogue.gate =
        last && epilogue.gate ? epilogue.gate + row * epilogue.gate_stride + column : NULL;
    return epilogue;
}

static bool packs_a(const hp_product *p) { return p->a.k_stride != 1; }

static void multiply_block(const hp_product *p, span rows, span columns, span depth,
                           const hp_lane *packed_a, const hp_lane *packed_b) {
    const ptrdiff_t mr = p->kernels->mr;
    hp_strip strip = {.columns = columns.end - columns.begin,
                      .depth = depth.end - depth.begin,
                      .a_row = packed_a ? 1 : p->a.line_stride,
                      .a_step = packed_a ? mr : 1,
                      .b = packed_b ? packed_b : starting_at(p->b, columns.begin, depth.begin).data,
                      .b_panel = p->kernels->nr * (packed_b ? depth.end - depth.begin : 1),
                      .b_step = packed_b ? p->kernels->nr : p->b.k_stride,
                      .c_stride = p->c_stride};
    for (ptrdiff_t row = rows.begin; row < rows.end; row += strip.rows) {
        ptrdiff_t left = rows.end - row;
        /* Two middling strips beat a full one and a thin one. */
        strip.rows = !packed_a && left > mr && left < 2 * mr ? (left + 1) / 2 : hp_min(left, mr);
        strip.a = packed_a ? packed_a + (row - rows.begin) * strip.depth
                           : starting_at(p->a, row, depth.begin).data;
        strip.c = p->c + row * p->c_stride + columns.begin;
        strip.epilogue = epilogue_at(p, row, columns.begin, depth);
        p->kernels->multiply(&strip);
    }
}

/* A few rows do not repay packing. They read the whole panels of a row-major B where it lies, in
 * bands that the prefetcher can follow. Returns the columns that are left. */
static span multiply_in_place(const hp_product *p, span rows, span columns) {
    if (p->packed_b || packs_a(p) || p->b.line_stride != 1 || p->m > 2 * FEW_ROWS || p->k == 0)
        return columns;
    span whole = {columns.begin, columns.end - (columns.end - columns.begin) % p->kernels->nr};
    for (ptrdiff_t k = 0; k < p->k; k += BAND)
        multiply_block(p, rows, whole, (span){k, hp_min(k + BAND, p->k)}, NULL, NULL);
    return (span){whole.end, columns.end};
}

static bool multiply_part(const hp_product *p, span rows, span columns) {
    const hp_gemm_kernels *kernels = p->kernels;
    const ptrdiff_t kc = depth_block(kernels, p->k);
    const ptrdiff_t nc = even_block(columns.end - columns.begin, kernels->block / kc, kernels->nr);
    const ptrdiff_t mc = even_block(rows.end - rows.begin, A_BLOCK_LANES / kc, kernels->mr);
    const ptrdiff_t b_lanes = kc * nc + SLACK_LANES,
                    a_lanes = packs_a(p) ? kc * mc + SLACK_LANES : 0;
    hp_lane *b_space = hp_scratch((b_lanes + a_lanes) * sizeof(hp_lane));
    if (!b_space) return false;
    hp_lane *a_space = a_lanes ? b_space + b_lanes : NULL;

    for (ptrdiff_t i = rows.begin; i < rows.end; i += mc) {
        span some_rows = {i, hp_min(i + mc, rows.end)};
        /* Runs once for k = 0 too, because the epilogue still applies. */
        for (ptrdiff_t k = 0; k < hp_max(p->k, 1); k += kc) {
            ptrdiff_t depth = hp_min(kc, p->k - k);
            if (a_space)
                kernels->pack_a(starting_at(p->a, i, k), some_rows.end - i, depth, a_space);
            for (ptrdiff_t j = columns.begin; j < columns.end; j += nc) {
                span some_columns = {j, hp_min(j + nc, columns.end)};
                const hp_lane *b = b_space;
                if (p->packed_b)
                    b = p->packed_b + k * round_up(p->n, kernels->nr) + j * depth;
                else
                    kernels->pack_b(starting_at(p->b, j, k), some_columns.end - j, depth, b_space);
                multiply_block(p, some_rows, some_columns, (span){k, k + depth}, a_space, b);
            }
        }
    }
    return true;
}

static void multiply_parts(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const job *work = args;
    const hp_product *p = work->product;
    for (ptrdiff_t part = begin; part < end; part++) {
        span rows = share(p->m, 1, work->row_parts, part / work->column_parts);
        span columns = share(p->n, p->kernels->nr, work->column_parts, part % work->column_parts);
        if (!multiply_part(p, rows, multiply_in_place(p, rows, columns))) *work->failed = true;
    }
}

/* One thread's time for a part of C, in multiplications a lane of depth. Each thread packs for
 * itself, which costs less than to wait for another and then fetch from its cache. */
static ptrdiff_t part_cost(const hp_product *p, ptrdiff_t row_parts, ptrdiff_t column_parts) {
    ptrdiff_t rows = hp_ceil_div(p->m, row_parts);
    ptrdiff_t columns = round_up(hp_ceil_div(p->n, column_parts), p->kernels->nr);
    return rows * columns + rows * (packs_a(p) ? 16 : 8) + columns * (p->packed_b ? 4 : 8);
}

bool hp_multiply(const hp_product *p) {
    if (p->m == 0 || p->n == 0) return true;
    atomic_bool failed = false;
    job best = {p, 1, 1, &failed};
    ptrdiff_t parts = hp_min(hp_threads(), hp_max(p->m, FEW_ROWS) * p->n * p->k / THREAD_GRAIN);
    for (ptrdiff_t row_parts = hp_min(parts, p->m); row_parts > 0; row_parts--) {
        ptrdiff_t column_parts = hp_min(parts / row_parts, hp_ceil_div(p->n, p->kernels->nr));
        if (part_cost(p, row_parts, column_parts) < part_cost(p, best.row_parts, best.column_parts))
            best = (job){p, row_parts, column_parts, &failed};
    }
    hp_parallel(multiply_parts, &best, best.row_parts * best.column_parts, 1);
    return !failed;
}

ptrdiff_t hp_packed_lanes(const hp_gemm_kernels *kernels, ptrdiff_t k, ptrdiff_t n) {
    return k * round_up(n, kernels->nr) + SLACK_LANES;
}

void hp_pack(const hp_gemm_kernels *kernels, hp_operand b, ptrdiff_t k, ptrdiff_t n, hp_lane *to) {
    const ptrdiff_t kc = depth_block(kernels, k);
    for (ptrdiff_t done = 0; done < k; done += kc)
        kernels->pack_b(starting_at(b, 0, done), n, hp_min(kc, k - done),
                        to + done * round_up(n, kernels->nr));
}
