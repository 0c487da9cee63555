/* Compiled with no instruction-set flags, so it runs on the oldest node of a cluster. */
#include "paths.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

/* Weak, so that a path which an old compiler could not build is simply absent. */
extern const hp_path hp_portable __attribute__((weak)), hp_avx2 __attribute__((weak)),
    hp_avxvnni __attribute__((weak)), hp_avx512f __attribute__((weak)),
    hp_avx512vnni __attribute__((weak)), hp_avx512bf16 __attribute__((weak)),
    hp_neon __attribute__((weak)), hp_neondot __attribute__((weak));

#define OFFER(name, usable)                                                                        \
    if (&hp_##name && (usable)) found[count++] = (hp_named_path) {                                 \
#name, &hp_##name                                                                      \
        }

int hp_usable_paths(hp_named_path found[HP_MOST_PATHS]) {
    int count = 0;
    OFFER(portable, true);
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
    const bool avx512 = HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl");
    OFFER(avx2, HAS("avx2") && HAS("fma"));
#if __GNUC__ >= 11 || __clang_major__ >= 19 /* older ones cannot ask */
    OFFER(avxvnni, HAS("avxvnni"));
#endif
    OFFER(avx512f, avx512);
    OFFER(avx512vnni, avx512 && HAS("avx512vnni"));
#if __GNUC__ >= 10 || defined(__clang__)
    OFFER(avx512bf16, avx512 && HAS("avx512vnni") && HAS("avx512bf16"));
#endif
#elif defined(__aarch64__)
    OFFER(neon, true);
    OFFER(neondot, getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
#endif
    return count;
}
