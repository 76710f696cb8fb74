/* Taking a batch. All of this runs under the lane's lock. */
#include "source/transfer/batch.h"

#include "archive/tar/tar_header.h"

#include <stdlib.h>
#include <string.h>

static int begin_large(struct worker *worker, struct lane *lane, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct sink *sink = transfer->sink;
    uint64_t pieces = member_piece_count(lane->item->member.size);
    struct large_file *large =
        calloc(1, sizeof *large + transfer->hashing * pieces * sizeof(uint64_t));
    if (!large)
        return batch_out_of_memory(transfer, err);
    large->item = lane->item;
    large->pieces_left = pieces;
    if (sink->methods->begin &&
        sink->methods->begin(sink, &worker->sink_state, lane->item, &large->file, err)) {
        free(large);
        return err->code;
    }

    pthread_mutex_lock(&transfer->lock);
    if ((large->next = transfer->large_files))
        large->next->link = &large->next;
    large->link = &transfer->large_files;
    transfer->large_files = lane->large = large;
    pthread_mutex_unlock(&transfer->lock);
    return 0;
}

static bool is_sent(const struct transfer *transfer, const struct item *item)
{
    int type = item->member.type;
    bool bare = type == MEMBER_DIR || type == MEMBER_SYMLINK;
    return item->state == ITEM_WANTED &&
           (type == MEMBER_FILE || (bare && transfer->sink->tar_layout));
}

static int find_stand_in(struct transfer *transfer, const struct member *member, struct item **out,
                         struct error *err)
{
    const struct item_list *list = &transfer->roster->list;
    const struct item *item =
        transfer->members_seen < list->count ? list->items[transfer->members_seen++] : NULL;
    *out = item && item->origin && item->origin->stands_in ? item->origin : NULL;
    if (!item || (*out && (*out)->member.size != member->size))
        return error_set(err, ERR_CONFLICT, "%s changed while it was being read",
                         transfer->context->name);
    return 0;
}

/* Takes the stream's next member, which may leave the lane without an item. */
static int advance_stream(struct transfer *transfer, struct lane *lane, struct error *err)
{
    struct member member;
    int rc = transfer->stream->methods->next(transfer->stream, &member, err);
    if (rc || (lane->ended = !member.path))
        return rc;
    if (transfer->second_pass)
        return find_stand_in(transfer, &member, &lane->item, err);

    struct admission admission;
    if ((rc = roster_add(transfer->roster, &member, &admission, err)))
        return rc;
    lane->item = is_sent(transfer, admission.item) ? admission.item : NULL;
    lane->replaced = transfer->sink->methods->retract ? admission.replaced : NULL;
    return 0;
}

static int advance(struct transfer *transfer, struct lane *lane, struct error *err)
{
    lane->offset = 0;
    if (transfer->stream)
        return advance_stream(transfer, lane, err);
    if (!(lane->ended = lane->next == lane->end))
        lane->item = *lane->next++;
    return 0;
}

static int retract(struct worker *worker, struct lane *lane, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    pthread_mutex_lock(&transfer->lock);
    while (transfer->batches_in_hand)
        pthread_cond_wait(&transfer->idle, &transfer->lock);
    pthread_mutex_unlock(&transfer->lock);

    const struct item *item = lane->replaced;
    lane->replaced = NULL;
    return transfer->sink->methods->retract(transfer->sink, &worker->sink_state, item, err);
}

bool batch_is_read_in_lane(const struct transfer *transfer, const struct load *load)
{
    return transfer->stream || (load->large && transfer->catalog->methods->sequential);
}

static int read_in_lane(struct transfer *transfer, struct lane *lane, struct load *load,
                        struct error *err)
{
    struct piece *piece = &load->piece;
    if (transfer->stream) {
        piece->data = piece->room;
        return transfer->stream->methods->read(transfer->stream, piece->room, piece->bytes, err);
    }
    int rc = batch_read_from_catalog(transfer, &lane->reader, load, err);
    if (piece->data && piece->data != piece->room)
        piece->data = memcpy(piece->room, piece->data, piece->bytes);
    return rc;
}

