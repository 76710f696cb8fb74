/* Taking things away from the destination, and the trash that keeps them. */
#include "base/path.h"
#include "base/strmap.h"
#include "base/text.h"
#include "sync/endpoint/trash_ops.h"
#include "sync/engine/run.h"

#include <errno.h>
#include <string.h>

static bool goes(const struct row *row)
{
    return row_is_open(row) && !row->retry &&
           (row->action == ACTION_REMOVE || row->action == ACTION_CLEAR);
}

static bool needs_trash(const struct run *run, const struct row *row)
{
    if (goes(row))
        return row->state[run->to].type != ENTRY_DIR;
    return row_is_open(row) && plan_keeps_replaced(row);
}

static void fail_for_want_of_trash(struct run *run, const struct error *why)
{
    run->outcome->trash = (struct trash_name){0};
    FOR_EACH_ROW (row, run->table) {
        if (!needs_trash(run, row))
            continue;
        struct error failure = *why;
        error_prefix(&failure, "%s was left alone", row->path);
        error_hint(&failure, "--no-trash does without the trash");
        run_fail_on(run, row, run->to, &failure);
    }
}

static int make_trash(struct run *run, struct error *err)
{
    if (run->job->no_trash || run->outcome->trash.text[0])
        return 0;
    run->outcome->trash = trash_name_now();

    struct batch batch = {0};
    trash_ops_add_folder(&batch, &run->outcome->trash);
    int rc = run_execute(run, run->to, &batch, err);
    if (!rc && trash_ops_failure(&batch))
        fail_for_want_of_trash(run, trash_ops_failure(&batch));
    batch_free(&batch);
    return rc;
}

/* The file is still as it was, so whoever held its lock in the last round has died. */
static bool wants_release(const struct pass *pass, const struct row *row)
{
    (void)pass;
    return row_is_open(row) && row->locked && row->action == ACTION_SEND;
}

static void add_release(const struct pass *pass, struct row *row, struct batch *batch)
{
    (void)pass;
    const char *lock = op_lock_path(batch, row->path);
    batch->failed |= !lock;
    batch_add(batch, OP_PURGE, lock, 0);
}

static void take_release(const struct pass *pass, struct row *row, const struct op *op)
{
    row->locked = false;
    if (op->error)
        run_fail_on(pass->run, row, pass->side, op->error);
}

int removal_prepare(struct run *run, struct error *err)
{
    struct pass pass = {run, run->to, wants_release, add_release, take_release};
    if (run_pass(pass, err))
        return err->code;
    FOR_EACH_ROW (row, run->table)
        if (needs_trash(run, row))
            return make_trash(run, err);
    return 0;
}

/* 0 for anything but a folder. */
static size_t depth_of(const char *path, const struct path_state *state)
{
    size_t depth = 0;
    for (; state->type == ENTRY_DIR && path; path = strchr(path + 1, '/'))
        depth++;
    return depth;
}

static size_t folder_depth(const struct run *run, const struct row *row)
{
    return depth_of(row->path, &row->state[run->to]);
}

static bool wants_removal(const struct pass *pass, const struct row *row)
{
    return goes(row) && folder_depth(pass->run, row) == pass->number;
}

static void add_removal(const struct pass *pass, struct row *row, struct batch *batch)
{
    run_guard(pass->run, batch, batch_add(batch, OP_REMOVE, row->path, 0), row, pass->number == 0);
}

/* SFTP does not tell why a folder stays. */
static bool is_fault(const struct error *why)
{
    return why->code == ERR_NOMEM || why->sys == EIO || why->sys == ENOSPC || why->sys == EDQUOT;
}

static void take_removal(const struct pass *pass, struct row *row, const struct op *op)
{
    bool is_folder = pass->number > 0, clears = row->action == ACTION_CLEAR;
    if (!op->error) {
        row_set_state(row, pass->run->to, &(struct path_state){0});
        row->base = (struct base){0};
        row->removed |= !is_folder;
        row->retry = clears;
        row->done = !clears;
    } else if (is_folder && !is_fault(op->error)) {
        /* It holds ignored files, which are not ours to remove. */
        row->action = clears ? ACTION_CONFLICT : ACTION_NONE;
        row->reason = REASON_FOLDER;
    } else {
        run_write_failed(pass->run, row, op->error);
    }
}

/* Lists all that is left in the folders that go, ignored or not. */
static int list_remains(struct run *run, struct strmap *going, struct listing *found,
                        struct error *err)
{
    struct selection *all = NULL;
    int rc = selection_new(NULL, SELECTION_NO_FILES, NULL, &all, err);
    for (size_t i = 0; !rc && i < run->table->count; i++) {
        const struct row *row = &run->table->rows[i];
        if (goes(row) && folder_depth(run, row))
            rc = strmap_add(going, row->path, strlen(row->path))
                     ? selection_name(all, row->path, err)
                     : error_set(err, ERR_NOMEM, "cannot remove %s", row->path);
    }
    struct endpoint *end = run->ends[run->to];
    if (!rc && end->methods->scan(end, all, NULL, found, err))
        rc = run_blame(run, run->to, err);
    selection_free(all);
    return rc;
}

/* The going folder whose cache this is, or is part of. Else NULL. */
static struct strmap_item *cache_owner(const struct strmap *going, const struct listed *entry)
{
    for (const char *slash = entry->path; (slash = strchr(slash, '/')); slash++) {
        struct strmap_item *owner = strmap_find(going, entry->path, slash - entry->path);
        char name[PATH_NAME_MAX_BYTES + 1] = "";
        size_t len = strcspn(slash + 1, "/");
        memcpy(name, slash + 1, MIN_OF(len, PATH_NAME_MAX_BYTES));
        if (owner && cache_pattern(name, slash[len + 1] || entry->state.type == ENTRY_DIR))
            return owner;
    }
    return NULL;
}

