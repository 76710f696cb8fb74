/* Links whose meaning lies beyond the sync. A path may be a link on one side and a folder on the
 * other, as where `outputs` on a cluster leads into scratch: that is a conflict unless the user
 * ignores the folder, or names it, now or in an earlier sync. And a link may arrive of no use. */
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/state_dir.h"
#include "sync/engine/run.h"
#include "sync/plan/pulled_links.h"
#include "tree/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Beside the record: the folders that a PATH has named or led through, each ended by a NUL. */
#define NAMED_LIST_KEY "/named"
#define NAMED_LIST_MAX_BYTES ((size_t)1 << 30)

/* ---- Ignored folders. A rule such as `data/` does not match the link that stands for one. ---- */

static bool may_hide_folder(const struct pass *pass, const struct row *row)
{
    enum verdict verdict;
    struct error ignored;
    return row->in_scope && row->state[side_other(pass->side)].type == ENTRY_SYMLINK &&
           !path_state_has_contents(&row->state[pass->side]) &&
           !selection_test(pass->run->job->selection, row->path, true, &verdict, NULL, &ignored) &&
           verdict == VERDICT_IGNORED;
}

static void take_folder_look(const struct pass *pass, struct row *row, const struct op *op)
{
    struct error ignored;
    if (op->error)
        return;
    row_set_state(row, pass->side, &op->seen);
    row->in_scope = op->seen.type != ENTRY_DIR;
    if (!row->in_scope && !path_dir_len(row->path))
        (void)listing_note(&pass->run->outcome->notes[side_other(pass->side)], NOTE_IGNORED,
                           row->path, "", &ignored);
}

/* ---- The far side's link, copied here, where a pull now asks for what it leads to ---- */

static int is_copy_of_far_link(const struct run *run, const struct row *row, bool *is_copy,
                               struct error *err)
{
    char *full = path_join(run->job->near->root, row->path), target[LINK_MAX_BYTES];
    if (!full)
        return error_set(err, ERR_NOMEM, "cannot look at %s", row->path);
    ssize_t len = readlink(full, target, sizeof target);
    *is_copy = len > 0 && row->base.type == ENTRY_SYMLINK &&
               row->base.hash == content_hash(0, target, len) && access(full, F_OK) &&
               !selection_is_tracked(run->job->selection, row->path);
    int rc = len <= 0 || *is_copy ? 0 : pulled_links_has(full, is_copy, err);
    free(full);
    return rc;
}

static int remove_near_link(const struct run *run, const char *path, struct error *err)
{
    struct tree *tree = NULL;
    struct tree_writer *writer = NULL;
    struct tree_entry link;
    char *folder = strndup(path, path_dir_len(path));
    int rc = folder ? tree_open(run->job->near->root, false, &tree, err)
                    : error_set(err, ERR_NOMEM, "cannot remove %s", path);
    if (!rc)
        rc = tree_trust_path(tree, folder, err);
    if (!rc)
        rc = tree_writer_new(tree, &writer, err);
    if (!rc)
        rc = tree_stat(writer, path, &link, err);
    if (!rc && link.type == ENTRY_SYMLINK)
        rc = tree_remove(writer, &(struct tree_put){path, .expected = &link}, err);
    tree_writer_free(writer);
    tree_close(tree);
    free(folder);
    return rc;
}

/* The length of the next folder of `path` after its first `len` bytes, or of all of it; else 0. */
static size_t next_prefix(const char *path, size_t len)
{
    return path[len] ? len + 1 + strcspn(path + len + 1, "/") : 0;
}

static int clear_way_to(struct run *run, const char *named, bool *again, struct error *err)
{
    for (size_t len = 0; run->to == SIDE_NEAR && (len = next_prefix(named, len));) {
        struct row *row = table_find_prefix(run->table, named, len);
        bool is_copy = false;
        if (!row || !row->in_scope || row->state[SIDE_FAR].type != ENTRY_DIR)
            break;
        if (is_copy_of_far_link(run, row, &is_copy, err))
            return err->code;
        if (!is_copy)
            continue;
        progress_notice(run->job->progress, NOTICE_INFO,
                        "the link %s here makes way for a folder with what it leads to there",
                        row->path);
        if (run->job->dry_run)
            FOR_EACH_IN_SUBTREE (below, run->table, row)
                row_set_state(below, SIDE_NEAR, &(struct path_state){0});
        *again |= !run->job->dry_run;
        return run->job->dry_run ? 0 : remove_near_link(run, row->path, err);
    }
    bool follows_files = !run->job->is_project && run->from == SIDE_NEAR;
    return pulled_links_check(run->job->near->root, named, follows_files, err);
}

/* ---- Folders that were named ---- */

struct named_list {
    char *path;
    struct buf file;
    struct strmap folders;
};

