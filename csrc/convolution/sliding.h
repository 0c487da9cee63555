/* A 3 x 3 convolution in int8, straight from its definition.
 *
 * An image is converted just before its use, and stays in cache. A value that has been loaded
 * serves all three taps of a row of the kernel, which leaves the multipliers no wait for loads.
 */
#include "../gemm/blocks.h"
#include "border.h"

enum {
    TILE_SUMS = MR * PANEL_VECTORS, /* the vectors that have room in registers */
    RUN = 8,                        /* pixels in a tile of results */
    RUN_VECTORS = TILE_SUMS >= 2 * RUN ? 2 : 1,
    INT8_BITS = 32 / INT8_PER_LANE,
    INT8_FLIP = 0x80 * QUADS_UNSIGNED_A,
};

INLINE ints splat_lane(hp_lane lane) { return (ints)((words){0} + lane); }

INLINE void prefetch_span(const float *from, ptrdiff_t count) {
    for (ptrdiff_t at = 0; at < count; at += 16) __builtin_prefetch(from + at, 0, 2);
}

/* RUN pixels by some vectors of outputs. `x` is at the top left of the first one's patch. */
INLINE void slide_tile(const hp_filter *f, const hp_lane *x, float scale, hp_block kernel,
                       ptrdiff_t output, const int vectors, ptrdiff_t at, ptrdiff_t pixels) {
#define EACH_SUM UNROLLED for (int i = 0; i < RUN; i++) UNROLLED for (int v = 0; v < vectors; v++)
    const ptrdiff_t lanes = f->inputs / INT8_PER_LANE, step = NR / b_shrink(HP_INT8);
    const hp_lane *b = kernel.lanes + output / NR * NR * 9 * lanes + output % NR * step / NR;
    ints sums[RUN][RUN_VECTORS];
    EACH_SUM sums[i][v] =
        INT8_FLIP ? (ints)load(kernel.sums + output + v * WIDTH) * -INT8_FLIP : (ints){0};
    for (int row = 0; row < 3; row++, x += (f->width + 2) * lanes, b += 3 * lanes * step)
        for (ptrdiff_t lane = 0; lane < lanes; lane++) {
            ints taps[3][RUN_VECTORS];
            UNROLLED for (int tap = 0; tap < 3; tap++) UNROLLED for (int v = 0; v < vectors; v++)
                taps[tap][v] =
                    (ints)load_b(HP_INT8, b + (tap * lanes + lane) * step + v * WIDTH * step / NR);
            UNROLLED for (int pixel = 0; pixel < RUN + 2; pixel++) {
                const ints value = splat_lane(x[pixel * lanes + lane]);
                EACH_SUM if (i <= pixel && pixel < i + 3) sums[i][v] =
                    multiply_add_quads(value, taps[pixel - i][v], sums[i][v]);
            }
        }
    const floats least = splat(f->bias ? 0 : -INFINITY);
    floats units[RUN_VECTORS], biases[RUN_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
        units[v] = load(kernel.scales + output + v * WIDTH) * scale;
        biases[v] = f->bias ? load(f->bias + output + v * WIDTH) : splat(0);
    }
    EACH_SUM if (i < pixels) {
        const ptrdiff_t place = (at + i) * f->outputs + output + v * WIDTH;
        floats value = multiply_add(to_floats(sums[i][v]), units[v], biases[v]);
        if (f->other) value += load(f->other + place);
        store(f->out + place, f->bias ? maximum(least, value) : value);
    }
#undef EACH_SUM
}

/* Runs go on through the border into the next row, so that an odd width wastes little. */
INLINE void slide_image(const hp_filter *f, const hp_lane *x, float scale, ptrdiff_t image,
                        ptrdiff_t output, const int vectors) {
    const ptrdiff_t line = f->width + 2, pixels = line * (f->height + 2);
    const ptrdiff_t end = f->height * line - 2, lanes = f->inputs / INT8_PER_LANE;
    const hp_block kernel = block_in(f->kernel, f->outputs);
    for (ptrdiff_t corner = 0, column = 0; corner < end;) {
        const ptrdiff_t at = image * pixels + corner + line + 1;
        if (!output) prefetch_span(f->x + (at + pixels) * f->inputs, (RUN + 2) * f->inputs);
        slide_tile(f, x + corner * lanes, scale, kernel, output, vectors, at, end - corner);
        corner += RUN, column += RUN;
        while (column >= line) column -= line;
        if (column >= f->width) corner += line - column, column = 0;
    }
}

INLINE void slide_images(const hp_filter f, ptrdiff_t begin, ptrdiff_t end) {
    const ptrdiff_t pixels = (f.height + 2) * (f.width + 2), size = pixels * f.inputs;
    hp_lane *x = hp_scratch(HP_OWN, (pixels + RUN) * f.inputs * INT8_BITS / 8);
    if (!x) *f.failed = true;
    for (ptrdiff_t image = begin; x && image < end; image++) {
        const hp_operand from = {f.x, size, 1, HP_F32, f.dither, NULL};
        const float scale =
            convert_line(HP_INT8, HP_F32, hp_starting_at(from, image, 0), size, INT8_FLIP, x);
        ptrdiff_t output = 0;
        for (; output + RUN_VECTORS * WIDTH <= f.outputs; output += RUN_VECTORS * WIDTH)
            slide_image(&f, x, scale, image, output, RUN_VECTORS);
        if (output < f.outputs) slide_image(&f, x, scale, image, output, 1);
        if (f.bias) zero_border(f.out + image * pixels * f.outputs, f.height, f.width, f.outputs);
    }
}

/* With the usual numbers of channels as constants, addresses need no registers. */
#define SPECIALISED(task, args, begin, end)                                                        \
    hp_filter f = *(const hp_filter *)args;                                                        \
    UNROLLED for (int usual = 16; usual <= 64;                                                     \
                  usual *= 2) if (f.inputs == usual && f.outputs == usual) {                       \
        f.inputs = f.outputs = usual;                                                              \
        task(f, begin, end);                                                                       \
        return;                                                                                    \
    }                                                                                              \
    task(f, begin, end)

static void slide(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    SPECIALISED(slide_images, args, begin, end);
}
