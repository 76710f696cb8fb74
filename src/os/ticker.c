#include "os/ticker.h"

#include "os/thread.h"

bool ticker_sleep(struct ticker *ticker, long duration_ms)
{
    pthread_mutex_lock(&ticker->lock);
    while (ticker->running && thread_wait_ms(&ticker->wake, &ticker->lock, duration_ms))
        continue;
    bool running = ticker->running;
    pthread_mutex_unlock(&ticker->lock);
    return running;
}

static void *keep_ticking(void *context)
{
    struct ticker *ticker = context;
    while (ticker_sleep(ticker, ticker->pause_ms))
        ticker->tick(ticker->context);
    return NULL;
}

int ticker_start(struct ticker *ticker, void (*tick)(void *context), void *context, long pause_ms,
                 struct error *err)
{
    *ticker = (struct ticker){
        tick, context, pause_ms, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, true};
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
