/* The arguments of the kernels for sequences, which are hp_tasks as the element-wise ones are. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Items are the rows of one time step. An LSTM's gates are input, forget, candidate and output; a
 * GRU's are reset, update and candidate, and its `c` is the recurrent part of its candidate.
 *
 * Forward, `gates` and `recurrent` hold the two products, and the gates' values replace `gates`.
 * Backward, the gradients of both products replace them. An LSTM's two are the same, in `gates`. */
typedef struct {
    int is_gru;
    ptrdiff_t width;
    float *gates, *recurrent, *h, *c;
    const float *h_before, *c_before;
    float *dh_before, *dc; /* backward, where `h` is a gradient: both are updated */
} hp_cell;

/* Some rows of a matrix for each sentence: rows[starts[i]] up to rows[starts[i + 1]]. */
typedef struct {
    const int64_t *rows, *starts;
} hp_groups;

/* Items are sentences. Each query takes a softmax over its own sentence's keys, and the weighted
 * sum of their values is added to its row of `out`. Backward, `out` is a gradient, and the rest add
 * up. */
typedef struct {
    hp_groups asking, asked;
    ptrdiff_t key_width, value_width, most_keys;
    const float *queries, *keys, *values;
    float *weights, *out, *d_queries, *d_keys, *d_values;
} hp_attention;

typedef struct {
    float *values;
    ptrdiff_t stride;
} hp_rows;

/* Items are the heads of each sequence, which are `width` wide. Queries have the last places among
 * the keys. `turns` is NULL, or has the cosines and then the sines of each place. Given the three
 * gradients to write, `out` is a gradient too. */
enum { HP_QUERIES = 64 };
typedef struct {
    hp_groups asking, asked;
    ptrdiff_t heads, width;
    int is_causal, *has_failed;
    const float *turns;
    hp_rows queries, keys, values, out, d_queries, d_keys, d_values;
} hp_heads;

/* Items are sentences, each with `rows` hypotheses, which become the best `beam` continuations.
 * One that has ended can only stay as it is, by the word 0. */
typedef struct {
    ptrdiff_t rows, beam, words;
    const float *logits, *scores;
    const int64_t *ended;
    int64_t *parents, *choices;
    float *new_scores;
} hp_beam;
