/* The arguments of the kernels that are not products. Each kernel is an hp_task over the items
 * that its comment names. Matrices are contiguous and row-major. */
#pragma once
#include <stdint.h>

#include "../threads.h"

/* Vectors to add up, `stride` values apart. Narrow ones are bf16, and the others fp32. */
typedef struct {
    const void *values;
    ptrdiff_t count, stride;
    int is_narrow;
} hp_terms;

/* Items are values. Only an `out` that is not narrow can accumulate. */
typedef struct {
    hp_terms terms;
    void *out;
    int is_narrow, accumulate;
} hp_sum;

/* Items are values, or else the `rows` of a table that have a gradient, which is then one fp32
 * term. `second` is Adam's alone. */
typedef struct {
    float *values, *first, *second;
    hp_terms gradient;
    float gradient_scale, weight_decay; /* g = gradient_scale * gradient + weight_decay * value */
    float rate, beta1, beta2, epsilon;
    float first_correction, second_correction; /* 1 / (1 - beta^t) */
    const int64_t *rows;
    ptrdiff_t width;
    float shrink; /* the share of each value that AdamW takes away first */
} hp_update;

/* Items are rows, whose losses go to `losses`. `weights` and `gradient` may be NULL. */
typedef struct {
    const float *outputs, *weights;
    const void *targets; /* int32 classes, or floats in the shape of the outputs */
    ptrdiff_t columns;
    float gradient_scale;
    float *gradient, *losses;
} hp_loss;

typedef enum {
    HP_RECTIFIER,
    HP_SIGMOID,
    HP_TANH,
    HP_GELU,
    HP_SILU,
    HP_SOFTPLUS,
    HP_SIN,
    HP_COS,
    HP_EXP,
    HP_LOG,
    HP_SQRT,
    HP_ABS,
    HP_FUNCTIONS
} hp_function;

/* Items are values. out = f(x), and any `derivative` gets f'(x). Given a gradient instead, for the
 * first three functions, out = gradient * f' where f gave x. */
typedef struct {
    hp_function function;
    float slope;
    const float *x, *gradient;
    float *out, *derivative;
} hp_activation;

typedef enum { HP_ADD, HP_SUBTRACT, HP_MULTIPLY, HP_DIVIDE, HP_OPERATORS } hp_operator;

/* A matrix whose rows or columns repeat where a step is 0. The column step is otherwise 1. */
typedef struct {
    const float *values;
    ptrdiff_t row_step, column_step;
} hp_repeating;

/* Items are the values of `out`, which may be either operand. */
typedef struct {
    hp_operator kind;
    hp_repeating a, b;
    ptrdiff_t columns;
    int accumulate;
    float *out;
} hp_arithmetic;

enum { HP_REGISTERS = 96, HP_LINKS = 64 };

/* `kind` is an operator or a function, whose derivative goes to b. a, b and out are registers. */
typedef struct {
    int kind, is_function, accumulate, a, b, out;
    float slope;
} hp_link;

/* Items are the values of each array. Registers are the arrays, the constants, and then scratch. */
typedef struct {
    int array_count, constant_count, link_count;
    float *arrays[HP_REGISTERS], constants[HP_REGISTERS];
    hp_link links[HP_LINKS];
} hp_chain;

/* Forward, items are rows, and `statistics` gets each one's mean and inverse deviation. With no
 * shift, rows are not centred. Backward, items are bands of rows: `out` turns from the result's
 * gradient into x's, and each band has a row of `sums`, for the gain and then for the shift. */
typedef struct {
    const float *x, *gain, *shift;
    float *statistics, *out, *sums;
    ptrdiff_t rows, columns, band;
    float epsilon;
} hp_norm;

/* Items are the rows of a block of an endless random matrix, which `key` names. */
typedef struct {
    uint64_t key;
    const int64_t *rows;
    ptrdiff_t first_column, columns;
    float low, high; /* uniform: the range */
    float rate;      /* dropout: the share of x that is dropped */
    const float *x;
    float *out;
} hp_random;

/* Column sums: each band of rows has a row of `out`, and items are its pieces of HP_PIECE columns.
 * Sums of squares: items are rows. */
