/* The last line of an instruction set's file: compiles every kernel with its vector operations
 * and block sizes, into the table that PATH names. */
#include "../paths.h"

#include "../elementwise/sums.h"

#include "../elementwise/activations.h"
#include "../elementwise/arithmetic.h"
#include "../elementwise/chains.h"
#include "../elementwise/embeddings.h"
#include "../elementwise/inputs.h"
#include "../elementwise/losses.h"
#include "../elementwise/norms.h"
#include "../elementwise/optimizers.h"
#include "../elementwise/periodic.h"
#include "../elementwise/random.h"
#include "../elementwise/reductions.h"
#include "../elementwise/signs.h"
#include "gemm_kernels.h"

#include "../convolution/channels.h"
#include "../convolution/sampling.h"
#include "../convolution/sliding.h"
#include "../convolution/sliding_kernel.h"
#include "../convolution/winograd.h"
#include "../gemm/sparse.h"
#include "../sequences/attention.h"
#include "../sequences/beam.h"
#include "../sequences/cells.h"

FUNCTIONS_OF(HP_FP32)
FUNCTIONS_OF(HP_BF16)
FUNCTIONS_OF(HP_INT16)
FUNCTIONS_OF(HP_INT8)

#include "../sequences/heads.h"

static const hp_sparse_kernels sparse = {SPARSE_PANELS * NR, SPARSE_PERCENT / 100.f, mark_nonzeros,
                                         multiply_sparse};

const hp_path PATH = {
    .gemm = {[HP_FP32] = FP32_KERNELS(&sparse),
             [HP_BF16] = BF16_KERNELS(&sparse),
             [HP_INT16] = INT16_KERNELS(&sparse),
             [HP_INT8] = INT8_KERNELS(&sparse)},
    .winograd = winograd,
    .winograd_kernel = winograd_kernel,
    .slide = slide,
    .slide_kernel = slide_kernel,
    .add_up = add_up,
    .sgd = sgd,
    .softmax = softmax,
    .standardise = standardise,
    .scale_pixels = scale_pixels,
    .adam = adam,
    .softmax_loss = softmax_loss,
    .squared_loss = squared_loss,
    .activate = activate,
    .combine = combine,
    .chain = chain,
    .normalise = normalise,
    .normalise_back = normalise_back,
    .uniform = uniform,
    .encode_numbers = encode_numbers,
    .expand = expand,
    .dropout = dropout,
    .column_sums = column_sums,
    .row_squares = row_squares,
    .encode_signs = encode_signs,
    .add_signs = add_signs,
    .channel_sums = channel_sums,
    .channel_affine = channel_affine,
    .sample = sample,
    .embed = embed,
    .embed_back = embed_back,
    .sum_rows = sum_rows,
    .embed_periodic = embed_periodic,
    .embed_periodic_back = embed_periodic_back,
    .cell = cell,
    .cell_back = cell_back,
    .attend = attend,
    .attend_back = attend_back,
    .attend_heads = attend_heads,
    .advance_beam = advance_beam,
};
