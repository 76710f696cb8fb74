/* hpcsync copy: each source is synced as a named path of the folder that holds it. */
#include "base/path.h"
#include "base/strmap.h"
#include "base/text.h"
#include "cli/report.h"
#include "sync/project/project.h"
#include "sync/project/session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct copy {
    const struct sync_args *args;
    char *cwd;
    struct remote target;
    char *source_host; /* NULL if the sources are local */
    size_t count;
    const char **dirs, **names; /* of each source */
    struct strmap taken;        /* the names */
    struct arena memory;
};

static bool is_dots(const char *name)
{
    return !strcmp(name, ".") || !strcmp(name, "..");
}

static int split_source(struct copy *copy, const char *word, struct remote *source,
                        struct error *err)
{
    if (!source->host && is_dots(path_base(source->dir))) {
        char *real = realpath(source->dir, NULL);
        if (!real)
            return error_sys(err, errno, "cannot open %s", word);
        free(source->dir);
        source->dir = real;
    }
    const char *path = source->dir, *name = path_base(path);
    if (!*name || is_dots(name) || (name == path && *name == '~'))
        return error_set(err, ERR_REFUSED, "%s has no name of its own to be copied under", word);
    size_t dir_len = path_dir_len(path);
    const char *dir = dir_len        ? arena_strndup(&copy->memory, path, dir_len)
                      : *path == '/' ? "/"
                                     : "~";
    size_t names_before = copy->taken.count;
    const struct strmap_item *item = strmap_add(&copy->taken, name, strlen(name));
    if (!dir || !item)
        return error_set(err, ERR_NOMEM, "cannot copy %s", word);
    if (copy->taken.count == names_before)
        return error_set(err, ERR_REFUSED, "two of the sources are called %s", name);
    copy->dirs[copy->count] = dir;
    copy->names[copy->count++] = item->key;
    return 0;
}

static int add_source(struct copy *copy, const char *word, struct error *err)
{
    struct stat st;
    if (remote_has_host(word) && !lstat(word, &st)) {
        error_record(err, ERR_USAGE, 0, "%s is a file here, but reads as HOST:PATH", word);
        return error_hint(err, "write ./%s for the file", word);
    }
    struct remote source = {0};
    int rc = remote_parse(word, copy->cwd, &source, err);
    if (!rc && source.host && copy->target.host)
        rc = error_set(err, ERR_USAGE, "either the sources or the destination must be local");
    if (!rc && !copy->count && source.host) {
        copy->source_host = arena_strdup(&copy->memory, source.host);
        rc = copy->source_host ? 0 : error_set(err, ERR_NOMEM, "cannot copy %s", word);
    }
    if (!rc && strcmp(source.host ? source.host : "", copy->source_host ? copy->source_host : ""))
        rc = error_set(err, ERR_USAGE, "all sources must be on one machine, and %s is not", word);
    if (!rc)
        rc = split_source(copy, word, &source, err);
    remote_free(&source);
    return rc;
}

/* A forgotten colon would otherwise make a local folder named after the host. */
static int check_target(const struct copy *copy, const char *word, struct error *err)
{
    struct stat st;
    if (copy->target.host || copy->source_host || strchr(word, '/') || !stat(word, &st))
        return 0;
    if (errno != ENOENT)
        return error_sys(err, errno, "cannot examine %s", word);
    error_record(err, ERR_USAGE, 0, "'%s' is neither HOST:DIR nor a folder that exists", word);
    return error_hint(err, "write %s:DIR for a host, or ./%s for a new folder here", word, word);
}

/* To scp, DEST may be the file's new name. Here it would become a folder that holds the file. */
static int check_scp_habit(const struct copy *copy, const char *source, const char *word,
                           struct error *err)
{
    const char *name = copy->names[0], *suffix = strrchr(name + 1, '.');
    const char *last = path_base(copy->target.dir);
    bool is_file_name = suffix ? text_ends_with(last, suffix) : !strcmp(last, name);
    struct stat st;
    if (copy->count > 1 || !is_file_name || text_ends_with(word, "/") ||
        (!copy->target.host && !stat(copy->target.dir, &st) && S_ISDIR(st.st_mode)))
        return 0;
    if (copy->source_host ? !suffix : stat(source, &st) || S_ISDIR(st.st_mode))
        return 0;
    error_record(err, ERR_USAGE, 0, "DEST is the folder to copy into, so this would make %s/%s",
                 word, name);
    return error_hint(err, "leave %s off DEST, or end DEST with / if you mean that", last);
}

static int parse_operands(struct copy *copy, struct error *err)
{
    const struct cli_list *operands = &copy->args->cli.operands;
    size_t sources = operands->count - 1;
    copy->dirs = arena_alloc(&copy->memory, sources * sizeof *copy->dirs);
    copy->names = arena_alloc(&copy->memory, sources * sizeof *copy->names);
    if (!copy->dirs || !copy->names)
        return error_set(err, ERR_NOMEM, "cannot start the copy");
    if (project_current_dir(&copy->cwd, err) ||
        remote_parse(operands->items[sources], copy->cwd, &copy->target, err))
        return err->code;
    for (size_t i = 0; i < sources; i++)
        if (add_source(copy, operands->items[i], err))
            return err->code;
    if (check_scp_habit(copy, operands->items[0], operands->items[sources], err))
        return err->code;
    return check_target(copy, operands->items[sources], err);
}

/* One source's folder may be missing while the others are fine. A failed login ends it all. */
static int copy_groups(const struct copy *copy, struct session *session, struct summary *summary,
                       struct error *err)
{
    bool pulls = summary->mode == SYNC_PULL;
    for (size_t start = 0, end; start < copy->count; start = end) {
        for (end = start + 1; end < copy->count && !strcmp(copy->dirs[end], copy->dirs[start]);)
            end++;
        struct copy_request request = {
            .mode = summary->mode,
            .near_dir = pulls ? copy->target.dir : copy->dirs[start],
            .far_dir = pulls ? copy->dirs[start] : copy->target.dir,
            .names = {copy->names + start, end - start},
        };
        int rc = session_copy(session, &request, summary, err);
        if (rc && (rc != ERR_IO || (end == copy->count && !summary->far.len)))
            return rc;
        if (rc) {
            report_error(copy->args->cli.report, err);
            summary_add_failure(summary, err);
        }
    }
    return summary_print(summary, err);
}

int command_copy(struct cli_args *cli)
{
    struct copy copy = {(const struct sync_args *)cli};
    struct summary summary = {copy.args, .is_copy = true};
    struct session *session = NULL;
    struct error err;
    int rc = parse_operands(&copy, &err);
    if (!rc) {
        summary.mode = copy.source_host ? SYNC_PULL : SYNC_PUSH;
        const char *far = cli->operands.items[copy.source_host ? 0 : copy.count];
        rc = session_open_place(copy.args, far, &session, &err);
    }
    if (!rc)
        rc = copy_groups(&copy, session, &summary, &err);
    session_close(session);
    summary_free(&summary);
    strmap_free(&copy.taken);
    arena_free(&copy.memory);
    remote_free(&copy.target);
    free(copy.cwd);
    if (rc)
        return report_error(cli->report, &err);
    return summary.totals.conflicts || summary.totals.failures ? EXIT_FAILED : EXIT_DONE;
}
