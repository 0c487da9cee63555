/* In place of assemble.h, for an instruction set that adds only integer dot products to another:
 * compiles the kernels that use them, into the table that PATH names. */
#include "gemm_kernels.h"

#include "../convolution/sliding.h"
#include "../convolution/sliding_kernel.h"

FUNCTIONS_OF(HP_INT16)
FUNCTIONS_OF(HP_INT8)

const hp_integer_kernels PATH = {INT16_KERNELS(NULL), INT8_KERNELS(NULL), slide, slide_kernel};
