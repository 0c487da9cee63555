/* Compiled with no instruction-set flags, so it runs on the oldest node of a cluster. */
#include "paths.h"

extern const hp_path hp_portable, hp_avx2, hp_avx512, hp_neon;

int hp_usable_paths(hp_named_path found[HP_MOST_PATHS]) {
    int count = 0;
    found[count++] = (hp_named_path){"portable", &hp_portable};
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
    if (HAS("avx2") && HAS("fma")) found[count++] = (hp_named_path){"avx2", &hp_avx2};
    if (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
        found[count++] = (hp_named_path){"avx512", &hp_avx512};
#elif defined(__aarch64__)
    found[count++] = (hp_named_path){"neon", &hp_neon};
#endif
    return count;
}
