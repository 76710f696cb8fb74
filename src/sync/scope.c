/* The limits on what one run may touch. */
#include "base/path.h"
#include "sync/run.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The part of the absolute `path` below `dir`, or NULL if it lies elsewhere. */
static const char *below(const char *path, const char *dir)
{
    if (!path_within(path + 1, dir + 1))
        return NULL;
    path += strlen(dir);
    return path + (*path == '/');
}

/* One root may lie in the other only where the selection leaves it out. */
static int check_nesting(const struct run *run, enum side outer, struct error *err)
{
    const char *inner_root = run->ends[side_other(outer)]->root;
    const char *path = below(inner_root, run->ends[outer]->root);
    enum verdict verdict = VERDICT_SELECTED;
    if (!path || (*path && selection_test(run->job->selection, path, true, &verdict, NULL, err)))
        return path ? err->code : 0;
    if (verdict == VERDICT_IGNORED)
        return 0;
    if (!*path)
        return error_set(err, ERR_REFUSED, "%s is both source and destination", inner_root);
    error_record(err, ERR_REFUSED, 0, "%s lies inside %s", inner_root, run->ends[outer]->root);
    return error_hint(err, "choose a folder elsewhere, or leave it out with --exclude /%s", path);
}

int scope_check_roots(const struct run *run, struct error *err)
{
    const struct endpoint *source = run->ends[run->from], *target = run->ends[run->to];
    if (!source->root_exists && !run->job->compare_only) {
        error_record(err, ERR_IO, ENOENT, "cannot open %s", source->root);
        return run_blame(run, run->from, err);
    }
    if (run->job->delete_all && (target->root_is_home || !strcmp(target->root, "/"))) {
        error_record(err, ERR_REFUSED, 0, "--delete is refused in %s, which is %s", target->root,
                     target->root_is_home ? "the home folder" : "the root folder");
        error_hint(err, "give the project a folder of its own");
        return run_blame(run, run->to, err);
    }
    if (run->ends[SIDE_FAR]->remote)
        return 0;
    return check_nesting(run, SIDE_NEAR, err) ? err->code : check_nesting(run, SIDE_FAR, err);
}

/* A named link is followed, so the far end must not be the one who chose where it leads. */
static int check_planted_links(const struct run *run, const char *named, struct error *err)
{
    for (size_t len = strlen(named); len; len--) {
        if (named[len] && named[len] != '/')
            continue;
        const struct row *row = table_find_prefix(run->table, named, len);
        if (!row || row->state[SIDE_NEAR].type != ENTRY_DIR)
            continue;
        bool planted = (row->base.type == ENTRY_SYMLINK && row->base.sent_to[SIDE_NEAR]) ||
                       (row->pending && row->pending_side == SIDE_NEAR);
        struct stat st;
        char *full = planted ? path_join(run->job->near->root, row->path) : NULL;
        planted = planted && (!full || lstat(full, &st) || S_ISLNK(st.st_mode));
        free(full);
        if (planted) {
            error_record(err, ERR_REFUSED, 0,
                         "%s is a link that a pull made, so it is not followed", row->path);
            return error_hint(err, "remove the link, and a pull will make a folder there");
        }
    }
    return 0;
}

static void check_selects_something(struct run *run, const char *named)
{
    const struct row *row = table_find(run->table, named);
    if (row && row->in_scope &&
        (row->state[run->from].type ||
         (row->state[run->to].type && (run->job->compare_only || row->base.sent_to[run->to]))))
        return;
    struct error why;
    error_record(&why, ERR_IO, ENOENT, "cannot find %s in %s", named, run->ends[run->from]->root);
    run_fail_on(run, NULL, run->from, &why);
}

/* What lies at or below a path that could not be read is unknown, not missing. */
static void exclude_faults(struct run *run, enum side side)
{
    const struct listing *scan = &run->outcome->notes[side];
    for (size_t i = 0; i < scan->note_count; i++) {
        const struct note *note = &scan->notes[i];
        if (note->kind != NOTE_FAULT)
            continue;
        struct error why;
        error_record(&why, ERR_IO, 0, "%s", note->message);
        run_fail_on(run, NULL, side, &why);
        run->rules.no_removals = true;

        struct row *top = table_find(run->table, note->path);
        size_t start = top ? top - run->table->rows : 0;
        size_t end = top           ? table_subtree_end(run->table, start)
                     : *note->path ? 0
                                   : run->table->count;
        for (size_t at = start; at < end; at++)
            run->table->rows[at].in_scope = false;
    }
}

/* Writing these would let the far end run code here, or send our next push elsewhere. Any letter
 * case counts, as it does on a Mac. */
static bool is_guarded(const char *path)
{
    for (const char *name = path; *name; name += *name == '/') {
        size_t len = strcspn(name, "/");
        if ((len == 4 && !strncasecmp(name, ".git", len)) ||
            (len == 8 && !strncasecmp(name, ".hpcsync", len)))
            return true;
        name += len;
    }
    return false;
}

static bool is_off_limits(const struct run *run, const struct row *row)
{
    const struct sync_job *job = run->job;
    if (run->to != SIDE_NEAR || !job->is_project || !is_guarded(row->path))
        return false;
    for (size_t i = 0; i < job->named.count; i++)
        if (path_within(row->path, job->named.items[i]) && is_guarded(job->named.items[i]))
            return false;
    return true;
}

static void prepare_row(const struct run *run, struct row *row)
{
    if (run->job->checksum)
        row->hash_status[SIDE_NEAR] = row->hash_status[SIDE_FAR] = HASH_UNKNOWN;
    if (run->to == SIDE_FAR && state_has_contents(&row->state[SIDE_NEAR]))
        row->base.tracked = row->tracked = selection_is_tracked(run->job->selection, row->path);
    row->done = is_off_limits(run, row);
}

int scope_finish(struct run *run, struct error *err)
{
    exclude_faults(run, SIDE_NEAR);
    exclude_faults(run, SIDE_FAR);
    for (size_t i = 0; i < run->job->named.count; i++) {
        const char *named = run->job->named.items[i];
        if (check_planted_links(run, named, err))
            return err->code;
        if (!run->rules.no_removals) /* else the scan has said what is wrong */
            check_selects_something(run, named);
    }
    for (size_t i = 0; i < run->table->count; i++)
        if (run->table->rows[i].in_scope)
            prepare_row(run, &run->table->rows[i]);
    return 0;
}
