/* All the element-wise work of a recurrent cell, in one pass. */

#define GET(array, gate) load_upto((array) + (gate)*width + j, width - j)
#define PUT(array, gate, value) store_upto((array) + (gate)*width + j, value, width - j)

static void cell(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_cell p = *(const hp_cell *)args;
    const ptrdiff_t width = p.width, count = p.is_gru ? 3 : 4;
    for (ptrdiff_t row = begin; row < end; row++) {
        float *gates = p.gates + row * count * width;
        const float *recurrent = p.recurrent + row * count * width;
        for (ptrdiff_t j = 0; j < width; j += WIDTH) {
            /* The 1 makes a new cell keep its state, as a bias of that size would. */
            floats first = sigmoid(GET(gates, 0) + GET(recurrent, 0));
            floats keep = sigmoid(GET(gates, 1) + GET(recurrent, 1) + 1), c = GET(recurrent, 2), h;
            floats fresh = hyperbolic_tangent(GET(gates, 2) + (p.is_gru ? first * c : c));
            if (p.is_gru)
                h = fresh + keep * (GET(p.h_before, row) - fresh);
            else {
                floats shown = sigmoid(GET(gates, 3) + GET(recurrent, 3));
                c = keep * GET(p.c_before, row) + first * fresh, h = shown * hyperbolic_tangent(c);
                PUT(gates, 3, shown);
            }
            PUT(gates, 0, first), PUT(gates, 1, keep), PUT(gates, 2, fresh);
            PUT(p.c, row, c), PUT(p.h, row, h);
        }
    }
}

static void cell_back(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_cell p = *(const hp_cell *)args;
    const ptrdiff_t width = p.width, count = p.is_gru ? 3 : 4;
    for (ptrdiff_t row = begin; row < end; row++) {
        float *gates = p.gates + row * count * width,
              *recurrent = p.recurrent + row * count * width;
        for (ptrdiff_t j = 0; j < width; j += WIDTH) {
            const floats first = GET(gates, 0), keep = GET(gates, 1), fresh = GET(gates, 2);
            const floats dh = GET(p.h, row), c = GET(p.c, row);
            floats d_first, d_keep, d_fresh = 1 - fresh * fresh;
            if (p.is_gru) {
                d_fresh *= dh * (1 - keep);
                d_first = d_fresh * c, d_keep = dh * (GET(p.h_before, row) - fresh);
                PUT(p.dh_before, row, GET(p.dh_before, row) + dh * keep);
            } else {
                const floats shown = GET(gates, 3), squashed = hyperbolic_tangent(c);
                const floats dc = GET(p.dc, row) + dh * shown * (1 - squashed * squashed);
                d_fresh *= dc * first;
                d_first = dc * fresh, d_keep = dc * GET(p.c_before, row);
                PUT(gates, 3, dh * squashed * shown * (1 - shown)), PUT(p.dc, row, dc * keep);
            }
            d_first *= first * (1 - first), d_keep *= keep * (1 - keep);
            PUT(gates, 0, d_first), PUT(gates, 1, d_keep), PUT(gates, 2, d_fresh);
            if (p.is_gru)
                PUT(recurrent, 0, d_first), PUT(recurrent, 1, d_keep),
                    PUT(recurrent, 2, d_fresh * first);
        }
    }
}

#undef GET
#undef PUT
