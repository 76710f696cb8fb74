/* A libssh session belongs to one thread, so this gives it one, and makes it look like the system
 * ssh: input, output and error output on three descriptors. */
#pragma once

#include "ssh/libssh/direct.h"
#include "ssh/link/stream.h"

/* Takes over the connection and `stdio`, the other ends of the stream, even when it fails. When the
 * session or the link ends, it closes them, after a line on the third if it was the link. */
int session_thread_start(struct direct *direct, struct stream_state *stream, const int stdio[3],
                         struct keepalive keepalive, struct error *err);
