/* Deals the plan's work out to threads: small files in batches, large ones in spans. Each thread
 * reads from one endpoint and writes to the other, so as many requests are in flight as there
 * are threads. */
#include "os/thread.h"
#include "sync/engine/send/growth.h"
#include "sync/engine/send/large_file.h"
#include "sync/plan/pulled_links.h"

#include <stdlib.h>

#define BATCH_BYTES CHUNK_BYTES
/* A batch is compressed as one, so a longer one costs fewer bytes. */
#define LONG_BATCH_BYTES (2 * CHUNK_BYTES)
/* Above these sizes a file is worth the round trips of being resumable, or of a delta. */
#define WHOLE_MAX_BYTES (2 * CHUNK_BYTES)
#define DELTA_FROM_BYTES (CHUNK_BYTES / 4)
/* One stream moves less than this in the time that it takes to open more. */
#define WIDEN_FROM_BYTES (16 * CHUNK_BYTES)
/* A file system makes one file at a time in a folder. So batches are dealt in turn from this many
 * stretches of the list, which mostly lie in different folders. */
#define STRETCHES 8

struct sender {
    struct run *run;
    struct row **rows; /* the small ones first, so that code arrives before data */
    size_t small_count, count, batch_size;
    uint64_t bytes;

    pthread_mutex_t lock; /* guards the position below */
    size_t next;          /* how many rows have been dealt */
    size_t turn, dealt[STRETCHES];
    uint64_t small_bytes_left;
    struct large_file *large; /* the file whose spans are being dealt */
};

static bool is_work(const struct row *row)
{
    return row_is_open(row) && (row->action == ACTION_SEND || row->action == ACTION_MKDIR ||
                                row->action == ACTION_RESTAMP);
}

static uint64_t bytes_to_send(const struct run *run, const struct row *row)
{
    return row->action == ACTION_SEND ? row->state[run->from].size : 0;
}

static bool is_large(const struct run *run, const struct row *row)
{
    if (row->action != ACTION_SEND || row->state[run->from].type != ENTRY_FILE)
        return false;
    uint64_t size = row->state[run->from].size;
    return row->in_chunks || size > WHOLE_MAX_BYTES ||
           (size > DELTA_FROM_BYTES && row->state[run->to].size > DELTA_FROM_BYTES / 2 &&
            large_file_can_compare(run));
}

static void add_mkdir(struct run *run, struct batch *batch, const struct row *row)
{
    struct op *op = batch_add(batch, OP_MKDIR, row->path, row - run->table->rows);
    op->wanted = (struct path_state){.type = ENTRY_DIR, .mode = privacy_mode(run, row)};
}

static void take_mkdir(struct run *run, struct row *row, const struct op *op)
{
    if (op->error) {
        run_write_failed(run, row, op->error);
        return;
    }
    row_set_state(row, run->to, &(struct path_state){.type = ENTRY_DIR, .mode = op->seen.mode});
    row_agree(row, run->to);
    row->base.sent_to[run->to] = true;
    row->done = true;
}

static void add_restamp(struct run *run, struct batch *batch, const struct row *row)
{
    struct op *op = batch_add(batch, OP_RESTAMP, row->path, row - run->table->rows);
    op->wanted = row->state[run->from];
    op->wanted.mode = privacy_mode(run, row);
    run_guard(run, batch, op, row, false);
}

static void take_restamp(struct run *run, struct row *row, const struct op *op)
{
    if (op->error) {
        run_write_failed(run, row, op->error);
        return;
    }
    row->state[run->to] = op->seen;
    if (op->racy)
        row->hash_status[run->to] = HASH_RACY;
    row_agree(row, run->from);
    row->done = true;
}

/* Whether what was read is the file as planned. If not, the row is failed or tried again. */
static bool read_is_whole(struct run *run, struct row *row, const struct op *read)
{
    if (read->error) {
        run_source_failed(run, row, read->error);
        return false;
    }
    bool is_file = read->expected.type == ENTRY_FILE;
    if (!path_state_unchanged(&read->seen, &read->expected) ||
        (is_file && read->result.len != read->length)) {
        row->moving = true;
        row->in_chunks = growth_only(&read->expected, &read->seen) &&
                         growth_is_log(run->job, row->path, read->result);
        run_retry(run, row, row->in_chunks ? 0 : GROWTH_CHANGED_PAUSE_MS);
        return false;
    }
    bool unfinished = is_file && growth_may_go_on(run->job, row->moving, read);
    row->first_part = unfinished && growth_is_evident(row, run->from);
    if (unfinished && !growth_is_log(run->job, row->path, read->result)) {
        run_retry(run, row, GROWTH_FRESH_PAUSE_MS);
        return false;
    }
    return database_allows(run, row);
}