static int load_named(const struct run *run, struct named_list *list, struct error *err)
{
    if (list->path)
        return 0;
    list->path = record_side_path(run->record, NAMED_LIST_KEY);
    if (!list->path)
        return error_set(err, ERR_NOMEM, "cannot open the sync record");
    if (state_dir_read(list->path, NAMED_LIST_MAX_BYTES, &list->file, err))
        return err->code;
    for (size_t at = 0, len; at < list->file.len; at += len + 1) {
        const char *folder = (const char *)list->file.data + at;
        len = strnlen(folder, list->file.len - at);
        if (!strmap_add(&list->folders, folder, len))
            return error_set(err, ERR_NOMEM, "cannot read %s", list->path);
    }
    return 0;
}

static int remember_named(const struct run *run, struct named_list *list, struct error *err)
{
    if (load_named(run, list, err))
        return err->code;
    size_t known = list->folders.count;
    for (size_t i = 0; i < run->job->named.count; i++) {
        const char *named = run->job->named.items[i];
        for (size_t len = 0; (len = next_prefix(named, len));) {
            const struct row *row = table_find_prefix(run->table, named, len);
            if (!row || row->state[run->from].type != ENTRY_DIR ||
                strmap_find(&list->folders, named, len))
                continue;
            buf_put(&list->file, row->path, len + 1);
            if (!strmap_add(&list->folders, named, len) || list->file.failed)
                return error_set(err, ERR_NOMEM, "cannot write %s", list->path);
        }
    }
    return list->folders.count == known
               ? 0
               : io_replace_file(list->path, list->file.data, list->file.len, 0600, err);
}

static bool is_link_and_folder(const struct run *run, const struct row *row)
{
    uint8_t near = row->state[SIDE_NEAR].type, far = row->state[SIDE_FAR].type;
    if (near == ENTRY_DIR)
        return far == ENTRY_SYMLINK;
    return near == ENTRY_SYMLINK && far == ENTRY_DIR &&
           !selection_is_tracked(run->job->selection, row->path);
}

static int follow_if_named(struct run *run, struct named_list *list, const char *path, bool *again,
                           struct error *err)
{
    if (load_named(run, list, err))
        return err->code;
    if (!strmap_find(&list->folders, path, strlen(path)) ||
        selection_leads_to_named(run->job->selection, path))
        return 0;
    if (pulled_links_check(run->job->near->root, path, false, err))
        return err->code;
    if (!strmap_add(&run->followed, path, strlen(path)))
        return error_set(err, ERR_NOMEM, "cannot follow %s", path);
    *again = true;
    return selection_follow(run->job->selection, path, err);
}

int links_settle(struct run *run, bool *again, struct error *err)
{
    const struct sync_job *job = run->job;
    int rc = 0;
    *again = false;
    for (enum side side = SIDE_NEAR; !rc && side <= SIDE_FAR; side++)
        rc = run_pass((struct pass){run, side, may_hide_folder, NULL, take_folder_look}, err);
    for (size_t i = 0; !rc && i < job->named.count; i++)
        rc = clear_way_to(run, job->named.items[i], again, err);

    struct named_list list = {0};
    for (size_t i = 0; !rc && i < run->table->count; i++) {
        const struct row *row = &run->table->rows[i];
        if (row->in_scope && row->base.type == ENTRY_DIR && is_link_and_folder(run, row))
            rc = follow_if_named(run, &list, row->path, again, err);
    }
    if (!rc && job->named.count && job->is_project && !job->dry_run && !job->compare_only)
        rc = remember_named(run, &list, err);
    strmap_free(&list.folders);
    buf_free(&list.file);
    free(list.path);
    return rc;
}

/* ---- Links that arrive without what they lead to ---- */

#define STRAYS_NAMED 3

struct link_end {
    char target[LINK_MAX_BYTES + 1];                /* empty if the link has gone */
    char path[PATH_MAX_BYTES + LINK_MAX_BYTES + 2]; /* the tree path that it leads to */
    bool outside;
    bool absolute; /* it spells out the source's root */
};

/* The part of the absolute `target` that follows the source's root, by either name; or NULL. */
static const char *after_source_root(const struct run *run, const char *target)
{
    const char *roots[] = {run->ends[run->from]->root,
                           run->from == SIDE_FAR ? run->job->far_dir : run->job->near_dir};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (roots[i][0] == '/' && roots[i][1] && path_within(target + 1, roots[i] + 1))
            return target + strlen(roots[i]);
    return NULL;
}

/* Both sides have the link by now, so it is read on the near one. */
static void find_end(const struct run *run, const struct row *row, struct link_end *end)
{
    char *full = path_join(run->job->near->root, row->path);
    ssize_t got = full ? readlink(full, end->target, LINK_MAX_BYTES) : -1;
    free(full);
    end->target[MAX_OF(got, 0)] = '\0';
    const char *inside = end->target[0] == '/' ? after_source_root(run, end->target) : NULL;
    snprintf(end->path, sizeof end->path, "%.*s/%s", inside ? 0 : (int)path_dir_len(row->path),
             row->path, inside ? inside : end->target);
    end->absolute = inside;
    end->outside = !path_flatten(end->path) || (end->target[0] == '/' && !inside);
}

