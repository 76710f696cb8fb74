/* hpcsync install: a static hpcstage for a cluster, with nothing built there. */
#include "base/text.h"
#include "cli/json.h"
#include "cli/report.h"
#include "ssh/upload.h"
#include "sync/project/project.h"
#include "sync/project/session.h"

#include <stdlib.h>
#include <string.h>

/* A recorded name needs its project. A host needs none, so this works from the home folder too,
 * which is refused as a project. */
static int open_remote(const struct sync_args *args, struct session **out, struct error *err)
{
    if (!project_is_absent(args) || !args->cli.operands.count)
        return session_open_only(args, out, err);
    const char *remote = args->cli.operands.items[0];
    char *place = text_format(strchr(remote, ':') ? "%s" : "%s:~", remote);
    int rc = place ? session_open_place(args, place, out, err)
                   : error_set(err, ERR_NOMEM, "cannot connect to %s", remote);
    free(place);
    return rc;
}

static void announce(const struct cli_args *cli, const char *host, const struct installed *done)
{
    if (cli->json) {
        struct json json = {0};
        json_open(&json, NULL, JSON_OBJECT);
        json_text(&json, "path", done->path);
        json_number(&json, "bytes", done->bytes);
        json_bool(&json, "on_path", done->on_path);
        json_print(&json, cli->report);
    }
    report_say(cli->report, NOTICE_INFO, "installed %s:%s (%s)", host, done->path,
               text_size(done->bytes).text);
    if (!done->on_path)
        report_say(cli->report, NOTICE_WARNING,
                   "~/.local/bin is not on the PATH there, or another hpcstage comes first: add "
                   "`export PATH=$HOME/.local/bin:$PATH` to ~/.bash_profile, or without one to "
                   "~/.profile (for zsh, to ~/.zprofile; for tcsh, "
                   "`setenv PATH ~/.local/bin:$PATH` to ~/.tcshrc)");
}

static int install(const struct cli_args *cli, const struct session *session, struct error *err)
{
    struct transport *transport = session_transport(session);
    if (!transport)
        return error_set(err, ERR_USAGE, "install needs a host, and %s is a local folder",
                         session_remote_dir(session));
    struct builds builds;
    struct installed done;
    int rc = builds_find("hpcstage-static", "HPCSYNC_HPCSTAGE", &builds, err);
    if (!rc)
        rc = upload_install(transport, &builds, "hpcstage", &done, err);
    if (!rc)
        announce(cli, transport_host(transport), &done);
    builds_free(&builds);
    return rc;
}

int command_install(struct cli_args *cli)
{
    struct session *session = NULL;
    struct error err;
    int rc = open_remote((const struct sync_args *)cli, &session, &err);
    if (!rc)
        rc = install(cli, session, &err);
    session_close(session);
    return rc ? report_error(cli->report, &err) : EXIT_DONE;
}
