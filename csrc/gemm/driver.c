/* Threads, cache blocks and edges. Nothing here knows an instruction set.
 *
 * A block of B is packed just before its use and stays in L2. A few rows of A stay in L1 while
 * they sweep that block, so C is written along its rows.
 */
#include "gemm.h"

#include <stdatomic.h>
#include <string.h>

#include "../threads.h"

enum {
    A_BLOCK_LANES = 1 << 19, /* a packed block of A waits in L3 */
    SLACK_LANES = 64,        /* at least a panel, and the vector by which packers may overrun */
    THREAD_GRAIN = 1 << 18,  /* fewer multiplications than this do not repay a thread */
    FEW_ROWS = 8,            /* up to here the time goes into reading B, whatever the rows */
    BAND = 8,                /* rows of an unpacked B that are read together */
    MOST_SLICES = 32,
    PIXELS = 128, /* of a sum over pixels, whose scattered rows must stay in L1 */
};

typedef struct {
    ptrdiff_t begin, end;
} span;

typedef struct {
    const hp_product *product;
    ptrdiff_t row_parts, column_parts, depth_parts;
    atomic_bool *failed;
    bool is_sparse;
    hp_block images; /* all of an A that lies at offsets */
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
    return even_block(k, kernels->depth, 16);
}

static ptrdiff_t lanes_in(const hp_gemm_kernels *kernels, ptrdiff_t depth) {
    return hp_ceil_div(depth, kernels->per_lane);
}

/* A block's memory holds its scales, its sums and then its lanes. */
static ptrdiff_t line_room(ptrdiff_t lines) { return round_up(lines, SLACK_LANES) + SLACK_LANES; }

static ptrdiff_t block_size(ptrdiff_t lines, ptrdiff_t lanes) {
    return line_room(lines) * (lanes + 2);
}

static hp_block block_in(hp_lane *memory, ptrdiff_t lines) {
    return (hp_block){memory + 2 * line_room(lines), (float *)memory,
                      (int32_t *)memory + line_room(lines)};
}

static hp_block from_line(hp_block block, ptrdiff_t line, ptrdiff_t lanes) {
    return (hp_block){block.lanes + line * lanes, block.scales + line, block.sums + line};
}

