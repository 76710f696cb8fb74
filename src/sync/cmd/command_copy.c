/* hpcsync copy: each source is synced as a named path of the folder that holds it. */
#include "base/path.h"
#include "base/strmap.h"
#include "base/text.h"
#include "cli/report.h"
#include "sync/cmd/packed_copy.h"
#include "sync/project/project.h"
#include "sync/project/wildcards.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* An entry of a folder, on either machine. */
struct entry_place {
    const char *dir, *name;
};

struct copy {
    const struct sync_args *args;
    struct session *session;
    char *cwd;
    struct remote target;
    const char *target_dir;
    const char *new_name; /* unless NULL: DEST ended with the copy's name */
    char *source_host;    /* NULL if the sources are local */
    struct entry_place *sources;
    size_t count, cap;
    struct strmap taken; /* their names */
    struct arena memory;
};

static bool is_dots(const char *name)
{
    return !strcmp(name, ".") || !strcmp(name, "..");
}

/* Cuts the first `len` bytes of `path` at their last slash. `dir` is NULL without memory. */
static struct entry_place split_path(struct copy *copy, const char *path, size_t len)
{
    while (len && path[len - 1] != '/')
        len--;
    const char *dir = len > 1 ? arena_strndup(&copy->memory, path, len - 1) : len ? "/" : "~";
    const char *name = arena_strdup(&copy->memory, path + len);
    return (struct entry_place){name ? dir : NULL, name};
}

static bool has_own_name(const char *path)
{
    const char *name = path_base(path);
    return *name && !is_dots(name) && !(name == path && *name == '~');
}

static int add_source(struct copy *copy, const char *path, struct error *err)
{
    if (!has_own_name(path))
        return error_set(err, ERR_REFUSED, "%s has no name of its own to be copied under", path);
    struct entry_place source = split_path(copy, path, strlen(path));
    struct entry_place *sources =
        array_grow(copy->sources, &copy->cap, copy->count + 1, sizeof *sources);
    if (sources)
        copy->sources = sources;
    size_t names_before = copy->taken.count;
    if (!sources || !source.dir || !strmap_add(&copy->taken, source.name, strlen(source.name)))
        return error_set(err, ERR_NOMEM, "cannot copy %s", path);
    if (copy->taken.count == names_before) {
        error_record(err, ERR_REFUSED, 0, "two of the sources are called %s", source.name);
        return copy->source_host ? error_hint(err, "hpcsync pull --into DIR keeps their folders")
                                 : ERR_REFUSED;
    }
    sources[copy->count++] = source;
    return 0;
}

static int by_place(const void *a, const void *b)
{
    const struct entry_place *one = a, *other = b;
    int order = strcmp(one->dir, other->dir);
    return order ? order : strcmp(one->name, other->name);
}

/* A pattern that matches nothing stays, and is reported as missing. */
static int add_matches(struct copy *copy, const char *path, struct error *err)
{
    struct entry_place start = split_path(copy, path, strcspn(path, "*?["));
    if (!start.dir)
        return error_set(err, ERR_NOMEM, "cannot copy %s", path);
    struct strmap matches = {0};
    size_t before = copy->count, position = 0;
    int rc = path_fault(start.name)
                 ? 0
                 : session_expand(copy->session, copy->source_host ? SIDE_FAR : SIDE_NEAR,
                                  start.dir, start.name, &matches, err);
    for (const struct strmap_item *item; !rc && (item = strmap_next(&matches, &position));) {
        char *match = path_join(start.dir, item->key);
        rc = match ? add_source(copy, match, err)
                   : error_set(err, ERR_NOMEM, "cannot copy %s", path);
        free(match);
    }
    strmap_free(&matches);
    if (rc || copy->count == before)
        return rc ? rc : add_source(copy, path, err);
    qsort(copy->sources + before, copy->count - before, sizeof *copy->sources, by_place);
    return 0;
}

