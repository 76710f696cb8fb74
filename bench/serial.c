/* Preloaded, this measures the work that more cores would not speed up. At exit it writes three
 * times in seconds to the file $SERIAL_NOTE:
 *
 *   alone    CPU time of the main thread while it is not one of a team
 *   locked   how long the busiest mutex was held
 *   all      CPU time of the process
 *
 * Both shares are lower bounds: they miss the kernel's locks, and a member of a team that waits for
 * the other.
 *
 * The program has to run two workers. One that has a start and an end of its own, as Python does,
 * calls serial_begin and serial_end around the part that counts. With $SERIAL_PHASES set, each
 * phase is printed.
 *
 * Set $SERIAL_CPU_CLOCK for a team that is fed by further threads. A mutex then counts only its
 * holder's CPU time, and all of an OpenMP region is teamwork. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define REAL(name)                                 \
    static __typeof__(&(name)) real;               \
    if (!real) {                                   \
        *(void **)&real = dlsym(RTLD_NEXT, #name); \
    }

void GOMP_parallel(void (*work)(void *), void *state, unsigned threads, unsigned flags);
void serial_begin(void);
void serial_end(void);

enum {
    SLOTS = 65521
};

/* Mutexes that share a slot are added up, which errs on the high side. */
static _Atomic int64_t held_ns[SLOTS];
static int64_t alone_ns, begun_ns;
static bool is_fed, in_fed_team;
static _Thread_local int is_main;

static int64_t now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Phases end where threads start or stop working. One that ends with a join was teamwork if both
 * the main thread and the others had a fair share in it. */
static void end_phase(bool joined)
{
    static int64_t own_before, all_before;
    if (!is_main || in_fed_team)
        return;
    int64_t own = now_ns(CLOCK_THREAD_CPUTIME_ID) - own_before;
    int64_t all = now_ns(CLOCK_PROCESS_CPUTIME_ID) - all_before;
    bool teamwork = joined && (is_fed || own > all / 4) && all - own > all / 4;
    alone_ns += teamwork ? 0 : own;
    own_before += own;
    all_before += all;
    if (getenv("SERIAL_PHASES"))
        fprintf(stderr, "%s: main thread %7.1f ms, all %7.1f ms\n", teamwork ? "team " : "alone",
                own / 1e6, all / 1e6);
}

static void note_hold(const pthread_mutex_t *mutex, int sign)
{
    held_ns[(uintptr_t)mutex % SLOTS] +=
        sign * now_ns(is_fed ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC);
}

void GOMP_parallel(void (*work)(void *), void *state, unsigned threads, unsigned flags)
{
    REAL(GOMP_parallel)
    end_phase(false);
    in_fed_team = is_fed;
    real(work, state, threads, flags);
    in_fed_team = false;
    end_phase(true);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*work)(void *), void *arg)
{
    REAL(pthread_create)
    end_phase(false);
    return real(thread, attr, work, arg);
}

int pthread_join(pthread_t thread, void **result)
{
    REAL(pthread_join)
    int rc = real(thread, result);
    end_phase(true);
    return rc;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    REAL(pthread_mutex_lock)
    int rc = real(mutex);
    note_hold(mutex, -1);
    return rc;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    REAL(pthread_mutex_unlock)
    note_hold(mutex, 1);
    return real(mutex);
}

int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    REAL(pthread_cond_wait)
    note_hold(mutex, 1);
    int rc = real(cond, mutex);
    note_hold(mutex, -1);
    return rc;
}

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *end)
{
    REAL(pthread_cond_timedwait)
    note_hold(mutex, 1);
    int rc = real(cond, mutex, end);
    note_hold(mutex, -1);
    return rc;
}

__attribute__((constructor)) static void start(void)
{
    is_main = 1;
    is_fed = getenv("SERIAL_CPU_CLOCK");
}

void serial_begin(void)
{
    end_phase(false);
    alone_ns = 0;
    begun_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID);
}

__attribute__((destructor)) void serial_end(void)
{
    if (!is_main)
        return;
    end_phase(false);
    is_main = 0;
    int64_t all_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID) - begun_ns;
    int64_t locked_ns = 0;
    for (size_t i = 0; i < SLOTS; i++)
        locked_ns = held_ns[i] > locked_ns ? held_ns[i] : locked_ns;

    const char *path = getenv("SERIAL_NOTE");
    FILE *note = path ? fopen(path, "w") : NULL;
    if (!note)
        return;
    fprintf(note, "%f %f %f\n", alone_ns / 1e9, locked_ns / 1e9, all_ns / 1e9);
    fclose(note);
}
