/* A 3 x 3 convolution in a quarter of the multiplications, by F(4 x 4, 3 x 3) of Lavin and Gray,
 * "Fast Algorithms for Convolutional Neural Networks".
 *
 * A patch of 6 x 6 pixels and a kernel are polynomials, and are evaluated at 0, +-HP_NEAR, +-HP_FAR
 * and infinity along each side. That leaves 36 plain products over the channels, from which the
 * patch's 4 x 4 results are interpolated. A block of patches stays in L2 through all three steps.
 */

enum { SIDE = 6, STEP = 4, POINTS = SIDE * SIDE, BLOCK_PATCHES = 24 };

typedef enum { FROM_PIXELS, TO_RESULTS, FROM_RESULTS } transform;

/* The last is the transpose of the second, for the gradient of the kernel. */
INLINE void transform_line(const transform kind, floats v[SIDE]) {
    const float a = HP_NEAR, b = HP_FAR, aa = a * a, bb = b * b;
#define PLUS(factor, x, y) multiply_add(splat(factor), x, y)
    if (kind == FROM_PIXELS) {
        const floats even_a = PLUS(-bb, v[2], v[4]), odd_a = PLUS(-bb, v[1], v[3]);
        const floats even_b = PLUS(-aa, v[2], v[4]), odd_b = PLUS(-aa, v[1], v[3]);
        v[0] = PLUS(aa * bb, v[0], PLUS(-aa - bb, v[2], v[4]));
        v[5] = PLUS(aa * bb, v[1], PLUS(-aa - bb, v[3], v[5]));
        v[1] = PLUS(a, odd_a, even_a), v[2] = PLUS(-a, odd_a, even_a);
        v[3] = PLUS(b, odd_b, even_b), v[4] = PLUS(-b, odd_b, even_b);
    } else if (kind == TO_RESULTS) {
        const floats even_a = v[1] + v[2], odd_a = v[1] - v[2];
        const floats even_b = v[3] + v[4], odd_b = v[3] - v[4];
        v[0] += even_a + even_b;
        v[1] = PLUS(a, odd_a, b * odd_b), v[2] = PLUS(aa, even_a, bb * even_b);
        v[3] = PLUS(a * aa, odd_a, PLUS(b * bb, odd_b, v[5]));
    } else {
        const floats even_a = PLUS(aa, v[2], v[0]), odd_a = PLUS(aa, v[3], v[1]);
        const floats even_b = PLUS(bb, v[2], v[0]), odd_b = PLUS(bb, v[3], v[1]);
        v[5] = v[3];
        v[1] = PLUS(a, odd_a, even_a), v[2] = PLUS(-a, odd_a, even_a);
        v[3] = PLUS(b, odd_b, even_b), v[4] = PLUS(-b, odd_b, even_b);
    }
#undef PLUS
}

/* A block's values at each point are a matrix of patches by channels. The gap between two matrices
 * keeps them in different sets of the cache. */
INLINE ptrdiff_t point_stride(ptrdiff_t channels) { return BLOCK_PATCHES * channels + 16; }

typedef struct {
    ptrdiff_t image, y, x; /* of its top left pixel, counting the border */
} patch;

INLINE patch patch_at(const hp_filter *w, ptrdiff_t number) {
    const ptrdiff_t across = hp_ceil_div(w->width, STEP), down = hp_ceil_div(w->height, STEP);
    return (patch){number / across / down, number / across % down * STEP, number % across * STEP};
}

INLINE patch next_patch(const hp_filter *w, patch p) {
    if (p.x + STEP < w->width) return (patch){p.image, p.y, p.x + STEP};
    return p.y + STEP < w->height ? (patch){p.image, p.y + STEP, 0} : (patch){p.image + 1, 0, 0};
}

/* A patch that overhangs the image reads more of the border's zeros. */
INLINE void evaluate(const transform kind, const hp_filter *w, const float *images,
                     ptrdiff_t channels, ptrdiff_t first, ptrdiff_t count, float *to) {
    const int side = kind == FROM_PIXELS ? SIDE : STEP, inset = (SIDE - side) / 2;
    const ptrdiff_t stride = point_stride(channels), ahead = STEP * (w->width + 2) * channels;
    patch p = patch_at(w, first);
    for (ptrdiff_t number = 0; number < count; number++, p = next_patch(w, p), to += channels) {
        ptrdiff_t rows[SIDE], columns[SIDE];
        UNROLLED for (int i = 0; i < side; i++) {
            rows[i] = PIXEL(w, p.image, hp_min(p.y + inset + i, w->height + 1), 0) * channels;
            columns[i] = hp_min(p.x + inset + i, w->width + 1) * channels;
        }
        for (ptrdiff_t c = 0; c < channels; c += WIDTH) {
            floats half[SIDE][SIDE], v[SIDE];
            for (int i = 0; i < side; i++) {
                const float *row = images + rows[i] + c;
                UNROLLED for (int j = 0; j < side; j++) v[j] = load(row + columns[j]);
                if (i >= side - STEP && c % 16 == 0)
                    UNROLLED for (int j = 0; j < STEP; j++)
                        __builtin_prefetch(row + ahead + columns[j], 0, 2);
                transform_line(kind, v);
                UNROLLED for (int j = 0; j < SIDE; j++) half[j][i] = v[j];
            }
            for (int j = 0; j < SIDE; j++) {
                UNROLLED for (int i = 0; i < side; i++) v[i] = half[j][i];
                transform_line(kind, v);
                UNROLLED for (int i = 0; i < SIDE; i++)
                    store(to + (i * SIDE + j) * stride + c, v[i]);
            }
        }
    }
}

