/* The gradient of the int8 convolution's kernel. Its sums run over images, so a lane holds one
 * value from each of a few images. */

enum {
    TAP_INPUTS = TILE_SUMS / 3, /* input channels in a tile */
    EXACT_PIXELS = 1 << 15,     /* so many lanes of products fit an int32 */
};

/* Each channel has a scale. Missing images are zero. */
INLINE void interleave(const float *images, ptrdiff_t count, ptrdiff_t size, ptrdiff_t channels,
                       uint64_t key, uint32_t flip, hp_block to) {
    dither noise = start_dither(key);
    for (ptrdiff_t c = 0; c < channels; c += WIDTH) {
        const float *from[INT8_PER_LANE];
        ints largest[INT8_PER_LANE] = {0};
        floats per_unit[INT8_PER_LANE];
#define EACH_IMAGE UNROLLED for (int i = 0; i < INT8_PER_LANE; i++)
        EACH_IMAGE from[i] = images + hp_min(i, count - 1) * size;
        for (ptrdiff_t at = c; at < size; at += channels)
            EACH_IMAGE largest[i] = larger_magnitude(largest[i], load(from[i] + at));
        EACH_IMAGE largest[0] = larger_magnitude(largest[0], (floats)largest[i]);
        const floats unit = unit_for(HP_INT8, (floats)largest[0]);
        store(to.scales + c, unit);
        EACH_IMAGE per_unit[i] = i < count ? 1 / unit : splat(0);
        for (ptrdiff_t at = c; at < size; at += channels) {
            words lane = {0};
            EACH_IMAGE {
                const words value = encode(HP_INT8, load(from[i] + at), per_unit[i], &noise) ^ flip;
                lane |= (value & ~0u >> (32 - INT8_BITS)) << i * INT8_BITS;
            }
            store(to.lanes + at, (floats)lane);
        }
#undef EACH_IMAGE
    }
}

/* The next images, which are fetched bit by bit while these are multiplied. */
typedef struct {
    const float *x, *dz;
} upcoming;

/* Each call moves on by a little more than its share of them, since they have borders. */
INLINE void fetch_some(const hp_filter *f, upcoming *next) {
    const ptrdiff_t values = (INT8_PER_LANE + 1) * WIDTH * TAP_INPUTS / 3;
    __builtin_prefetch(next->x, 0, 2), __builtin_prefetch(next->dz, 0, 2);
    next->x += hp_ceil_div(values, f->outputs), next->dz += hp_ceil_div(values, f->inputs);
}

/* One row of the kernel, for some inputs and a vector of outputs, over some rows of the images.
 * `x.sums` has each input's sum over those, with which the shift of dz is taken out again. */
INLINE void add_taps(const hp_filter *f, hp_block x, hp_block dz, span rows, int row,
                     ptrdiff_t input, ptrdiff_t output, float *out, upcoming *next) {
#define EACH_SUM                                                                                   \
    UNROLLED for (int i = 0; i < TAP_INPUTS; i++) UNROLLED for (int tap = 0; tap < 3; tap++)
    const ptrdiff_t line = f->width + 2, inputs = f->inputs, outputs = f->outputs;
    ints sums[3][TAP_INPUTS];
    EACH_SUM sums[tap][i] = splat_lane(x.sums[input + i]) * -INT8_FLIP;
    for (ptrdiff_t y = rows.begin; y < rows.end; y++) {
        const hp_lane *a = x.lanes + ((y + 1) * line + 1) * inputs + input;
        const hp_lane *b = dz.lanes + (y + 2 - row) * line * outputs + output;
        for (ptrdiff_t left = f->width; left > 0; left--, a += inputs, b += outputs) {
            fetch_some(f, next);
            ints taps[3];
            UNROLLED for (int tap = 0; tap < 3; tap++) taps[tap] =
                (ints)load(b + (2 - tap) * outputs);
            EACH_SUM sums[tap][i] = multiply_add_quads(taps[tap], splat_lane(a[i]), sums[tap][i]);
        }
    }
    EACH_SUM {
        float *at = out + ((3 * row + tap) * inputs + input + i) * outputs + output;
        const floats unit = load(dz.scales + output) * x.scales[input + i];
        store(at, multiply_add(to_floats(sums[tap][i]), unit, load(at)));
    }
#undef EACH_SUM
}

INLINE void add_group(const hp_filter *f, hp_block x, hp_block dz, float *out, upcoming next) {
    const ptrdiff_t line = (f->width + 2) * f->inputs, band = hp_max(EXACT_PIXELS / f->width, 1);
    for (ptrdiff_t top = 0; top < f->height; top += band) {
        const span rows = {top, hp_min(top + band, f->height)};
        for (ptrdiff_t c = 0; c < f->inputs; c += WIDTH) {
            ints sum = {0};
            for (ptrdiff_t at = (top + 1) * line; QUADS_UNSIGNED_A && at < (rows.end + 1) * line;
                 at += f->inputs)
                sum = multiply_add_quads(splat_lane(0x01010101), (ints)load(x.lanes + at + c), sum);
            store(x.sums + c, (floats)sum);
        }
        for (ptrdiff_t output = 0; output < f->outputs; output += WIDTH)
            for (ptrdiff_t input = 0; input < f->inputs; input += TAP_INPUTS)
                for (int row = 0; row < 3; row++)
                    add_taps(f, x, dz, rows, row, input, output, out, &next);
    }
}

INLINE void add_slices(const hp_filter f, ptrdiff_t begin, ptrdiff_t end) {
    const ptrdiff_t pixels = (f.height + 2) * (f.width + 2), taps = 9 * f.inputs * f.outputs;
    const ptrdiff_t x_size = pixels * f.inputs, dz_size = pixels * f.outputs;
    const ptrdiff_t x_room = 2 * line_room(f.inputs) + x_size;
    hp_lane *space =
        hp_scratch(HP_OWN, (x_room + 2 * line_room(f.outputs) + dz_size) * sizeof(hp_lane));
    if (!space) *f.failed = true;
    for (ptrdiff_t slice = begin; space && slice < end; slice++) {
        const hp_block x = block_in(space, f.inputs), dz = block_in(space + x_room, f.outputs);
        const span images = share(f.count, INT8_PER_LANE, f.slices, slice);
        float *out = memset(f.out + slice * taps, 0, taps * sizeof(float));
        for (ptrdiff_t first = images.begin; first < images.end; first += INT8_PER_LANE) {
            const ptrdiff_t count = images.end - first;
            interleave(f.x + first * x_size, count, x_size, f.inputs, 0, 0, x);
            interleave(f.other + first * dz_size, count, dz_size, f.outputs,
                       f.dither ? f.dither + 2 * first : 0, INT8_FLIP, dz);
            const ptrdiff_t next = first + INT8_PER_LANE;
            add_group(&f, x, dz, out, (upcoming){f.x + next * x_size, f.other + next * dz_size});
        }
    }
}

static void slide_kernel(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    SPECIALISED(add_slices, args, begin, end);
}