/* Where a packed B keeps the block that starts at this k. */
static ptrdiff_t block_start(const hp_gemm_kernels *kernels, ptrdiff_t k, ptrdiff_t kc,
                             ptrdiff_t n) {
    return k / kc * block_size(n, lanes_in(kernels, kc));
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

static bool packs_a(const hp_product *p) {
    return !p->at.lines && (p->a.k_stride != 1 || p->kernels->format != HP_FP32);
}

static void multiply_at_offsets(const hp_product *p, span rows, hp_strip *strip, span columns,
                                span depth) {
    int64_t ks[HP_MOST_LANES];
    const int values = p->kernels->per_lane;
    for (ptrdiff_t k = 0; k < strip->depth; k++)
        ks[k] = p->at.ks[depth.begin + k * values] >> values / 2;
    strip->rows = rows.end - rows.begin;
    strip->at =
        (hp_offsets){p->at.lines + rows.begin, ks, p->at.c_rows + rows.begin, 0, p->at.image_size};
    strip->c = (float *)p->c + columns.begin;
    strip->epilogue = epilogue_at(p, 0, columns.begin, depth);
    p->kernels->multiply_at_offsets(strip);
}

/* A block with no lanes is read where it lies. */
static void multiply_block(const hp_product *p, span rows, span columns, span depth, hp_block a,
                           hp_block b, uint64_t *marks, bool is_marked) {
    const hp_gemm_kernels *kernels = p->kernels;
    const ptrdiff_t mr = kernels->mr, lanes = lanes_in(kernels, depth.end - depth.begin);
    const bool in_panels = p->a.k_stride != 1;
    hp_strip strip = {.columns = columns.end - columns.begin,
                      .depth = lanes,
                      .b = b,
                      .a_row = in_panels ? 1
                               : a.lanes ? lanes
                                         : p->a.line_stride,
                      .a_step = in_panels ? mr : 1,
                      .b_panel = kernels->nr * (b.lanes ? lanes : 1),
                      .b_step = b.lanes ? kernels->nr : p->b.k_stride,
                      .a_shift = 128 * (kernels->unsigned_a - (p->a.type == HP_U8)),
                      .c_stride = p->c_stride,
                      .c_type = p->c_type};
    if (!b.lanes) strip.b.lanes = (hp_lane *)hp_starting_at(p->b, columns.begin, depth.begin).data;
    if (p->at.lines) {
        strip.a = a;
        multiply_at_offsets(p, rows, &strip, columns, depth);
        return;
    }
    for (ptrdiff_t row = rows.begin; row < rows.end; row += strip.rows) {
        ptrdiff_t left = rows.end - row;
        /* Two middling strips beat a full one and a thin one. */
        strip.rows = !in_panels && left > mr && left < 2 * mr ? (left + 1) / 2 : hp_min(left, mr);
        if (marks) strip.rows = left;
        if (a.lanes)
            strip.a = from_line(a, row - rows.begin, lanes);
        else
            strip.a.lanes = (hp_lane *)hp_starting_at(p->a, row, depth.begin).data;
        strip.c = (char *)p->c + (row * p->c_stride + columns.begin) * hp_size_of(p->c_type);
        strip.epilogue = epilogue_at(p, row, columns.begin, depth);
        if (marks && !is_marked) kernels->sparse->mark(&strip, marks);
        marks ? kernels->sparse->multiply(&strip, marks) : kernels->multiply(&strip);
    }
}

/* A few rows do not repay packing. They read the whole panels of a row-major B where it lies, in
 * bands that the prefetcher can follow. Returns the columns that are left. */
static span multiply_in_place(const hp_product *p, span rows, span columns) {
    if (p->packed_b || p->at.lines || packs_a(p) || p->b.line_stride != 1 || p->m > 2 * FEW_ROWS ||
        p->k == 0)
        return columns;
    span whole = {columns.begin, columns.end - (columns.end - columns.begin) % p->kernels->nr};
    for (ptrdiff_t k = 0; k < p->k; k += BAND)
        multiply_block(p, rows, whole, (span){k, hp_min(k + BAND, p->k)}, (hp_block){0},
                       (hp_block){0}, NULL, false);
    return (span){whole.end, columns.end};
}

static bool multiply_part(const job *work, const hp_product *p, span rows, span columns) {
    const hp_gemm_kernels *kernels = p->kernels;
    const ptrdiff_t kc = p->b.k_offsets ? PIXELS : depth_block(kernels, p->k),
                    lanes = lanes_in(kernels, kc);
    const ptrdiff_t nc = even_block(
        columns.end - columns.begin,
        work->is_sparse ? kernels->sparse->columns : kernels->block / lanes, kernels->nr);
    const ptrdiff_t mc = even_block(rows.end - rows.begin, A_BLOCK_LANES / lanes, kernels->mr);
    const ptrdiff_t b_size = block_size(nc, lanes), a_size = packs_a(p) ? block_size(mc, lanes) : 0;
    hp_lane *scratch = hp_scratch(HP_OWN, (b_size + a_size + 2 * HP_WORDS * mc) * sizeof(hp_lane));
    if (!scratch) return false;
    const hp_block a = a_size ? block_in(scratch + b_size, mc) : work->images;
    uint64_t *marks = work->is_sparse ? (uint64_t *)(scratch + b_size + a_size) : NULL;

    for (ptrdiff_t i = rows.begin; i < rows.end; i += mc) {
        span some_rows = {i, hp_min(i + mc, rows.end)};
        /* Runs once for k = 0 too, because the epilogue still applies. */
        for (ptrdiff_t k = 0; k < hp_max(p->k, 1); k += kc) {
            ptrdiff_t depth = hp_min(kc, p->k - k);
            if (a_size) kernels->pack_a(hp_starting_at(p->a, i, k), some_rows.end - i, depth, a);
            for (ptrdiff_t j = columns.begin; j < columns.end; j += nc) {
                span some_columns = {j, hp_min(j + nc, columns.end)};
                hp_block b = block_in(scratch, nc);
                if (p->packed_b)
                    b = from_line(block_in(p->packed_b + block_start(kernels, k, kc, p->n), p->n),
                                  j, lanes_in(kernels, depth));
                else
                    kernels->pack_b(hp_starting_at(p->b, j, k), some_columns.end - j, depth, b);
                multiply_block(p, some_rows, some_columns, (span){k, k + depth}, a, b, marks,
                               j > columns.begin);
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
        if (!multiply_part(work, p, rows, multiply_in_place(p, rows, columns)))
            *work->failed = true;
    }
}

/* One thread's time for a part of C, in multiplications a lane of depth. Each thread packs for
 * itself, which costs less than to wait for another and then fetch from its cache. */
static ptrdiff_t part_cost(const hp_product *p, ptrdiff_t row_parts, ptrdiff_t column_parts) {
    ptrdiff_t rows = hp_ceil_div(p->m, row_parts);
    ptrdiff_t columns = round_up(hp_ceil_div(p->n, column_parts), p->kernels->nr);
    return rows * columns + rows * (packs_a(p) ? 16 : 8) + columns * (p->packed_b ? 4 : 8);
}

static void convert_images(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const job *work = args;
    const hp_product *p = work->product;
    hp_operand a = p->a;
    a.line_stride = p->at.image_size;
    p->kernels->pack_a(hp_starting_at(a, begin, 0), end - begin, a.line_stride,
                       from_line(work->images, begin, lanes_in(p->kernels, a.line_stride)));
}

/* Each value is in many rows of such an A, so it is converted once, and not a block at a time. */
static bool prepare_images(job *work) {
    const hp_product *p = work->product;
    work->images.lanes = (hp_lane *)p->a.data;
    if (p->kernels->format == HP_FP32) return true;
    const ptrdiff_t lanes = p->at.images * lanes_in(p->kernels, p->at.image_size);
    hp_lane *memory =
        hp_scratch(HP_SHARED, (2 * line_room(p->at.images) + lanes) * sizeof(hp_lane));
    if (!memory) return false;
    work->images = block_in(memory, p->at.images);
    hp_parallel(convert_images, work, p->at.images, 1);
    return true;
}

/* Items are the slices of a sum over pixels, whose results lie one after another in C. */
static void multiply_slices(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const job *work = args;
    for (ptrdiff_t slice = begin; slice < end; slice++) {
        hp_product p = *work->product;
        const span depth = share(p.k, PIXELS, work->depth_parts, slice);
        p.k = depth.end - depth.begin, p.at.ks += depth.begin, p.b.k_offsets += depth.begin;
        p.c = (float *)p.c + slice * p.m * p.n;
        if (!multiply_part(work, &p, (span){0, p.m}, (span){0, p.n})) *work->failed = true;
    }
}

/* Such a sum is very deep and its C is small, so each thread takes the images that it has in cache.
 * The slices depend on k alone, and so the result does not depend on the threads. */
static bool sum_over_pixels(job work) {
    hp_product sliced = *work.product;
    float *c = sliced.c;
    const ptrdiff_t size = sliced.m * sliced.n;
    work.depth_parts = hp_min(hp_ceil_div(sliced.k, 8 * PIXELS), MOST_SLICES);
    const float *parts = sliced.c = hp_scratch(HP_SHARED, work.depth_parts * size * sizeof(float));
    if (!parts) return false;
    work.product = &sliced;
    hp_parallel(multiply_slices, &work, work.depth_parts, 1);
    memcpy(c, parts, size * sizeof(float));
    for (ptrdiff_t slice = 1; slice < work.depth_parts; slice++)
        for (ptrdiff_t i = 0; i < size; i++) c[i] += parts[slice * size + i];
    return !*work.failed;
}

bool hp_multiply_in_parts(const hp_product *p, bool is_sparse) {
    atomic_bool failed = false;
    job best = {p, 1, 1, 1, &failed, is_sparse, {0}};
    if (p->at.lines && !prepare_images(&best)) return false;
    if (p->b.k_offsets) return sum_over_pixels(best);
    ptrdiff_t parts = hp_min(hp_threads(), hp_max(p->m, FEW_ROWS) * p->n * p->k / THREAD_GRAIN);
    for (ptrdiff_t row_parts = hp_min(parts, p->m); row_parts > 0; row_parts--) {
        ptrdiff_t column_parts = hp_min(parts / row_parts, hp_ceil_div(p->n, p->kernels->nr));
        if (part_cost(p, row_parts, column_parts) < part_cost(p, best.row_parts, best.column_parts))
            best.row_parts = row_parts, best.column_parts = column_parts;
    }
    hp_parallel(multiply_parts, &best, best.row_parts * best.column_parts, 1);
    return !failed;
}

ptrdiff_t hp_packed_lanes(const hp_gemm_kernels *kernels, ptrdiff_t k, ptrdiff_t n) {
    const ptrdiff_t kc = depth_block(kernels, k);
    return block_start(kernels, round_up(hp_max(k, 1), kc), kc, n);
}

/* Items are panels. */
static void pack_panels(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_product *p = args;
    const hp_gemm_kernels *kernels = p->kernels;
    const ptrdiff_t kc = depth_block(kernels, p->k), first = begin * kernels->nr;
    for (ptrdiff_t done = 0; done < hp_max(p->k, 1); done += kc) {
        const ptrdiff_t depth = hp_min(kc, p->k - done);
        hp_block block = block_in(p->packed_b + block_start(kernels, done, kc, p->n), p->n);
        kernels->pack_b(hp_starting_at(p->b, first, done), hp_min(end * kernels->nr, p->n) - first,
                        depth, from_line(block, first, lanes_in(kernels, depth)));
    }
}

void hp_pack(const hp_gemm_kernels *kernels, hp_operand b, ptrdiff_t k, ptrdiff_t n, hp_lane *to) {
    const hp_product p = {.kernels = kernels, .k = k, .n = n, .b = b, .packed_b = to};
    hp_parallel(pack_panels, &p, hp_ceil_div(n, kernels->nr),
                THREAD_GRAIN / 4 / hp_max(k * kernels->nr, 1));
}
