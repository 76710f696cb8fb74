#include "sync/project/session.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/report.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/state_dir.h"
#include "ssh/transport.h"
#include "sync/endpoint/renamed_file.h"
#include "sync/endpoint/slurm/job_client.h"
#include "sync/endpoint/slurm/job_endpoint.h"
#include "sync/plan/pulled_links.h"
#include "sync/project/operands.h"
#include "sync/project/unified_diff.h"
#include "sync/project/wildcards.h"
#include "tree/walk.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static int parse_transport(const char *word, enum transport_kind *kind, struct error *err)
{
    static const char *const names[] = {
        [TRANSPORT_AUTO] = "auto", [TRANSPORT_LIBSSH] = "libssh", [TRANSPORT_OPENSSH] = "openssh"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *kind = i;
        if (!word || !strcmp(word, names[i]))
            return 0;
    }
    return error_set(err, ERR_USAGE, "--transport takes auto, libssh or openssh, not '%s'", word);
}

/* A bare number means KiB to rsync and bytes everywhere here, so neither is guessed. */
static int parse_rate(const char *word, uint64_t *bytes_per_s, struct error *err)
{
    uint64_t bare;
    if (!word)
        return 0;
    if (text_parse_number(word, &bare) && bare) {
        error_record(err, ERR_USAGE, 0, "--bwlimit %s lacks a unit", word);
        return error_hint(err, "rsync would read it as %sK", word);
    }
    if (!text_parse_size(word, bytes_per_s))
        return error_set(err, ERR_USAGE, "--bwlimit takes a rate such as 500K or 20M, not '%s'",
                         word);
    return 0;
}

static int open_transport(struct session *session, unsigned persist_s, struct error *err)
{
    const struct sync_args *args = session->args;
    struct transport_options options = {
        .host = session->remote.host,
        .ssh_config = args->ssh_config,
        .persist_s = persist_s,
        .progress = report_progress(args->cli.report),
    };
    if (parse_transport(args->transport, &options.kind, err))
        return err->code;
    return options.host ? transport_new(&options, &session->transport, err) : 0;
}

static int new_session(const struct sync_args *args, struct session **out, struct error *err)
{
    struct session *session = *out = calloc(1, sizeof *session);
    if (!session)
        return error_set(err, ERR_NOMEM, "cannot start the sync");
    session->args = args;
    session->use_sftp = args->no_agent;
    if (parse_rate(args->bwlimit, &session->meter.limit_bytes_per_s, err))
        return err->code;
    if (args->max_size &&
        (!text_parse_size(args->max_size, &session->max_bytes) || !session->max_bytes))
        return error_set(err, ERR_USAGE, "--max-size takes a size such as 500K or 2G, not '%s'",
                         args->max_size);
    return local_endpoint_new(args->cli.jobs, NULL, &session->near, err);
}

static int hand_over(struct session *session, int rc, struct session **out)
{
    if (rc)
        session_close(session);
    else
        *out = session;
    return rc;
}

static int choose_remote(struct session *session, const char *remote, struct error *err)
{
    const struct project *project = &session->project;
    if ((!remote && project_default_remote(project, &remote, err)) ||
        project_remote(project, remote, &session->remote, &session->guessed_dir, err))
        return err->code;
    session->typed_remote = remote_has_host(remote) || remote_is_folder(remote);
    if (session->guessed_dir && project->file.remotes)
        report_say(session->args->cli.report, NOTICE_INFO,
                   "taking %s for a host; " PROJECT_FILE_NAME
                   " does not record it, but has %s (a PATH of that name is ./%s)",
                   remote, project->file.remotes->name, remote);
    return open_transport(session, project->file.persist_s, err);
}

/* With `operands`, the remote is found among them. */
static int open_project(const struct sync_args *args, const char *remote, struct cli_list *operands,
                        struct session **out, struct error *err)
{
    struct session *session;
    int rc = new_session(args, &session, err);
    if (!rc)
        rc = project_open(args, &session->project, err);
    if (!rc && operands)
        rc = operands_take_remote(args, &session->project, operands, &remote, err);
    if (!rc)
        rc = choose_remote(session, remote, err);
    return hand_over(session, rc, out);
}

int session_open(const struct sync_args *args, const char *remote, struct session **out,
                 struct error *err)
{
    return open_project(args, remote, NULL, out, err);
}

int session_open_operands(const struct sync_args *args, struct cli_list *operands,
                          struct session **out, struct error *err)
{
    return open_project(args, NULL, operands, out, err);
}

int session_open_only(const struct sync_args *args, struct session **out, struct error *err)
{
    struct cli_list rest = args->cli.operands;
    struct session *session = NULL;
    if (session_open_operands(args, &rest, &session, err))
        return err->code;
    int rc = rest.count ? error_set(err, ERR_USAGE, "%s lies in the project, and is no REMOTE",
                                    rest.items[0])
                        : 0;
    return hand_over(session, rc, out);
}

int session_open_place(const struct sync_args *args, const char *place, struct session **out,
                       struct error *err)
{
    struct session *session;
    char *cwd = NULL;
    int rc = new_session(args, &session, err);
    if (!rc)
        rc = project_current_dir(&cwd, err);
    if (!rc)
        rc = remote_parse(place, cwd, &session->remote, err);
    if (!rc)
        rc = open_transport(session, project_persist_s(args), err);
    free(cwd);
    return hand_over(session, rc, out);
}

