/* Haswell, Zen and later. */
#include "avx2.h"

INLINE ints multiply_add_pairs(ints a, ints b, ints c) {
    return (ints)((words)c + (words)_mm256_madd_epi16((__m256i)a, (__m256i)b));
}

#define PATH hp_avx2
#include "assemble.h"
