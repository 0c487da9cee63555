/* Checks every path against the portable one, which the Python tests check against float64.
 * It needs no Python, so it can be cross-compiled and emulated: see scripts/check_paths.sh. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "paths.h"

enum { SIZE = 1 << 18, TRIALS = 240 };

static float inputs[4][SIZE], sparse[SIZE], results[2][3 * SIZE];
static int16_t integers[2][SIZE];
static _Alignas(8) uint16_t sums[1 << 15];
static int32_t labels[SIZE];
static uint16_t bits[SIZE];
static int64_t row_numbers[SIZE];

static void product(const hp_path *path, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, int choices,
                    float *out) {
    const hp_format format = choices / 256 % HP_FORMATS;
    const bool exact = choices & 128 && format >= HP_INT16, wide = format == HP_INT16;
    hp_product p = {
        .kernels = &path->gemm[format], .m = m, .n = n, .k = k, .c = out, .c_stride = n + 1};
    p.a = (hp_operand){inputs[0], choices & 1 ? k : 1, choices & 1 ? 1 : m, HP_F32, 0, NULL};
    p.b = (hp_operand){inputs[1], choices & 2 ? k : 1, choices & 2 ? 1 : n, HP_F32, 0, NULL};
    if (choices & 2048) p.a.data = sparse;
    if (exact) {
        p.a.data = integers[0], p.a.type = wide ? HP_I16 : HP_U8;
        p.b.data = integers[1], p.b.type = wide ? HP_I16 : HP_I8;
        p.c = memset(sums, 1, sizeof sums), p.c_type = wide ? HP_I64 : HP_I32;
    }
    p.epilogue = (hp_epilogue){.accumulate = choices & 4,
                               .bias = choices & 8 ? inputs[2] : NULL,
                               .rectify = choices & 16,
                               .gate = choices & 32 ? inputs[3] : NULL,
                               .gate_stride = n,
                               .slope = 0.25f};
    int64_t lines[32], ks[1200], c_rows[32];
    if (choices & 1024 && !exact) { /* as a convolution's */
        p.k = k = k / 4 * 4 + 4, p.a.k_stride = 1, p.epilogue.gate = NULL;
        for (int i = 0; i < m; i++) lines[i] = i % 2 * 4096 + 16 * i, c_rows[i] = (m - i) * n;
        for (int i = 0; i < k; i++) ks[i] = i + i / 8 * 4;
        p.at = (hp_offsets){lines, ks, c_rows, 2, 4096};
    }
    const hp_activation finish = {HP_GELU, 0, out, NULL, out, out + SIZE};
    if (choices & 4096 && !exact && !p.at.lines) p.finish = path->activate, p.finish_args = &finish;
    hp_lane *packed = NULL;
    if (choices & 64) {
        p.packed_b = packed = malloc(hp_packed_lanes(p.kernels, k, n) * sizeof(hp_lane));
        hp_pack(p.kernels, p.b, k, n, packed);
    }
    if (!hp_multiply(&p)) abort();
    free(packed);
    /* Each 16 bits of an exact result become a float, so that a difference of 1 shows. */
    for (size_t i = 0; exact && i < sizeof sums / 2; i++) out[i] = sums[i];
}

/* Three rows each, within a border of zeros. */
static const float *images_of_signs(int which, ptrdiff_t count, ptrdiff_t width,
                                    ptrdiff_t channels) {
    static float images[2][SIZE];
    for (ptrdiff_t i = 0; i < count * 5 * (width + 2) * channels; i++) {
        const ptrdiff_t x = i / channels % (width + 2), y = i / channels / (width + 2) % 5;
        images[which][i] = x % (width + 1) && y % 4 ? roundf(inputs[which][i]) : 0;
    }
    return images[which];
}

