/* Stands in for the compiler's header, so that the AVX-512 path runs on any processor: SIMDe's
 * portable intrinsics, and the few that it lacks. */
#pragma once
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>

#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps

static inline __m512 _mm512_maskz_loadu_ps(uint16_t mask, const void *from) {
    __m512 x = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) x[i] = ((const float *)from)[i];
    return x;
}

static inline void _mm512_mask_storeu_ps(void *to, uint16_t mask, __m512 x) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) ((float *)to)[i] = x[i];
}
