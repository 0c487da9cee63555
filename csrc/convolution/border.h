/* The ring of zeros round an image, which pads a 3 x 3 convolution. */
#pragma once

INLINE void zero_border(float *image, ptrdiff_t height, ptrdiff_t width, ptrdiff_t channels) {
    const ptrdiff_t line = (width + 2) * channels, pixel = channels * sizeof(float);
    memset(image, 0, (width + 3) * pixel);
    for (ptrdiff_t y = 2; y <= height; y++) memset(image + y * line - channels, 0, 2 * pixel);
    memset(image + (height + 1) * line - channels, 0, (width + 3) * pixel);
}