INLINE void interpolate(const hp_filter *w, const float *from, ptrdiff_t first, ptrdiff_t count) {
    const ptrdiff_t channels = w->outputs, stride = point_stride(channels);
    const ptrdiff_t line = (w->width + 2) * channels;
    const floats least = splat(w->bias ? 0 : -INFINITY);
    patch p = patch_at(w, first);
    for (ptrdiff_t number = 0; number < count; number++, p = next_patch(w, p), from += channels) {
        if (w->bias && !p.y && !p.x)
            zero_border(w->out + PIXEL(w, p.image, 0, 0) * channels, w->height, w->width, channels);
        const ptrdiff_t corner = PIXEL(w, p.image, p.y + 1, p.x + 1) * channels;
        const ptrdiff_t rows = hp_min(STEP, w->height - p.y), columns = w->width - p.x;
        for (ptrdiff_t c = 0; c < channels; c += WIDTH) {
            const floats bias = w->bias ? load(w->bias + c) : splat(0);
            floats half[STEP][SIDE], v[SIDE];
            for (int j = 0; j < SIDE; j++) {
                UNROLLED for (int i = 0; i < SIDE; i++) v[i] =
                    load(from + (i * SIDE + j) * stride + c);
                transform_line(TO_RESULTS, v);
                UNROLLED for (int i = 0; i < STEP; i++) half[i][j] = v[i];
            }
            for (int i = 0; i < rows; i++) {
                UNROLLED for (int j = 0; j < SIDE; j++) v[j] = half[i][j];
                transform_line(TO_RESULTS, v);
                UNROLLED for (int j = 0; j < STEP; j++) {
                    const ptrdiff_t at = corner + i * line + j * channels + c;
                    if (j >= columns) break;
                    __builtin_prefetch(w->out + at + STEP * line, 1, 2);
                    store(w->out + at,
                          maximum(least, v[j] + (w->other ? load(w->other + at) + bias : bias)));
                }
            }
        }
    }
}

/* In place, on operands that are in cache. The rows are rounded up to a multiple of 4. */
INLINE void multiply_small(hp_strip s, ptrdiff_t rows) {
    s.b_panel = NR, s.b_step = s.c_stride = s.columns;
    for (ptrdiff_t row = 0, step; row < rows; row += step) {
        step = row < rows / 12 * 12 ? MR : 4;
        step == MR ? sweep(HP_FP32, &s, NULL, MR) : sweep(HP_FP32, &s, NULL, 4);
        s.a.lanes += step * s.a_row, s.c = (float *)s.c + step * s.columns;
    }
}

INLINE float *block_space(const hp_filter *w) {
    const ptrdiff_t size = POINTS * (point_stride(w->inputs) + point_stride(w->outputs));
    float *space = hp_scratch(HP_OWN, size * sizeof(float));
    if (!space) *w->failed = true;
    return space;
}

static void winograd(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_filter w = *(const hp_filter *)args;
    const ptrdiff_t x_stride = point_stride(w.inputs), z_stride = point_stride(w.outputs);
    float *xs = block_space(&w);
    for (ptrdiff_t first = begin; xs && first < end; first += BLOCK_PATCHES) {
        const ptrdiff_t count = hp_min(BLOCK_PATCHES, end - first);
        float *zs = xs + POINTS * x_stride;
        evaluate(FROM_PIXELS, &w, w.x, w.inputs, first, count, xs);
        for (int point = 0; point < POINTS; point++)
            multiply_small((hp_strip){.a.lanes = (hp_lane *)xs + point * x_stride,
                                      .b.lanes = (hp_lane *)w.kernel + point * w.inputs * w.outputs,
                                      .c = zs + point * z_stride,
                                      .a_row = w.inputs,
                                      .a_step = 1,
                                      .depth = w.inputs,
                                      .columns = w.outputs},
                           count);
        interpolate(&w, zs, first, count);
    }
}

static void winograd_kernel(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_filter w = *(const hp_filter *)args;
    const ptrdiff_t x_stride = point_stride(w.inputs), z_stride = point_stride(w.outputs);
    const ptrdiff_t size = w.inputs * w.outputs;
    float *xs = block_space(&w);
    for (ptrdiff_t slice = begin; xs && slice < end; slice++) {
        float *zs = xs + POINTS * x_stride, *sums = w.out + slice * POINTS * size;
        const ptrdiff_t last = w.count * (slice + 1) / w.slices;
        memset(sums, 0, POINTS * size * sizeof(float));
        for (ptrdiff_t first = w.count * slice / w.slices; first < last; first += BLOCK_PATCHES) {
            const ptrdiff_t count = hp_min(BLOCK_PATCHES, last - first);
            evaluate(FROM_PIXELS, &w, w.x, w.inputs, first, count, xs);
            evaluate(FROM_RESULTS, &w, w.other, w.outputs, first, count, zs);
            for (int point = 0; point < POINTS; point++)
                multiply_small((hp_strip){.a.lanes = (hp_lane *)xs + point * x_stride,
                                          .b.lanes = (hp_lane *)zs + point * z_stride,
                                          .c = sums + point * size,
                                          .a_row = 1,
                                          .a_step = w.inputs,
                                          .depth = count,
                                          .columns = w.outputs,
                                          .epilogue.accumulate = true},
                               w.inputs);
        }
    }
}
