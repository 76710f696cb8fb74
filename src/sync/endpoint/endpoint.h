/* One end of a sync: a tree that can be listed, read and changed. A local folder, the agent and
 * SFTP implement it. An endpoint does as it is told; every decision is the engine's. */
#pragma once

#include "sync/endpoint/listing.h"
#include "sync/endpoint/meter.h"
#include "sync/endpoint/op.h"
#include "tree/ignore/selection.h"

/* The most requests that one process keeps in flight on a file system. */
#define ENDPOINT_MAX_THREADS 16

struct endpoint_root {
    const char *dir; /* absolute, or from the home folder: "", "~", "~/x" or "x" */
    /* Tree paths that the user named. They and their parents may be links to folders. */
    const char *const *named;
    size_t named_count;
    uint64_t resume_key; /* part of each partial file's name, so that no other sync shares it */
    /* Unless NULL: what `dir` resolved to last time, a folder that exists and is not the home. An
     * endpoint may take that for granted to save a round trip. If it was wrong, the next scan or
     * batch fails with ERR_CANCELLED, and nothing has been written. */
    const char *assumed;
    bool follows_files; /* a named path may be a link to a file too; for a root that is only read */
};

/* UINT64_MAX where the file system does not tell. */
struct space_left {
    uint64_t bytes, inodes;
    uint64_t block_bytes;
};

#define SPACE_UNKNOWN ((struct space_left){UINT64_MAX, UINT64_MAX, 1})

struct endpoint;
struct transport;

/* An error from any of these means that the endpoint is of no further use. */
struct endpoint_methods {
    /* Logs in if need be, turns to a root and fills in the endpoint's facts. It is called before
     * each sync, with no other call under way. A missing root is no error: the first op that
     * writes makes it, parents included. */
    int (*open)(struct endpoint *self, const struct endpoint_root *root, struct error *err);

    /* Lists what `selection` takes, as tree_walk does. A missing root is empty. `known` (may be
     * NULL) describes the listing that the caller has, and an endpoint is free to ignore it. */
    int (*scan)(struct endpoint *self, struct selection *selection,
                const struct listing_digest *known, struct listing *out, struct error *err);

    /* Carries out the ops, in any order, and gives each its outcome. Up to `parallel` threads call
     * it at once: that, and the size of a batch, are what hide the round trips. */
    int (*execute)(struct endpoint *self, struct batch *batch, struct error *err);

    /* May be NULL. Up to `bytes` of bulk data are coming, which may take `streams` streams. */
    void (*widen)(struct endpoint *self, int streams, uint64_t bytes);

    void (*free)(struct endpoint *self);

    /* May be NULL. Tells of the file system that holds a tree path, or will. */
    int (*measure)(struct endpoint *self, const char *path, struct space_left *out,
                   struct error *err);

    /* May be NULL. Answers an encoded job_message about the root's jobs. Only ERR_REMOTE leaves the
     * endpoint of no further use. */
    int (*ask_jobs)(struct endpoint *self, const struct buf *request, struct buf *reply,
                    struct error *err);
};

/* The first member of an implementation's own structure. */
struct endpoint {
    const struct endpoint_methods *methods;
    int parallel;
    bool remote;   /* an op costs a round trip */
    bool computes; /* it has the ops and fields that op.h marks as computing */

    /* Set by `open`, and owned by the endpoint. */
    char *root; /* absolute, with links resolved as far as it exists */
    bool root_exists;
    bool root_is_home;
    bool has_live_jobs; /* on record. Like the mode, it may be known only after a call. */
    uint16_t root_mode; /* 0 if it does not exist. Of an assumed root, it is known after a call. */
    uint64_t machine;   /* tells machines apart; 0 if the root is on storage that they share */
};

/* None of these touches the network. `transport` and `meter` must outlive the endpoint; a local
 * one takes a NULL meter too. */
int local_endpoint_new(int threads, struct meter *meter, struct endpoint **out, struct error *err);
int agent_endpoint_new(struct transport *transport, int threads, struct meter *meter,
                       struct endpoint **out, struct error *err);
int sftp_endpoint_new(struct transport *transport, struct meter *meter, struct endpoint **out,
                      struct error *err);
