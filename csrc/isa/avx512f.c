/* Skylake servers. */
#include "avx512.h"

INLINE ints multiply_add_pairs(ints a, ints b, ints c) {
    c = (ints)_mm512_add_epi32((__m512i)c, _mm512_madd_epi16((__m512i)a, (__m512i)b));
    KEEP_ORDER(c);
    return c;
}

#define PATH hp_avx512f
#include "assemble.h"
