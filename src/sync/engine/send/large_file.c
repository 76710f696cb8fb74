/* A large file is written into a partial file. For each span, chunks that this has already are
 * skipped, which is all there is to resuming. Chunks that the old version has at the same place are
 * copied there, and the rest goes as a librsync delta against a window of the old version. The file
 * gets its name once its hash is checked. SFTP cannot hash, so there a ledger beside the record
 * lists the chunks that have arrived. */
#include "sync/engine/send/large_file.h"

#include "os/io.h"
#include "sync/engine/send/file_chunk.h"
#include "sync/engine/send/growth.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct large_file {
    struct chunked_file file;
    struct run *run;
    struct row *row;
    uint64_t span_bytes, next_offset;
    char *ledger_path;
    atomic_size_t holders; /* spans under way, and one more while some are yet to be dealt */
    atomic_bool abandoned;

    pthread_mutex_t lock; /* guards all below */
    bool begun, sampled, is_log;
    bool fresh; /* no earlier attempt has had its partial file, or gone wrong */
    struct file_chunk_outcome total;
};

bool large_file_can_compare(const struct run *run)
{
    const struct endpoint *far = run->ends[SIDE_FAR];
    return far->remote && far->computes;
}

static void choose_basis(struct large_file *large)
{
    struct run *run = large->run;
    const struct row *origin = moves_origin(run, large->row);
    if (!origin)
        origin = large->row;
    if (large_file_can_compare(run) && !large->row->plain && origin->state[run->to].size) {
        large->file.basis = origin->path;
        large->file.basis_bytes = origin->state[run->to].size;
    }
}

