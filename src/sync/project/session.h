/* A project, a remote and the login between them, for as many syncs as a command needs. */
#pragma once

#include "base/strmap.h"
#include "sync/engine/send/made_file.h"
#include "sync/project/sync_summary.h"

struct project;
struct session;

/* Finds the project's root and resolves `remote`, or with NULL the default one. It touches no
 * network. */
int session_open(const struct sync_args *args, const char *remote, struct session **out,
                 struct error *err);
/* The same for [REMOTE] [PATH...]. It takes a REMOTE off `operands`. */
int session_open_operands(const struct sync_args *args, struct cli_list *operands,
                          struct session **out, struct error *err);
/* For a command whose only operand is [REMOTE]. */
int session_open_only(const struct sync_args *args, struct session **out, struct error *err);
/* For commands that need no project: `place` is [user@]host:dir or a local folder. Such a session
 * only copies. */
int session_open_place(const struct sync_args *args, const char *place, struct session **out,
                       struct error *err);
void session_close(struct session *session);

struct sync_request {
    enum sync_mode mode;
    struct cli_list paths; /* PATH arguments as typed */
    /* Unless empty: only these tree paths need a look. They may be ignored, gone, or folders. */
    struct cli_list changed;
    bool watching;  /* one of many: no summary when there was nothing to do */
    bool no_output; /* leave stdout alone, whatever --json says */
    /* Unless NULL: the folders that stand in for the remote's, and in a pull for the root. */
    const char *far_dir, *into;
    row_filter *leaves_out;  /* may be NULL */
    sync_sequel *afterwards; /* likewise */
    bool freezes;            /* see struct sync_job */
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

const struct project *session_project(const struct session *session);
/* The project's root: absolute. */
const char *session_root(const struct session *session);
/* What the flags and ignore files select right now, to free. */
int session_selection(const struct session *session, struct selection **out, struct error *err);
/* NULL if the remote is a local folder. */
struct transport *session_transport(const struct session *session);
/* The remote folder: absolute once a sync or session_connect has run, and before that as given. */
const char *session_remote_dir(const struct session *session);

/* Opens one end at any folder, and logs in if need be. It serves until the next such call, or sync.
 */
int session_endpoint(struct session *session, enum side side, const struct endpoint_root *root,
                     struct endpoint **out, struct error *err);
/* Adds the tree paths in that end's folder `dir` that `pattern` stands for. */
int session_expand(struct session *session, enum side side, const char *dir, const char *pattern,
                   struct strmap *matches, struct error *err);

/* From now on, a host where the agent cannot run is ERR_UNSUPPORTED rather than served by SFTP. */
void session_need_agent(struct session *session);
/* That, and the far end at the remote's folder, to ask about jobs. It logs in if need be. */
int session_reach_jobs(struct session *session, struct endpoint **out, struct error *err);
/* For messages. */
const char *session_far_name(const struct session *session);

int session_connect(struct session *session, struct error *err);
/* Ends the agent or SFTP, and keeps the login for a command. */
void session_disconnect(struct session *session);
