/* 64-bit Arm: 32 registers of four lanes. */
#include <arm_neon.h>

#define WIDTH 4
enum { MR = 6, NR = 16, KC = 512, BLOCK = 64 << 10, SPARSE_PANELS = 4, SPARSE_PERCENT = 40 };

#include "vector.h"
#include "narrow.h"

INLINE floats multiply_add(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }
INLINE floats square_root(floats x) { return vsqrtq_f32(x); }

INLINE ints multiply_add_pairs(ints a, ints b, ints c) {
    int16x8_t left = (int16x8_t)a, right = (int16x8_t)b;
    return c + vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)),
                          vmull_high_s16(left, right));
}
