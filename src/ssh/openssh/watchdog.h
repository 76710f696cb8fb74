/* Notices a dead link under a master that the user started, which may send no keepalives. */
#ifndef HPC_WATCHDOG_H
#define HPC_WATCHDOG_H

#include "ssh/link/stream.h"
#include "ssh/openssh/master.h"

struct watchdog;

/* Aborts the streams when the server stops answering. `master` must not change meanwhile. */
int watchdog_start(const struct master *master, struct stream_set *streams, struct watchdog **out,
                   struct error *err);
void watchdog_stop(struct watchdog *watchdog);

#endif
