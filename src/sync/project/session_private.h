/* What session.c and session_sync.c share. */
#pragma once

#include "sync/project/project.h"
#include "sync/project/session.h"

struct session {
    const struct sync_args *args;
    struct project project; /* empty in a session that only copies */
    struct remote remote;
    bool guessed_dir;  /* and the user has yet to be told */
    bool typed_remote; /* as a place, not by a name */
    bool use_sftp, needs_agent;
    uint64_t max_bytes;
    char *assumed_root; /* during a sync: see struct endpoint_root */
    struct transport *transport;
    struct meter meter;
    struct endpoint *near, *far;
    char *far_root;    /* the remote's own folder, as last resolved */
    const char *label; /* of the progress bar to start once logged in; or NULL */
};

/* The `connect` of a sync_job, whose context is the session. */
int session_connect_far(void *context, const struct endpoint_root *wanted, struct endpoint **far,
                        struct error *err);
