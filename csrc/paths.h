/* A path is every kernel, compiled for one instruction set. */
#pragma once
#include "convolution/convolution.h"
#include "elementwise/elementwise.h"
#include "gemm/gemm.h"
#include "sequences/sequences.h"

typedef struct {
    hp_gemm_kernels gemm[HP_FORMATS];
    hp_task winograd, winograd_kernel, slide, slide_kernel;
    hp_task add_up, sgd, adam;
    hp_task softmax, softmax_loss, squared_loss;
    hp_task activate, combine, chain, normalise, normalise_back, uniform, dropout;
    hp_task standardise, scale_pixels, encode_numbers, expand;
    hp_task column_sums, row_squares;
    hp_task encode_signs, add_signs;
    hp_task channel_sums, channel_affine, sample;
    hp_task embed, embed_back, sum_rows, embed_periodic, embed_periodic_back;
    hp_task cell, cell_back, attend, attend_back, attend_heads, advance_beam;
} hp_path;

/* What integer dot products change in a path. The rest is not compiled a second time. */
typedef struct {
    hp_gemm_kernels int16, int8;
    hp_task slide, slide_kernel;
} hp_integer_kernels;

typedef struct {
    const char *name;
    const hp_path *path;
} hp_named_path;

enum { HP_MOST_PATHS = 8 };

/* List the paths that this processor can run, slowest first, and return their number. */
int hp_usable_paths(hp_named_path found[HP_MOST_PATHS]);
