/* Skylake servers. */
#include "avx512.h"

INLINE ints multiply_add_pairs(ints a, ints b, ints c) {
    return (ints)((words)c + (words)_mm512_madd_epi16((__m512i)a, (__m512i)b));
}

#define PATH hp_avx512f
#include "assemble.h"
