/* hpcsync run: a push, and then a command in the remote folder that matches the current one. */
#include "base/path.h"
#include "cli/report.h"
#include "ssh/transport.h"
#include "sync/jobs/execute.h"
#include "sync/jobs/job_cache.h"
#include "sync/jobs/job_choice.h"
#include "sync/project/project.h"
#include "sync/project/session_sync.h"

#include <stdlib.h>
#include <string.h>

#define NOT_FOUND_STATUS 127

static int push_first(struct session *session, const char *program, struct error *err)
{
    struct sync_request request = {.mode = SYNC_PUSH, .no_output = true, .starts_job = true};
    struct sync_totals totals;
    if (project_check_known(session_project(session), err))
        return error_hint(err, "make it one with hpcsync init HOST:DIR, or name the project with "
                               "-C; --no-push runs the command alone");
    int rc = session_sync(session, &request, &totals, err);
    session_disconnect(session);
    if (rc || (!totals.conflicts && !totals.failures))
        return rc;
    error_record(err, ERR_CONFLICT, 0, "did not start %s, because files there differ from yours",
                 program);
    return error_hint(err, "settle those above, or pass --no-push to run what is there");
}

/* As seen from the folder that the command starts in. */
static void add_outputs(const struct project *project, struct log_dirs *dirs)
{
    struct buf way_up = {0};
    for (const char *at = project_subfolder(project); *at; at++)
        buf_puts(&way_up, at[1] == '/' || !at[1] ? "../" : "");
    size_t len = way_up.len;
    for (size_t i = 0; i < project->file.output_count && dirs->count < COUNT_OF(dirs->items); i++) {
        way_up.len = len;
        buf_puts(&way_up, project->file.outputs[i]);
        const char *dir = buf_text(&way_up) ? arena_strdup(&dirs->texts, buf_text(&way_up)) : NULL;
        if (dir)
            dirs->items[dirs->count++] = dir;
    }
    buf_free(&way_up);
}

/* A look at the queue puts the new jobs on record, which is what protects their files. */
static void record_jobs(struct session *session, const struct sync_args *args)
{
    struct job_message reply = {0};
    struct error why;
    if (job_choice_ask(session, args, &(struct job_message){JOB_LIST}, &reply, &why))
        report_say(args->cli.report, NOTICE_WARNING,
                   "a push may change the files of the job while it waits: %s", why.message);
    else
        job_cache_keep_ids(session_root(session), &reply.jobs, true);
    job_message_free(&reply);
}

static int execute(struct session *session, const struct sync_args *args,
                   struct execution *execution, struct error *err)
{
    struct transport *transport = session_transport(session);
    const char *subfolder = project_subfolder(session_project(session));
    char *dir = path_join(session_remote_dir(session), subfolder);
    if (!dir)
        return error_set(err, ERR_NOMEM, "cannot run %s", execution->argv[0]);
    execution->dir = dir;
    int rc = sbatch_log_dirs(execution->argv, session_root(session), subfolder,
                             transport ? transport_user(transport) : getenv("USER"),
                             report_progress(args->cli.report), &execution->make_dirs, err);
    add_outputs(session_project(session), &execution->make_dirs);
    if (!rc && args->dry_run)
        report_say(args->cli.report, NOTICE_INFO, "would run %s in %s", execution->argv[0],
                   execution->dir);
    else if (!rc)
        rc = transport ? execute_remotely(transport, execution, err)
                       : execute_locally(execution, err);
    if (!rc && execution->started && execution->make_dirs.runs_sbatch &&
        execution->status != NOT_FOUND_STATUS)
        record_jobs(session, args);
    if (rc == ERR_IO && !execution->started && *subfolder)
        error_hint(err, "CMD starts in the folder that matches %s: push that, or give -C %s",
                   subfolder, session_root(session));
    sbatch_log_dirs_free(&execution->make_dirs);
    free(dir);
    return rc;
}

int command_run(struct cli_args *cli)
{
    const struct sync_args *args = (const struct sync_args *)cli;
    struct execution execution = {.argv = cli->command.items};
    struct session *session = NULL;
    struct error err;
    int rc = session_open_only(args, &session, &err);
    if (!rc && session_transport(session))
        transport_expect_command(session_transport(session));
    if (!rc && !args->no_push)
        rc = push_first(session, execution.argv[0], &err);
    if (!rc)
        rc = execute(session, args, &execution, &err);
    session_close(session);
    if (!rc && execution.status == NOT_FOUND_STATUS && strchr(execution.argv[0], ' '))
        report_say(cli->report, NOTICE_INFO,
                   "no shell reads CMD: leave the quotes off, or put sh -c before it");
    if (!rc)
        return execution.status;

    int status = report_error(cli->report, &err);
    if (execution.started)
        return execution.status ? execution.status : EXIT_FAILED;
    return status == EXIT_USAGE ? EXIT_USAGE : EXIT_NOT_STARTED;
}
