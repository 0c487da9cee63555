/* The last line of an instruction set's file: compiles every kernel with its vector operations
 * and block sizes, into the table that PATH names. */
#include "../paths.h"

#include "../elementwise/activations.h"
#include "../elementwise/inputs.h"
#include "../elementwise/losses.h"
#include "../elementwise/optimizers.h"
#include "../elementwise/random.h"
#include "../elementwise/reductions.h"
#include "../elementwise/signs.h"
#include "../gemm/pack.h"
#include "../gemm/tile.h"

const hp_path PATH = {
    .fp32 = {MR, NR, KC, BLOCK, pack_a, pack_b, multiply_strip},
    .sgd = sgd,
    .adam = adam,
    .softmax_loss = softmax_loss,
    .squared_loss = squared_loss,
    .activate = activate,
    .uniform = uniform,
    .expand = expand,
    .dropout = dropout,
    .column_sums = column_sums,
    .row_squares = row_squares,
    .encode_signs = encode_signs,
    .add_signs = add_signs,
};
