/* Haswell, Zen and later. */
#include "avx2.h"

INLINE ints multiply_add_pairs(ints a, ints b, ints c) {
    c = (ints)_mm256_add_epi32((__m256i)c, _mm256_madd_epi16((__m256i)a, (__m256i)b));
    KEEP_ORDER(c);
    return c;
}

#define PATH hp_avx2
#include "assemble.h"
