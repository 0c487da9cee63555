/* Compiled with no instruction-set flags, so it runs on the oldest node of a cluster. */
#include "paths.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

/* Weak, so that a path which an old compiler could not build is simply absent. */
#define OPTIONAL extern __attribute__((weak)) const
extern const hp_path hp_portable;
OPTIONAL hp_path hp_avx2, hp_avx512f, hp_neon;
OPTIONAL hp_integer_kernels hp_avxvnni, hp_avx512vnni, hp_neondot;
OPTIONAL hp_gemm_kernels hp_avx512bf16;

static inline hp_path with_format(hp_path path, hp_gemm_kernels kernels) {
    kernels.sparse = path.gemm[kernels.format].sparse;
    path.gemm[kernels.format] = kernels;
    return path;
}

static inline hp_path with_integers(hp_path path, hp_integer_kernels kernels) {
    path.slide = kernels.slide, path.slide_kernel = kernels.slide_kernel;
    return with_format(with_format(path, kernels.int16), kernels.int8);
}

#ifdef __x86_64__
#define HAS __builtin_cpu_supports
#if __GNUC__ >= 11
#define HAS_AVXVNNI HAS("avxvnni")
#define HAS_AVX512BF16 HAS("avx512bf16")
#else /* clang and older gccs build instructions that their built-in cannot ask for */
static bool has_leaf_7_1(int bit) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> bit & 1);
}
#define HAS_AVXVNNI has_leaf_7_1(4)
#define HAS_AVX512BF16 has_leaf_7_1(5)
#endif
#endif

#define OFFER(name, kernels)                                                                       \
    (paths[count] = kernels, found[count] = (hp_named_path){name, &paths[count]}, count++)

int hp_usable_paths(hp_named_path found[HP_MOST_PATHS]) {
    static hp_path paths[HP_MOST_PATHS];
    int count = 0;
    OFFER("portable", hp_portable);
#if defined(__x86_64__)
    if (&hp_avx2 && HAS("avx2") && HAS("fma")) {
        OFFER("avx2", hp_avx2);
        if (&hp_avxvnni && HAS_AVXVNNI) OFFER("avxvnni", with_integers(hp_avx2, hp_avxvnni));
    }
    if (&hp_avx512f && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl")) {
        OFFER("avx512f", hp_avx512f);
        if (&hp_avx512vnni && HAS("avx512vnni")) {
            const hp_path vnni = with_integers(hp_avx512f, hp_avx512vnni);
            OFFER("avx512vnni", vnni);
            if (&hp_avx512bf16 && HAS_AVX512BF16)
                OFFER("avx512bf16", with_format(vnni, hp_avx512bf16));
        }
    }
#elif defined(__aarch64__)
    if (&hp_neon) {
        OFFER("neon", hp_neon);
        if (&hp_neondot && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP))
            OFFER("neondot", with_integers(hp_neon, hp_neondot));
    }
#endif
    return count;
}
