/* hpcsync install: a static hpcstage for a cluster, with nothing built there. */
#include "base/text.h"
#include "cli/report.h"
#include "ssh/transport_launch.h"
#include "ssh/upload.h"
#include "sync/project/project_file.h"
#include "sync/project/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A recorded name needs its project. A host needs none, so this works from the home folder too,
 * which is refused as a project. */
static int open_remote(const struct sync_args *args, const char *remote, struct session **out,
                       struct error *err)
{
    int rc = session_open(args, remote, out, err);
    if (rc != ERR_REFUSED || strstr(err->message, PROJECT_FILE_NAME))
        return rc;
    char *place = text_format(strchr(remote, ':') ? "%s" : "%s:~", remote);
    rc = place ? session_open_place(args, place, out, err)
               : error_set(err, ERR_NOMEM, "cannot connect to %s", remote);
    free(place);
    return rc;
}

static void announce(const struct cli_args *cli, const char *host, const struct installed *done)
{
    if (cli->json) {
        struct buf json = {0};
        buf_puts(&json, "{\"path\":");
        text_put_json(&json, done->path);
        buf_printf(&json, ",\"bytes\":%" PRIu64 ",\"on_path\":%s}\n", done->bytes,
                   done->on_path ? "true" : "false");
        report_output(cli->report, &json);
        buf_free(&json);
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

static int install(const struct cli_args *cli, struct transport *transport, struct error *err)
{
    if (!transport)
        return error_set(err, ERR_USAGE, "install needs a host, and %s is a local folder",
                         cli->operands.items[0]);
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
    int rc = open_remote((const struct sync_args *)cli, cli->operands.items[0], &session, &err);
    if (!rc)
        rc = install(cli, session_transport(session), &err);
    session_close(session);
    return rc ? report_error(cli->report, &err) : EXIT_DONE;
}
