#include "sync/project/session_private.h"

#include "base/text.h"
#include "cli/report.h"
#include "ssh/transport.h"
#include "sync/endpoint/slurm/job_endpoint.h"
#include "sync/project/operands.h"
#include "sync/project/wildcards.h"

#include <stdlib.h>
#include <string.h>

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

int session_connect_far(void *context, const struct endpoint_root *wanted, struct endpoint **far,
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
        return session_connect_far(session, root, out, err);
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
    return session_connect_far(session, &(struct endpoint_root){session->remote.dir}, out, err);
}

int session_connect(struct session *session, struct error *err)
{
    struct endpoint *far;
    return session_connect_far(session, &(struct endpoint_root){session->remote.dir}, &far, err);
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