/* Leaves in `found` the caches of the folders that hold nothing else. */
static void pick_caches(const struct strmap *going, struct listing *found)
{
    for (size_t i = 0; i < found->count; i++) {
        const char *path = found->entries[i].path;
        if (strmap_find(going, path, strlen(path)) || cache_owner(going, &found->entries[i]))
            continue;
        for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
            struct strmap_item *occupied = strmap_find(going, path, slash - path);
            if (occupied)
                occupied->number = 1;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        const struct strmap_item *owner = cache_owner(going, &found->entries[i]);
        if (owner && !owner->number)
            found->entries[kept++] = found->entries[i];
    }
    found->count = kept;
}

/* What cannot be removed stays, and its folder with it. */
static int remove_listed(struct run *run, const struct listing *found, size_t depth,
                         struct error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < found->count;) {
        struct batch batch = {0};
        for (; i < found->count && batch.count < BATCH_MAX_OPS; i++) {
            struct row row = {found->entries[i].path};
            row.state[run->to] = found->entries[i].state;
            if (folder_depth(run, &row) == depth)
                run_guard(run, &batch, batch_add(&batch, OP_REMOVE, row.path, 0), &row, !depth);
        }
        rc = run_execute(run, run->to, &batch, err);
        batch_free(&batch);
    }
    return rc;
}

/* Python would import a folder that its caches keep alive. They go to the trash, since a swap file
 * may hold an edit that was never saved. */
static int remove_caches(struct run *run, struct error *err)
{
    struct strmap going = {0};
    struct listing found = {0};
    int rc = list_remains(run, &going, &found, err);
    pick_caches(&going, &found);
    if (!rc && found.count)
        rc = make_trash(run, err);
    size_t deepest = 0;
    for (size_t i = 0; i < found.count; i++)
        deepest = MAX_OF(deepest, depth_of(found.entries[i].path, &found.entries[i].state));
    if (run->job->no_trash || run->outcome->trash.text[0])
        for (size_t turn = 0; !rc && turn <= deepest; turn++) /* files, then the deepest folders */
            rc = remove_listed(run, &found, turn ? deepest + 1 - turn : 0, err);
    strmap_free(&going);
    listing_free(&found);
    return rc;
}

int removal_run(struct run *run, struct error *err)
{
    size_t deepest = 0;
    FOR_EACH_ROW (row, run->table)
        if (goes(row))
            deepest = MAX_OF(deepest, folder_depth(run, row));

    struct pass pass = {run, run->to, wants_removal, add_removal, take_removal};
    int rc = run_pass(pass, err);
    if (!rc && deepest && run->job->is_project)
        rc = remove_caches(run, err);
    for (pass.number = deepest; !rc && pass.number; pass.number--)
        rc = run_pass(pass, err);
    return rc;
}

/* ---- Litter: old trash, and the files of writes that never ended ---- */

/* Others make temporary files too, and `hpcstage pack` keeps one for hours. */
#define ABANDONED_AFTER_S 86400

/* The folders where an earlier sync began a write and did not see it end. */
static int list_interrupted(const struct run *run, struct strmap *folders, struct error *err)
{
    FOR_EACH_ROW (row, run->table) {
        if (row->pending && row->pending_side == run->to &&
            !strmap_add(folders, row->path, path_dir_len(row->path)))
            return error_set(err, ERR_NOMEM, "cannot go on with the sync");
    }
    return 0;
}

static bool may_be_in_use(const char *path, const struct strmap *interrupted)
{
    const char *name = path_base(path);
    return tree_is_temp_name(name) && !text_starts_with(name, TREE_PARTIAL_PREFIX) &&
           !path_within(path, SELECTION_TRASH_NAME) &&
           !strmap_find(interrupted, path, path_dir_len(path));
}

static int sweep_some(struct run *run, const struct note *notes, size_t count,
                      const struct strmap *interrupted, struct error *err)
{
    struct batch looks = {0}, purges = {0};
    for (const struct note *note = notes; note < notes + count; note++) {
        if (note->kind != NOTE_STALE)
            continue;
        if (may_be_in_use(note->path, interrupted))
            batch_add(&looks, OP_STAT, note->path, 0);
        else
            batch_add(&purges, OP_PURGE, note->path, 0);
    }
    int rc = run_execute(run, run->to, &looks, err);
    for (size_t i = 0; !rc && i < looks.count; i++) {
        const struct op *look = &looks.ops[i];
        if (!look->error && path_state_has_contents(&look->seen) &&
            look->seen.mtime_s < run->started_s - ABANDONED_AFTER_S)
            batch_add(&purges, OP_PURGE, look->path, 0);
    }
    if (!rc)
        rc = run_execute(run, run->to, &purges, err);
    for (size_t i = 0; !rc && i < purges.count; i++)
        if (purges.ops[i].error)
            progress_notice(run->job->progress, NOTICE_DETAIL, "%s", purges.ops[i].error->message);
    batch_free(&looks);
    batch_free(&purges);
    return rc;
}

int removal_clear_stale(struct run *run, struct error *err)
{
    const struct listing *scan = &run->outcome->notes[run->to];
    struct strmap interrupted = {0};
    int rc = scan->note_count ? list_interrupted(run, &interrupted, err) : 0;
    for (size_t at = 0; !rc && at < scan->note_count; at += BATCH_MAX_OPS)
        rc = sweep_some(run, scan->notes + at, MIN_OF(scan->note_count - at, BATCH_MAX_OPS),
                        &interrupted, err);
    strmap_free(&interrupted);
    return rc;
}
