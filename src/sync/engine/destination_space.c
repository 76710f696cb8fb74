/* A copy that cannot fit stops before it starts. What it needs is counted from below, so that one
 * that would fit is not refused. */
#include "base/path.h"
#include "base/text.h"
#include "sync/engine/run.h"

/* A larger block is a unit of transfer, as on GPFS, and small files share it. */
#define BLOCK_MAX_BYTES 4096

static uint64_t on_disk(const struct space_left *left, uint64_t bytes)
{
    uint64_t block =
        left->block_bytes && left->block_bytes <= BLOCK_MAX_BYTES ? left->block_bytes : 1;
    return (bytes + block - 1) / block * block;
}

static bool will_be_written(const struct row *row)
{
    return row_is_open(row) && (row->action == ACTION_SEND || row->action == ACTION_MKDIR);
}

/* A file and the one that it replaces exist side by side for a moment. */
static struct space_left count_need(const struct run *run, const struct space_left *left)
{
    struct space_left need = {0};
    uint64_t freed = 0, largest = 0;
    FOR_EACH_ROW (row, run->table) {
        if (!will_be_written(row))
            continue;
        uint64_t bytes = on_disk(left, row->state[run->from].size);
        need.inodes += !row->state[run->to].type;
        need.bytes = MIN_OF(need.bytes + bytes, FILE_MAX_BYTES);
        largest = MAX_OF(largest, bytes);
        if (run->job->no_trash || !plan_keeps_replaced(row))
            freed = MIN_OF(freed + on_disk(left, row->state[run->to].size), FILE_MAX_BYTES);
    }
    need.bytes = MAX_OF(need.bytes - MIN_OF(freed, need.bytes), freed ? 0 : largest);
    return need;
}

/* A named folder may be a link to other storage, so the roomiest place counts. The search ends at
 * one that has room, which is nearly always the first. */
static int find_room(struct run *run, struct space_left *left, struct space_left *need,
                     struct error *err)
{
    struct endpoint *end = run->ends[run->to];
    struct path_list named = run->job->named;
    bool asked_root = false;
    *left = (struct space_left){0};
    for (size_t i = 0;
         i < named.count && (!i || need->bytes > left->bytes || need->inodes > left->inodes); i++) {
        const struct row *row = table_find(run->table, named.items[i]);
        bool is_there = row && row->state[run->to].type == ENTRY_DIR;
        struct space_left here;
        if (!is_there && asked_root)
            continue;
        asked_root |= !is_there;
        if (end->methods->measure(end, is_there ? row->path : "", &here, err))
            return run_blame(run, run->to, err);
        *left =
            (struct space_left){MAX_OF(left->bytes, here.bytes), MAX_OF(left->inodes, here.inodes)};
        *need = count_need(run, &here);
    }
    return 0;
}

/* Takes off what an earlier attempt has left in partial files. One that is empty was made by the
 * question, and goes again. */
static int credit_partial_files(struct run *run, struct space_left *need, struct error *err)
{
    int rc = 0;
    for (size_t next = 0; !rc && next < run->table->count;) {
        struct batch looks = {0}, discards = {0};
        for (; next < run->table->count && looks.count < BATCH_MAX_OPS; next++) {
            const struct row *row = &run->table->rows[next];
            size_t len = path_dir_len(row->path);
            const struct row *folder = len ? table_find_prefix(run->table, row->path, len) : NULL;
            if (will_be_written(row) && row->state[run->from].size > CHUNK_BYTES &&
                (!len || (folder && folder->state[run->to].type == ENTRY_DIR)))
                batch_add(&looks, OP_BEGIN, row->path, next);
        }
        rc = run_execute(run, run->to, &looks, err);
        for (size_t i = 0; !rc && i < looks.count; i++) {
            const struct op *look = &looks.ops[i];
            uint64_t bytes =
                MIN_OF(look->seen.size, run->table->rows[look->tag].state[run->from].size);
            need->bytes -= MIN_OF(need->bytes, bytes);
            need->inodes -= need->inodes && bytes;
            if (!look->error && !look->seen.size)
                batch_add(&discards, OP_DISCARD, look->path, 0);
        }
        if (!rc)
            rc = run_execute(run, run->to, &discards, err);
        batch_free(&looks);
        batch_free(&discards);
    }
    return rc;
}

int destination_space_check(struct run *run, struct error *err)
{
    bool any = false;
    FOR_EACH_ROW (row, run->table)
        any |= will_be_written(row);
    const struct endpoint *end = run->ends[run->to];
    struct space_left left, need = {0};
    if (!any || !end->methods->measure)
        return 0;
    if (find_room(run, &left, &need, err))
        return err->code;
    if (need.bytes > left.bytes && end->root_exists && !run->job->dry_run &&
        credit_partial_files(run, &need, err))
        return err->code;

    if (need.bytes > left.bytes) {
        error_record(err, ERR_REFUSED, 0, "the copy needs %s in %s, and %s is free",
                     text_size(need.bytes).text, end->root, text_size(left.bytes).text);
        error_hint(err, "make room or choose another place; hpcsync trash empty may help");
    } else if (need.inodes > left.inodes) {
        error_record(err, ERR_REFUSED, 0, "the copy needs %s inodes in %s, and %s are free",
                     text_count(need.inodes).text, end->root, text_count(left.inodes).text);
        if (run->to == SIDE_FAR)
            error_hint(err, "hpcsync copy --pack sends a folder as one file");
    } else {
        return 0;
    }
    return run_blame(run, run->to, err);
}
