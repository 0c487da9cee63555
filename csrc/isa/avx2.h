/* x86 with AVX2 and FMA: 16 registers of eight lanes. */
#include <immintrin.h>

#define WIDTH 8
enum { MR = 6, NR = 16, KC = 512, BLOCK = 64 << 10, SPARSE_PANELS = 5, SPARSE_PERCENT = 55 };

#include "vector.h"

INLINE floats multiply_add(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE floats square_root(floats x) { return _mm256_sqrt_ps(x); }
INLINE unsigned sign_bits(floats x) { return _mm256_movemask_ps(x); }
INLINE floats interleave_low(floats a, floats b) { return _mm256_unpacklo_ps(a, b); }
INLINE floats interleave_high(floats a, floats b) { return _mm256_unpackhi_ps(a, b); }

INLINE floats load_some(const void *from, ptrdiff_t count) {
    return _mm256_maskload_ps(from, (__m256i)first_lanes(count));
}

INLINE void store_some(void *to, floats x, ptrdiff_t count) {
    _mm256_maskstore_ps(to, (__m256i)first_lanes(count), x);
}

INLINE floats load_quads(const float *from, ptrdiff_t stride) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from)),
                                _mm_loadu_ps(from + stride), 1);
}

INLINE ints load_bytes(const void *from) {
    return (ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}
INLINE ints load_shorts(const void *from) {
    return (ints)_mm256_cvtepi16_epi32(_mm_loadu_si128(from));
}

INLINE ints load_byte_pairs(const void *from) {
    return (ints)_mm256_cvtepi8_epi16(_mm_loadu_si128(from));
}

INLINE __m128i to_shorts(words x) {
    return _mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                            _mm256_extracti128_si256((__m256i)x, 1));
}

INLINE void store_shorts(void *to, words x) { _mm_storeu_si128(to, to_shorts(x & 0xffff)); }

INLINE void store_bytes(void *to, words x) {
    __m128i shorts = to_shorts(x & 0xff);
    _mm_storel_epi64(to, _mm_packus_epi16(shorts, shorts));
}
