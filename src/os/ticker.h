/* A thread that does something now and then, until it is told to stop. */
#pragma once

#include "base/error.h"

#include <pthread.h>

/* Zeroed, it is stopped. It must not move while it runs. */
struct ticker {
    void (*tick)(void *context);
    void *context;
    long pause_ms;
    pthread_mutex_t lock; /* guards `running` */
    pthread_cond_t wake;
    bool running;
    pthread_t thread;
};

/* Calls `tick` after each pause. */
int ticker_start(struct ticker *ticker, void (*tick)(void *context), void *context, long pause_ms,
                 struct error *err);
/* For a tick that has to wait. Returns false, and at once, when the ticker is to stop. */
bool ticker_sleep(struct ticker *ticker, long duration_ms);
/* Waits for a tick that is under way. Only the ticker's owner calls it. */
void ticker_stop(struct ticker *ticker);
