/* Notices a dead link under a master that the user started, which may send no keepalives. */
#ifndef SYNC_SSH_WATCHDOG_H
#define SYNC_SSH_WATCHDOG_H

#include "sync/ssh/master.h"
#include "sync/ssh/stream.h"

struct watchdog;

/* Aborts the streams when the server stops answering. `master` must not change meanwhile. */
int watchdog_start(const struct master *master, struct stream_set *streams, struct watchdog **out,
                   struct error *err);
void watchdog_stop(struct watchdog *watchdog);

#endif
