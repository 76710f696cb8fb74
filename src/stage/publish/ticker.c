#include "stage/publish/ticker.h"

static void *keep_ticking(void *context)
{
    struct ticker *ticker = context;
    pthread_mutex_lock(&ticker->lock);
    while (ticker->running)
        if (!thread_wait_ms(&ticker->wake, &ticker->lock, ticker->period_ms))
            ticker->tick(ticker->context);
    pthread_mutex_unlock(&ticker->lock);
    return NULL;
}

int ticker_start(struct ticker *ticker, void (*tick)(void *context), void *context, long period_ms,
                 struct error *err)
{
    *ticker = (struct ticker){tick,
                              context,
                              period_ms,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .wake = PTHREAD_COND_INITIALIZER,
                              .running = true};
    int rc = thread_start(&ticker->thread, keep_ticking, ticker, err);
    if (rc)
        ticker->running = false;
    return rc;
}

void ticker_stop(struct ticker *ticker)
{
    if (!ticker->running)
        return;
    pthread_mutex_lock(&ticker->lock);
    ticker->running = false;
    pthread_cond_signal(&ticker->wake);
    pthread_mutex_unlock(&ticker->lock);
    pthread_join(ticker->thread, NULL);
}