static void add_reads(struct run *run, struct row **rows, size_t count, struct batch *reads,
                      struct batch *writes, struct buf *journal)
{
    for (size_t i = 0; i < count; i++) {
        struct row *row = rows[i];
        const struct row *origin = moves_origin(run, row);
        if (row->action == ACTION_MKDIR) {
            add_mkdir(run, writes, row);
        } else if (row->action == ACTION_RESTAMP) {
            add_restamp(run, writes, row);
        } else if (origin) {
            struct op *op =
                run_add_arrival(run, writes, OP_PUT, row, row->hash[run->from], journal);
            op->basis = origin->path;
            op->hash = row->hash[run->from];
        } else {
            struct op *op = batch_add(reads, OP_READ, row->path, row - run->table->rows);
            op->expected = row->state[run->from];
            op->length = op->expected.size;
        }
    }
}

static void add_puts(struct run *run, const struct batch *reads, struct batch *writes,
                     struct buf *journal)
{
    for (size_t i = 0; i < reads->count; i++) {
        const struct op *read = &reads->ops[i];
        struct row *row = &run->table->rows[read->tag];
        if (!read_is_whole(run, row, read))
            continue;
        uint64_t hash = content_hash(0, read->result.data, read->result.len);
        row_set_hash(row, run->from, hash, read->racy);
        run_add_arrival(run, writes, OP_PUT, row, hash, journal)->data = read->result;
    }
}

static void take_writes(struct run *run, const struct batch *writes)
{
    for (size_t i = 0; i < writes->count; i++) {
        const struct op *op = &writes->ops[i];
        struct row *row = &run->table->rows[op->tag];
        if (op->kind == OP_MKDIR) {
            take_mkdir(run, row, op);
        } else if (op->kind == OP_RESTAMP) {
            take_restamp(run, row, op);
        } else {
            run_take_arrival(run, row, op);
            progress_advance(run->job->progress, 1, op->wanted.size);
        }
    }
}

static int send_batch(struct run *run, struct row **rows, size_t count, struct error *err)
{
    struct batch reads = {0}, writes = {0};
    struct buf journal = {0};
    add_reads(run, rows, count, &reads, &writes, &journal);
    int rc = run_execute(run, run->from, &reads, err);
    if (!rc) {
        add_puts(run, &reads, &writes, &journal);
        rc = record_journal(run->record, &journal, err);
    }
    if (!rc && run->to == SIDE_NEAR && !run->job->record)
        rc = pulled_links_note(run->job->near->root, &writes, err);
    if (!rc)
        rc = run_execute(run, run->to, &writes, err);
    if (!rc)
        take_writes(run, &writes);
    buf_free(&journal);
    batch_free(&reads);
    batch_free(&writes);
    return rc;
}

/* Either some small rows, or a span of a large file. */
struct share {
    struct row **rows;
    size_t count;
    struct large_file *large;
    uint64_t offset;
};

/* The first batches are short so that the link starts soon, and the last so that no thread at the
 * destination is left to finish alone. */
static uint64_t batch_limit_bytes(const struct sender *sender)
{
    const struct endpoint *far = sender->run->ends[SIDE_FAR];
    bool midway =
        sender->turn > STRETCHES / 2 && sender->small_bytes_left >= STRETCHES * LONG_BATCH_BYTES;
    return far->remote && far->computes && midway ? LONG_BATCH_BYTES : BATCH_BYTES;
}

/* The next batch of the stretch whose turn it is, which may have none left. */
static struct share deal_batch(struct sender *sender)
{
    size_t stretch = sender->turn++ % STRETCHES;
    /* At least a batch, so that a few files still make one request. */
    size_t length = MAX_OF(sender->small_count / STRETCHES + 1, sender->batch_size);
    size_t end = MIN_OF((stretch + 1) * length, sender->small_count);
    size_t start = MIN_OF(stretch * length + sender->dealt[stretch], end);
    size_t most = MIN_OF(end - start, sender->batch_size);

    struct share share = {.rows = sender->rows + start};
    uint64_t bytes = 0, limit_bytes = batch_limit_bytes(sender);
    for (; share.count < most && bytes < limit_bytes; share.count++)
        bytes += bytes_to_send(sender->run, share.rows[share.count]);
    sender->small_bytes_left -= bytes;
    sender->dealt[stretch] += share.count;
    sender->next += share.count;
    return share;
}

