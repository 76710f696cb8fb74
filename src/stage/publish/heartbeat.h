/* How a lock's holder shows that it is at work: it keeps touching a file. One that is stopped,
 * frozen or cut off falls silent. */
#ifndef HPC_HEARTBEAT_H
#define HPC_HEARTBEAT_H

#include "base/error.h"

#include <stdint.h>
#include <sys/stat.h>

struct heartbeat;

/* Touches `path`, or `fd` if that is NULL, many times in each `silence_ms`. Both must outlive it.
 */
int heartbeat_start(int fd, const char *path, long silence_ms, struct heartbeat **out,
                    struct error *err);
void heartbeat_stop(struct heartbeat *heartbeat);

/* What a waiter has heard, timed by its own clock because those of two hosts may differ.
 * Zero-initialise it. */
struct heartbeat_watch {
    uint64_t holder; /* any number that tells one from the next */
    time_t mtime;
    uint64_t looked_ms;
    long silent_ms;
};

/* Takes one more look at the holder's file, and returns `silent_ms`. */
long heartbeat_observe(struct heartbeat_watch *watch, uint64_t holder, time_t mtime);

#endif
