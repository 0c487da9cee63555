/* Cascade Lake and Ice Lake. */
#include "avx512vnni.h"

#define PATH hp_avx512vnni
#include "assemble_integers.h"
