/* The 128-bit operations that need no intrinsics. */
#pragma once

INLINE floats load_some(const void *from, ptrdiff_t count) {
    floats x = {0};
    memcpy(&x, from, count * sizeof(float));
    return x;
}

INLINE void store_some(void *to, floats x, ptrdiff_t count) {
    memcpy(to, &x, count * sizeof(float));
}
INLINE floats interleave_low(floats a, floats b) { return (floats){a[0], b[0], a[1], b[1]}; }
INLINE floats interleave_high(floats a, floats b) { return (floats){a[2], b[2], a[3], b[3]}; }

INLINE floats load_quads(const float *from, ptrdiff_t stride) {
    (void)stride;
    return load(from);
}

INLINE unsigned sign_bits(floats x) {
    words bits = (words)x >> 31 << (words){0, 1, 2, 3};
    return bits[0] + bits[1] + bits[2] + bits[3];
}

typedef int8_t bytes __attribute__((vector_size(WIDTH), aligned(1), may_alias));
typedef int16_t shorts __attribute__((vector_size(2 * WIDTH), aligned(1), may_alias));

INLINE ints load_bytes(const void *from) { return CONVERT_LANES(*(const bytes *)from, ints); }
INLINE ints load_shorts(const void *from) { return CONVERT_LANES(*(const shorts *)from, ints); }
INLINE ints load_byte_pairs(const void *from) {
    typedef int8_t narrow __attribute__((vector_size(2 * WIDTH), aligned(1), may_alias));
    typedef int16_t wide __attribute__((vector_size(4 * WIDTH)));
    return (ints)CONVERT_LANES(*(const narrow *)from, wide);
}

INLINE void store_bytes(void *to, words x) { *(bytes *)to = CONVERT_LANES(x, bytes); }
INLINE void store_shorts(void *to, words x) { *(shorts *)to = CONVERT_LANES(x, shorts); }
