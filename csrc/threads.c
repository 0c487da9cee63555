#define _GNU_SOURCE
#include "threads.h"

#include <omp.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Arithmetic on denormals is up to 100 times slower, and Adam's averages decay into them. */
#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_DENORMALS = 0x8040 };
static uint64_t float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };
static uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
enum { FLUSH_DENORMALS = 0 };
static uint64_t float_mode(void) { return 0; }
static void set_float_mode(uint64_t mode) { (void)mode; }
#endif

enum { HUGE_PAGE = 2 << 20 };

static int thread_count;
static pthread_key_t scratch_keys[HP_USES];
static _Thread_local size_t scratch_bytes[HP_USES];
static _Thread_local bool is_alone;

void hp_set_threads(int count) { thread_count = count; }
void hp_set_alone(bool alone) { is_alone = alone; }
int hp_threads(void) { return is_alone ? 1 : thread_count ? thread_count : omp_get_max_threads(); }

/* OpenMP's threads do not survive a fork, and a child that waited for them would hang. */
static void use_one_thread(void) { thread_count = 1; }

__attribute__((constructor)) static void start(void) {
    for (int use = 0; use < HP_USES; use++) pthread_key_create(&scratch_keys[use], free);
    pthread_atfork(NULL, NULL, use_one_thread);
}

static void run_flushed(hp_task task, const void *args, ptrdiff_t begin, ptrdiff_t end) {
    uint64_t mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    task(args, begin, end);
    set_float_mode(mode);
}

void hp_parallel(hp_task task, const void *args, ptrdiff_t count, ptrdiff_t grain) {
    int parts = (int)hp_min(hp_threads(), count / hp_max(grain, 1));
    if (parts <= 1)
        run_flushed(task, args, 0, count);
    else {
        /* Always the whole team: OpenMP ends and restarts threads when its size changes. */
#pragma omp parallel for schedule(static, 1) num_threads(hp_threads())
        for (int part = 0; part < parts; part++)
            run_flushed(task, args, count * part / parts, count * (part + 1) / parts);
    }
    hp_poll();
}

void hp_side_by_side(hp_task task, const void *args, ptrdiff_t count) {
    if (count == 1) {
        task(args, 0, 1);
        return;
    }
#pragma omp parallel for schedule(static, 1) num_threads(hp_threads())
    for (ptrdiff_t item = 0; item < count; item++) {
        is_alone = true;
        task(args, item, item + 1);
        is_alone = false;
    }
}

void *hp_scratch(hp_use use, size_t bytes) {
    void *scratch = pthread_getspecific(scratch_keys[use]);
    if (bytes <= scratch_bytes[use]) return scratch;
    free(scratch);
    bytes = hp_ceil_div(bytes, HUGE_PAGE) * HUGE_PAGE;
    scratch = aligned_alloc(HUGE_PAGE, bytes);
#ifdef MADV_HUGEPAGE
    /* On a huge page a packed block spreads evenly over the sets of the L2 cache. */
    if (scratch) madvise(scratch, bytes, MADV_HUGEPAGE);
#endif
    scratch_bytes[use] = scratch ? bytes : 0;
    pthread_setspecific(scratch_keys[use], scratch);
    return scratch;
}
