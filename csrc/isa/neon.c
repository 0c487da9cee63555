/* 64-bit Arm: 32 registers of four lanes. */
#include <arm_neon.h>

#define WIDTH 4
enum { MR = 6, NR = 16, KC = 512, BLOCK = 64 << 10 };

#include "vector.h"
#include "narrow.h"

INLINE floats multiply_add(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }
INLINE floats square_root(floats x) { return vsqrtq_f32(x); }

#define PATH hp_neon
#include "assemble.h"
