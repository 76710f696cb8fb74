/* A connection of our own through libssh, with one session on it. It never prompts. */
#pragma once

#include "os/socket.h"
#include "ssh/libssh/keyring.h"

struct direct {
    ssh_session session;
    ssh_channel channel;
};

/* Logs in and starts `command`, or the SFTP server if that is NULL. `address` is the one to use of
 * the host's; if it is empty, it is set to the one that answered. Failures:
 * - ERR_REMOTE: the host cannot be reached, or the link broke.
 * - ERR_REFUSED: it refused the session.
 * - ERR_CONFLICT: its key is not among the known ones.
 * - ERR_UNSUPPORTED: libssh, with our keys, is not enough, though the system ssh may be.
 * - ERR_DAMAGED: the server is there, but the login broke off. */
int direct_open(const struct settings *settings, const struct keyring *keyring,
                struct socket_address *address, const char *command, struct direct *out,
                struct error *err);
void direct_close(struct direct *direct);

/* Calls on an open one do not block. This tells whether libssh still holds some of their output. */
bool direct_is_sending(ssh_session session);