static int take_word(struct copy *copy, const char *word, struct error *err)
{
    struct remote source = {0};
    struct stat st;
    int rc = remote_parse(word, copy->cwd, &source, err);
    if (!rc && !source.host && is_dots(path_base(source.dir))) {
        free(source.dir);
        if (!(source.dir = realpath(word, NULL)))
            rc = error_sys(err, errno, "cannot open %s", word);
    }
    if (!rc)
        rc = wildcards_in(word) && (source.host ? wildcards_in(source.dir) : lstat(word, &st))
                 ? add_matches(copy, source.dir, err)
                 : add_source(copy, source.dir, err);
    remote_free(&source);
    return rc;
}

static int check_machine(struct copy *copy, const char *word, bool is_first, struct error *err)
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
    if (!rc && is_first && source.host) {
        copy->source_host = arena_strdup(&copy->memory, source.host);
        rc = copy->source_host ? 0 : error_set(err, ERR_NOMEM, "cannot copy %s", word);
    }
    if (!rc && strcmp(source.host ? source.host : "", copy->source_host ? copy->source_host : ""))
        rc = error_set(err, ERR_USAGE, "all sources must be on one machine, and %s is not", word);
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
    return error_hint(err, "write %s:DIR for a host, or ./%s for a new name here", word, word);
}

static int check_options(const struct copy *copy, struct error *err)
{
    const struct sync_args *args = copy->args;
    if (!args->pack && (args->level >= 0 || args->keep_links || args->keep_lfs_pointers))
        return error_set(err, ERR_USAGE,
                         "--level, --keep-links and --keep-lfs-pointers go with --pack");
    if (!args->pack && args->follow_links) {
        error_record(err, ERR_USAGE, 0, "--follow-links goes with --pack");
        return error_hint(err, "otherwise links travel as links, unless you name them");
    }
    if (args->follow_links && args->keep_links)
        return error_set(err, ERR_USAGE, "--follow-links and --keep-links exclude each other");
    if (args->pack && copy->source_host) {
        error_record(err, ERR_USAGE, 0, "--pack takes a folder of this machine");
        return error_hint(err, "run hpcstage pack on %s, and copy the pack", copy->source_host);
    }
    if (!args->pack ||
        !(args->include.count || args->exclude_from.count || args->max_size || args->delete_all))
        return 0;
    error_record(err, ERR_USAGE, 0,
                 "--pack takes no --include, --exclude-from, --max-size or --delete");
    return error_hint(err, "--exclude and the folder's .hpcignore leave files out of a pack");
}

/* What stands at a place. One that cannot be looked at is taken for a folder, and the copy itself
 * says what is wrong. */
static int look(struct copy *copy, enum side side, struct entry_place place, bool is_source,
                uint8_t *type, struct error *err)
{
    struct endpoint_root root = {place.dir, &place.name, 1, .follows_files = is_source};
    struct endpoint *end;
    struct batch batch = {0};
    const struct op *op = batch_add(&batch, OP_STAT, place.name, 0);
    int rc = batch.failed ? error_set(err, ERR_NOMEM, "cannot look at %s", place.name)
                          : session_endpoint(copy->session, side, &root, &end, err);
    if (!rc)
        rc = end->methods->execute(end, &batch, err);
    *type = rc || op->error ? ENTRY_DIR : op->seen.type;
    batch_free(&batch);
    return rc == ERR_IO ? 0 : rc;
}

static bool has_suffix(const char *name)
{
    return strchr(name + 1, '.');
}

/* As with cp, DEST is the new name of a single file unless it is a folder or ends with a slash.
 * But nobody renames data.tar to incoming, so a new DEST that would drop the suffix is a folder. A
 * folder always goes into DEST, or else to repeat a copy would make a second one inside the first.
 */
