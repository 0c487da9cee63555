/* Zen 4, Sapphire Rapids and later. */
#include "avx512vnni.h"

#define HAS_BF16
INLINE floats multiply_add_bf16(floats a, floats b, floats c) {
    return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b);
}

#include "gemm_kernels.h"

FUNCTIONS_OF(HP_BF16)

const hp_gemm_kernels hp_avx512bf16 = BF16_KERNELS(NULL);
