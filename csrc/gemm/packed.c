/* Packing all of B once, into the blocks that the driver would make. */
#include "blocks.h"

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