static int choose_name(struct copy *copy, const char *word, struct error *err)
{
    const char *dir = copy->target_dir = copy->target.dir;
    if (copy->count > 1 || text_ends_with(word, "/") || !has_own_name(dir))
        return 0;
    struct entry_place target = split_path(copy, dir, strlen(dir)), source = copy->sources[0];
    if (!target.dir)
        return error_set(err, ERR_NOMEM, "cannot copy to %s", word);
    bool pulls = copy->source_host, pack = copy->args->pack;
    bool may_be_file = !pack || text_ends_with(target.name, ".zst");
    uint8_t types[2] = {ENTRY_FILE, ENTRY_FILE};
    /* The near side first, which mostly settles it without a round trip. */
    for (enum side side = SIDE_NEAR; may_be_file && side <= SIDE_FAR; side++) {
        bool is_source = pulls == (side == SIDE_FAR);
        if (!(is_source && pack) &&
            look(copy, side, is_source ? source : target, is_source, &types[side], err))
            return err->code;
        may_be_file = is_source ? types[side] == ENTRY_FILE : types[side] != ENTRY_DIR;
    }
    if (may_be_file && (types[pulls ? SIDE_NEAR : SIDE_FAR] || has_suffix(target.name) ||
                        !has_suffix(source.name))) {
        copy->target_dir = target.dir;
        copy->new_name = target.name;
    } else if (may_be_file) {
        report_say(copy->args->cli.report, NOTICE_INFO,
                   "%s has no suffix, so it is taken for a new folder to hold %s", word,
                   source.name);
    }
    return 0;
}

static int prepare(struct copy *copy, struct error *err)
{
    const struct cli_list *operands = &copy->args->cli.operands;
    size_t words = operands->count - 1;
    const char *target = operands->items[words];
    if (project_current_dir(&copy->cwd, err) || remote_parse(target, copy->cwd, &copy->target, err))
        return err->code;
    for (size_t i = 0; i < words; i++)
        if (check_machine(copy, operands->items[i], !i, err))
            return err->code;
    if (check_options(copy, err) || check_target(copy, target, err) ||
        session_open_place(copy->args, copy->source_host ? operands->items[0] : target,
                           &copy->session, err))
        return err->code;
    for (size_t i = 0; i < words; i++)
        if (take_word(copy, operands->items[i], err))
            return err->code;
    return choose_name(copy, target, err);
}

/* Copies the sources from `start` on that share its folder, and sets *end to the next. */
static int copy_group(struct copy *copy, size_t start, size_t *end, struct summary *summary,
                      struct error *err)
{
    bool pulls = summary->mode == SYNC_PULL, pack = copy->args->pack;
    const struct entry_place *first = &copy->sources[start];
    for (*end = start + 1;
         !pack && *end < copy->count && !strcmp(copy->sources[*end].dir, first->dir);)
        ++*end;
    const char **names = arena_alloc(&copy->memory, (*end - start) * sizeof *names);
    char *path = path_join(first->dir, first->name);
    for (size_t i = start; names && i < *end; i++)
        names[i - start] = copy->sources[i].name;
    struct copy_request request = {
        .mode = summary->mode,
        .near_dir = pulls ? copy->target_dir : first->dir,
        .far_dir = pulls ? first->dir : copy->target_dir,
        .names = {names, pack ? 0 : *end - start},
        .new_name = copy->new_name,
    };
    int rc = !names || !path ? error_set(err, ERR_NOMEM, "cannot copy %s", first->name)
             : pack          ? packed_copy(copy->session, request, path, summary, err)
                             : session_copy(copy->session, &request, summary, err);
    free(path);
    return rc;
}

/* One source's folder may be missing while the others are fine. A failed login ends it all. */
static int copy_groups(struct copy *copy, struct summary *summary, struct error *err)
{
    for (size_t start = 0, end; start < copy->count; start = end) {
        int rc = copy_group(copy, start, &end, summary, err);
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
    struct error err;
    int rc = prepare(&copy, &err);
    summary.mode = copy.source_host ? SYNC_PULL : SYNC_PUSH;
    if (!rc)
        rc = copy_groups(&copy, &summary, &err);
    session_close(copy.session);
    free(copy.sources);
    summary_free(&summary);
    strmap_free(&copy.taken);
    arena_free(&copy.memory);
    remote_free(&copy.target);
    free(copy.cwd);
    if (rc)
        return report_error(cli->report, &err);
    return summary.totals.conflicts || summary.totals.failures ? EXIT_FAILED : EXIT_DONE;
}
