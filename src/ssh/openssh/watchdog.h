/* Notices a dead link under a master that the user started, which may send no keepalives. */
#pragma once

#include "os/ticker.h"
#include "ssh/link/stream.h"
#include "ssh/openssh/master.h"

/* Fill in the first two and zero the rest. */
struct watchdog {
    const struct master *master;
    struct stream_set *streams;
    struct ticker ticker;
};

/* Aborts the streams when the server stops answering. The master must not change until the ticker
 * is stopped. */
int watchdog_start(struct watchdog *watchdog, struct error *err);
