/* Waiting for other processes through shared memory, and keeping their messages on the move. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* MPI moves a message only while it is being called. So long kernels and waits call `hp_poll`,
 * which now and then runs the function that this thread has set, if any. */
void hp_set_poller(void (*poller)(void));
void hp_poll(void);

/* A count that only rises, and wraps round. */
typedef struct {
    uint32_t count, sleepers;
} hp_counter;

/* Raise the count by one. Those who wait for `target` wake if that has reached it. */
void hp_arrive(hp_counter *counter, uint32_t target);

/* Where ranks outnumber the cores, one that waits goes to sleep at once. */
void hp_set_crowded(bool is_crowded);

/* Spin, then yield, then sleep. Gives up after a twentieth of a second, so that signals are seen.
 */
bool hp_await(hp_counter *counter, uint32_t target);

/* For threads that hold it briefly. It starts as 0. */
void hp_lock(char *lock);
void hp_unlock(char *lock);
