/* The parts of the endpoint that works through SFTP. SFTP takes whole paths and follows links in
 * them, so where the tree writer would hold a folder open, this looks at each one beforehand. */
#pragma once

#include "base/strmap.h"
#include "sync/endpoint/endpoint.h"
#include "sync/endpoint/sftp/sftp_client.h"

struct sftp_endpoint {
    struct endpoint base;
    struct transport *transport;
    struct meter *meter;
    struct sftp_client *client;
    char *home; /* the folder that the server starts in */
    uint64_t resume_key;
    struct strmap trusted; /* the named paths and their parents */
    bool follows_files;
    atomic_int umask; /* the server's; negative until it is known */
};

/* sftp_scan.c. Lists all below the folder `top`, whose own path is not among the entries. Only
 * `for_sync` are temporary files left out, and stale ones noted. */
int sftp_scan(struct sftp_endpoint *self, const char *top, struct selection *selection,
              bool for_sync, struct listing *out, struct error *err);

/* sftp_folders.c. Checks the folders above each op's paths, and makes those that it needs. An op
 * that this settles, one way or the other, gets its outcome and its place in `settled` set. */
int sftp_prepare_folders(struct sftp_endpoint *self, struct batch *batch, bool *settled,
                         struct error *err);

/* sftp_ops.c. Carries out the ops that are not settled, other than OP_PURGE. Requests that are
 * in `first` already travel with theirs. */
int sftp_run_ops(struct sftp_endpoint *self, struct batch *batch, const bool *settled,
                 struct sftp_round *first, struct error *err);

/* Whether a named link counts as what it leads to, given the reply to a SFTP_STAT of it. */
bool sftp_follows(const struct sftp_endpoint *self, const struct sftp_reply *target);

/* The tree path of a hidden file beside `path`: its partial file, or a new temporary one.
 * NULL without memory. */
const char *sftp_hidden_path(const struct sftp_endpoint *self, struct arena *memory,
                             const char *path, bool partial);
