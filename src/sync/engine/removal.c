/* Taking things away from the destination, and the trash that keeps them. */
#include "sync/engine/run.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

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
    for (size_t i = 0; i < run->table->count; i++) {
        struct row *row = &run->table->rows[i];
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
    bool needed = false;
    for (size_t i = 0; i < run->table->count && !needed; i++)
        needed = needs_trash(run, &run->table->rows[i]);
    if (!needed || run->job->no_trash || run->outcome->trash.text[0])
        return 0;
    run->outcome->trash = trash_name_now();

    char folder[sizeof SELECTION_TRASH_NAME + sizeof run->outcome->trash];
    snprintf(folder, sizeof folder, SELECTION_TRASH_NAME "/%s", run->outcome->trash.text);
    struct batch batch = {0};
    /* Files from a private folder must not become readable here. */
    batch_add(&batch, OP_MKDIR, folder, 0)->wanted =
        (struct file_state){.type = ENTRY_DIR, .mode = 0700};
    static const char hide_all[] = "*\n";
    struct op *op = batch_add(&batch, OP_PUT, SELECTION_TRASH_NAME "/.gitignore", 0);
    op->data = (struct bytes){(const uint8_t *)hide_all, sizeof hide_all - 1};
    op->wanted = (struct file_state){
        .type = ENTRY_FILE, .mode = 0644, .size = op->data.len, .mtime_s = time(NULL)};
    int rc = run_execute(run, run->to, &batch, err);
    for (size_t i = 0; !rc && i < batch.count; i++) {
        const struct error *why = batch.ops[i].error;
        if (why && why->code != ERR_CONFLICT) { /* else it is there already */
            fail_for_want_of_trash(run, why);
            break;
        }
    }
    batch_free(&batch);
    return rc;
}

/* The file is still as it was, so whoever held its claim in the last round has died. */
static bool wants_release(const struct run *run, const struct row *row, const struct pass *pass)
{
    (void)run;
    (void)pass;
    return row_is_open(row) && row->claimed && row->action == ACTION_SEND;
}

static uint64_t add_release(struct run *run, struct batch *batch, struct row *row, uint64_t offset,
                            const struct pass *pass)
{
    (void)run;
    (void)offset;
    (void)pass;
    const char *claim = op_claim_path(batch, row->path);
    batch->failed |= !claim;
    batch_add(batch, OP_PURGE, claim, 0);
    return 0;
}

static void take_release(struct run *run, struct row *row, const struct op *op,
                         const struct pass *pass)
{
    row->claimed = false;
    if (op->error)
        run_fail_on(run, row, pass->side, op->error);
}

int removal_prepare(struct run *run, struct error *err)
{
    struct pass pass = {run->to, wants_release, add_release, take_release};
    return run_pass(run, &pass, err) ? err->code : make_trash(run, err);
}

/* 0 for anything but a folder. */
static size_t folder_depth(const struct run *run, const struct row *row)
{
    size_t depth = 0;
    if (row->state[run->to].type == ENTRY_DIR)
        for (const char *slash = row->path; slash; slash = strchr(slash + 1, '/'))
            depth++;
    return depth;
}

static bool wants_removal(const struct run *run, const struct row *row, const struct pass *pass)
{
    return goes(row) && folder_depth(run, row) == pass->number;
}

static uint64_t add_removal(struct run *run, struct batch *batch, struct row *row, uint64_t offset,
                            const struct pass *pass)
{
    (void)offset;
    run_guard(run, batch, batch_add(batch, OP_REMOVE, row->path, 0), row, pass->number == 0);
    return 0;
}

/* SFTP does not tell why a folder stays. */
static bool is_fault(const struct error *why)
{
    return why->code == ERR_NOMEM || why->sys == EIO || why->sys == ENOSPC || why->sys == EDQUOT;
}

static void take_removal(struct run *run, struct row *row, const struct op *op,
                         const struct pass *pass)
{
    bool is_folder = pass->number > 0, clears = row->action == ACTION_CLEAR;
    if (!op->error) {
        row_set_state(row, run->to, &(struct file_state){0});
        row->base = (struct base){0};
        row->removed |= !is_folder;
        row->retry = clears;
        row->done = !clears;
    } else if (is_folder && !is_fault(op->error)) {
        /* It holds ignored files, such as __pycache__, which are not ours to remove. */
        row->action = clears ? ACTION_CONFLICT : ACTION_NONE;
        row->reason = REASON_FOLDER;
    } else {
        run_write_failed(run, row, op->error);
    }
}

int removal_run(struct run *run, struct error *err)
{
    size_t deepest = 0;
    for (size_t i = 0; i < run->table->count; i++)
        if (goes(&run->table->rows[i]))
            deepest = MAX_OF(deepest, folder_depth(run, &run->table->rows[i]));

    struct pass pass = {run->to, wants_removal, add_removal, take_removal};
    int rc = run_pass(run, &pass, err);
    for (pass.number = deepest; !rc && pass.number; pass.number--)
        rc = run_pass(run, &pass, err);
    return rc;
}