int large_file_new(struct run *run, struct row *row, struct large_file **out, struct error *err)
{
    struct large_file *large = malloc(sizeof *large);
    if (!large)
        return error_set(err, ERR_NOMEM, "cannot send %s", row->path);
    *large = (struct large_file){
        .file = {run, row->path, row->state[run->from], row->moving, .ledger_fd = -1},
        .run = run,
        .row = row,
        .holders = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    choose_basis(large);
    large->span_bytes = large->file.basis ? OP_MAX_BYTES : CHUNK_BYTES;
    *out = large;
    return 0;
}

void large_file_free(struct large_file *large)
{
    if (!large)
        return;
    io_close(&large->file.ledger_fd);
    free(large->ledger_path);
    pthread_mutex_destroy(&large->lock);
    free(large);
}

bool large_file_deal(struct large_file *large, uint64_t *offset)
{
    *offset = large->next_offset;
    large->next_offset += large->span_bytes;
    bool more = large->next_offset < large->file.source.size && !large->abandoned;
    large->holders += more;
    return more;
}

/* The ledger counts only for the partial file and the version of the source that it was made for.
 * Without one, nothing is resumed. */
static int open_ledger(struct large_file *large, struct error *err)
{
    large->ledger_path = record_side_path(large->run->record, large->file.path);
    if (!large->ledger_path)
        return error_set(err, ERR_NOMEM, "cannot send %s", large->file.path);
    int fd = open(large->ledger_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    uint64_t stamp = 0, wanted = large->file.source.stamp;
    bool valid = fd >= 0 && large->file.partial_bytes &&
                 io_pread(fd, &stamp, sizeof stamp, 0) == sizeof stamp && stamp == wanted;
    if (fd >= 0 && !valid && (ftruncate(fd, 0) || io_pwrite(fd, &wanted, sizeof wanted, 0)))
        io_close(&fd);
    large->file.ledger_fd = fd;
    return 0;
}

static void drop_ledger(const struct large_file *large)
{
    if (large->ledger_path)
        unlink(large->ledger_path);
}

static int begin(struct large_file *large, struct error *err)
{
    struct run *run = large->run;
    struct batch batch = {0};
    struct op *op = batch_add(&batch, OP_BEGIN, large->file.path, 0);
    int rc = run_execute(run, run->to, &batch, err);
    if (!rc && op->error) {
        large->total.failed_side = run->to;
        large->total.why = *op->error;
        large->abandoned = true;
    } else if (!rc) {
        large->file.partial_bytes = large->row->plain ? 0 : op->seen.size;
        large->fresh = op->fresh && !large->row->plain;
        if (!run->ends[SIDE_FAR]->computes)
            rc = open_ledger(large, err);
    }
    batch_free(&batch);
    return rc;
}

/* Reads the start of the source, to learn whether it is a log. */
static int sample(struct large_file *large, struct error *err)
{
    if (large->sampled)
        return 0;
    large->sampled = true;
    struct batch batch = {0};
    struct op *op = batch_add(&batch, OP_READ, large->file.path, 0);
    op->expected = large->file.source;
    op->length = GROWTH_SAMPLE_BYTES;
    int rc = run_execute(large->run, large->run->from, &batch, err);
    if (!rc && !op->error) {
        large->is_log = growth_is_log(large->run->job, large->file.path, op->result);
        large->total.changed |= !path_state_unchanged(&op->seen, &op->expected);
        large->total.quiet |= !growth_may_go_on(large->run->job, large->file.moving, op);
    }
    batch_free(&batch);
    return rc;
}

static int add_outcome(struct large_file *large, const struct file_chunk_outcome *span,
                       struct error *err)
{
    struct file_chunk_outcome *total = &large->total;
    total->hash += span->hash;
    total->written_hash += span->written_hash;
    total->changed |= span->changed;
    total->shrank |= span->shrank;
    total->racy |= span->racy;
    total->quiet |= span->quiet;
    if (span->why.code && !total->why.code) {
        total->failed_side = span->failed_side;
        total->why = span->why;
    }
    if (total->changed && sample(large, err))
        return err->code;
    if (total->why.code || total->shrank || (total->changed && !large->is_log))
        large->abandoned = true;
    return 0;
}

/* Whether the log still starts with the bytes that were sent. */
static int confirm_prefix(struct large_file *large, bool *intact, struct error *err)
{
    struct run *run = large->run;
    uint64_t size = large->file.source.size, sum = 0;
    *intact = true;
    for (uint64_t offset = 0, length; *intact && offset < size; offset += length) {
        struct batch batch = {0};
        struct op *op = hashing_add(run, &batch, run->from, large->row, offset);
        length = op->length;
        int rc = run_execute(run, run->from, &batch, err);
        *intact = !rc && !op->error;
        sum += *intact ? op_result_hash(op) : 0;
        batch_free(&batch);
        if (rc)
            return rc;
    }
    *intact &= sum == large->total.hash;
    return 0;
}

static int discard(struct large_file *large, struct error *err)
{
    drop_ledger(large);
    struct batch batch = {0};
    batch_add(&batch, OP_DISCARD, large->file.path, 0);
    int rc = run_execute(large->run, large->run->to, &batch, err);
    batch_free(&batch);
    return rc;
}

static int commit(struct large_file *large, struct error *err)
{
    struct run *run = large->run;
    struct batch batch = {0};
    struct buf journal = {0};
    uint64_t hash = large->total.hash;
    struct op *op = run_add_arrival(run, &batch, OP_COMMIT, large->row, hash, &journal);
    op_expect_contents(op, hash, large->fresh ? large->total.written_hash : 0);
    drop_ledger(large);
    int rc = record_journal(run->record, &journal, err);
    if (!rc)
        rc = run_execute(run, run->to, &batch, err);
    if (!rc && !op->error)
        row_set_hash(large->row, run->from, hash, large->total.racy || large->total.changed);
    if (!rc) {
        run_take_arrival(run, large->row, op);
        progress_advance(run->job->progress, 1, 0);
    }
    if (!rc && op->error)
        rc = discard(large, err);
    buf_free(&journal);
    batch_free(&batch);
    return rc;
}

/* The partial file goes too, because on a full disk it is what filled it. */
static int give_up(struct large_file *large, struct error *err)
{
    struct run *run = large->run;
    if (large->total.failed_side == run->from)
        run_source_failed(run, large->row, &large->total.why);
    else
        run_write_failed(run, large->row, &large->total.why);
    return discard(large, err);
}

static int finish(struct large_file *large, struct error *err)
{
    struct run *run = large->run;
    const struct file_chunk_outcome *total = &large->total;
    if (total->why.code)
        return give_up(large, err);
    if (!total->quiet && sample(large, err))
        return err->code;

    bool intact = !total->changed;
    if (total->changed && large->is_log && !large->abandoned && confirm_prefix(large, &intact, err))
        return err->code;
    large->row->moving |= total->changed;
    large->row->first_part =
        total->changed || (!total->quiet && growth_is_evident(large->row, run->from));
    if (!intact)
        run_retry(run, large->row, GROWTH_CHANGED_PAUSE_MS);
    else if (!total->quiet && !large->is_log)
        run_retry(run, large->row, GROWTH_FRESH_PAUSE_MS);
    else if (database_allows(run, large->row))
        return commit(large, err);
    return 0;
}

static int send_span(struct large_file *large, uint64_t offset, struct error *err)
{
    pthread_mutex_lock(&large->lock);
    int rc = large->begun ? 0 : begin(large, err);
    large->begun = true;
    large->abandoned |= rc != 0;
    pthread_mutex_unlock(&large->lock);
    if (rc || large->abandoned)
        return rc;

    uint64_t length = MIN_OF(large->file.source.size - offset, large->span_bytes);
    struct file_chunk_outcome outcome;
    if (file_chunk_send(&large->file, offset, length, &outcome, err))
        return err->code;
    progress_advance(large->run->job->progress, 0, length);
    pthread_mutex_lock(&large->lock);
    rc = add_outcome(large, &outcome, err);
    pthread_mutex_unlock(&large->lock);
    return rc;
}

void large_file_send_span(struct large_file *large, uint64_t offset)
{
    struct error_latch *fatal = &large->run->fatal;
    struct error err;
    if (send_span(large, offset, &err))
        error_latch_trip(fatal, &err);
    if (--large->holders)
        return;
    if (!error_latch_tripped(fatal) && finish(large, &err))
        error_latch_trip(fatal, &err);
    large_file_free(large);
}
