/* Choosing, fetching and grouping the rows of a batch. */
#include "elementwise.h"

#include <string.h>

enum { FEISTEL_ROUNDS = 6, SHUFFLED_AT_ONCE = 256, LOOK_AHEAD = 4, PREFETCHED_BYTES = 256 };
enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

/* A Feistel network permutes a power of four; walking on until the result is in range permutes
 * any size. No rank ever holds an epoch's whole order. */
void hp_shuffle(uint64_t key, int64_t size, int64_t first, int64_t count, int64_t *out) {
    int half = 1;
    while (half < 31 && (int64_t)1 << 2 * half < size) half++;
    const uint64_t mask = ((uint64_t)1 << half) - 1;
    uint64_t keys[FEISTEL_ROUNDS];
    for (int round = 0; round < FEISTEL_ROUNDS; round++) keys[round] = hp_mix(hp_mix(key) + round);
    /* Those that must walk on are listed without a branch, which could not be predicted. */
    for (int64_t start = 0; start < count; start += SHUFFLED_AT_ONCE) {
        int walking[SHUFFLED_AT_ONCE], left_over = hp_min(SHUFFLED_AT_ONCE, count - start);
        uint64_t *places = (uint64_t *)out + start;
        for (int i = 0; i < left_over; i++) walking[i] = i, places[i] = first + start + i;
        while (left_over) {
            for (int round = 0; round < FEISTEL_ROUNDS; round++)
                for (int i = 0; i < left_over; i++) {
                    const uint64_t left = places[walking[i]] >> half,
                                   right = places[walking[i]] & mask;
                    places[walking[i]] =
                        right << half | (left ^ (hp_mix(right ^ keys[round]) & mask));
                }
            int kept = 0;
            for (int i = 0; i < left_over; i++)
                walking[kept] = walking[i], kept += places[walking[kept]] >= (uint64_t)size;
            left_over = kept;
        }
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

/* A radix sort of keys that have a row above its place. */
ptrdiff_t hp_group_rows(const int64_t *rows, ptrdiff_t count, int64_t *distinct, int64_t *order,
                        int64_t *starts) {
    uint64_t *keys = hp_scratch(HP_OWN, (2 * count + 1) * sizeof(uint64_t)), all = 0;
    if (!keys) return -1;
    uint64_t *sorted = keys + count;
    for (ptrdiff_t i = 0; i < count; i++) all |= keys[i] = (uint64_t)rows[i] << 32 | i;
    for (int shift = 32; shift < 64 && all >> shift; shift += DIGIT_BITS) {
        uint32_t next[DIGITS + 1] = {0};
        for (ptrdiff_t i = 0; i < count; i++) next[(keys[i] >> shift) % DIGITS + 1]++;
        for (int digit = 1; digit < DIGITS; digit++) next[digit] += next[digit - 1];
        for (ptrdiff_t i = 0; i < count; i++) sorted[next[(keys[i] >> shift) % DIGITS]++] = keys[i];
        uint64_t *spare = keys;
        keys = sorted, sorted = spare;
    }
    ptrdiff_t found = 0;
    for (ptrdiff_t i = 0; i < count; i++) { /* without a branch: a repeated row is written over */
        distinct[found] = keys[i] >> 32, starts[found] = i, order[i] = (uint32_t)keys[i];
        found += !i || (keys[i] ^ keys[i - 1]) >> 32;
    }
    starts[found] = count;
    return found;
}

int64_t hp_take_ticket(int64_t *counter, int64_t limit) {
    int64_t ticket = __atomic_load_n(counter, __ATOMIC_RELAXED);
    while (ticket < limit && !__atomic_compare_exchange_n(counter, &ticket, ticket + 1, 1,
                                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
    return ticket;
}
