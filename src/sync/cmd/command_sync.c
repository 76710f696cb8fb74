/* hpcsync push, pull, status and diff. */
#include "cli/report.h"
#include "sync/jobs/job_sync.h"
#include "sync/project/operands.h"
#include "sync/project/session_sync.h"

#include <string.h>
#include <sys/stat.h>

static bool is_recorded(const struct sync_args *args, const char *word)
{
    struct project project = {0};
    struct error ignored;
    bool found = !project_open(args, &project, &ignored) && project_file_find(&project.file, word);
    project_close(&project);
    return found;
}

/* `push . host:dir` is rsync's order, and here would mean something else entirely. */
static int check_rsync_habit(const struct sync_args *args, enum sync_mode mode, struct error *err)
{
    const struct cli_list *operands = &args->cli.operands;
    if (operands->count < 2)
        return 0;
    const char *first = operands->items[0], *last = operands->items[operands->count - 1];
    struct stat st;
    if (remote_has_host(first) || lstat(first, &st) || !lstat(last, &st) ||
        is_recorded(args, first))
        return 0;
    bool is_here = !strcmp(first, ".") || !strcmp(first, "./");
    if (!remote_has_host(last) && !is_here && !is_recorded(args, last))
        return 0;
    error_record(err, ERR_USAGE, 0, "the remote comes first, and there is no source to name");
    const char *command = (const char *[]){"push", "pull", "status", "diff"}[mode];
    if (!remote_has_host(last))
        return error_hint(err, "try: hpcsync %s %s %s", command, last, first);
    return error_hint(err, "try: hpcsync %s %s [PATH...], or hpcsync copy %s %s", command, last,
                      first, last);
}

/* With no remote on record, `pull ./results` would empty that folder into the project's root. */
static int check_remote_given(const struct sync_args *args, struct error *err)
{
    const char *word = args->cli.operands.count ? args->cli.operands.items[0] : "";
    struct project project = {0};
    struct error ignored;
    struct stat st;
    bool is_path = word[0] == '.' && remote_is_folder(word) && !lstat(word, &st) &&
                   !project_open(args, &project, &ignored) && !project.file.remotes &&
                   !operands_names_remote(args, word);
    project_close(&project);
    if (!is_path)
        return 0;
    error_record(err, ERR_USAGE, 0, "%s lies in the project, and REMOTE comes first", word);
    return error_hint(err, "put HOST:DIR before it; to mean the folder, give its absolute path");
}

static int sync_once(struct cli_args *cli, enum sync_mode mode)
{
    const struct sync_args *args = (const struct sync_args *)cli;
    struct sync_request request = {mode, cli->operands, .into = args->into};
    struct session *session = NULL;
    struct sync_totals totals = {0};
    struct error err;
    int rc = check_rsync_habit(args, mode, &err);
    if (!rc && mode == SYNC_PULL)
        rc = check_remote_given(args, &err);
    if (!rc)
        rc = args->job ? job_sync_run(args, mode, cli->operands, &totals, &err)
                       : session_open_operands(args, &request.paths, &session, &err);
    if (!rc && !args->job)
        rc = session_sync(session, &request, &totals, &err);
    session_close(session);
    if (rc)
        return report_error(cli->report, &err);
    return totals.conflicts || totals.failures ? EXIT_FAILED : EXIT_DONE;
}

int command_push(struct cli_args *cli)
{
    return sync_once(cli, SYNC_PUSH);
}

int command_pull(struct cli_args *cli)
{
    return sync_once(cli, SYNC_PULL);
}

int command_diff(struct cli_args *cli)
{
    return sync_once(cli, SYNC_DIFF);
}

int command_status(struct cli_args *cli)
{
    return sync_once(cli, SYNC_STATUS);
}
