#include "sync/engine/run.h"

#include "os/thread.h"
#include "sync/endpoint/trash_ops.h"

#include <errno.h>
#include <string.h>

#define FAILURES_SHOWN 50
#define LOCK_PAUSE_MS 1000 /* for the holder of a lock to finish, if it is alive */

int run_blame(const struct run *run, enum side side, struct error *err)
{
    if (!run->job->far_name)
        return err->code;
    return error_prefix(err, "%s", side == SIDE_NEAR ? "local" : run->job->far_name);
}

int run_execute(struct run *run, enum side side, struct batch *batch, struct error *err)
{
    if (batch->failed)
        return error_set(err, ERR_NOMEM, "cannot go on with the sync");
    struct endpoint *endpoint = run->ends[side];
    if (batch->count && endpoint->methods->execute(endpoint, batch, err))
        return run_blame(run, side, err);
    return 0;
}

static void list_failure(struct run *run, const char *path, const struct error *why)
{
    struct arena *memory = &run->table->strings;
    struct failure *failure = arena_alloc(memory, sizeof *failure);
    const char *message = arena_strdup(memory, why->message);
    if (!failure || !message)
        return; /* it is still counted and shown */
    *failure = (struct failure){path, message};
    *run->failures_end = failure;
    run->failures_end = &failure->next;
}

static void add_failure(struct run *run, struct row *row, const struct error *why)
{
    if (row) {
        row->action = ACTION_FAILED;
        row->done = true;
        row->retry = false;
    }
    pthread_mutex_lock(&run->lock);
    size_t earlier = run->outcome->failure_count++;
    list_failure(run, row ? row->path : "", why);
    pthread_mutex_unlock(&run->lock);

    struct progress *progress = run->job->progress;
    if (earlier < FAILURES_SHOWN || !row) {
        progress_error(progress, why);
        return;
    }
    if (earlier == FAILURES_SHOWN)
        progress_notice(progress, NOTICE_WARNING, "further failures are shown only with -v");
    progress_notice(progress, NOTICE_DETAIL, "%s", why->message);
}

void run_fail_on(struct run *run, struct row *row, enum side side, const struct error *why)
{
    struct error blamed = *why;
    run_blame(run, side, &blamed);
    add_failure(run, row, &blamed);
}

void run_source_failed(struct run *run, struct row *row, const struct error *why)
{
    /* Jobs rotate their checkpoints. What is gone is no part of what a pull was to fetch. */
    if (why->sys == ENOENT && run->to == SIDE_NEAR && !row->named) {
        row->action = ACTION_KEEP;
        row->reason = REASON_VANISHED;
        row->done = true;
        row->retry = false;
        return;
    }
    struct error vanished;
    if (why->sys == ENOENT) {
        error_record(&vanished, ERR_IO, 0, "%s vanished during the sync", row->path);
        why = &vanished;
    }
    run_fail_on(run, row, run->from, why);
}

void run_retry(struct run *run, struct row *row, long pause_ms)
{
    row->retry = true;
    pthread_mutex_lock(&run->lock);
    run->pause_ms = MAX_OF(run->pause_ms, pause_ms);
    pthread_mutex_unlock(&run->lock);
}

void run_write_failed(struct run *run, struct row *row, const struct error *why)
{
    /* A basis or a temporary file changed or went. Sending every byte depends on neither. */
    bool undermined = why->code == ERR_DAMAGED || why->sys == ENOENT;
    if (why->code == ERR_CONFLICT || (undermined && !row->plain)) {
        row->plain |= undermined;
        row->locked = why->sys == EBUSY;
        run_retry(run, row, row->locked ? LOCK_PAUSE_MS : 0);
        return;
    }
    struct error failure = *why;
    if (why->sys == EXDEV)
        error_hint(&failure, "the trash is on another file system: --no-trash does without it");
    run_fail_on(run, row, run->to, &failure);
}

void run_guard(struct run *run, struct batch *batch, struct op *op, const struct row *row,
               bool keep)
{
    op->expected = row->state[run->to];
    if (keep && !run->job->no_trash)
        op->backup = trash_ops_path(batch, &run->outcome->trash, row->path);
}

