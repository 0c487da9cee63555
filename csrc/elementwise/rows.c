/* Choosing and fetching the rows of a batch. */
#include "elementwise.h"

#include <string.h>

enum { FEISTEL_ROUNDS = 6, LOOK_AHEAD = 4, PREFETCHED_BYTES = 256 };

/* A Feistel network permutes a power of four; walking on until the result is in range permutes
 * any size. No rank ever holds an epoch's whole order. */
void hp_shuffle(uint64_t key, int64_t size, int64_t first, int64_t count, int64_t *out) {
    int half = 1;
    while (half < 31 && (int64_t)1 << 2 * half < size) half++;
    const uint64_t mask = ((uint64_t)1 << half) - 1;
    uint64_t keys[FEISTEL_ROUNDS];
    for (int round = 0; round < FEISTEL_ROUNDS; round++) keys[round] = hp_mix(hp_mix(key) + round);
    for (int64_t i = 0; i < count; i++) {
        uint64_t place = first + i;
        do {
            uint64_t left = place >> half, right = place & mask;
            for (int round = 0; round < FEISTEL_ROUNDS; round++) {
                uint64_t mixed = left ^ (hp_mix(right ^ keys[round]) & mask);
                left = right, right = mixed;
            }
            place = left << half | right;
        } while (place >= (uint64_t)size);
        out[i] = place;
    }
}

void hp_gather_rows(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_gather g = *(const hp_gather *)args;
    for (ptrdiff_t i = begin; i < end; i++) {
        const char *soon = g.source + g.rows[hp_min(i + LOOK_AHEAD, end - 1)] * g.row_bytes;
        for (ptrdiff_t at = 0; at < hp_min(g.row_bytes, PREFETCHED_BYTES); at += 64)
            __builtin_prefetch(soon + at);
        memcpy(g.out + i * g.row_bytes, g.source + g.rows[i] * g.row_bytes, g.row_bytes);
    }
}

int64_t hp_take_ticket(int64_t *counter, int64_t limit) {
    int64_t ticket = __atomic_load_n(counter, __ATOMIC_RELAXED);
    while (ticket < limit && !__atomic_compare_exchange_n(counter, &ticket, ticket + 1, 1,
                                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
    return ticket;
}
