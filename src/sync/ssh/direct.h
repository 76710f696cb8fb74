/* A connection of our own through libssh, with one session on it. It never prompts. */
#ifndef SYNC_SSH_DIRECT_H
#define SYNC_SSH_DIRECT_H

#include "sync/ssh/keyring.h"

struct direct {
    ssh_session session;
    ssh_channel channel;
};

/* Logs in and starts `command`, or the SFTP server if that is NULL. Failures:
 * - ERR_REMOTE: the host cannot be reached, or the link broke.
 * - ERR_REFUSED: it refused the session.
 * - ERR_CONFLICT: its key is not among the known ones.
 * - ERR_UNSUPPORTED: our keys or algorithms are not enough, though the system ssh's may be.
 * - ERR_DAMAGED: the server is there, but the login broke off. */
int direct_open(const struct settings *settings, const struct keyring *keyring, const char *command,
                struct direct *out, struct error *err);
void direct_close(struct direct *direct);

#endif
