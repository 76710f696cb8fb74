/* Runs syncs and copies over a session's login, and sums them up. */
#pragma once

#include "sync/engine/send/made_file.h"
#include "sync/project/session.h"
#include "sync/project/sync_summary.h"

struct sync_request {
    enum sync_mode mode;
    struct cli_list paths; /* PATH arguments as typed */
    /* Unless empty: only these tree paths need a look. They may be ignored, gone, or folders. */
    struct cli_list changed;
    bool watching;  /* one of many: no summary when there was nothing to do */
    bool no_output; /* leave stdout alone, whatever --json says */
    /* Unless NULL: the folders that stand in for the remote's, and in a pull for the root. */
    const char *far_dir, *into;
    row_filter *leaves_out;   /* may be NULL */
    sync_sequel *afterwards;  /* likewise */
    bool freezes, starts_job; /* see struct sync_job */
    uint64_t script_hash;     /* likewise */
    void *context;
};

/* One sync, with freshly read ignore rules. It logs in if need be, shows progress, and prints
 * conflicts, failed files and the summary. An error means that the sync as a whole failed, and is
 * not printed. After ERR_REMOTE, the next call connects again. */
int session_sync(struct session *session, const struct sync_request *request,
                 struct sync_totals *totals, struct error *err);

/* One folder's worth of `copy`: the entries `names` of one directory go into the other. It adds to
 * `summary` and prints no last line. `far_dir` takes the place of the session's own. */
struct copy_request {
    enum sync_mode mode;
    const char *near_dir, *far_dir;
    struct path_list names;
    const char *new_name;         /* unless NULL: what the copy of a single file is called */
    const struct made_file *made; /* unless NULL: it is sent, in place of any names */
};

int session_copy(struct session *session, const struct copy_request *request,
                 struct summary *summary, struct error *err);