static void run(const hp_path *path, int kernel, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, int choices,
                float *out) {
    for (int i = 0; i < 3 * SIZE; i++) out[i] = 1 + i % 7;
    float *x = inputs[0], *y = inputs[1];
    hp_update update = {out,
                        out + SIZE,
                        out + 2 * SIZE,
                        {x, 1 + (choices >> 1 & 1) * !(choices & 1), 5, 0},
                        .5f,
                        .1f,
                        .1f,
                        .9f,
                        .99f,
                        1e-8f,
                        2,
                        3,
                        choices & 1 ? row_numbers : NULL,
                        n,
                        .01f};
    const ptrdiff_t updates = choices & 1 ? m : m * n;
    hp_loss classes = {x, y, labels, n, .5f, out, out + SIZE}, values = classes;
    values.targets = inputs[2];
    hp_activation activation = {choices % 3, .1f, x, choices & 4 ? y : NULL, out, NULL};
    hp_random random = {choices, row_numbers, k, n, -1, 2, .3f, x, out};
    hp_reduction reduction = {x, m, n, choices & 1, out, 11};
    switch (kernel) {
    case 0:
        path->sgd(&update, 0, updates);
        break;
    case 1:
        path->adam(&update, 0, updates);
        break;
    case 2:
        path->softmax_loss(&classes, 0, m);
        break;
    case 3:
        path->squared_loss(&values, 0, m);
        break;
    case 4:
        path->activate(&activation, 0, m * n);
        break;
    case 5:
        path->uniform(&random, 0, m);
        break;
    case 6:
        path->dropout(&random, 0, m);
        break;
    case 7:
        path->column_sums(&reduction, 0, 2);
        break;
    case 8:
        path->row_squares(&reduction, 0, m);
        path->add_up(&(hp_sum){{x, 2, 7, 0}, bits, 1, 0}, 0, m * n);
        path->add_up(&(hp_sum){{bits, 1, 0, 1}, out + SIZE, 0, choices & 1}, 0, m * n);
        break;
    case 9: {
        hp_signs signs = {x, out + SIZE, y, bits, n, .3f};
        path->encode_signs(&signs, 0, m);
        signs.x = out;
        path->add_signs(&signs, 0, m);
        break;
    }
    case 10:
        path->expand(&(hp_expansion){x, (int32_t[]){n, 3, 21}, 2, 3, 2, n + 26, out}, 0, m);
        break;
    case 11: {
        hp_channels channels = {x, y, inputs[2],  choices & 1 ? out + SIZE : NULL, out, 3,
                                m, n, choices & 2};
        path->channel_sums(&channels, 0, 2);
        channels.out += 2 * SIZE;
        path->channel_affine(&channels, 0, 2);
        break;
    }
    case 12: {
        hp_embedding e = {x,     y,   row_numbers,    3,          n / 2,         n,
                          3 * n, out, out + SIZE / 2, out + SIZE, out + 2 * SIZE};
        path->embed(&e, 0, m);
        path->embed_back(&e, 0, m);
        break;
    }
    case 13:
        path->sum_rows(&(hp_row_sums){x, row_numbers, row_numbers, n, out}, 0, m);
        break;
    case 14: {
        hp_cell cell = {choices & 1,        n, out, out + SIZE / 2, out + SIZE,
                        out + 3 * SIZE / 2, x, y,   out + 2 * SIZE, out + 5 * SIZE / 2};
        path->cell(&cell, 0, m);
        path->cell_back(&cell, 0, m);
        break;
    }
    case 15: {
        const hp_groups threes = {row_numbers, row_numbers};
        hp_attention a = {threes,
                          threes,
                          n,
                          k % 50 + 1,
                          3,
                          x,
                          y,
                          inputs[2],
                          out,
                          out + SIZE / 2,
                          out + SIZE,
                          out + 3 * SIZE / 2,
                          out + 2 * SIZE};
        path->attend(&a, 0, m);
        path->attend_back(&a, 0, m);
        break;
    }
    case 16: {
        int64_t parents[128], words[128];
        path->advance_beam(
            &(hp_beam){2, 1 + n / 50, n, x, y, (int64_t[64]){0, 1}, parents, words, out}, 0, m);
        break;
    }
    case 17: {
        hp_filter w = {x,         y,   choices & 1 ? inputs[2] : NULL,
                       inputs[3], out, 1 + n % 4,
                       4 * m,     16,  16 << choices % 3,
                       m,         2,   &(int){0},
                       0};
        path->winograd(&w, 0, m);
        w.out = out + SIZE;
        path->winograd_kernel(&w, 0, 2);
        for (int i = 0; i < 2 * SIZE; i++) out[i] /= 100; /* the points magnify the sums */
        break;
    }
    case 18: {
        const double *numbers = (double[21]){-3e9, NAN, 0.25, 7, 1e40, -0.5};
        const hp_number_fit fit = {.5, .1, 2, .3, 1.5, 20};
        path->encode_numbers(&(hp_numbers){&numbers, (double[]){-1, 0, 9}, &fit, (int64_t[]){0, 3},
                                           (int64_t[]){0, 1, 2}, 1, 3, out},
                             0, m);
        path->scale_pixels(
            &(hp_standardising){inputs[2], x, y, n, out + 2 * SIZE, NULL, choices & 1}, 0, m);
        path->standardise(&(hp_standardising){x, y, inputs[2], n, out + SIZE, &(int){0}, 0}, 0, m);
        classes.gradient = out + 2 * SIZE;
        path->softmax(&classes, 0, m);
        break;
    }
    case 19: {
        /* Values of -1, 0 and 1 are exact under the scales of any number of images. */
        static hp_lane packed[SIZE];
        const ptrdiff_t width = 16 << choices % 3, count = 1 + n % 5;
        hp_pack(&path->gemm[HP_INT8], (hp_operand){y, 1, 32, HP_F32, 0, NULL}, 9 * width, 32,
                packed);
        hp_filter f = {images_of_signs(0, count, m, width),
                       images_of_signs(1, count, m, 32),
                       choices & 1 ? inputs[2] : NULL,
                       packed,
                       out,
                       3,
                       m,
                       width,
                       32,
                       count,
                       1,
                       &(int){0},
                       0};
        path->slide(&f, 0, count);
        f.out = out + SIZE;
        path->slide_kernel(&f, 0, 1);
        const hp_window window = {-1, m, 1, -2};
        path->sample(&(hp_sampling){x, out + 2 * SIZE, &window, 4, m, n, 3, m, n + 3, 0}, 0, 1);
        break;
    }
    case 20: {
        for (int function = 0; function < HP_FUNCTIONS; function++) {
            float *values = out + function * m * n; /* from 1 to 7 */
            const float *from = function == HP_LOG || function == HP_SQRT ? values : x;
            path->activate(&(hp_activation){function, .1f, from, NULL, values, values + SIZE}, 0,
                           m * n);
        }
        break;
    }
    case 21:
        for (int kind = 0; kind < HP_OPERATORS; kind++) {
            const hp_repeating forms[] = {{x, n, 1}, {x, 0, 1}, {x, 1, 0}, {x, 0, 0}};
            hp_repeating positive = forms[choices / 8 % 4];
            positive.values = out + SIZE;
            path->combine(&(hp_arithmetic){kind, forms[(choices / 2 + kind) % 4], positive, n,
                                           choices & 1, out + kind * m * n},
                          0, m * n);
        }
        break;
    case 22:
        for (int centred = 0; centred < 2; centred++) {
            float *own = out + centred * SIZE;
            hp_norm norm = {
                x,  y,  centred ? inputs[2] : NULL, own, own + SIZE / 4, own + SIZE / 2, m, n,
                11, .1f};
            path->normalise(&norm, 0, m);
            norm.out = own + 3 * SIZE / 4;
            path->normalise_back(&norm, 0, 2);
        }
        break;
    default:
        product(path, m, n, k, choices, out);
    }
}

