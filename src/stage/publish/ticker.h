/* A thread that calls a function at intervals. */
#ifndef HPC_TICKER_H
#define HPC_TICKER_H

#include "os/thread.h"

/* It must not move while it runs. */
struct ticker {
    void (*tick)(void *context);
    void *context;
    long period_ms;
    pthread_t thread;
    pthread_mutex_t lock; /* guards `running` */
    pthread_cond_t wake;
    bool running;
};

int ticker_start(struct ticker *ticker, void (*tick)(void *context), void *context, long period_ms,
                 struct error *err);
/* Takes one that is zeroed too, or that failed to start. */
void ticker_stop(struct ticker *ticker);

#endif
