/* AVX-512 with its integer dot products. */
#include "avx512.h"

INLINE ints multiply_add_pairs(ints a, ints b, ints c) {
    return (ints)_mm512_dpwssd_epi32((__m512i)c, (__m512i)a, (__m512i)b);
}

#define QUADS_UNSIGNED_A 1
INLINE ints multiply_add_quads(ints a, ints b, ints c) {
    return (ints)_mm512_dpbusd_epi32((__m512i)c, (__m512i)a, (__m512i)b);
}
