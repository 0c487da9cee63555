/* The threads that every kernel runs on. */
#pragma once
#include <stddef.h>

#include "waiting.h"

static inline ptrdiff_t hp_min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
static inline ptrdiff_t hp_max(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }
static inline ptrdiff_t hp_ceil_div(ptrdiff_t a, ptrdiff_t b) { return (a + b - 1) / b; }

/* Does items [begin, end) of the job that `args` describes. */
typedef void (*hp_task)(const void *args, ptrdiff_t begin, ptrdiff_t end);

void hp_set_threads(int count);
int hp_threads(void);

/* Share `count` items among the threads, at least `grain` each, with denormals flushed. */
void hp_parallel(hp_task task, const void *args, ptrdiff_t count, ptrdiff_t grain);

/* While it is alone, a thread runs its kernels without the others. */
void hp_set_alone(bool alone);

/* Give each of several items a thread, on which its kernels run alone. */
void hp_side_by_side(hp_task task, const void *args, ptrdiff_t count);

/* A thread has one work space for itself, and two for what it hands to the other threads. */
typedef enum { HP_OWN, HP_SHARED, HP_SUMS, HP_USES } hp_use;

/* This thread's reusable, page-aligned work space, or NULL when memory has run out. */
void *hp_scratch(hp_use use, size_t bytes);
