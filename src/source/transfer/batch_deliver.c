/* Delivering a batch, which many workers do at once. */
#include "source/transfer/batch.h"

#include <stdlib.h>

int batch_end_large(struct batch_worker *worker, struct large_member *large, bool whole,
                    struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct sink *sink = transfer->sink;
    pthread_mutex_lock(&transfer->lock);
    if ((*large->link = large->next))
        large->next->link = large->link;
    pthread_mutex_unlock(&transfer->lock);

    int rc = 0;
    if (sink->methods->end)
        rc = sink->methods->end(sink, &worker->sink_state, large->row, large->file, whole, err);
    free(large);
    return rc;
}

/* Passes on `rc`, unless it is damage that the sink wants to go past. */
static int tolerate(struct transfer *transfer, const struct batch_load *load, int rc,
                    struct error *err)
{
    if (rc != ERR_DAMAGED || !transfer->sink->keep_going)
        return rc;
    if (!load->large || !atomic_exchange(&load->large->damaged, true)) {
        load->chunk.row->state = ROW_DAMAGED;
        err->hint[0] = '\0';
        progress_error(transfer->settings->progress, err);
    }
    return 0;
}

int batch_read_from_catalog(struct transfer *transfer, void **reader, struct batch_load *load,
                            struct error *err)
{
    struct member_chunk *chunk = &load->chunk;
    if (load->large && load->large->damaged)
        return 0;
    int rc = catalog_read(transfer->catalog, reader, chunk, err);
    if (rc)
        chunk->data = NULL;
    return tolerate(transfer, load, rc, err);
}

static int settle_hash(struct transfer *transfer, const struct batch_load *load, uint64_t hash,
                       struct error *err)
{
    if (transfer->catalog && transfer->catalog->methods->hashed)
        return tolerate(transfer, load,
                        catalog_check_hash(transfer->catalog, load->chunk.row, hash, err), err);
    load->chunk.row->member.hash = hash;
    return 0;
}

static int put(struct batch_worker *worker, const struct member_chunk *chunk, struct error *err)
{
    struct sink *sink = worker->transfer->sink;
    return sink->methods->put ? sink->methods->put(sink, &worker->sink_state, chunk, err) : 0;
}

static int deliver_part(struct batch_worker *worker, const struct batch_load *load,
                        struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct large_member *large = load->large;
    const struct member_chunk *chunk = &load->chunk;
    int rc = chunk->data ? put(worker, chunk, err) : 0;
    if (chunk->data && transfer->hashing)
        large->hashes[chunk->offset / MEMBER_CHUNK_BYTES] = hash64(chunk->data, chunk->bytes);
    if (rc || atomic_fetch_sub(&large->chunks_left, 1) > 1)
        return rc;

    if (transfer->hashing && !large->damaged) {
        uint64_t chunks = member_chunk_count(chunk->row->member.size);
        rc = settle_hash(transfer, load, member_hash_of_chunks(large->hashes, chunks), err);
    }
    return rc ? rc : batch_end_large(worker, large, !large->damaged, err);
}

static int deliver(struct batch_worker *worker, struct batch_load *load, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct member_chunk *chunk = &load->chunk;
    if (chunk->row->member.type != MEMBER_FILE)
        return put(worker, chunk, err);

    if (!chunk->buffer)
        chunk->buffer = worker->buffer + worker->bytes;
    int rc = batch_is_read_in_lane(transfer, load)
                 ? 0
                 : batch_read_from_catalog(transfer, &worker->reader, load, err);
    if (rc)
        return rc;
    if (load->large)
        return deliver_part(worker, load, err);
    if (chunk->data && transfer->hashing)
        rc = settle_hash(transfer, load, hash64(chunk->data, chunk->bytes), err);
    /* Only a catalog's members are ever damaged one by one; a stream's states are not ours to read.
     */
    if (rc || (transfer->catalog && chunk->row->state == ROW_DAMAGED))
        return rc;
    return put(worker, chunk, err);
}

int batch_deliver(struct batch_worker *worker, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct sink *sink = transfer->sink;
    uint64_t files = 0, bytes = 0;
    int rc = read_settings_check_cancel(transfer->settings, err);
    for (size_t i = 0; i < worker->count && !rc; i++) {
        const struct member_chunk *chunk = &worker->loads[i].chunk;
        rc = deliver(worker, &worker->loads[i], err);
        files += chunk->row->member.type == MEMBER_FILE && !chunk->offset;
        bytes += chunk->bytes;
    }
    if (!rc && sink->methods->flush)
        rc = sink->methods->flush(sink, &worker->sink_state, worker->number, worker->buffer,
                                  worker->bytes, err);
    progress_advance(transfer->settings->progress, files, bytes);

    pthread_mutex_lock(&transfer->lock);
    if (!--transfer->batches_in_hand)
        pthread_cond_broadcast(&transfer->idle);
    pthread_mutex_unlock(&transfer->lock);
    return rc;
}
