/* What the kernel tells of the writes in a folder, and when each happened. A thread of its own
 * listens, so that the times stay true while a delivery is under way. */
#pragma once

#include "base/progress.h"

enum out_event {
    OUT_WRITTEN, /* made, or written to */
    OUT_CLOSED,  /* by a writer */
    OUT_TOUCHED, /* its mode or times were set */
    OUT_MOVED,   /* the name came, went or was replaced */
    OUT_FOLDER_MOVED,
};

struct out_events;

/* `root` must outlive it. Where the kernel cannot watch, there are just no events. */
int out_events_start(const char *root, struct progress *progress, struct out_events **out,
                     struct error *err);
void out_events_stop(struct out_events *events);

typedef void out_event_fn(void *context, enum out_event event, const char *path, uint64_t at_ms);
/* Passes on all that has come, in order. Returns false if something may have been missed. */
bool out_events_take(struct out_events *events, out_event_fn *take, void *context);