static int deal(struct sender *sender, struct share *share, struct error *err)
{
    *share = (struct share){0};
    while (!share->count && sender->next < sender->small_count)
        *share = deal_batch(sender);
    if (share->count || (!sender->large && sender->next == sender->count))
        return 0;
    if (!sender->large &&
        large_file_new(sender->run, sender->rows[sender->next++], &sender->large, err))
        return err->code;
    share->large = sender->large;
    if (!large_file_deal(sender->large, &share->offset))
        sender->large = NULL;
    return 0;
}

static void work(void *context)
{
    struct sender *sender = context;
    struct run *run = sender->run;
    while (!error_latch_tripped(&run->fatal)) {
        struct share share;
        struct error err;
        pthread_mutex_lock(&sender->lock);
        int rc = deal(sender, &share, &err);
        pthread_mutex_unlock(&sender->lock);
        if (!rc && share.large)
            large_file_send_span(share.large, share.offset);
        else if (!rc && share.count)
            rc = send_batch(run, share.rows, share.count, &err);
        else if (!rc)
            return;
        if (rc)
            error_latch_trip(&run->fatal, &err);
    }
}

/* A folder that a file's write made on the way would be open to others. */
static bool is_private_folder(const struct run *run, const struct row *row)
{
    return is_work(row) && !row->retry && row->state[run->from].type == ENTRY_DIR &&
           privacy_is_private(privacy_mode(run, row));
}

static int make_private_folders(struct sender *sender, struct error *err)
{
    struct run *run = sender->run;
    int rc = privacy_make_root(run, err);
    /* One that is only on the way to a named path may turn out to be there already, and open. */
    for (size_t count = 1; !rc && count;) {
        privacy_mark(run);
        count = 0;
        for (size_t i = 0; i < run->table->count; i++)
            if (is_private_folder(run, &run->table->rows[i]))
                sender->rows[count++] = &run->table->rows[i];
        for (size_t at = 0; !rc && at < count; at += BATCH_MAX_OPS)
            rc = send_batch(run, sender->rows + at, MIN_OF(count - at, BATCH_MAX_OPS), err);
    }
    return rc;
}

/* Returns how many bytes may have to cross the link. */
static uint64_t list_work(struct sender *sender, bool large)
{
    struct run *run = sender->run;
    uint64_t link_bytes = 0;
    for (size_t i = 0; i < run->table->count; i++) {
        struct row *row = &run->table->rows[i];
        if (!is_work(row) || row->retry || is_large(run, row) != large)
            continue;
        sender->rows[sender->count++] = row;
        sender->bytes = MIN_OF(sender->bytes + bytes_to_send(run, row), FILE_MAX_BYTES);
        progress_expect(run->job->progress, row->action == ACTION_SEND, bytes_to_send(run, row));
        link_bytes += moves_origin(run, row) ? 0 : bytes_to_send(run, row);
    }
    return link_bytes;
}

static int count_threads(const struct sender *sender)
{
    const struct endpoint *near = sender->run->ends[SIDE_NEAR];
    const struct endpoint *far = sender->run->ends[SIDE_FAR];
    size_t shares =
        sender->small_count / sender->batch_size + 1 + (sender->count - sender->small_count);
    return run_threads(far->remote ? far->parallel : MAX_OF(far->parallel, near->parallel), shares,
                       sender->bytes);
}

int send_run(struct run *run, struct error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < run->table->count; i++)
        count += is_work(&run->table->rows[i]);
    if (!count)
        return 0;
    growth_wait(run->job, run->table);
    struct sender sender = {run, malloc(count * sizeof *sender.rows),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!sender.rows)
        return error_set(err, ERR_NOMEM, "cannot go on with the sync");
    int rc = make_private_folders(&sender, err);
    if (!rc) {
        uint64_t link_bytes = list_work(&sender, false);
        sender.small_count = sender.count;
        sender.small_bytes_left = sender.bytes;
        sender.batch_size = run_batch_size(sender.count);
        link_bytes += list_work(&sender, true);

        struct endpoint *far = run->ends[SIDE_FAR];
        if (far->methods->widen && link_bytes >= WIDEN_FROM_BYTES)
            far->methods->widen(far, run->job->streams, link_bytes);
        thread_team_run(count_threads(&sender), work, &sender);
        rc = error_latch_take(&run->fatal, err);
    }
    large_file_free(sender.large);
    pthread_mutex_destroy(&sender.lock);
    free(sender.rows);
    return rc;
}
