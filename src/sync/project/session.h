/* A project, a remote and the login between them, for as many syncs as a command needs. */
#pragma once

#include "base/strmap.h"
#include "sync/engine/engine.h"
#include "sync/project/sync_args.h"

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
