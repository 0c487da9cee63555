/* Several elementwise operations on a piece of their arrays, while that piece is in L1. */

static void chain(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    enum { PIECE = 256 };
    const hp_chain *c = args;
    _Alignas(64) float scratch[HP_REGISTERS][PIECE];
    float *at[HP_REGISTERS];
    for (int r = 0; r < HP_REGISTERS; r++) at[r] = scratch[r];
    for (int r = 0; r < c->constant_count; r++)
        for (int i = 0; i < PIECE; i += WIDTH)
            store(at[c->array_count + r] + i, splat(c->constants[r]));
    for (ptrdiff_t first = begin; first < end; first += PIECE) {
        const ptrdiff_t count = hp_min(PIECE, end - first);
        for (int r = 0; r < c->array_count; r++) at[r] = c->arrays[r] + first;
        for (const hp_link *link = c->links; link < c->links + c->link_count; link++) {
            if (link->is_function) {
                const hp_activation a = {.function = link->kind,
                                         .slope = link->slope,
                                         .x = at[link->a],
                                         .out = at[link->out],
                                         .derivative = at[link->b]};
                activate(&a, 0, count);
            } else
                combine_spans(link->kind, link->accumulate, at[link->a], at[link->b], at[link->out],
                              count);
        }
    }
}
