/* Stands in for the compiler's header, so that the AVX-512 path runs on any processor: SIMDe's
 * portable intrinsics, and the few that it lacks. */
#pragma once
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#define SIMDE_NO_INLINE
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

#define CONVERSION(name, result, source, source_lanes, result_lanes)                               \
    static inline result name(source x) {                                                          \
        union {                                                                                    \
            source whole;                                                                          \
            source_lanes;                                                                          \
        } from = {x};                                                                              \
        union {                                                                                    \
            result whole;                                                                          \
            result_lanes;                                                                          \
        } to;                                                                                      \
        for (int i = 0; i < 16; i++) to.lanes[i] = from.lanes[i];                                  \
        return to.whole;                                                                           \
    }

#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepi16_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepi32_epi16
CONVERSION(_mm512_cvtepi8_epi32, __m512i, __m128i, int8_t lanes[16], int32_t lanes[16])
CONVERSION(_mm512_cvtepi16_epi32, __m512i, __m256i, int16_t lanes[16], int32_t lanes[16])
CONVERSION(_mm512_cvtepi32_epi8, __m128i, __m512i, int32_t lanes[16], int8_t lanes[16])
CONVERSION(_mm512_cvtepi32_epi16, __m256i, __m512i, int32_t lanes[16], int16_t lanes[16])

#define __m512bh simde__m512bh
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32

#undef _mm512_madd_epi16 /* SIMDe's alias has the wrong parameters */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
