#include "stage/publish/heartbeat.h"

#include "base/buf.h"
#include "os/platform.h"
#include "os/thread.h"

#include <fcntl.h>
#include <stdlib.h>

#define BEATS_IN_SILENCE 20
/* After a longer gap between two looks the waiter was suspended too, perhaps with the holder. */
#define GAP_COUNTED_MS 2000

struct heartbeat {
    int fd;
    const char *path;
    long period_ms;
    pthread_t thread;
    pthread_mutex_t lock; /* guards `stop` */
    pthread_cond_t wake;
    bool stop;
};

static void *beat(void *context)
{
    struct heartbeat *heart = context;
    pthread_mutex_lock(&heart->lock);
    while (!heart->stop) /* a failure shows when the holder next confirms its lock */
        if (!thread_wait_ms(&heart->wake, &heart->lock, heart->period_ms))
            (void)(heart->path ? utimensat(AT_FDCWD, heart->path, NULL, 0)
                               : futimens(heart->fd, NULL));
    pthread_mutex_unlock(&heart->lock);
    return NULL;
}

int heartbeat_start(int fd, const char *path, long silence_ms, struct heartbeat **out,
                    struct error *err)
{
    struct heartbeat *heart = malloc(sizeof *heart);
    if (!heart)
        return error_set(err, ERR_NOMEM, "cannot hold a lock");
    *heart =
        (struct heartbeat){fd, path, silence_ms / BEATS_IN_SILENCE,
                           .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    int rc = thread_start(&heart->thread, beat, heart, err);
    if (rc)
        free(heart);
    else
        *out = heart;
    return rc;
}

void heartbeat_stop(struct heartbeat *heartbeat)
{
    if (!heartbeat)
        return;
    pthread_mutex_lock(&heartbeat->lock);
    heartbeat->stop = true;
    pthread_cond_signal(&heartbeat->wake);
    pthread_mutex_unlock(&heartbeat->lock);
    pthread_join(heartbeat->thread, NULL);
    free(heartbeat);
}

long heartbeat_observe(struct heartbeat_watch *watch, uint64_t holder, time_t mtime)
{
    uint64_t now_ms = platform_now_ms();
    if (watch->looked_ms && watch->holder == holder && watch->mtime == mtime)
        watch->silent_ms += (long)MIN_OF(now_ms - watch->looked_ms, GAP_COUNTED_MS);
    else
        *watch = (struct heartbeat_watch){holder, mtime};
    watch->looked_ms = now_ms;
    return watch->silent_ms;
}
