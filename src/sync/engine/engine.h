/* One sync between two endpoints: push, pull, status and copy are all this. */
#pragma once

#include "sync/endpoint/endpoint.h"
#include "sync/plan/plan.h"

struct path_list {
    const char *const *items;
    size_t count;
    bool root;      /* was named too, and is not among the items */
    size_t implied; /* so many of the last items were not typed, and need not exist */
};

/* Says whether a sync is to pass over a path, on both sides. Nothing may be at `far`. */
typedef bool row_filter(void *context, const char *path, const struct path_state *far);

struct sync_job;
struct sync_outcome;
/* Called once a sync has done its work, and before the next one of these two folders may start. */
typedef int sync_sequel(void *context, const struct sync_job *job, struct endpoint *far,
                        const struct sync_outcome *outcome, struct error *err);

struct sync_job {
    struct endpoint *near;
    const char *near_dir; /* absolute */
    /* Yields the far endpoint, opened at `root`. The near scan runs meanwhile. */
    int (*connect)(void *context, const struct endpoint_root *root, struct endpoint **far,
                   struct error *err);
    void *context;
    const char *far_dir;
    const char *far_account; /* the same for every alias of one login; "" for a local folder */
    const char *far_name;    /* for messages; with NULL they name neither side */

    struct selection *selection;
    struct path_list named;   /* tree paths, which the selection is narrowed to already */
    struct path_list changed; /* unless empty: the only tree paths that need a look */
    row_filter *leaves_out;   /* may be NULL */
    sync_sequel *afterwards;  /* likewise; not in a dry run */
    void *filter_context;     /* for both */
    /* May be NULL. Names the jobs that wait to read the far folder, where that has any on record.
     */
    int (*name_waiting)(struct endpoint *far, struct progress *progress, struct buf *names,
                        struct error *err);
    /* May be NULL. The only paths to look at, with their folders, as they stand on the near side,
     * which is the source. They are finished: one that changes is left out as REASON_VANISHED. One
     * that is listed as missing is removed, whichever side it first came from. */
    struct listing *versions;
    /* Unless NULL: the near folder is a passing copy of the far one, and its record lies here. */
    const char *record;
    struct progress *progress;

    enum side to;
    bool is_project; /* then a pull does not write .git or .hpcsync */
    /* For a first pull: REMOTE was typed as a place, so it may be the folder to fetch instead; and
     * the only PATH was the "." with which scp would fetch it. */
    bool typed_remote, typed_like_scp;
    bool compare_only, dry_run, checksum, force, delete_all, no_trash;
    bool watching;        /* a file that goes on changing will be sent again */
    bool freezes;         /* what a waiting job holds back is no conflict: see snapshot.h */
    bool starts_job;      /* a command is about to read the far folder, ignored files too */
    uint64_t script_hash; /* of the contents of a file that it gets by another way; or 0 */
    int64_t max_delete;   /* -1 if not given */
    uint64_t max_bytes;   /* of a file that is sent; 0 for any */
    int streams;
};

struct failure {
    const char *path; /* "" if it is about no one path */
    const char *message;
    struct failure *next;
};

/* Zero-initialise it. What happened to each path is in the action of its row. */
struct sync_outcome {
    struct table table;
    struct failure *failures; /* in the order they came */
    size_t failure_count;
    struct failure *warnings; /* about links that arrived, the last one first */
    struct trash_name trash;  /* the folder in the destination's trash; empty if none was made */
    struct listing notes[2];  /* of each side's scan, without the entries */
    struct buf waiting_jobs;  /* "job 7": those behind REASON_JOB_WAITS */
};

/* Files that fail are reported through `progress` and listed; the rest go on. */
int engine_run(const struct sync_job *job, struct sync_outcome *outcome, struct error *err);
void sync_outcome_free(struct sync_outcome *outcome);
