/* hpcsync push, pull and status. */
#include "cli/report.h"
#include "sync/remote.h"
#include "sync/session.h"

#include <sys/stat.h>

/* `push . host:dir` is rsync's order, and here would mean something else entirely. */
static int check_rsync_habit(const struct cli_list *operands, enum sync_mode mode,
                             struct error *err)
{
    const char *first = operands->items[0], *last = operands->items[operands->count - 1];
    struct stat st;
    if (operands->count < 2 || remote_has_host(first) || !remote_has_host(last) ||
        lstat(first, &st) || !lstat(last, &st))
        return 0;
    error_record(err, ERR_USAGE, 0, "the remote comes first, and there is no source to name");
    return error_hint(err, "try: hpcsync %s %s [PATH...], or hpcsync copy %s %s",
                      mode == SYNC_PULL ? "pull" : "push", last, first, last);
}

static int sync_once(struct cli_args *cli, enum sync_mode mode)
{
    struct sync_request request = {mode, {cli->operands.items + 1, cli->operands.count - 1}};
    struct session *session = NULL;
    struct sync_totals totals;
    struct error err;
    int rc = check_rsync_habit(&cli->operands, mode, &err);
    if (!rc)
        rc = session_open((const struct sync_args *)cli, cli->operands.items[0], &session, &err);
    if (!rc)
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

int command_status(struct cli_args *cli)
{
    return sync_once(cli, SYNC_STATUS);
}
