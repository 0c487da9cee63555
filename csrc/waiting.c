#define _GNU_SOURCE
#include "waiting.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BUSY_TURNS = 100 };
/* In nanoseconds. To wake a sleeper takes some 50 microseconds, which a short wait cannot spare. */
enum { POLL_INTERVAL = 200000, AWAKE = 1000000, PATIENCE = 50000000 };

static bool crowded;
static _Thread_local void (*poller)(void);
static _Thread_local int64_t next_poll;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

void hp_set_crowded(bool is_crowded) { crowded = is_crowded; }
void hp_set_poller(void (*function)(void)) { poller = function; }

void hp_poll(void) {
    if (!poller || now() < next_poll) return;
    poller();
    next_poll = now() + POLL_INTERVAL;
}

static void spin(int turn) {
    if (turn >= BUSY_TURNS) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

void hp_lock(char *lock) {
    for (int turn = 0; __atomic_test_and_set(lock, __ATOMIC_ACQUIRE); turn++) spin(turn);
}

void hp_unlock(char *lock) { __atomic_clear(lock, __ATOMIC_RELEASE); }

void hp_arrive(hp_counter *counter, uint32_t target) {
    if (__atomic_add_fetch(&counter->count, 1, __ATOMIC_SEQ_CST) == target &&
        __atomic_load_n(&counter->sleepers, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &counter->count, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void sleep_at(hp_counter *counter, uint32_t count) {
    const struct timespec limit = {0, poller ? POLL_INTERVAL : PATIENCE};
    __atomic_add_fetch(&counter->sleepers, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, &counter->count, FUTEX_WAIT, count, &limit, NULL, 0);
    __atomic_sub_fetch(&counter->sleepers, 1, __ATOMIC_SEQ_CST);
}

bool hp_await(hp_counter *counter, uint32_t target) {
    int64_t start = 0;
    for (int turn = crowded * BUSY_TURNS;; turn++) {
        const uint32_t count = __atomic_load_n(&counter->count, __ATOMIC_ACQUIRE);
        if ((int32_t)(count - target) >= 0) return true;
        if (turn == BUSY_TURNS) start = now();
        const int64_t waited = turn > BUSY_TURNS ? now() - start : 0;
        if (waited > PATIENCE) return false;
        crowded || waited > AWAKE ? sleep_at(counter, count) : spin(turn);
        if (waited) hp_poll();
    }
}
