/* Delivering a batch, which many workers do at once. */
#include "source/transfer/batch.h"

#include <stdlib.h>

int batch_end_large(struct worker *worker, struct large_file *large, bool whole, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct sink *sink = transfer->sink;
    pthread_mutex_lock(&transfer->lock);
    if ((*large->link = large->next))
        large->next->link = large->link;
    pthread_mutex_unlock(&transfer->lock);

    int rc = 0;
    if (sink->methods->end)
        rc = sink->methods->end(sink, &worker->sink_state, large->item, large->file, whole, err);
    free(large);
    return rc;
}

/* Passes on `rc`, unless it is damage that the sink wants to go past. */
static int tolerate(struct transfer *transfer, const struct load *load, int rc, struct error *err)
{
    if (rc != ERR_DAMAGED || !transfer->sink->keep_going)
        return rc;
    if (!load->large || !atomic_exchange(&load->large->damaged, true)) {
        load->piece.item->state = ITEM_DAMAGED;
        err->hint[0] = '\0';
        progress_error(transfer->context->progress, err);
    }
    return 0;
}

int batch_read_from_catalog(struct transfer *transfer, void **reader, struct load *load,
                            struct error *err)
{
    struct piece *piece = &load->piece;
    if (load->large && load->large->damaged)
        return 0;
    struct catalog_request request = {piece->item, piece->offset, piece->bytes, piece->room};
    int rc = catalog_read(transfer->catalog, reader, &request, &piece->data, err);
    if (rc)
        piece->data = NULL;
    return tolerate(transfer, load, rc, err);
}

static int settle_hash(struct transfer *transfer, const struct load *load, uint64_t hash,
                       struct error *err)
{
    if (transfer->catalog && transfer->catalog->methods->hashed)
        return tolerate(transfer, load,
                        catalog_check_hash(transfer->catalog, load->piece.item, hash, err), err);
    load->piece.item->member.hash = hash;
    return 0;
}

static int put(struct worker *worker, const struct piece *piece, struct error *err)
{
    struct sink *sink = worker->transfer->sink;
    return sink->methods->put ? sink->methods->put(sink, &worker->sink_state, piece, err) : 0;
}

static int deliver_part(struct worker *worker, const struct load *load, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct large_file *large = load->large;
    const struct piece *piece = &load->piece;
    int rc = piece->data ? put(worker, piece, err) : 0;
    if (piece->data && transfer->hashing)
        large->hashes[piece->offset / MEMBER_PIECE_BYTES] = hash64(piece->data, piece->bytes);
    if (rc || atomic_fetch_sub(&large->pieces_left, 1) > 1)
        return rc;

    if (transfer->hashing && !large->damaged) {
        uint64_t pieces = member_piece_count(piece->item->member.size);
        rc = settle_hash(transfer, load, member_hash_of_pieces(large->hashes, pieces), err);
    }
    return rc ? rc : batch_end_large(worker, large, !large->damaged, err);
}

static int deliver(struct worker *worker, struct load *load, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct piece *piece = &load->piece;
    if (piece->item->member.type != MEMBER_FILE)
        return put(worker, piece, err);

    if (!piece->room)
        piece->room = worker->room + worker->bytes;
    int rc = batch_is_read_in_lane(transfer, load)
                 ? 0
                 : batch_read_from_catalog(transfer, &worker->reader, load, err);
    if (rc)
        return rc;
    if (load->large)
        return deliver_part(worker, load, err);
    if (piece->data && transfer->hashing)
        rc = settle_hash(transfer, load, hash64(piece->data, piece->bytes), err);
    /* Only a catalog's members are ever damaged one by one; a stream's states are not ours to read.
     */
    if (rc || (transfer->catalog && piece->item->state == ITEM_DAMAGED))
        return rc;
    return put(worker, piece, err);
}

int batch_deliver(struct worker *worker, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct sink *sink = transfer->sink;
    uint64_t files = 0, bytes = 0;
    int rc = context_check(transfer->context, err);
    for (size_t i = 0; i < worker->count && !rc; i++) {
        const struct piece *piece = &worker->loads[i].piece;
        rc = deliver(worker, &worker->loads[i], err);
        files += piece->item->member.type == MEMBER_FILE && !piece->offset;
        bytes += piece->bytes;
    }
    if (!rc && sink->methods->flush)
        rc = sink->methods->flush(sink, &worker->sink_state, worker->number, worker->room,
                                  worker->bytes, err);
    progress_advance(transfer->context->progress, files, bytes);

    pthread_mutex_lock(&transfer->lock);
    if (!--transfer->batches_in_hand)
        pthread_cond_broadcast(&transfer->idle);
    pthread_mutex_unlock(&transfer->lock);
    return rc;
}