enum { HP_PIECE = 1024 };
typedef struct {
    const float *x;
    ptrdiff_t rows, columns;
    int accumulate;
    float *out;
    ptrdiff_t band;
} hp_reduction;

/* Items are rows, each of which starts a new word of `bits`. Encoding reads x - reference, and
 * adding makes x += factor * scale * sign. */
typedef struct {
    float *x, *scales;
    const float *reference;
    uint16_t *bits;
    ptrdiff_t columns;
    float factor;
} hp_signs;

/* Items are rows. Each has `plain` values to copy, and then codes: first ramps, then one-hots. */
typedef struct {
    const float *x;
    const int32_t *sizes;
    ptrdiff_t plain, codes, ramps, width;
    float *out;
} hp_expansion;

/* Items are rows. out = (x - mean) * gain, with 0 for NaN.
 */
typedef struct {
    const void *x;
    const float *mean, *gain;
    ptrdiff_t columns;
    float *out;
    int *has_infinity; /* set if a result is infinite */
    int is_bytes;      /* x is uint8, which only scale_pixels takes */
} hp_standardising;

/* Items are the rows of a table. Each column of numbers has a fit, some ascending knots, and the
 * three columns of `out` that get its tamed value, a flag where it is missing, and its place among
 * the knots. One that is not wanted is `width`. */
typedef struct {
    double median, origin, spread, mean, scale, limit;
} hp_number_fit;

typedef struct {
    const double **columns, *knots;
    const hp_number_fit *fits;
    const int64_t *knot_starts, *slots;
    ptrdiff_t count, width;
    float *out;
} hp_numbers;

/* Items are examples. The first `factors` columns of each field's row go side by side into
 * `vectors`. `pooled` has their products summed over all pairs of fields, and the sums of the other
 * columns. Backward, `pooled` and `gradient` are gradients, and `out` gets one row for each id. */
typedef struct {
    const float *table, *gradient;
    const int64_t *ids;
    ptrdiff_t fields, factors, width, stride;
    float *vectors, *sums, *pooled, *out;
} hp_embedding;

/* Each of the first `count` columns of x becomes some mixes of its own sine waves, and then itself.
 * Frequencies and phases are in turns. Forward, items are rows. Backward, they are those columns,
 * and `embedded` is a gradient. */
enum { HP_WAVES = 16, HP_MIXES = 3 };
#define HP_TURN 6.28318531f
typedef struct {
    const float *x, *frequencies, *phases, *mixes;
    ptrdiff_t rows, stride, count;
    float *embedded, *d_frequencies, *d_phases, *d_mixes;
} hp_periodic;

/* Items are the rows of `out`: each is the sum of values[order[starts[i] : starts[i + 1]]]. */
typedef struct {
    const float *values;
    const int64_t *order, *starts;
    ptrdiff_t width;
    float *out;
} hp_row_sums;

/* Groups equal rows, from 0 to 2^31, stably: `distinct` ascends, and the places of its i-th row are
 * order[starts[i] : starts[i + 1]]. Returns how many differ, or -1 when memory has run out. */
ptrdiff_t hp_group_rows(const int64_t *rows, ptrdiff_t count, int64_t *distinct, int64_t *order,
                        int64_t *starts);

/* Return the counter and raise it by one, atomically, unless it has reached `limit`. */
int64_t hp_take_ticket(int64_t *counter, int64_t limit);

/* Items are the rows of `out`. Moves bytes, so any type and instruction set will do. */
typedef struct {
    const char *source;
    const int64_t *rows;
    ptrdiff_t row_bytes;
    char *out;
} hp_gather;
void hp_gather_rows(const void *args, ptrdiff_t begin, ptrdiff_t end);

/* out[i] = place first + i of the permutation of [0, size) that `key` names. */
void hp_shuffle(uint64_t key, int64_t size, int64_t first, int64_t count, int64_t *out);

/* A bijection whose every output bit depends on every input bit. */
static inline uint64_t hp_mix(uint64_t x) {
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93u;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93u;
    return x ^ x >> 32;
}
