/* Checks every path against the portable one, which the Python tests check against float64.
 * It needs no Python, so it can be cross-compiled and emulated: see scripts/check_paths.sh. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "paths.h"

enum { SIZE = 1 << 18, TRIALS = 150 };

static float inputs[4][SIZE], results[2][3 * SIZE];
static int32_t labels[SIZE];
static int64_t row_numbers[SIZE];

static void product(const hp_path *path, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, int choices,
                    float *out) {
    hp_product p = {.kernels = &path->fp32, .m = m, .n = n, .k = k, .c = out, .c_stride = n + 1};
    p.a = choices & 1 ? (hp_operand){inputs[0], k, 1} : (hp_operand){inputs[0], 1, m};
    p.b = choices & 2 ? (hp_operand){inputs[1], k, 1} : (hp_operand){inputs[1], 1, n};
    p.epilogue = (hp_epilogue){.accumulate = choices & 4,
                               .bias = choices & 8 ? inputs[2] : NULL,
                               .rectify = choices & 16,
                               .gate = choices & 32 ? inputs[3] : NULL,
                               .gate_stride = n,
                               .slope = 0.25f};
    hp_lane *packed = NULL;
    if (choices & 64) {
        p.packed_b = packed = malloc(hp_packed_lanes(p.kernels, k, n) * sizeof(hp_lane));
        hp_pack(p.kernels, p.b, k, n, packed);
    }
    if (!hp_multiply(&p)) abort();
    free(packed);
}

static void run(const hp_path *path, int kernel, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, int choices,
                float *out) {
    for (int i = 0; i < 3 * SIZE; i++) out[i] = 1 + i % 7;
    float *x = inputs[0], *y = inputs[1];
    hp_update update = {out, out + SIZE, out + 2 * SIZE, x, .5f, .1f, .1f, .9f, .99f, 1e-8f, 2, 3};
    hp_loss classes = {x, y, labels, n, .5f, out, out + SIZE}, values = classes;
    values.targets = inputs[2];
    hp_activation activation = {choices % 3, .1f, x, choices & 4 ? y : NULL, out};
    hp_random random = {choices, row_numbers, k, n, -1, 2, .3f, x, out};
    hp_reduction reduction = {x, m, n, choices & 1, out};
    switch (kernel) {
    case 0:
        path->sgd(&update, 0, m * n);
        break;
    case 1:
        path->adam(&update, 0, m * n);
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
        path->column_sums(&reduction, 0, n);
        break;
    case 8:
        path->row_squares(&reduction, 0, m);
        break;
    case 9: {
        hp_signs signs = {x, out + SIZE, y, (uint16_t *)labels + SIZE, n, .3f};
        path->encode_signs(&signs, 0, m);
        signs.x = out;
        path->add_signs(&signs, 0, m);
        break;
    }
    case 10:
        path->expand(&(hp_expansion){x, (int32_t[]){n, 3, 21}, 2, 3, 2, n + 26, out}, 0, m);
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
        row_numbers[i] = 3 * i;
    }
    for (int path = 1; path < count; path++) {
        for (int trial = 0; trial < TRIALS; trial++) {
            int kernel = trial % 30, choices = rand();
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
