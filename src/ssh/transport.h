/* A login to one host, through libssh or the system ssh, and byte streams to programs there. */
#pragma once

#include "base/progress.h"
#include "ssh/link/stream.h"

/* How long a shell's start-up files may stay silent. */
#define TRANSPORT_START_TIMEOUT_MS 120000

enum transport_kind {
    TRANSPORT_AUTO,
    TRANSPORT_LIBSSH,
    TRANSPORT_OPENSSH,
};

struct transport_options {
    const char *host;       /* [user@]host, as typed */
    const char *ssh_config; /* -F; may be NULL */
    enum transport_kind kind;
    unsigned persist_s; /* how long a master of our own outlives us; 0 for not at all */
    struct progress *progress;
};

struct transport;

/* Asks `ssh -G` for the settings. It touches no network. The options are copied. */
int transport_new(const struct transport_options *options, struct transport **out,
                  struct error *err);
/* Close every stream first. */
void transport_free(struct transport *transport);

/* "user@hostname:port" as resolved, which is the same for every alias of one account. */
const char *transport_identity(const struct transport *transport);
const char *transport_host(const struct transport *transport);
const char *transport_user(const struct transport *transport);
struct progress *transport_progress(const struct transport *transport);

/* The first stream logs in, and may prompt. Later ones never prompt and may be opened from
 * several threads at once: each is a connection of its own under libssh and a channel of the one
 * login otherwise. One that the server refuses is ERR_REFUSED, and the caller makes do without.
 * So are a refused login and a changed host key, which must not be tried again; ERR_REMOTE may
 * pass. Once every stream is closed, the next one logs in again if the link has been lost. */

/* Starts hpcsync-agent there, uploading it if need be. The stream's first byte is the agent's
 * first, and `greeting` (may be empty) is the agent's first input.
 * ERR_UNSUPPORTED: the login worked but the agent cannot run there, so use SFTP. */
int transport_open_agent(struct transport *transport, const void *greeting, size_t greeting_bytes,
                         struct stream *out, struct error *err);
/* Starts the SFTP server and sends it `greeting`. Start-up noise may come before its answer. */
int transport_open_sftp(struct transport *transport, const void *greeting, size_t greeting_bytes,
                        struct stream *out, struct error *err);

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

/* Returns once the program has written something or ended. */
int transport_launch(struct transport *transport, const struct launch *launch, struct stream *out,
                     struct error *err);
/* For a stream that has ended: whether the link is to blame, rather than the program. */
bool transport_lost_link(struct transport *transport, const struct stream *stream);