static void note_stray(struct run *run, const struct row *row, const struct link_end *end,
                       bool end_came)
{
    const char *where = run->to == SIDE_FAR ? "there" : "here";
    struct error why;
    if (end->outside)
        error_record(&why, ERR_IO, 0,
                     "%s is a link to %s, which did not come with it: for a folder name the link "
                     "as a PATH, and for a file use hpcsync copy",
                     row->path, end->target);
    else if (end_came)
        error_record(&why, ERR_IO, 0,
                     "%s still leads to %s, not to the copy of that %s, which is %s: a relative "
                     "link would work on both sides",
                     row->path, end->target, where, *end->path ? end->path : ".");
    else
        error_record(&why, ERR_IO, 0,
                     "%s is a link that leads nowhere %s: name %s too, if it exists%s", row->path,
                     where, end->path, end->absolute ? ", and make the link relative" : "");

    struct failure *warning = arena_alloc(&run->table->strings, sizeof *warning);
    const char *message = arena_strdup(&run->table->strings, why.message);
    if (warning && message) {
        *warning = (struct failure){row->path, message, run->outcome->warnings};
        run->outcome->warnings = warning;
    } else {
        progress_notice(run->job->progress, NOTICE_WARNING, "%s", why.message);
    }
}

/* The first path of a stray that sorts after `previous`, or NULL. Threads found them in any order.
 */
static const char *next_stray(const struct failure *strays, const char *previous)
{
    const char *next = NULL;
    for (const struct failure *stray = strays; stray; stray = stray->next)
        if (strcmp(stray->path, previous) > 0 && (!next || strcmp(stray->path, next) < 0))
            next = stray->path;
    return next;
}

/* One line, however many there are. */
static void say_strays(const struct run *run)
{
    const struct failure *strays = run->outcome->warnings;
    struct progress *progress = run->job->progress;
    size_t count = 0;
    for (const struct failure *stray = strays; stray; stray = stray->next, count++)
        progress_notice(progress, strays->next ? NOTICE_DETAIL : NOTICE_WARNING, "%s",
                        stray->message);
    if (count < 2)
        return;
    struct buf names = {0};
    const char *path = "";
    for (size_t i = 0; i < STRAYS_NAMED && (path = next_stray(strays, path)); i++)
        buf_printf(&names, "%s%s", i ? ", " : "", path);
    if (count > STRAYS_NAMED)
        buf_printf(&names, " and %s more", text_count(count - STRAYS_NAMED).text);
    progress_notice(progress, NOTICE_WARNING, "%s links lead to nothing that came with them: %s",
                    text_count(count).text, buf_text(&names) ? buf_text(&names) : "");
    buf_free(&names);
}

static bool has_arrived(const struct row *row, enum side from)
{
    return row->in_scope && row->state[from].type == ENTRY_SYMLINK &&
           (row->action == ACTION_SEND || (row->action == ACTION_SAME && row->named));
}

/* A destination that this sync has made holds only what the table has. That saves a round trip. */
static bool is_surely_missing(const struct run *run, const struct link_end *end)
{
    char top[sizeof end->path];
    snprintf(top, sizeof top, "%.*s", (int)strcspn(end->path, "/"), end->path);
    return !run->ends[run->to]->root_exists && end->target[0] && !end->outside &&
           !path_fault(end->path) && !table_find(run->table, top);
}

/* The table knows nothing of what is ignored or was not named. */
static bool end_is_unknown(const struct pass *pass, const struct row *row)
{
    if (!has_arrived(row, pass->run->from))
        return false;
    struct link_end end;
    find_end(pass->run, row, &end);
    const struct row *known = table_find(pass->run->table, end.path);
    return end.target[0] && !end.outside && !path_fault(end.path) &&
           !is_surely_missing(pass->run, &end) &&
           (end.absolute || !(known && known->in_scope && known->state[pass->side].type));
}

static void add_end_look(const struct pass *pass, struct row *row, struct batch *batch)
{
    struct link_end end;
    find_end(pass->run, row, &end);
    const char *path = arena_strdup(&batch->memory, end.path);
    batch_add(batch, OP_STAT, path ? path : row->path, 0);
}

static void take_end_look(const struct pass *pass, struct row *row, const struct op *op)
{
    struct link_end end;
    find_end(pass->run, row, &end);
    bool came = op->error || op->seen.type;
    if (end.absolute || !came)
        note_stray(pass->run, row, &end, came);
}

int links_report_strays(struct run *run, struct error *err)
{
    FOR_EACH_ROW (row, run->table) {
        if (!has_arrived(row, run->from))
            continue;
        struct link_end end;
        find_end(run, row, &end);
        if (end.outside || (end.absolute && !*end.path))
            note_stray(run, row, &end, !end.outside);
        else if (is_surely_missing(run, &end))
            note_stray(run, row, &end, false);
    }
    int rc =
        run_pass((struct pass){run, run->to, end_is_unknown, add_end_look, take_end_look}, err);
    say_strays(run);
    return rc;
}
