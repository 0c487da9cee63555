/* Compiles the matrix product for a format: FUNCTIONS_OF defines what KERNELS_OF then lists. */
#include "../paths.h"

#include "../gemm/formats.h"
#include "../gemm/pack.h"
#include "../gemm/tile.h"

#define FUNCTIONS_OF(format)                                                                       \
    static void pack_a_##format(hp_operand from, ptrdiff_t lines, ptrdiff_t depth, hp_block to) {  \
        pack(format, true, from, lines, depth, to);                                                \
    }                                                                                              \
    static void pack_b_##format(hp_operand from, ptrdiff_t lines, ptrdiff_t depth, hp_block to) {  \
        pack(format, false, from, lines, depth, to);                                               \
    }                                                                                              \
    static void multiply_##format(const hp_strip *s) { multiply_strip(format, s); }                \
    static void at_offsets_##format(const hp_strip *s) { multiply_at_offsets(format, s); }

#define KERNELS_OF(format, per_lane, depth, sparse)                                                \
    {                                                                                              \
        format, per_lane, QUADS_UNSIGNED_A, MR, NR, depth, BLOCK, pack_a_##format,                 \
            pack_b_##format, multiply_##format, at_offsets_##format, sparse                        \
    }

_Static_assert((int)KC <= HP_MOST_LANES, "packing has room for this many");

#define FP32_KERNELS(sparse) KERNELS_OF(HP_FP32, 1, KC, sparse)
#define BF16_KERNELS(sparse) KERNELS_OF(HP_BF16, BF16_PER_LANE, (KC * BF16_PER_LANE), sparse)
#define INT16_KERNELS(sparse) KERNELS_OF(HP_INT16, 2, HP_INT16_DEPTH, sparse)
#define INT8_KERNELS(sparse) KERNELS_OF(HP_INT8, INT8_PER_LANE, HP_INT8_DEPTH, sparse)
