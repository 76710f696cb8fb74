/* Hashes the files that the plan cannot judge by their stamps. */
#include "os/platform.h"
#include "sync/engine/run.h"

#include <errno.h>

#define TRUST_AFTER_S 60

static bool asked(const struct row *row, enum side side)
{
    return row->in_scope && row->action == ACTION_HASH && (row->reason & 1U << side);
}

/* Over SFTP a hash is a download. So a large file that something else copied there is taken on
 * its size and mtime, as rsync would, unless that mtime is too recent to tell by. */
static bool taken_on_trust(const struct run *run, const struct row *row)
{
    const struct path_state *near = &row->state[SIDE_NEAR], *far = &row->state[SIDE_FAR];
    return !run->ends[SIDE_FAR]->computes && !run->job->checksum && !row->base.type &&
           !row->pending && !row->appeared && near->size > CHUNK_BYTES && near->size == far->size &&
           near->mtime_s == far->mtime_s && near->mtime_s < run->started_s - TRUST_AFTER_S;
}

static bool wants_hash(const struct pass *pass, const struct row *row)
{
    return asked(row, pass->side) && !(pass->side == SIDE_FAR && taken_on_trust(pass->run, row));
}

struct op *hashing_add(const struct run *run, struct batch *batch, enum side side,
                       const struct row *row, uint64_t offset)
{
    bool computes = run->ends[side]->computes;
    struct op *op = batch_add(batch, computes ? OP_HASH : OP_READ, row->path, 0);
    op->expected = row->state[side];
    op->offset = offset;
    if (offset < op->expected.size)
        op->length = MIN_OF(op->expected.size - offset, computes ? OP_MAX_HASH_BYTES : CHUNK_BYTES);
    return op;
}

static void add_hash(const struct pass *pass, struct row *row, struct batch *batch)
{
    if (!pass->offset)
        row_set_hash(row, pass->side, 0, false);
    hashing_add(pass->run, batch, pass->side, row, pass->offset);
}

static void take_hash(const struct pass *pass, struct row *row, const struct op *op)
{
    enum side side = pass->side;
    if (!row->hash_status[side])
        return; /* another part failed */
    if (op->error) {
        row->hash_status[side] = HASH_UNKNOWN;
        if (side == pass->run->from)
            run_source_failed(pass->run, row, op->error);
        else if (op->error->sys == ENOENT)
            row->state[side] = (struct path_state){0};
        else
            run_fail_on(pass->run, row, side, op->error);
        return;
    }
    /* A file that changes under the hash matches nothing. */
    bool changed = !path_state_unchanged(&op->seen, &op->expected);
    row->hash[side] += changed ? platform_random() : op_result_hash(op);
    if (changed || op->racy)
        row->hash_status[side] = HASH_RACY;
}

int hashing_pass(struct run *run, enum side side,
                 bool (*wants)(const struct pass *pass, const struct row *row), struct error *err)
{
    return run_pass((struct pass){run, side, wants, add_hash, take_hash}, err);
}

int hashing_run(struct run *run, struct error *err)
{
    int rc = 0;
    for (enum side side = SIDE_NEAR; !rc && side <= SIDE_FAR; side++)
        rc = hashing_pass(run, side, wants_hash, err);

    FOR_EACH_ROW (row, run->table) {
        if (rc && row->action == ACTION_HASH) /* a sum may be incomplete */
            row->hash_status[SIDE_NEAR] = row->hash_status[SIDE_FAR] = HASH_UNKNOWN;
        else if (asked(row, SIDE_FAR) && taken_on_trust(run, row) && row->hash_status[SIDE_NEAR])
            row_set_hash(row, SIDE_FAR, row->hash[SIDE_NEAR], false);
    }
    return rc;
}
