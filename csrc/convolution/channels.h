/* The two passes of batch normalisation, forward and backward, over images with a border. */
#include "border.h"

/* Sums of z and of z z; or, with a gradient, of that and of its product with z. The images
 * are taken last first, so that those still in cache serve this pass and the next. */
static void channel_sums(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_channels p = *(const hp_channels *)args;
    for (ptrdiff_t image = end - 1; image >= begin; image--) {
        float *out = memset(p.out + image * 2 * p.channels, 0, 2 * p.channels * sizeof(float));
        for (ptrdiff_t y = 1; y <= p.height; y++)
            for (ptrdiff_t c = 0, left = p.channels; left > 0; c += WIDTH, left -= WIDTH) {
                floats sum = splat(0), products = splat(0);
                ptrdiff_t at = PIXEL(&p, image, y, 1) * p.channels + c;
                for (ptrdiff_t x = 0; x < p.width; x++, at += p.channels) {
                    floats z = load_upto(p.z + at, left), term = z;
                    if (p.other) {
                        ints open = load_upto(p.gate + at, left) > 0;
                        term = choose(open, load_upto(p.other + at, left), splat(0));
                        store_upto(p.other + at, term, left);
                    }
                    sum += term, products = multiply_add(term, z, products);
                }
                float *first = out + c, *second = first + p.channels;
                store_upto(first, load_upto(first, left) + sum, left);
                store_upto(second, load_upto(second, left) + products, left);
            }
    }
}

/* a z + b other + c, with the factors of each channel, and zeros in the border. */
static void channel_affine(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_channels p = *(const hp_channels *)args;
    const floats least = splat(p.rectify ? 0 : -INFINITY);
    for (ptrdiff_t image = begin; image < end; image++) {
        for (ptrdiff_t y = 1; y <= p.height; y++) {
            for (ptrdiff_t c = 0, left = p.channels; left > 0; c += WIDTH, left -= WIDTH) {
                const floats a = load_upto(p.factors + c, left);
                const floats b = load_upto(p.factors + p.channels + c, left);
                const floats shift = load_upto(p.factors + 2 * p.channels + c, left);
                ptrdiff_t at = PIXEL(&p, image, y, 1) * p.channels + c;
                for (ptrdiff_t x = 0; x < p.width; x++, at += p.channels) {
                    floats value = multiply_add(a, load_upto(p.z + at, left), shift);
                    if (p.other) value = multiply_add(b, load_upto(p.other + at, left), value);
                    store_upto(p.out + at, maximum(least, value), left);
                }
            }
        }
        zero_border(p.out + PIXEL(&p, image, 0, 0) * p.channels, p.height, p.width, p.channels);
    }
}
