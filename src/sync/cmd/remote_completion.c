#include "sync/cmd/remote_completion.h"

#include "base/text.h"
#include "os/io.h"
#include "sync/project/project.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define CONFIG_MAX_BYTES ((size_t)1 << 20)
#define INCLUDE_MAX_DEPTH 4
#define SEPARATORS " \t=\""

static void offer_hosts_in(const struct cli_completion *completion, const char *file,
                           const char *suffix, int depth);

/* As in ssh's Include, a relative pattern starts from ~/.ssh. */
static void offer_hosts_matching(const struct cli_completion *completion, const char *pattern,
                                 const char *suffix, int depth)
{
    char *full = text_format("%s%s", *pattern == '/' || *pattern == '~' ? "" : "~/.ssh/", pattern);
    glob_t found;
    if (full && depth < INCLUDE_MAX_DEPTH && !glob(full, GLOB_TILDE, NULL, &found)) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            offer_hosts_in(completion, found.gl_pathv[i], suffix, depth + 1);
        globfree(&found);
    }
    free(full);
}

/* `ssh -G` cannot list hosts, so this reads the names itself. A mistake costs only a suggestion. */
static void offer_hosts_in(const struct cli_completion *completion, const char *file,
                           const char *suffix, int depth)
{
    struct buf text = {0};
    struct error ignored;
    bool readable = !io_read_file(AT_FDCWD, file, CONFIG_MAX_BYTES, &text, &ignored) &&
                    !text_decode(&text, file, &ignored);
    for (char *rest = (char *)text.data, *line; readable && (line = text_next_line(&rest));) {
        char *position;
        const char *keyword = strtok_r(line, SEPARATORS, &position), *word;
        while (keyword && (word = strtok_r(NULL, SEPARATORS, &position)) && *word != '#') {
            if (!strcasecmp(keyword, "Host") && !strpbrk(word, "*?!"))
                cli_offer(completion, word, suffix);
            else if (!strcasecmp(keyword, "Include"))
                offer_hosts_matching(completion, word, suffix, depth);
        }
    }
    buf_free(&text);
}

static void offer_hosts(const struct cli_completion *completion, const char *suffix)
{
    const struct sync_args *args = (const struct sync_args *)completion->args;
    if (args->ssh_config)
        offer_hosts_in(completion, args->ssh_config, suffix, 0);
    else
        offer_hosts_matching(completion, "config", suffix, 0);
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

void sync_complete(const struct cli_completion *completion)
{
    const char *role = completion->role;
    if (!strcmp(role, "REMOTE")) {
        offer_remotes(completion);
        offer_hosts(completion, "");
    } else if (!strcmp(role, "HOST:DIR") || !strcmp(role, "SRC")) {
        offer_hosts(completion, ":");
    } else if (!strcmp(role, "KIND")) {
        cli_offer(completion, "auto", "");
        cli_offer(completion, "libssh", "");
        cli_offer(completion, "openssh", "");
    }
}
