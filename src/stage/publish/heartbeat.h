/* A lock's holder shows that it is at work by touching a file. One that is stopped, frozen or cut
 * off falls silent. */
#pragma once

#include "base/buf.h"
#include "os/platform.h"

#define HEARTBEATS_IN_SILENCE 20
/* After a longer gap between two looks the waiter was suspended too, perhaps with the holder. */
#define HEARTBEAT_GAP_COUNTED_MS 2000

/* What a waiter has heard, timed by its own clock because those of two hosts may differ.
 * Zero-initialise it. */
struct heartbeat_watch {
    uint64_t holder; /* any number that tells one from the next */
    time_t mtime;
    uint64_t looked_ms;
    long silent_ms;
};

/* Takes one more look at the holder's file, and returns `silent_ms`. */
static inline long heartbeat_observe(struct heartbeat_watch *watch, uint64_t holder, time_t mtime)
{
    uint64_t now_ms = platform_now_ms();
    if (watch->looked_ms && watch->holder == holder && watch->mtime == mtime)
        watch->silent_ms += (long)MIN_OF(now_ms - watch->looked_ms, HEARTBEAT_GAP_COUNTED_MS);
    else
        *watch = (struct heartbeat_watch){holder, mtime};
    watch->looked_ms = now_ms;
    return watch->silent_ms;
}