static void reserve_room(struct worker *worker, struct load *load)
{
    const struct sink *sink = worker->transfer->sink;
    struct piece *piece = &load->piece;
    if (sink->tar_layout && !piece->offset) {
        worker->bytes += tar_header_bytes(&piece->item->member);
        piece->item->packed_position = sink->tar_bytes + worker->bytes;
    }
    if (sink->tar_layout || batch_is_read_in_lane(worker->transfer, load)) {
        piece->room = worker->room + worker->bytes;
        worker->bytes += sink->tar_layout ? tar_padded(piece->bytes) : piece->bytes;
    }
}

static int take_piece(struct worker *worker, struct lane *lane, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct load *loads = array_grow(worker->loads, &worker->cap, worker->count + 1, sizeof *loads);
    if (!loads)
        return batch_out_of_memory(transfer, err);
    worker->loads = loads;

    uint64_t size = lane->item->member.type == MEMBER_FILE ? lane->item->member.size : 0;
    int rc = size > MEMBER_PIECE_BYTES && !lane->offset ? begin_large(worker, lane, err) : 0;
    if (rc)
        return rc;
    struct load *load = &loads[worker->count];
    *load = (struct load){
        .piece = {lane->item, lane->offset, MIN_OF(size - lane->offset, MEMBER_PIECE_BYTES),
                  .file = lane->large ? lane->large->file : NULL},
        .large = lane->large,
    };
    reserve_room(worker, load);
    if (batch_is_read_in_lane(transfer, load) && (rc = read_in_lane(transfer, lane, load, err)))
        return rc;

    worker->count++;
    lane->offset += load->piece.bytes;
    if (lane->offset == size) {
        lane->item = NULL;
        lane->large = NULL;
    }
    return 0;
}

/* Whether the lane's next piece belongs to another batch. For a pack being written this depends on
 * the members alone, which makes its frames the same on any number of threads. */
static bool is_full(const struct worker *worker, const struct lane *lane, uint64_t cost)
{
    const struct catalog *catalog = worker->transfer->catalog;
    if (worker->transfer->sink->tar_layout || !worker->count)
        return worker->bytes >= BATCH_BYTES;
    if (!catalog || !catalog->methods->extent_end)
        return cost >= BATCH_BYTES;
    const struct piece *first = &worker->loads[0].piece;
    return lane->item->member.position + lane->offset >=
           catalog->methods->extent_end(catalog, first->item->member.position + first->offset);
}

static int fill(struct worker *worker, struct lane *lane, struct error *err)
{
    int rc = 0;
    for (uint64_t cost = 0; !rc && !lane->ended;) {
        if (lane->replaced) {
            if (worker->count)
                break;
            rc = retract(worker, lane, err);
        } else if (!lane->item) {
            rc = advance(worker->transfer, lane, err);
        } else if (is_full(worker, lane, cost)) {
            break;
        } else if (!(rc = take_piece(worker, lane, err))) {
            cost += FILE_COST_BYTES + worker->loads[worker->count - 1].piece.bytes;
        }
    }
    return rc;
}

int batch_take(struct worker *worker, struct lane *lane, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct sink *sink = transfer->sink;
    worker->count = worker->bytes = 0;

    pthread_mutex_lock(&lane->lock);
    int rc = fill(worker, lane, err);
    lane->ended |= rc != 0;
    if (rc == ERR_DAMAGED && sink->keep_going && transfer->stream) {
        if (lane->item)
            lane->item->state = ITEM_DAMAGED;
        progress_error(transfer->context->progress, err);
        transfer->cut = true;
        rc = 0;
    }
    if (!rc && worker->count) {
        if (sink->tar_layout) {
            worker->number = sink->batches++;
            sink->tar_bytes += worker->bytes;
        }
        pthread_mutex_lock(&transfer->lock);
        transfer->batches_in_hand++;
        pthread_mutex_unlock(&transfer->lock);
    }
    pthread_mutex_unlock(&lane->lock);
    return rc;
}
