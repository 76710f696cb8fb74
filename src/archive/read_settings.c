#include "source/members/read_settings.h"

#include "base/buf.h"
#include "os/thread.h"

#include <stdarg.h>
#include <stdio.h>

int context_check(const struct context *context, struct error *err)
{
    const atomic_bool *cancel = context->options->cancel;
    if (cancel && atomic_load(cancel))
        return error_set(err, ERR_CANCELLED, "reading %s was interrupted", context->name);
    return 0;
}

void archive_record_damage(struct error *err, const char *name, const char *format, ...)
{
    char cause[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_record(err, ERR_DAMAGED, 0, "%s is damaged: %s", name, cause);
    error_hint(err, "copy or download it again");
}

#ifdef __SANITIZE_THREAD__

/* ThreadSanitizer cannot see libgomp's barriers, so under it the same loops run on pthreads. */
struct loop {
    size_t count;
    void (*job)(void *state, size_t number);
    void *state;
    int threads;
};

static int take_turn(void *context, size_t number, struct error *err)
{
    const struct loop *loop = context;
    (void)err;
    loop->job(loop->state, number);
    return 0;
}

static void *lead_team(void *context)
{
    struct loop *loop = context;
    struct error unused;
    (void)thread_team_each(loop->threads, loop->count, take_turn, loop, &unused);
    return NULL;
}

/* The caller takes no job. It is the thread that gets signals, and ThreadSanitizer holds a signal
 * back from a thread that waits for a mutex, whose owner may be waiting to be cancelled. */
void parallel_for(size_t count, void (*job)(void *state, size_t number), void *state, int threads)
{
    struct loop loop = {count, job, state, threads};
    struct error unused;
    pthread_t leader;
    if (thread_start(&leader, lead_team, &loop, &unused))
        lead_team(&loop);
    else
        pthread_join(leader, NULL);
}

#else

static int team_for(size_t count, int threads)
{
    return count > 1 && threads > 1 ? thread_probe((int)MIN_OF(count, (size_t)threads)) : 1;
}

void parallel_for(size_t count, void (*job)(void *state, size_t number), void *state, int threads)
{
#pragma omp parallel for schedule(dynamic) num_threads(team_for(count, threads))
    for (size_t number = 0; number < count; number++)
        job(state, number);
}

#endif
