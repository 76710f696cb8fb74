#include "sync/engine/send/chunk_stream.h"

#include "os/io.h"
#include "os/queue.h"
#include "os/thread.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SENDERS 32
/* Evens out stretches of the source that are slow to make. */
#define WAITING_CHUNKS 16

struct gathered_chunk {
    uint64_t offset;
    size_t filled;
    struct gathered_chunk *next;
    uint8_t data[CHUNK_BYTES];
};

struct chunk_stream {
    struct chunk_stream_target target;
    struct queue *full; /* a NULL in it ends one sender */
    pthread_t senders[MAX_SENDERS];
    int sender_count; /* with none, the makers send */
    struct error_latch failure;
    atomic_bool write_failed, differs;
    _Atomic uint64_t bytes, hash, written_hash;

    pthread_mutex_t lock; /* guards both lists, and `filled` in the first */
    struct gathered_chunk *open, *spare;
};

static int execute_one(struct chunk_stream *stream, struct batch *batch, struct error *err)
{
    struct endpoint *end = stream->target.end;
    return batch->failed ? error_set(err, ERR_NOMEM, "cannot send %s", stream->target.path)
                         : end->methods->execute(end, batch, err);
}

static uint64_t ledger_place(const struct chunk_stream *stream, const struct gathered_chunk *chunk)
{
    return stream->target.ledger_start + chunk->offset / CHUNK_BYTES * sizeof(uint64_t);
}

/* The hash of what is in the chunk's place there; 0 if it is unknown. */
static int hash_there(struct chunk_stream *stream, const struct gathered_chunk *chunk,
                      uint64_t *hash, struct error *err)
{
    const struct chunk_stream_target *target = &stream->target;
    *hash = 0;
    if (!target->only_compares && chunk->offset >= target->partial_bytes)
        return 0;
    if (!target->end->computes) {
        if (io_pread(target->ledger_fd, hash, sizeof *hash, ledger_place(stream, chunk)) !=
            sizeof *hash)
            *hash = 0;
        return 0;
    }
    struct batch batch = {0};
    struct op *op =
        batch_add(&batch, target->only_compares ? OP_HASH : OP_HASH_PARTIAL, target->path, 0);
    op->offset = chunk->offset;
    op->length = chunk->filled;
    int rc = execute_one(stream, &batch, err);
    *hash = rc ? 0 : op_result_hash(op);
    batch_free(&batch);
    return rc;
}

static int note_in_ledger(struct chunk_stream *stream, const struct gathered_chunk *chunk,
                          uint64_t hash, struct error *err)
{
    if (stream->target.end->computes ||
        !io_pwrite(stream->target.ledger_fd, &hash, sizeof hash, ledger_place(stream, chunk)))
        return 0;
    return error_sys(err, errno, "cannot note what has arrived of %s", stream->target.path);
}

static int send_chunk(struct chunk_stream *stream, const struct gathered_chunk *chunk,
                      struct error *err)
{
    uint64_t hash = content_hash(chunk->offset, chunk->data, chunk->filled), there;
    stream->hash += hash;
    stream->bytes += chunk->filled;
    if (hash_there(stream, chunk, &there, err))
        return err->code;
    if (there && there == hash)
        return 0;
    if (stream->target.only_compares) {
        stream->differs = true;
        return error_set(err, ERR_CONFLICT, "%s differs", stream->target.path);
    }
    /* Were we cut off in this write, the ledger must not vouch for the old contents. */
    if (there && note_in_ledger(stream, chunk, 0, err))
        return err->code;

    struct batch batch = {0};
    struct op *op = batch_add(&batch, OP_WRITE, stream->target.path, 0);
    op->offset = chunk->offset;
    op->length = chunk->filled;
    op->data = (struct bytes){chunk->data, chunk->filled};
    int rc = execute_one(stream, &batch, err);
    stream->written_hash += rc ? 0 : op_result_hash(op);
    if (!rc && op->error) {
        stream->write_failed = true;
        *err = *op->error;
        rc = err->code;
    }
    batch_free(&batch);
    return rc ? rc : note_in_ledger(stream, chunk, hash, err);
}

static void send_and_recycle(struct chunk_stream *stream, struct gathered_chunk *chunk)
{
    struct error err;
    if (!error_latch_tripped(&stream->failure) && send_chunk(stream, chunk, &err))
        error_latch_trip(&stream->failure, &err);
    pthread_mutex_lock(&stream->lock);
    chunk->next = stream->spare;
    stream->spare = chunk;
    pthread_mutex_unlock(&stream->lock);
}

