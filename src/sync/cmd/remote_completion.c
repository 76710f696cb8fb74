#include "sync/cmd/remote_completion.h"

#include "base/text.h"
#include "sync/jobs/job_cache.h"
#include "sync/project/host_aliases.h"
#include "sync/project/project.h"

#include <string.h>

static void offer_hosts(const struct cli_completion *completion, const char *suffix)
{
    struct strmap aliases = {0};
    size_t position = 0;
    host_aliases_read(((const struct sync_args *)completion->args)->ssh_config, &aliases);
    for (const struct strmap_item *item; (item = strmap_next(&aliases, &position));)
        cli_offer(completion, item->key, suffix);
    strmap_free(&aliases);
}

static void offer_remotes(const struct cli_completion *completion)
{
    struct project project = {0};
    struct error ignored;
    if (!project_open((const struct sync_args *)completion->args, &project, &ignored)) {
        for (const struct named_remote *remote = project.file.remotes; remote;
             remote = remote->next)
            cli_offer(completion, remote->name, "");
    }
    project_close(&project);
}

static void offer_jobs(const struct cli_completion *completion)
{
    struct project project = {0};
    struct buf ids = {0};
    struct error ignored;
    if (!project_open((const struct sync_args *)completion->args, &project, &ignored))
        job_cache_read_ids(project.root, &ids);
    for (char *rest = buf_text(&ids), *id; rest && (id = text_next_line(&rest));)
        cli_offer(completion, id, "");
    buf_free(&ids);
    project_close(&project);
}

void sync_complete(const struct cli_completion *completion)
{
    const char *role = completion->role;
    if (!strcmp(role, "REMOTE")) {
        offer_remotes(completion);
        offer_hosts(completion, "");
    } else if (!strcmp(role, "HOST:DIR") || !strcmp(role, "SRC")) {
        offer_hosts(completion, ":");
    } else if (!strcmp(role, "list|restore|empty")) {
        cli_offer(completion, "list", "");
        cli_offer(completion, "restore", "");
        cli_offer(completion, "empty", "");
    } else if (!strcmp(role, "JOB")) {
        offer_jobs(completion);
    } else if (!strcmp(role, "KIND")) {
        cli_offer(completion, "auto", "");
        cli_offer(completion, "libssh", "");
        cli_offer(completion, "openssh", "");
    }
}
