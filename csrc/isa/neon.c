/* Any 64-bit Arm. */
#include "neon.h"

#define PATH hp_neon
#include "assemble.h"
