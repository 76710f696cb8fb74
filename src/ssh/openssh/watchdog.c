#include "ssh/openssh/watchdog.h"

#include "os/process.h"
#include "os/thread.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#define TICKS_PER_S 4

struct watchdog {
    const struct master *master;
    struct stream_set *streams;
    pthread_t thread;
    pthread_mutex_t lock; /* guards `stopping` */
    pthread_cond_t wake;
    bool stopping;
};

/* Returns false once the watchdog is to stop. */
static bool doze(struct watchdog *watchdog, long duration_ms)
{
    pthread_mutex_lock(&watchdog->lock);
    while (!watchdog->stopping && thread_wait_ms(&watchdog->wake, &watchdog->lock, duration_ms))
        continue;
    bool stopping = watchdog->stopping;
    pthread_mutex_unlock(&watchdog->lock);
    return !stopping;
}

/* A master passes on no keepalive for its clients, so we ask for a subsystem that does not exist:
 * the refusal is an answer, and starts nothing there. Ticks are counted rather than seconds, so
 * that being suspended does not use up the time. */
static bool server_answers(struct watchdog *watchdog, unsigned patience_s)
{
    struct master_session probe = {
        "hpcsync-keepalive", true, {PROCESS_NULL, PROCESS_NULL, PROCESS_NULL}};
    struct error ignored;
    pid_t pid;
    if (master_start_session(watchdog->master, &probe, &pid, &ignored))
        return true;
    unsigned ticks = 0;
    for (; ticks < patience_s * TICKS_PER_S && doze(watchdog, 1000 / TICKS_PER_S); ticks++) {
        if (waitpid(pid, NULL, WNOHANG))
            return true;
    }
    kill(pid, SIGKILL);
    process_wait(pid);
    return ticks < patience_s * TICKS_PER_S;
}

static void *run(void *context)
{
    struct watchdog *watchdog = context;
    struct keepalive keepalive = settings_keepalive(watchdog->master->settings);
    while (doze(watchdog, keepalive.interval_s * 1500L)) {
        if (!stream_set_is_idle(watchdog->streams) &&
            !server_answers(watchdog, keepalive.interval_s * keepalive.count))
            stream_set_abort(watchdog->streams);
    }
    return NULL;
}

int watchdog_start(const struct master *master, struct stream_set *streams, struct watchdog **out,
                   struct error *err)
{
    struct watchdog *watchdog = malloc(sizeof *watchdog);
    if (!watchdog)
        return error_set(err, ERR_NOMEM, "cannot watch the link to %s", streams->host);
    *watchdog = (struct watchdog){master, streams, .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .wake = PTHREAD_COND_INITIALIZER};
    int rc = thread_start(&watchdog->thread, run, watchdog, err);
    if (rc)
        free(watchdog);
    else
        *out = watchdog;
    return rc;
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (!watchdog)
        return;
    pthread_mutex_lock(&watchdog->lock);
    watchdog->stopping = true;
    pthread_cond_signal(&watchdog->wake);
    pthread_mutex_unlock(&watchdog->lock);
    pthread_join(watchdog->thread, NULL);
    pthread_cond_destroy(&watchdog->wake);
    pthread_mutex_destroy(&watchdog->lock);
    free(watchdog);
}
