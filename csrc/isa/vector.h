/* Vectors of WIDTH lanes, in the compiler's own notation, and what is common to all widths. */
#pragma once
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "../threads.h"

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__ /* given a count, it unrolls before inlining has made the bounds constant */
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

#if __GNUC__ >= 9 || defined(__clang__)
#define HAS_CONVERTVECTOR
#define CONVERT_LANES __builtin_convertvector
#else
#define CONVERT_LANES(x, type)                                                                     \
    ({                                                                                             \
        type converted;                                                                            \
        for (size_t lane = 0; lane < sizeof(type) / sizeof(converted[0]); lane++)                  \
            converted[lane] = (x)[lane];                                                           \
        converted;                                                                                 \
    })
#endif

/* To the nearest, or the even one of two, in the high half of a float's bits. */
#define HP_ROUNDED_TO_BF16(bits) ((bits) + 0x7fff + ((bits) >> 16 & 1))

typedef float floats __attribute__((vector_size(4 * WIDTH)));
typedef int32_t ints __attribute__((vector_size(4 * WIDTH)));
typedef uint32_t words __attribute__((vector_size(4 * WIDTH)));
typedef float unaligned_floats __attribute__((vector_size(4 * WIDTH), aligned(1), may_alias));

/* Each instruction set defines these. */
INLINE floats multiply_add(floats a, floats b, floats c);
INLINE floats square_root(floats x);
INLINE ints multiply_add_pairs(ints a, ints b, ints c); /* two int16 products a lane */
INLINE ints load_bytes(const void *from); /* WIDTH narrow integers, with their signs */
INLINE ints load_shorts(const void *from);
INLINE ints load_byte_pairs(const void *from); /* each as two int16 in a lane */
INLINE void store_bytes(void *to, words x);    /* the low bits of each lane */
INLINE void store_shorts(void *to, words x);
INLINE unsigned sign_bits(floats x);                        /* bit i is the sign of lane i */
INLINE floats load_some(const void *from, ptrdiff_t count); /* count < WIDTH; the rest is zero */
INLINE void store_some(void *to, floats x, ptrdiff_t count);
INLINE floats interleave_low(floats a, floats b);  /* a0 b0 a1 b1 within each 128 bits */
INLINE floats interleave_high(floats a, floats b); /* a2 b2 a3 b3 within each 128 bits */
INLINE floats load_quads(const float *from, ptrdiff_t stride); /* 128 bits from each stride */

INLINE floats splat(float x) { return x - (floats){0}; }
INLINE floats load(const void *from) { return *(const unaligned_floats *)from; }
INLINE void store(void *to, floats x) { *(unaligned_floats *)to = x; }

INLINE floats load_upto(const void *from, ptrdiff_t count) {
    return __builtin_expect(count >= WIDTH, 1) ? load(from) : load_some(from, count);
}

INLINE void store_upto(void *to, floats x, ptrdiff_t count) {
    if (__builtin_expect(count >= WIDTH, 1))
        store(to, x);
    else
        store_some(to, x, count);
}

INLINE floats choose(ints mask, floats yes, floats no) {
    return (floats)((mask & (ints)yes) | (~mask & (ints)no));
}

INLINE floats maximum(floats a, floats b) { return choose(a > b, a, b); }
INLINE floats magnitude(floats x) { return (floats)((ints)x & INT32_MAX); }

INLINE floats to_floats(ints x) {
#if !defined(HAS_CONVERTVECTOR) && WIDTH == 16 /* gcc 8 would convert lane by lane, in every tile  \
                                                */
    return _mm512_cvtepi32_ps((__m512i)x);
#elif !defined(HAS_CONVERTVECTOR) && WIDTH == 8
    return _mm256_cvtepi32_ps((__m256i)x);
#else
    return CONVERT_LANES(x, floats);
#endif
}

INLINE ints lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ints)load(numbers);
}

INLINE ints first_lanes(ptrdiff_t count) { return lane_numbers() < (int32_t)hp_min(count, WIDTH); }

INLINE float sum_of_lanes(floats x) {
    float sum = 0;
    for (int i = 0; i < WIDTH; i++) sum += x[i];
    return sum;
}

INLINE float largest_lane(floats x) {
    float largest = x[0];
    for (int i = 1; i < WIDTH; i++) largest = x[i] > largest ? x[i] : largest;
    return largest;
}

/* e^x for x <= 0, within 2 ulp, as 2^n e^r with |r| <= ln(2) / 2. NaN stays NaN. */
INLINE floats exp_of_negative(floats x) {
    const floats rounder = splat(0x1.8p23f);
    x = maximum(splat(-87), x);
    floats shifted = multiply_add(x, splat(1.44269504f), rounder), n = shifted - rounder;
    floats r = multiply_add(n, splat(2.12194440e-4f), multiply_add(n, splat(-0.693359375f), x));
    floats series = splat(1);
    UNROLLED for (int term = 7; term > 0; term--) series =
        multiply_add(series, r * (1.0f / term), splat(1));
    return series * (floats)(((words)shifted + 127) << 23);
}

/* ln(x) for a normal x > 0, as n ln(2) + 2 atanh((m - 1) / (m + 1)) where x = 2^n m and m is
 * near 1. */
INLINE floats logarithm(floats x) {
    const ints n = (ints)((words)x - (words)splat(0.70710678f)) >> 23;
    const floats m = (floats)((words)x - ((words)n << 23)), s = (m - 1) / (m + 1);
    floats series = splat(0);
    UNROLLED for (int term = 9; term > 0; term -= 2) series =
        multiply_add(series, s * s, splat(2.0f / term));
    return multiply_add(to_floats(n), splat(0.693147181f), series * s);
}
