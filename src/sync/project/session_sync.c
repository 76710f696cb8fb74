#include "sync/project/session_sync.h"

#include "base/hash.h"
#include "base/path.h"
#include "cli/report.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/state_dir.h"
#include "ssh/transport.h"
#include "sync/endpoint/renamed_file.h"
#include "sync/endpoint/slurm/job_client.h"
#include "sync/plan/pulled_links.h"
#include "sync/project/session_private.h"
#include "sync/project/unified_diff.h"
#include "sync/project/wildcards.h"
#include "tree/walk.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct sync_job new_job(struct session *session, enum sync_mode mode)
{
    const struct sync_args *args = session->args;
    return (struct sync_job){
        .near = session->near,
        .near_dir = session->project.root,
        .connect = session_connect_far,
        .context = session,
        .far_dir = session->remote.dir,
        .far_account = session->transport ? transport_identity(session->transport) : "",
        .far_name = session_far_name(session),
        .progress = report_progress(args->cli.report),
        .to = mode == SYNC_PULL ? SIDE_NEAR : SIDE_FAR,
        .is_project = session->project.root != NULL,
        .compare_only = mode >= SYNC_STATUS,
        .dry_run = args->dry_run,
        .checksum = args->checksum,
        .force = args->force,
        .delete_all = args->delete_all,
        .no_trash = args->no_trash,
        .max_delete = args->max_delete,
        .max_bytes = session->max_bytes,
        .streams = session->meter.limit_bytes_per_s ? 1 : (int)args->connections,
    };
}

static char *root_file(const char *account, const char *dir)
{
    char name[32], *path;
    struct error ignored;
    snprintf(name, sizeof name, "%016" PRIx64 ".root",
             hash_pair(hash64(account, strlen(account)), hash64(dir, strlen(dir))));
    return state_dir_path(name, &path, &ignored) ? NULL : path;
}

/* What `dir` of this account last resolved to, to free; or NULL. It only saves a round trip, so a
 * failure here or in saving it is no error. */
static char *load_last_root(const char *account, const char *dir)
{
    char *path = root_file(account, dir), text[PATH_MAX_BYTES];
    bool found = path && io_read_text(text, sizeof text, "%s", path) && text[0] == '/';
    free(path);
    return found ? strdup(text) : NULL;
}

static void save_last_root(const char *account, const char *dir, const char *root)
{
    char *path = root_file(account, dir);
    struct error ignored;
    if (path && root)
        (void)io_replace_file(path, root, strlen(root), 0600, &ignored);
    else if (path)
        unlink(path);
    free(path);
}

/* A remote folder nearly always resolves as it did last time. If not, the run is over before it has
 * done anything, and starts afresh. */
static int run_engine(struct session *session, const struct sync_job *job,
                      struct sync_outcome *outcome, struct error *err)
{
    if (!session->transport)
        return engine_run(job, outcome, err);
    session->assumed_root = load_last_root(job->far_account, job->far_dir);
    int rc = engine_run(job, outcome, err);
    bool held = session->assumed_root && rc != ERR_CANCELLED;
    free(session->assumed_root);
    session->assumed_root = NULL;
    if (rc == ERR_CANCELLED) {
        sync_outcome_free(outcome);
        rc = engine_run(job, outcome, err);
    }
    if (!rc && !held && !job->dry_run)
        save_last_root(job->far_account, job->far_dir,
                       session->far->root_is_home ? NULL : session->far->root);
    return rc;
}

/* The rules of a project's subfolders are found by walking it, which a pull elsewhere does not. */
static int find_nested_rules(const char *root, struct selection *selection, struct error *err)
{
    struct tree_list list;
    if (tree_walk(root, &(struct walk_options){selection, .names_only = true}, &list, err))
        return err->code;
    tree_list_free(&list);
    return 0;
}

/* With `made`, that is sent in place of what the job selects. */
static int run_job(struct session *session, struct sync_job *job, const struct made_file *made,
                   struct summary *summary, struct error *err)
{
    uint64_t start_ms = platform_now_ms();
    if (project_selection(session->args, &session->project, job->named, job->to == SIDE_NEAR,
                          &job->selection, err))
        return err->code;
    /* Ignore files keep results and data from going up, so they hold back nothing that is asked
     * for. */
    if (job->to == SIDE_NEAR)
        selection_take_named_whole(job->selection);
    session->meter.sent_bytes = session->meter.received_bytes = 0;
    if (!job->dry_run && !job->compare_only)
        session->label = job->to == SIDE_FAR ? "sending" : "fetching";

    struct sync_outcome outcome = {0};
    int rc = job->is_project && strcmp(job->near_dir, session->project.root)
                 ? find_nested_rules(session->project.root, job->selection, err)
                 : 0;
    if (!rc)
        rc = made ? made_file_send(job, made, &outcome, err)
                  : run_engine(session, job, &outcome, err);
    if (!rc && summary->mode == SYNC_PUSH && job->is_project && !job->named.count && !job->watching)
        project_say_tracked_outputs(&session->project, job->selection, session->args->cli.report);
    if (!rc && summary->mode == SYNC_DIFF)
        rc = unified_diff_show(summary, job, session->far, &outcome.table, err);
    report_stop(session->args->cli.report);
    session->label = NULL;
    char *far = rc ? NULL : remote_format(&session->remote, session->far->root);
    if (far)
        summary_add(summary, job, far, &outcome);
    else if (!rc)
        rc = error_set(err, ERR_NOMEM, "cannot print the summary");
    else
        session_disconnect(session);

