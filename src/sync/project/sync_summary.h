/* Tells the user what a sync did: listings, conflicts, advice, the last line, and JSON. */
#pragma once

#include "cli/json.h"
#include "sync/engine/engine.h"
#include "sync/project/sync_args.h"

enum sync_mode {
    SYNC_PUSH,
    SYNC_PULL,
    /* The rest only compare. */
    SYNC_STATUS,
    SYNC_DIFF, /* a status that shows the lines */
};

struct sync_totals {
    uint64_t files, bytes; /* sent, or with -n to be sent */
    uint64_t removed;
    uint64_t conflicts, failures; /* with none of either, all match but a job's files */
    bool jobs_wait;               /* some of the conflicts will pass once a job has started */
};

/* Set the first four members, and zero the rest. */
struct summary {
    const struct sync_args *args;
    enum sync_mode mode;
    bool is_copy;
    bool no_output; /* leave stdout alone */

    struct sync_totals totals;
    uint64_t other_changes, unchanged, kept, leftovers, replaced, too_large;
    uint64_t changed_there, gone_there; /* of the files that came by a pull */
    bool saw_cut, force_would_help;
    uint64_t sent_bytes, received_bytes, elapsed_ms;
    struct buf near, far, trash; /* as the user would name them */
    struct buf waiting_jobs;
    struct json json_changes, json_failures, json_warnings;
    struct buf diff; /* what has yet to be printed */
};

/* Prints what happened to each path of one run. `far` is the remote as host:dir. */
void summary_add(struct summary *summary, const struct sync_job *job, const char *far,
                 const struct sync_outcome *outcome);
/* For a run that failed as a whole, among others that did not. */
void summary_add_failure(struct summary *summary, const struct error *why);
bool summary_is_idle(const struct summary *summary);
/* Prints the advice, the last line and the JSON document. */
int summary_print(struct summary *summary, struct error *err);
void summary_free(struct summary *summary);
