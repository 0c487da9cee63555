/* Shifted, mirrored and strided copies of images, and the gradient of that. */

INLINE void sample_image(const bool is_back, const hp_sampling *s, ptrdiff_t image) {
    const hp_window window = s->windows[image];
    const ptrdiff_t line = (s->width + 2) * s->channels, size = (s->height + 2) * line;
    float *out = s->out + image * size;
    if (!is_back) memset(out, 0, size * sizeof(float));
    for (ptrdiff_t y = 0; y < s->height; y++) {
        const size_t row = window.top + y * window.down;
        for (ptrdiff_t x = 0; x < s->width && row < s->rows; x++) {
            const size_t column = window.left + x * window.across;
            if (column >= s->columns) continue;
            float *from = s->source + ((image * s->rows + row) * s->columns + column) * s->taken;
            float *to = out + (y + 1) * line + (x + 1) * s->channels + (s->channels - s->taken) / 2;
            for (ptrdiff_t c = 0, left = s->taken; left > 0; c += WIDTH, left -= WIDTH)
                if (is_back)
                    store_upto(from + c, load_upto(from + c, left) + load_upto(to + c, left), left);
                else
                    store_upto(to + c, load_upto(from + c, left), left);
        }
    }
}

static void sample(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_sampling s = *(const hp_sampling *)args;
    for (ptrdiff_t image = begin; image < end; image++)
        s.is_back ? sample_image(true, &s, image) : sample_image(false, &s, image);
}
