#include "os/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

/* Stated because the defaults range from 128 KiB (musl) to all of `ulimit -s`, which job scripts
 * set high enough for 64 threads to exhaust an address space limit. */
#define STACK_BYTES ((size_t)2 << 20)

/* A `stack_bytes` of 0 leaves the default. Returns an errno. */
static int create(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *context)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    /* Faults must still reach their handlers: the host program's, or a sanitizer's. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);

    pthread_attr_t attributes;
    int sys = pthread_attr_init(&attributes);
    if (!sys) {
        if (stack_bytes)
            pthread_attr_setstacksize(&attributes, stack_bytes);
        pthread_sigmask(SIG_SETMASK, &blocked, &previous);
        sys = pthread_create(thread, &attributes, run, context);
        pthread_sigmask(SIG_SETMASK, &previous, NULL);
        pthread_attr_destroy(&attributes);
    }
    return sys;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *context, struct error *err)
{
    int sys = create(thread, STACK_BYTES, run, context);
    return sys ? error_sys(err, sys, "cannot start a thread") : 0;
}

struct team {
    void (*run)(void *context);
    void *context;
};

static void *team_member(void *context)
{
    const struct team *team = context;
    team->run(team->context);
    return NULL;
}

/* Starts as many of `wanted` threads as the system allows. */
static pthread_t *start_some(int wanted, size_t stack_bytes, struct team *team, int *started)
{
    pthread_t *threads = wanted > 0 ? calloc((size_t)wanted, sizeof *threads) : NULL;
    *started = 0;
    while (threads && *started < wanted &&
           !create(&threads[*started], stack_bytes, team_member, team))
        ++*started;
    return threads;
}

static void join_all(pthread_t *threads, int count)
{
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

void thread_team_run(int threads, void (*run)(void *context), void *context)
{
    struct team team = {run, context};
    int started;
    pthread_t *members = start_some(threads - 1, STACK_BYTES, &team, &started);
    run(context);
    join_all(members, started);
}

struct loop {
    size_t count;
    thread_job *job;
    void *context;
    atomic_size_t next;
    struct error_latch failure;
};

static void run_loop(void *context)
{
    struct loop *loop = context;
    struct error err;
    for (size_t n; !error_latch_tripped(&loop->failure) && (n = loop->next++) < loop->count;)
        if (loop->job(loop->context, n, &err))
            error_latch_trip(&loop->failure, &err);
}

int thread_team_each(int threads, size_t count, thread_job *job, void *context, struct error *err)
{
    struct loop loop = {count, job, context};
    thread_team_run((size_t)threads < count ? threads : (int)count, run_loop, &loop);
    return error_latch_take(&loop.failure, err);
}

static void pass_gate(void *gate)
{
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
}

int thread_probe(int wanted)
{
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    struct team team = {pass_gate, &gate};
    int started;
    pthread_mutex_lock(&gate);
    pthread_t *members = start_some(wanted - 1, 0, &team, &started);
    pthread_mutex_unlock(&gate);
    join_all(members, started);
    /* At the limit, leave room for the user's other processes, and for threads that have been
     * joined but not yet released by the kernel. */
    return 1 + (started < wanted - 1 ? started / 2 : started);
}

struct errand {
    void (*run)(void *context);
    void *context;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t ended;
    bool done, abandoned;
};

static void free_errand(struct errand *errand)
{
    pthread_cond_destroy(&errand->ended);
    pthread_mutex_destroy(&errand->lock);
    free(errand);
}

static void *run_errand(void *context)
{
    struct errand *errand = context;
    errand->run(errand->context);

    pthread_mutex_lock(&errand->lock);
    errand->done = true;
    bool abandoned = errand->abandoned;
    pthread_cond_signal(&errand->ended);
    pthread_mutex_unlock(&errand->lock);
    if (abandoned)
        free_errand(errand);
    return NULL;
}

void thread_run_with_timeout(void (*run)(void *context), void *context, long timeout_ms)
{
    struct errand *errand = malloc(sizeof *errand);
    struct error ignored;
    pthread_t thread;
    if (errand)
        *errand =
            (struct errand){run, context, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    if (!errand || thread_start(&thread, run_errand, errand, &ignored)) {
        free(errand);
        run(context);
        return;
    }

    pthread_mutex_lock(&errand->lock);
    while (!errand->done && thread_wait_ms(&errand->ended, &errand->lock, timeout_ms))
        continue;
    bool abandoned = errand->abandoned = !errand->done;
    pthread_mutex_unlock(&errand->lock);
    if (abandoned) {
        pthread_detach(thread);
    } else {
        pthread_join(thread, NULL);
        free_errand(errand);
    }
}

bool thread_wait_ms(pthread_cond_t *cond, pthread_mutex_t *lock, long timeout_ms)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    long ns = deadline.tv_nsec + timeout_ms % 1000 * 1000000;
    deadline.tv_sec += timeout_ms / 1000 + ns / 1000000000;
    deadline.tv_nsec = ns % 1000000000;
    return pthread_cond_timedwait(cond, lock, &deadline) != ETIMEDOUT;
}
