/* Starting threads where they may be scarce: login nodes cap a user at a few dozen. */
#pragma once

#include "base/error.h"

#include <pthread.h>

/* Starts a joinable thread that takes no asynchronous signals. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *context, struct error *err);

/* Runs `run` on the caller and on up to `threads` - 1 more threads, then waits for them all.
 * Fewer may start, so workers must pull their work rather than be dealt it. */
void thread_team_run(int threads, void (*run)(void *context), void *context);

/* Runs `job` for each number below `count` on such a team. The first to fail stops the rest. */
typedef int thread_job(void *context, size_t number, struct error *err);
int thread_team_each(int threads, size_t count, thread_job *job, void *context, struct error *err);

/* How many of `wanted` threads, the caller among them, can run right now. Ask before an OpenMP
 * region, because libgomp exits when it cannot start one. It tries the system's default stack, as
 * libgomp does while OMP_STACKSIZE is hidden from it. */
int thread_probe(int wanted);

/* Runs `run` on another thread, and leaves it to finish alone if it takes over `timeout_ms`, so it
 * must own `context`. Where no thread can start, it runs on the caller's. */
void thread_run_with_timeout(void (*run)(void *context), void *context, long timeout_ms);

/* Waits on `cond`. Returns false once `timeout_ms` has passed. */
bool thread_wait_ms(pthread_cond_t *cond, pthread_mutex_t *lock, long timeout_ms);
