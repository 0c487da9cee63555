/* From values to the lanes of a format, and the product of two such lanes.
 *
 * An instruction set defines multiply_add_pairs. If it has them, it also defines
 * multiply_add_quads with QUADS_UNSIGNED_A, and multiply_add_bf16 with HAS_BF16. Without them,
 * int8 is widened to pairs, which never saturate, and bf16 is rounded but kept as floats.
 */
#include "../elementwise/elementwise.h"
#include "gemm.h"

#ifdef QUADS_UNSIGNED_A
enum { INT8_PER_LANE = 4 };
#else
enum { INT8_PER_LANE = 2 };
#define QUADS_UNSIGNED_A 0
#define multiply_add_quads multiply_add_pairs
#endif

#ifdef HAS_BF16
enum { BF16_PER_LANE = 2 };
#else
enum { BF16_PER_LANE = 1 };
#define multiply_add_bf16 multiply_add
#endif

INLINE bool is_fixed(const hp_format format) { return format == HP_INT16 || format == HP_INT8; }

INLINE int per_lane(const hp_format format) {
    if (format == HP_BF16) return BF16_PER_LANE;
    return format == HP_INT8 ? INT8_PER_LANE : format == HP_INT16 ? 2 : 1;
}

/* Widened int8 keeps B as bytes, in the first half of each panel, since a few rows wait for B. */
INLINE int b_shrink(const hp_format format) {
    return format == HP_INT8 && INT8_PER_LANE == 2 ? 2 : 1;
}

INLINE floats load_b(const hp_format format, const hp_lane *from) {
    return b_shrink(format) == 2 ? (floats)load_byte_pairs(from) : load(from);
}

INLINE floats multiply_floats(const hp_format format, floats a, floats b, floats sums) {
    return format == HP_BF16 ? multiply_add_bf16(a, b, sums) : multiply_add(a, b, sums);
}

INLINE ints multiply_ints(const hp_format format, ints a, ints b, ints sums) {
    return format == HP_INT8 ? multiply_add_quads(a, b, sums) : multiply_add_pairs(a, b, sums);
}

/* Up to WIDTH consecutive values from `at`, and zeros. Every source type is exact as a float. */
INLINE floats load_values(const void *data, const hp_type type, ptrdiff_t at, ptrdiff_t count) {
    if (type == HP_F32) return load_upto((const float *)data + at, count);
    const char *from = (const char *)data + at * hp_size_of(type);
    int16_t padded[WIDTH] = {0};
    if (count < WIDTH) from = memcpy(padded, from, count * hp_size_of(type));
    if (type == HP_I16) return to_floats(load_shorts(from));
    const ints bytes = load_bytes(from);
    return to_floats(type == HP_U8 ? bytes & 0xff : bytes);
}

/* Compares bits, so that a NaN wins, becomes the scale, and shows in the result. */
INLINE ints larger_magnitude(ints largest, floats x) {
    ints size = (ints)magnitude(x);
    for (int i = 0; i < WIDTH; i++) largest[i] = size[i] > largest[i] ? size[i] : largest[i];
    return largest;
}

/* What one unit stands for. The margin keeps stochastic rounding within the range. */
INLINE floats unit_for(const hp_format format, floats largest) {
    return maximum(splat(1e-30f), largest) * ((1 + 0x1p-18f) / (format == HP_INT8 ? 127 : 2047));
}

/* Noise from -1/2 to 1/2 that steps by the golden ratio from a random start. Each draw alone is
 * uniform, which is all that unbiased rounding needs, and costs one addition. */
typedef struct {
    words phase;
    float size;
} dither;

INLINE dither start_dither(uint64_t key) {
    return (dither){(words)lane_numbers() * 0x6a09e667u + (uint32_t)hp_mix(key),
                    key ? 0x1p-32f : 0};
}

/* Each value in the low bits of a word, or in its high half if a lane holds only one. */
INLINE words encode(const hp_format format, floats x, floats per_unit, dither *noise) {
    if (format == HP_BF16) {
        words rounded = HP_ROUNDED_TO_BF16((words)x);
        return BF16_PER_LANE == 2 ? rounded >> 16 : rounded & 0xffff0000u;
    }
    noise->phase += 0x9e3779b9u;
    floats units = multiply_add(x, per_unit, to_floats((ints)noise->phase) * noise->size);
    return (words)(units + 0x1.8p23f); /* rounds, and leaves the integer in the low bits */
}

/* Write WIDTH encoded values side by side. */
INLINE void store_narrow(const hp_format format, void *to, words values) {
    if (per_lane(format) == 4)
        store_bytes(to, values);
    else if (per_lane(format) == 2)
        store_shorts(to, values);
    else
        store(to, (floats)values);
}
