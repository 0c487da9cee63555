/* The arguments of the kernels over images of [height + 2][width + 2][channels]. */
#pragma once
#include "../gemm/gemm.h"

/* A pixel's number, counting the borders, in any of the structs below. */
#define PIXEL(p, image, y, x) (((image) * ((p)->height + 2) + (y)) * ((p)->width + 2) + (x))

/* Items are images, whose border is never read.
 * Sums go to [images][2][channels], and first zero `other` wherever `gate` is not positive. */
typedef struct {
    const float *z, *gate, *factors;
    float *other, *out;
    ptrdiff_t height, width, channels;
    int rectify;
} hp_channels;

typedef struct {
    int64_t top, left, down, across; /* the first pixel, and the steps to the next ones */
} hp_window;

/* Items are images. Each of `out` gets a window on one of [rows][columns][taken], as its middle
 * channels, and is zero elsewhere. Backward, `out` is added to those places of the source. */
typedef struct {
    float *source, *out;
    const hp_window *windows;
    size_t rows, columns;
    ptrdiff_t taken, height, width, channels;
    int is_back;
} hp_sampling;

/* Winograd's points. These round several times less than 1 and 2 do. */
#define HP_NEAR 0.625f
#define HP_FAR 1.5f

/* A 3 x 3 convolution of images that have a border of zeros, and channels in multiples of 16.
 *
 * Forward, `other` is added unless it is NULL. With a bias, the results are rectified and get their
 * own border. Items are patches of 4 x 4 results in Winograd's method, and images in fixed point.
 *
 * For the kernel's gradient, `other` is that of the results. Items are slices of those `count`
 * patches or images, each with its own sum in `out`. */
typedef struct {
    const float *x, *other, *bias;
    void *kernel; /* evaluated as [36][inputs][outputs], or packed in int8 as one block */
    float *out;
    ptrdiff_t height, width, inputs, outputs, count, slices;
    int *failed;     /* set when memory has run out */
    uint64_t dither; /* the key with which a gradient is rounded to fixed point, or 0 */
} hp_filter;
