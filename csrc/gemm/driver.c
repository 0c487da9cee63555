/* Threads, cache blocks and edges. Nothing here knows an instruction set.
 *
 * A block of B is packed just before its use and stays in L2. A few rows of A stay in L1 while
 * they sweep that block, so C is written along its rows.
 */
#include "blocks.h"

enum {
    A_BLOCK_LANES = 1 << 19, /* a packed block of A waits in L3 */
    FEW_ROWS = 8,            /* up to here the time goes into reading B, whatever the rows */
    PIXELS = 128,            /* of a sum over pixels, whose scattered rows must stay in L1 */
    LEAST_SLICE = 64,        /* of k, for a thread of its own */
    FETCH = 12,    /* multiplications in the time of one value from another core's cache */
    THINNEST = 32, /* a thinner product takes about as long, to read or write its large side */
    BAND = 8,      /* rows of an unpacked B that are read together */
};

_Thread_local double hp_multiplications[HP_FORMATS];

static bool packs_a(const hp_product *p) {
    return !p->at.lines && (p->a.k_stride != 1 || p->kernels->format != HP_FP32);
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
        hp_multiply_at_offsets(p, rows, &strip, columns, depth);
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
        const ptrdiff_t joined = strip.columns == p->c_stride ? strip.rows : 1;
        for (ptrdiff_t i = row; p->finish && depth.end == p->k && i < row + strip.rows; i += joined)
            p->finish(p->finish_args, i * p->c_stride + columns.begin,
                      (i + joined - 1) * p->c_stride + columns.end);
    }
}

/* Some of the terms of a product's sums. */
static hp_product terms_of(hp_product p, span depth) {
    p.k = depth.end - depth.begin;
    if (!depth.begin) return p; /* a packed B has no data to move along */
    if (p.at.lines)
        p.at.ks += depth.begin;
    else
        p.a = hp_starting_at(p.a, 0, depth.begin);
    p.b = hp_starting_at(p.b, 0, depth.begin);
    return p;
}

/* A few rows do not repay packing. They read a row-major B where it lies, in bands that the
 * prefetcher can follow. A row's last vector runs on into the next row, so the last band is left,
 * as the product that is returned. */
static hp_product multiply_in_place(hp_product p, span rows, span columns) {
    const int band = p.b.k_stride % 256 ? 2 * BAND : BAND; /* such rows share a cache set */
    if (p.packed_b || p.at.lines || packs_a(&p) || p.b.line_stride != 1 || p.m > 2 * FEW_ROWS ||
        p.k <= band || p.b.k_stride < p.kernels->nr)
        return p;
    ptrdiff_t k = 0;
    for (; k + band < p.k; k += band)
        multiply_block(&p, rows, columns, (span){k, k + band}, (hp_block){0}, (hp_block){0}, NULL,
                       false);
    p.epilogue.accumulate = true, p.epilogue.bias = NULL;
    return terms_of(p, (span){k, p.k});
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
                hp_poll();
            }
        }
    }
    return true;
}

static hp_product slice_of(const job *work, ptrdiff_t slice) {
    hp_product p = terms_of(*work->product, share(work->product->k, 16, work->depth_parts, slice));
    if (slice) p.c = work->sums + (slice - 1) * p.m * p.n, p.epilogue.accumulate = false;
    return p;
}

static void multiply_parts(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const job *work = args;
    for (ptrdiff_t part = begin; part < end; part++) {
        const ptrdiff_t band = part / work->column_parts;
        hp_product p = slice_of(work, band / work->row_parts);
        span rows = share(p.m, 1, work->row_parts, band % work->row_parts);
        span columns = share(p.n, p.kernels->nr, work->column_parts, part % work->column_parts);
        p = multiply_in_place(p, rows, columns);
        if (!multiply_part(work, &p, rows, columns)) *work->failed = true;
    }
}

/* Items are the values of C. */
static void add_slices(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const job *work = args;
    const ptrdiff_t size = work->product->m * work->product->n;
    float *restrict c = work->product->c;
    for (ptrdiff_t slice = 0; slice < work->depth_parts - 1; slice++)
        for (ptrdiff_t i = begin; i < end; i++) c[i] += work->sums[slice * size + i];
}

/* One thread's time, in multiplications. Each thread packs for itself, which costs less than to
 * wait for another and then fetch from its cache. A slice of k has the rows of the batch that this
 * thread has just written, where any other part of a weight's gradient needs those of all threads.
 */
static ptrdiff_t cost_of(const job *work) {
    const hp_product *p = work->product;
    const ptrdiff_t rows = hp_ceil_div(p->m, work->row_parts), slices = work->depth_parts;
    const ptrdiff_t columns = round_up(hp_ceil_div(p->n, work->column_parts), p->kernels->nr);
    const ptrdiff_t fetch = p->any_order && work->row_parts * work->column_parts > 1 ? FETCH : 0;
    const ptrdiff_t lane = rows * columns + rows * (fetch + (packs_a(p) ? 16 : 8)) +
                           columns * (fetch + (p->packed_b ? 4 : 8));
    /* The next kernel takes the result by rows. To fetch them outweighs a shallow product. */
    const bool is_fetched = work->column_parts > 1 && p->k <= 2 * THINNEST;
    const ptrdiff_t handed_over = is_fetched * FETCH * rows * columns;
    return lane * hp_ceil_div(p->k, slices) + handed_over +
           (slices > 1) * (THREAD_GRAIN / 4 + FETCH * rows * columns);
}

static job cheapest_split(job best) {
    const hp_product *p = best.product;
    const ptrdiff_t work = hp_max(p->m, FEW_ROWS) * hp_max(p->n, THINNEST) * hp_max(p->k, THINNEST);
    const ptrdiff_t parts = hp_min(hp_threads(), work / THREAD_GRAIN);
    const ptrdiff_t most_slices = p->any_order ? hp_min(parts, p->k / LEAST_SLICE) : 1;
    for (job j = best; j.depth_parts <= hp_max(most_slices, 1); j.depth_parts++)
        for (j.row_parts = hp_min(parts / j.depth_parts, p->m); j.row_parts > 0; j.row_parts--) {
            j.column_parts =
                hp_min(parts / j.depth_parts / j.row_parts, hp_ceil_div(p->n, p->kernels->nr));
            if (cost_of(&j) < cost_of(&best)) best = j;
        }
    return best;
}

bool hp_multiply_in_parts(const hp_product *p, bool is_sparse) {
    atomic_bool failed = false;
    hp_multiplications[p->kernels->format] += (double)p->m * p->n * p->k;
    job work = cheapest_split((job){p, 1, 1, 1, &failed, is_sparse, NULL, {0}});
    const ptrdiff_t slices = work.depth_parts, size = p->m * p->n;
    if (p->at.lines && !hp_prepare_images(&work)) return false;
    if (slices > 1 && !(work.sums = hp_scratch(HP_SUMS, (slices - 1) * size * sizeof(float))))
        return false;
    hp_parallel(multiply_parts, &work, slices * work.row_parts * work.column_parts, 1);
    if (slices > 1) hp_parallel(add_slices, &work, size, THREAD_GRAIN / 64);
    return !failed;
}