    summary->elapsed_ms += platform_now_ms() - start_ms;
    if (session->transport) {
        summary->sent_bytes += session->meter.sent_bytes;
        summary->received_bytes += session->meter.received_bytes;
    }
    free(far);
    sync_outcome_free(&outcome);
    selection_free(job->selection);
    return rc;
}

/* Puts in the place of each pattern what it matches at the source, or in a comparison on either
 * side. One that matches nothing stays, and is reported as missing. */
static int expand_named(struct session *session, struct sync_job *job, struct arena *memory,
                        struct error *err)
{
    struct buf paths = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < job->named.count; i++) {
        const char *path = job->named.items[i];
        struct strmap matches = {0};
        for (enum side side = SIDE_NEAR; !rc && side <= SIDE_FAR && wildcards_in(path); side++)
            if (side != job->to || job->compare_only)
                rc = session_expand(session, side, side == SIDE_FAR ? job->far_dir : job->near_dir,
                                    path, &matches, err);
        if (!matches.count)
            buf_put(&paths, &path, sizeof path);
        size_t position = 0;
        for (const struct strmap_item *item; (item = strmap_next(&matches, &position));) {
            const char *match = arena_strdup(memory, item->key);
            paths.failed |= !match;
            buf_put(&paths, &match, sizeof match);
        }
        strmap_free(&matches);
    }
    void *items = rc || paths.failed ? NULL : arena_alloc(memory, paths.len + 1);
    if (items && paths.len) {
        job->named.items = memcpy(items, paths.data, paths.len);
        job->named.count = paths.len / sizeof *job->named.items;
    }
    buf_free(&paths);
    return rc || items ? rc : error_set(err, ERR_NOMEM, "cannot use the paths");
}

static int parse_into(const struct session *session, const char *word, struct remote *out,
                      struct error *err)
{
    if (!remote_has_host(word))
        return remote_parse(word, session->project.cwd, out, err);
    error_record(err, ERR_USAGE, 0, "--into takes a local folder, and %s reads as HOST:DIR", word);
    return error_hint(err, "write ./%s for a folder of that name", word);
}

int session_sync(struct session *session, const struct sync_request *request,
                 struct sync_totals *totals, struct error *err)
{
    struct sync_job job = new_job(session, request->mode);
    job.watching = request->watching;
    job.changed = (struct path_list){request->changed.items, request->changed.count};
    struct summary summary = {session->args, request->mode, .no_output = request->no_output};
    struct arena memory = {0};
    int rc = project_paths(&session->project, request->paths, &memory, &job.named, err);
    struct remote into = {0};
    if (!rc && request->into)
        rc = parse_into(session, request->into, &into, err);
    job.near_dir = into.dir ? into.dir : job.near_dir;
    job.far_dir = request->far_dir ? request->far_dir : job.far_dir;
    job.leaves_out = request->leaves_out;
    job.afterwards = request->afterwards;
    job.freezes = request->freezes;
    job.starts_job = request->starts_job;
    job.script_hash = request->script_hash;
    job.name_waiting = request->mode == SYNC_PUSH ? job_client_name_waiting : NULL;
    job.filter_context = request->context;
    job.typed_remote =
        session->typed_remote && !session->args->root && !request->into && !request->far_dir;
    job.typed_like_scp = request->paths.count == 1 && (!strcmp(request->paths.items[0], ".") ||
                                                       !strcmp(request->paths.items[0], "./"));
    if (!rc)
        rc = expand_named(session, &job, &memory, err);
    if (!rc && request->mode == SYNC_PULL && !request->far_dir)
        rc = project_name_outputs(session->args, &session->project, &memory, &job.named, err);
    if (!rc)
        rc = run_job(session, &job, NULL, &summary, err);
    if (!rc && !(request->watching && summary_is_idle(&summary)))
        rc = summary_print(&summary, err);
    *totals = summary.totals;
    summary_free(&summary);
    remote_free(&into);
    arena_free(&memory);
    return rc;
}

static int connect_near(void *context, const struct endpoint_root *root, struct endpoint **near,
                        struct error *err)
{
    return session_endpoint(context, SIDE_NEAR, root, near, err);
}

static int copy_renamed(struct session *session, struct sync_job *job, const char *new_name,
                        struct summary *summary, struct error *err)
{
    const char *name = job->named.items[0];
    bool pulls = job->to == SIDE_NEAR;
    if (!pulls && pulled_links_check(job->near_dir, name, true, err))
        return err->code;
    struct renamed_file source =
        renamed_file_of(name, new_name, pulls ? session_connect_far : connect_near, session);
    struct sync_job renaming = *job;
    renaming.named.items = &new_name;
    if (pulls) {
        renaming.connect = renamed_file_connect;
        renaming.context = &source;
    } else {
        renaming.near = &source.base;
    }
    int rc = run_job(session, &renaming, NULL, summary, err);
    source.base.methods->free(&source.base);
    return rc;
}

int session_copy(struct session *session, const struct copy_request *request,
                 struct summary *summary, struct error *err)
{
    struct sync_job job = new_job(session, request->mode);
    job.near_dir = request->near_dir;
    job.far_dir = request->far_dir;
    job.named = request->names;
    if (!request->made && request->new_name && strcmp(request->new_name, job.named.items[0]))
        return copy_renamed(session, &job, request->new_name, summary, err);
    return run_job(session, &job, request->made, summary, err);
}
