/* Armv8.2 with the dot product: Graviton 2, Ampere, Grace. */
#include "neon.h"

#define QUADS_UNSIGNED_A 0
INLINE ints multiply_add_quads(ints a, ints b, ints c) {
    return vdotq_s32(c, (int8x16_t)a, (int8x16_t)b);
}

#define PATH hp_neondot
#include "assemble_integers.h"
