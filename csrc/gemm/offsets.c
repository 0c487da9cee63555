/* The driver's part in a convolution, whose rows lie at offsets. */
#include "blocks.h"

enum { MOST_SLICES = 32 };

void hp_multiply_at_offsets(const hp_product *p, span rows, hp_strip *strip, span columns,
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

static void convert_images(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const job *work = args;
    const hp_product *p = work->product;
    hp_operand a = p->a;
    a.line_stride = p->at.image_size;
    p->kernels->pack_a(hp_starting_at(a, begin, 0), end - begin, a.line_stride,
                       from_line(work->images, begin, lanes_in(p->kernels, a.line_stride)));
}

/* Each value is in many rows of such an A, so it is converted once, and not a block at a time. */
bool hp_prepare_images(job *work) {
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
        if (!hp_multiply_part(work, &p, (span){0, p.m}, (span){0, p.n})) *work->failed = true;
    }
}

/* Such a sum is very deep and its C is small, so each thread takes the images that it has in cache.
 * The slices depend on k alone, and so the result does not depend on the threads. */
bool hp_sum_over_pixels(job work) {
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
