/* The driver's part in a convolution, whose rows lie at offsets. */
#include "blocks.h"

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