int main(void) {
    hp_named_path paths[HP_MOST_PATHS];
    int count = hp_usable_paths(paths), wrong = 0;
    for (int i = 0; i < SIZE; i++) {
        for (int j = 0; j < 4; j++) inputs[j][i] = rand() % 2001 / 1000.f - 1;
        for (int j = 0; j < 2; j++) integers[j][i] = rand() % 4095 - 2047;
        sparse[i] = rand() % 9 ? 0 : inputs[0][i];
        row_numbers[i] = 3 * i;
    }
    for (int path = 1; path < count; path++) {
        for (int trial = 0; trial < TRIALS; trial++) {
            int kernel = trial % 80 > 74 ? 19 : trial % 80, choices = rand();
            ptrdiff_t m = 1 + rand() % 21, n = 1 + rand() % 200,
                      k = 1 + rand() % (trial % 4 ? 70 : 1100);
            run(paths[0].path, kernel, m, n, k, choices, results[0]);
            run(paths[path].path, kernel, m, n, k, choices, results[1]);
            int differences = 0;
            for (int i = 0; i < 3 * SIZE; i++)
                differences += !(fabsf(results[0][i] - results[1][i]) <= 1e-4f);
            if (differences) printf("kernel %d is wrong at %td x %td x %td\n", kernel, m, n, k);
            wrong += differences > 0;
        }
        printf("%s: %d trials, %d wrong so far\n", paths[path].name, TRIALS, wrong);
    }
    return wrong || count < 2;
}
