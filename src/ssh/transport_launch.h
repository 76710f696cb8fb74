/* The part of a transport that the rest of src/ssh builds on: starting any program there. */
#ifndef HPC_TRANSPORT_LAUNCH_H
#define HPC_TRANSPORT_LAUNCH_H

#include "ssh/transport.h"

struct launch {
    const char *command; /* for the user's shell; NULL for the SFTP server */
    const void *input;   /* sent at once; a few bytes at most */
    size_t input_bytes;
    /* The command is the user's own. It runs through the system ssh, on our stdin and stderr, and
     * only its output comes down the stream. */
    bool attached, terminal;
};

/* Says, before the first stream, that an attached command will follow, so that all share its login.
 * A second one could reach another login node, which need not see the latest files yet. */
void transport_expect_command(struct transport *transport);

/* Returns once the program has written something or ended. Errors are as in transport.h. */
int transport_launch(struct transport *transport, const struct launch *launch, struct stream *out,
                     struct error *err);
/* For a stream that has ended: whether the link is to blame, rather than the program. */
bool transport_lost_link(struct transport *transport, const struct stream *stream);

const char *transport_host(const struct transport *transport);
const char *transport_user(const struct transport *transport);
struct progress *transport_progress(const struct transport *transport);

#endif
