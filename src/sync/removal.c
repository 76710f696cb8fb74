/* Taking things away from the destination, and the trash that keeps them. */
#include "sync/run.h"

#include <string.h>
#include <time.h>

static bool goes(const struct row *row)
{
    return row->in_scope && !row->done && !row->retry &&
           (row->action == ACTION_REMOVE || row->action == ACTION_CLEAR);
}

static bool needs_trash(const struct run *run, const struct row *row)
{
    if (goes(row))
        return row->state[run->to].type != ENTRY_DIR;
    return row->in_scope && !row->done && row->action == ACTION_SEND &&
           row->reason == REASON_FORCED;
}

int removal_prepare(struct run *run, struct error *err)
{
    bool needed = false;
    for (size_t i = 0; i < run->table->count && !needed; i++)
        needed = needs_trash(run, &run->table->rows[i]);
    if (!needed || run->job->no_trash || run->outcome->trash.text[0])
        return 0;
    run->outcome->trash = trash_name_now();

    /* If this fails, it is there already or the moves will say what is wrong. */
    static const char hide_all[] = "*\n";
    struct batch batch = {0};
    struct op *op = batch_add(&batch, OP_PUT, SELECTION_TRASH_NAME "/.gitignore", 0);
    op->data = (struct bytes){(const uint8_t *)hide_all, sizeof hide_all - 1};
    op->wanted = (struct file_state){
        .type = ENTRY_FILE, .mode = 0644, .size = op->data.len, .mtime_s = time(NULL)};
    int rc = run_execute(run, run->to, &batch, err);
    batch_free(&batch);
    return rc;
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
    } else if (is_folder) {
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

int removal_sweep(struct run *run, struct error *err)
{
    const struct listing *scan = &run->outcome->notes[run->to];
    struct batch batch = {0};
    for (size_t i = 0; i < scan->note_count && batch.count < BATCH_MAX_OPS; i++)
        if (scan->notes[i].kind == NOTE_LITTER)
            batch_add(&batch, OP_PURGE, scan->notes[i].path, 0);
    int rc = run_execute(run, run->to, &batch, err);
    for (size_t i = 0; !rc && i < batch.count; i++)
        if (batch.ops[i].error)
            progress_notice(run->job->progress, NOTICE_DETAIL, "%s", batch.ops[i].error->message);
    batch_free(&batch);
    return rc;
}
