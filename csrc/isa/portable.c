/* Any processor: the compiler maps four lanes onto whatever it has. */
#define WIDTH 4
enum { MR = 4, NR = 8, KC = 256, BLOCK = 32 << 10, SPARSE_PANELS = 4, SPARSE_PERCENT = 40 };

#include "vector.h"
#include "narrow.h"

INLINE floats multiply_add(floats a, floats b, floats c) { return a * b + c; }

INLINE floats square_root(floats x) {
    for (int i = 0; i < WIDTH; i++) x[i] = __builtin_sqrtf(x[i]);
    return x;
}

INLINE ints multiply_add_pairs(ints a, ints b, ints c) {
    ints low = ((ints)((words)a << 16) >> 16) * ((ints)((words)b << 16) >> 16);
    return (ints)((words)c + (words)low + (words)((a >> 16) * (b >> 16)));
}

#define PATH hp_portable
#include "assemble.h"
