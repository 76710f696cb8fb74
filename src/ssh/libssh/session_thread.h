/* A libssh session belongs to one thread, so a pump gives it one, and makes it look like the
 * system ssh: input, output and error output on three descriptors. */
#ifndef HPC_SESSION_THREAD_H
#define HPC_SESSION_THREAD_H

#include "ssh/libssh/direct.h"

struct pump;

/* Takes over the connection and the descriptors, even when it fails. When the session or the link
 * ends, it closes them, after a line on the third if it was the link. */
int pump_start(struct direct *direct, const int stdio[3], struct keepalive keepalive,
               struct pump **out, struct error *err);

/* Whether it has stopped because of the link. */
bool pump_lost_link(const struct pump *pump);

/* Waits for the pump, which ends soon after the other ends of its descriptors are closed. */
void pump_free(struct pump *pump);

#endif