void session_disconnect(struct session *session)
{
    if (session->far)
        session->far->methods->free(session->far);
    session->far = NULL;
}

void session_close(struct session *session)
{
    if (!session)
        return;
    session_disconnect(session);
    if (session->near)
        session->near->methods->free(session->near);
    if (session->transport)
        transport_free(session->transport);
    project_close(&session->project);
    remote_free(&session->remote);
    free(session->far_root);
    free(session);
}

static int open_far(struct session *session, const struct endpoint_root *root, struct error *err)
{
    int jobs = session->args->cli.jobs, rc = 0;
    if (!session->far && !session->transport)
        rc = job_endpoint_new(jobs, &session->meter, &session->far, err);
    else if (!session->far && session->use_sftp)
        rc = sftp_endpoint_new(session->transport, &session->meter, &session->far, err);
    else if (!session->far)
        rc = agent_endpoint_new(session->transport, jobs, &session->meter, &session->far, err);
    if (!rc)
        rc = session->far->methods->open(session->far, root, err);
    if (rc)
        session_disconnect(session);
    return rc;
}

const char *session_far_name(const struct session *session)
{
    return session->remote.host ? remote_name(&session->remote) : "remote folder";
}

static void announce_guess(struct session *session)
{
    const struct remote *remote = &session->remote;
    if (session->guessed_dir)
        report_say(session->args->cli.report, NOTICE_INFO,
                   "using %s:%s; to choose another folder: hpcsync init %s:DIR", remote->host,
                   remote->dir, remote->host);
    session->guessed_dir = false;
}

static int connect_far(void *context, const struct endpoint_root *wanted, struct endpoint **far,
                       struct error *err)
{
    struct session *session = context;
    struct report *report = session->args->cli.report;
    struct endpoint_root root = *wanted;
    root.assumed = session->assumed_root;
    if (session->needs_agent && session->transport && session->use_sftp)
        return error_set(err, ERR_UNSUPPORTED,
                         "jobs need hpcsync's agent, and %s is reached by SFTP",
                         session_far_name(session));
    int rc = open_far(session, &root, err);
    if (rc == ERR_UNSUPPORTED && session->needs_agent)
        return error_hint(err, "jobs need it, and SFTP alone will not do: name a login node");
    if (rc == ERR_UNSUPPORTED && session->transport && !session->use_sftp) {
        report_say(report, NOTICE_WARNING, "%s; using SFTP, which is slower", err->message);
        session->use_sftp = true;
        rc = open_far(session, &root, err);
    }
    /* A login or a link that fails has named the host. */
    bool names_host = session->transport && (rc == ERR_REMOTE || rc == ERR_REFUSED);
    if (rc)
        return names_host ? rc : error_prefix(err, "%s", session_far_name(session));

    if (!strcmp(root.dir, session->remote.dir)) {
        free(session->far_root);
        session->far_root = strdup(session->far->root);
        if (!session->far_root)
            return error_set(err, ERR_NOMEM, "cannot open %s", session->far->root);
    }
    announce_guess(session);
    if (session->label)
        report_start(report, session->label);
    *far = session->far;
    return 0;
}

int session_endpoint(struct session *session, enum side side, const struct endpoint_root *root,
                     struct endpoint **out, struct error *err)
{
    if (side == SIDE_FAR)
        return connect_far(session, root, out, err);
    *out = session->near;
    return session->near->methods->open(session->near, root, err);
}

struct folder_at_end {
    struct session *session;
    enum side side;
    const char *dir;
};

static int open_folder(void *context, const char *const *named, size_t named_count,
                       struct endpoint **out, struct error *err)
{
    const struct folder_at_end *folder = context;
    return session_endpoint(folder->session, folder->side,
                            &(struct endpoint_root){folder->dir, named, named_count}, out, err);
}

int session_expand(struct session *session, enum side side, const char *dir, const char *pattern,
                   struct strmap *matches, struct error *err)
{
    struct folder_at_end folder = {session, side, dir};
    return wildcards_expand((struct endpoint_opener){open_folder, &folder}, pattern, matches, err);
}

void session_need_agent(struct session *session)
{
    session->needs_agent = true;
}

int session_reach_jobs(struct session *session, struct endpoint **out, struct error *err)
{
    session_need_agent(session);
    *out = session->far;
    if (*out && (*out)->methods->ask_jobs && session->far_root &&
        !strcmp((*out)->root, session->far_root))
        return 0;
    return connect_far(session, &(struct endpoint_root){session->remote.dir}, out, err);
}

int session_connect(struct session *session, struct error *err)
{
    struct endpoint *far;
    return connect_far(session, &(struct endpoint_root){session->remote.dir}, &far, err);
}

static struct sync_job new_job(struct session *session, enum sync_mode mode)
{
    const struct sync_args *args = session->args;
    return (struct sync_job){
        .near = session->near,
        .near_dir = session->project.root,
        .connect = connect_far,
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
        renamed_file_of(name, new_name, pulls ? connect_far : connect_near, session);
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

const struct project *session_project(const struct session *session)
{
    return &session->project;
}

const char *session_root(const struct session *session)
{
    return session->project.root;
}

int session_selection(const struct session *session, struct selection **out, struct error *err)
{
    return project_selection(session->args, &session->project, (struct path_list){0}, false, out,
                             err);
}

struct transport *session_transport(const struct session *session)
{
    return session->transport;
}

const char *session_remote_dir(const struct session *session)
{
    return session->far_root ? session->far_root : session->remote.dir;
}
