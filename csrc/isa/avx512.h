/* x86 with AVX-512 F, BW, DQ and VL: 32 registers of sixteen lanes. */
#include <immintrin.h>

#define WIDTH 16
enum { MR = 6, NR = 64, KC = 512, BLOCK = 128 << 10, SPARSE_PANELS = 2, SPARSE_PERCENT = 55 };

#include "vector.h"

INLINE floats multiply_add(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE floats square_root(floats x) { return _mm512_sqrt_ps(x); }
INLINE unsigned sign_bits(floats x) { return _mm512_movepi32_mask((__m512i)x); }
INLINE floats interleave_low(floats a, floats b) { return _mm512_unpacklo_ps(a, b); }
INLINE floats interleave_high(floats a, floats b) { return _mm512_unpackhi_ps(a, b); }

INLINE floats load_some(const void *from, ptrdiff_t count) {
    return _mm512_maskz_loadu_ps((1u << count) - 1, from);
}

INLINE void store_some(void *to, floats x, ptrdiff_t count) {
    _mm512_mask_storeu_ps(to, (1u << count) - 1, x);
}

INLINE floats load_quads(const float *from, ptrdiff_t stride) {
    floats x = _mm512_castps128_ps512(_mm_loadu_ps(from));
    x = _mm512_insertf32x4(x, _mm_loadu_ps(from + stride), 1);
    x = _mm512_insertf32x4(x, _mm_loadu_ps(from + 2 * stride), 2);
    return _mm512_insertf32x4(x, _mm_loadu_ps(from + 3 * stride), 3);
}

INLINE ints load_bytes(const void *from) {
    return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}
INLINE ints load_shorts(const void *from) {
    return (ints)_mm512_cvtepi16_epi32(_mm256_loadu_si256(from));
}
INLINE ints load_byte_pairs(const void *from) {
    return (ints)_mm512_cvtepi8_epi16(_mm256_loadu_si256(from));
}

INLINE void store_bytes(void *to, words x) {
    _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)x));
}
INLINE void store_shorts(void *to, words x) {
    _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)x));
}
