/* Alder Lake and later, which have VNNI without AVX-512. */
#include "avx2.h"

INLINE ints multiply_add_pairs(ints a, ints b, ints c) {
    return (ints)_mm256_dpwssd_avx_epi32((__m256i)c, (__m256i)a, (__m256i)b);
}

#define QUADS_UNSIGNED_A 1
INLINE ints multiply_add_quads(ints a, ints b, ints c) {
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)c, (__m256i)a, (__m256i)b);
}

#define PATH hp_avxvnni
#include "assemble_integers.h"