struct op *run_add_arrival(struct run *run, struct batch *batch, enum op_kind kind, struct row *row,
                           uint64_t hash, struct buf *journal)
{
    struct op *op = batch_add(batch, kind, row->path, row - run->table->rows);
    op->wanted = row->state[run->from];
    op->wanted.mode = privacy_mode(run, row);
    run_guard(run, batch, op, row, plan_keeps_replaced(row));
    row->pending = true;
    row->pending_side = run->to;
    row->pending_hash = hash;
    record_intend(journal, row, run->to, hash);
    return op;
}

void run_take_arrival(struct run *run, struct row *row, const struct op *op)
{
    if (op->error) {
        run_write_failed(run, row, op->error);
        return;
    }
    const struct path_state *wanted = &op->wanted;
    row->state[run->to] = op->seen;
    row_set_hash(row, run->to, row->pending_hash, op->racy || op->seen.size != wanted->size);
    row->base = (struct base){row->pending_hash, wanted->size, .type = wanted->type,
                              .tracked = row->base.tracked};
    row->base.mode[run->from] = row->state[run->from].mode;
    row->base.mode[run->to] = op->seen.mode;
    row->base.sent_to[run->to] = true;
    row->pending = false;
    row->done = true;
}

size_t run_batch_size(size_t count)
{
    return MIN_OF(count / 32 + 16, BATCH_MAX_OPS / 2);
}

int run_threads(int most, size_t batches, uint64_t bytes)
{
    return (int)MIN_OF((uint64_t)most, batches + bytes / CHUNK_BYTES);
}

struct pass_state {
    struct pass pass;
    size_t batch_size;
    pthread_mutex_t lock; /* guards the rows, `index` and the pass's offset */
    size_t index;
};

static void fill_batch(struct pass_state *state, struct batch *batch)
{
    struct pass *pass = &state->pass;
    const struct table *table = pass->run->table;
    uint64_t load = 0;
    for (; state->index < table->count && batch->count < state->batch_size &&
           load < OP_MAX_HASH_BYTES && !batch->failed;
         state->index += !pass->offset) {
        struct row *row = &table->rows[state->index];
        if (!pass->offset && !pass->wants(pass, row))
            continue;
        if (pass->add)
            pass->add(pass, row, batch);
        else
            batch_add(batch, OP_STAT, row->path, 0);
        struct op *op = batch->failed ? &batch->spare : &batch->ops[batch->count - 1];
        op->tag = state->index;
        uint64_t end = op->offset + op->length;
        pass->offset = op->length && end < op->expected.size && !row->done ? end : 0;
        /* What is read must be held in memory, unlike what is hashed. */
        load += op->length * (op->kind == OP_READ ? OP_MAX_HASH_BYTES / CHUNK_BYTES : 1);
    }
}

static void work_on_pass(void *context)
{
    struct pass_state *state = context;
    struct run *run = state->pass.run;
    for (bool more = true; more && !error_latch_tripped(&run->fatal);) {
        struct batch batch = {0};
        struct error err;
        pthread_mutex_lock(&state->lock);
        fill_batch(state, &batch);
        pthread_mutex_unlock(&state->lock);
        more = batch.count > 0;
        if (run_execute(run, state->pass.side, &batch, &err)) {
            error_latch_trip(&run->fatal, &err);
        } else {
            pthread_mutex_lock(&state->lock);
            for (const struct op *op = batch.ops; more && op < batch.ops + batch.count; op++)
                state->pass.take(&state->pass, &run->table->rows[op->tag], op);
            pthread_mutex_unlock(&state->lock);
        }
        batch_free(&batch);
    }
}

int run_pass(struct pass pass, struct error *err)
{
    struct run *run = pass.run;
    size_t count = 0;
    uint64_t bytes = 0;
    FOR_EACH_ROW (row, run->table) {
        if (pass.wants(&pass, row)) {
            count++;
            bytes = MIN_OF(bytes + row->state[pass.side].size, FILE_MAX_BYTES);
        }
    }
    if (!count)
        return 0;
    struct pass_state state = {pass, run_batch_size(count), PTHREAD_MUTEX_INITIALIZER};
    size_t batches = (count - 1) / state.batch_size + 1;
    thread_team_run(run_threads(run->ends[pass.side]->parallel, batches, bytes), work_on_pass,
                    &state);
    pthread_mutex_destroy(&state.lock);
    return error_latch_take(&run->fatal, err);
}