static void *send_chunks(void *context)
{
    struct chunk_stream *stream = context;
    for (struct gathered_chunk *chunk; (chunk = queue_pop(stream->full));)
        send_and_recycle(stream, chunk);
    return NULL;
}

static void hand_on(struct chunk_stream *stream, struct gathered_chunk *chunk)
{
    if (stream->sender_count)
        queue_push(stream->full, chunk);
    else
        send_and_recycle(stream, chunk);
}

int chunk_stream_new(const struct chunk_stream_target *target, struct chunk_stream **out,
                     struct error *err)
{
    struct chunk_stream *stream = malloc(sizeof *stream);
    struct queue *full = stream ? queue_new(WAITING_CHUNKS) : NULL;
    if (!full) {
        free(stream);
        return error_set(err, ERR_NOMEM, "cannot send %s", target->path);
    }
    *stream = (struct chunk_stream){*target, full, .lock = PTHREAD_MUTEX_INITIALIZER};
    while (stream->sender_count < MIN_OF(target->end->parallel, MAX_SENDERS) &&
           !thread_start(&stream->senders[stream->sender_count], send_chunks, stream, err))
        stream->sender_count++;
    *out = stream;
    return 0;
}

/* NULL without memory. */
static struct gathered_chunk *chunk_at(struct chunk_stream *stream, uint64_t offset)
{
    pthread_mutex_lock(&stream->lock);
    struct gathered_chunk *chunk = stream->open;
    while (chunk && chunk->offset != offset)
        chunk = chunk->next;
    if (!chunk && (chunk = stream->spare ? stream->spare : malloc(sizeof *chunk))) {
        stream->spare = stream->spare ? chunk->next : NULL;
        chunk->offset = offset;
        chunk->filled = 0;
        chunk->next = stream->open;
        stream->open = chunk;
    }
    pthread_mutex_unlock(&stream->lock);
    return chunk;
}

/* Returns whether that has made the chunk full, and so the caller's own. */
static bool add_filled(struct chunk_stream *stream, struct gathered_chunk *chunk, size_t bytes)
{
    pthread_mutex_lock(&stream->lock);
    bool full = (chunk->filled += bytes) == CHUNK_BYTES;
    struct gathered_chunk **link = &stream->open;
    while (full && *link && *link != chunk)
        link = &(*link)->next;
    if (full)
        *link = chunk->next;
    pthread_mutex_unlock(&stream->lock);
    return full;
}

int chunk_stream_put(void *context, uint64_t offset, const void *data, size_t bytes,
                     struct error *err)
{
    struct chunk_stream *stream = context;
    for (size_t done = 0, step; done < bytes; done += step) {
        size_t within = (offset + done) % CHUNK_BYTES;
        step = MIN_OF(bytes - done, CHUNK_BYTES - within);
        struct gathered_chunk *chunk = chunk_at(stream, offset + done - within);
        if (!chunk)
            return error_set(err, ERR_NOMEM, "cannot send %s", stream->target.path);
        memcpy(chunk->data + within, (const uint8_t *)data + done, step);
        if (add_filled(stream, chunk, step))
            hand_on(stream, chunk);
    }
    return error_latch_take(&stream->failure, err);
}

static void free_chunks(struct gathered_chunk *chunk)
{
    for (struct gathered_chunk *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
}

int chunk_stream_end(struct chunk_stream *stream, bool whole, struct chunk_stream_total *total,
                     struct error *err)
{
    struct gathered_chunk *last = whole ? stream->open : NULL;
    if (last) {
        stream->open = last->next;
        hand_on(stream, last);
    }
    for (int i = 0; i < stream->sender_count; i++)
        queue_push(stream->full, NULL);
    for (int i = 0; i < stream->sender_count; i++)
        pthread_join(stream->senders[i], NULL);
    *total = (struct chunk_stream_total){stream->bytes, stream->hash, stream->written_hash,
                                         stream->write_failed, stream->differs};
    int rc = error_latch_take(&stream->failure, err);
    free_chunks(stream->open);
    free_chunks(stream->spare);
    queue_free(stream->full, NULL);
    pthread_mutex_destroy(&stream->lock);
    free(stream);
    return rc;
}
