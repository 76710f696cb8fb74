/* Taking a batch. All of this runs under the lane's lock. */
#include "source/transfer/batch.h"

#include "archive/tar/tar_header.h"

#include <stdlib.h>
#include <string.h>

static int begin_large(struct batch_worker *worker, struct batch_lane *lane, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct sink *sink = transfer->sink;
    uint64_t chunks = member_chunk_count(lane->row->member.size);
    struct large_member *large =
        calloc(1, sizeof *large + transfer->hashing * chunks * sizeof(uint64_t));
    if (!large)
        return batch_out_of_memory(transfer, err);
    large->row = lane->row;
    large->chunks_left = chunks;
    if (sink->methods->begin &&
        sink->methods->begin(sink, &worker->sink_state, lane->row, &large->file, err)) {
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

static bool is_sent(const struct transfer *transfer, const struct member_row *row)
{
    int type = row->member.type;
    bool bare = type == MEMBER_DIR || type == MEMBER_SYMLINK;
    return row->state == ROW_WANTED &&
           (type == MEMBER_FILE || (bare && transfer->sink->tar_layout));
}

static int find_stand_in(struct transfer *transfer, const struct member *member,
                         struct member_row **out, struct error *err)
{
    const struct member_rows *list = &transfer->table->list;
    const struct member_row *row =
        transfer->members_seen < list->count ? list->rows[transfer->members_seen++] : NULL;
    *out = row && row->origin && row->origin->stands_in ? row->origin : NULL;
    if (!row || (*out && (*out)->member.size != member->size))
        return error_set(err, ERR_CONFLICT, "%s changed while it was being read",
                         transfer->settings->name);
    return 0;
}

/* Takes the stream's next member, which may leave the lane without a row. */
static int advance_stream(struct transfer *transfer, struct batch_lane *lane, struct error *err)
{
    struct member member;
    int rc = transfer->stream->methods->next(transfer->stream, &member, err);
    if (rc || (lane->ended = !member.path))
        return rc;
    if (transfer->second_pass)
        return find_stand_in(transfer, &member, &lane->row, err);

    struct admission admission;
    if ((rc = member_table_add(transfer->table, &member, &admission, err)))
        return rc;
    lane->row = is_sent(transfer, admission.row) ? admission.row : NULL;
    lane->replaced = transfer->sink->methods->retract ? admission.replaced : NULL;
    return 0;
}

static int advance(struct transfer *transfer, struct batch_lane *lane, struct error *err)
{
    lane->offset = 0;
    if (transfer->stream)
        return advance_stream(transfer, lane, err);
    if (!(lane->ended = lane->next == lane->end))
        lane->row = *lane->next++;
    return 0;
}

static int retract(struct batch_worker *worker, struct batch_lane *lane, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    pthread_mutex_lock(&transfer->lock);
    while (transfer->batches_in_hand)
        pthread_cond_wait(&transfer->idle, &transfer->lock);
    pthread_mutex_unlock(&transfer->lock);

    const struct member_row *row = lane->replaced;
    lane->replaced = NULL;
    return transfer->sink->methods->retract(transfer->sink, &worker->sink_state, row, err);
}

bool batch_is_read_in_lane(const struct transfer *transfer, const struct batch_load *load)
{
    if (transfer->stream || load->chunk.row->member.type != MEMBER_FILE)
        return transfer->stream;
    return transfer->catalog->one_reader || (load->large && transfer->catalog->methods->sequential);
}

static int read_in_lane(struct transfer *transfer, struct batch_lane *lane, struct batch_load *load,
                        struct error *err)
{
    struct member_chunk *chunk = &load->chunk;
    if (transfer->stream) {
        chunk->data = chunk->buffer;
        return transfer->stream->methods->read(transfer->stream, chunk->buffer, chunk->bytes, err);
    }
    int rc = batch_read_from_catalog(transfer, &lane->reader, load, err);
    if (chunk->data && chunk->data != chunk->buffer)
        chunk->data = memcpy(chunk->buffer, chunk->data, chunk->bytes);
    return rc;
}

static void reserve_space(struct batch_worker *worker, struct batch_load *load)
{
    const struct sink *sink = worker->transfer->sink;
    struct member_chunk *chunk = &load->chunk;
    if (sink->tar_layout && !chunk->offset) {
        worker->bytes += tar_header_bytes(&chunk->row->member);
        chunk->row->packed_position = sink->tar_bytes + worker->bytes;
    }
    if (sink->tar_layout || batch_is_read_in_lane(worker->transfer, load)) {
        chunk->buffer = worker->buffer + worker->bytes;
        worker->bytes += sink->tar_layout ? tar_padded(chunk->bytes) : chunk->bytes;
    }
}

static int take_chunk(struct batch_worker *worker, struct batch_lane *lane, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct batch_load *loads =
        array_grow(worker->loads, &worker->cap, worker->count + 1, sizeof *loads);
    if (!loads)
        return batch_out_of_memory(transfer, err);
    worker->loads = loads;

    uint64_t size = lane->row->member.type == MEMBER_FILE ? lane->row->member.size : 0;
    int rc = size > MEMBER_CHUNK_BYTES && !lane->offset ? begin_large(worker, lane, err) : 0;
    if (rc)
        return rc;
    struct batch_load *load = &loads[worker->count];
    *load = (struct batch_load){
        .chunk = {lane->row, lane->offset, MIN_OF(size - lane->offset, MEMBER_CHUNK_BYTES),
                  .file = lane->large ? lane->large->file : NULL},
        .large = lane->large,
    };
    reserve_space(worker, load);
    if (batch_is_read_in_lane(transfer, load) && (rc = read_in_lane(transfer, lane, load, err)))
        return rc;

    worker->count++;
    lane->offset += load->chunk.bytes;
    if (lane->offset == size) {
        lane->row = NULL;
        lane->large = NULL;
    }
    return 0;
}

/* Whether the lane's next chunk belongs to another batch. For a pack being written this depends on
 * the members alone, which makes its frames the same on any number of threads. */
static bool is_full(const struct batch_worker *worker, const struct batch_lane *lane, uint64_t cost)
{
    const struct catalog *catalog = worker->transfer->catalog;
    if (worker->transfer->sink->tar_layout || !worker->count)
        return worker->bytes >= BATCH_BYTES;
    if (!catalog || !catalog->methods->extent_end)
        return cost >= BATCH_BYTES;
    const struct member_chunk *first = &worker->loads[0].chunk;
    return lane->row->member.position + lane->offset >=
           catalog->methods->extent_end(catalog, first->row->member.position + first->offset);
}

static int fill(struct batch_worker *worker, struct batch_lane *lane, struct error *err)
{
    int rc = 0;
    for (uint64_t cost = 0; !rc && !lane->ended;) {
        if (lane->replaced) {
            if (worker->count)
                break;
            rc = retract(worker, lane, err);
        } else if (!lane->row) {
            rc = advance(worker->transfer, lane, err);
        } else if (is_full(worker, lane, cost)) {
            break;
        } else if (!(rc = take_chunk(worker, lane, err))) {
            cost += FILE_COST_BYTES + worker->loads[worker->count - 1].chunk.bytes;
        }
    }
    return rc;
}

int batch_take(struct batch_worker *worker, struct batch_lane *lane, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct sink *sink = transfer->sink;
    worker->count = worker->bytes = 0;

    pthread_mutex_lock(&lane->lock);
    int rc = fill(worker, lane, err);
    lane->ended |= rc != 0;
    if (rc == ERR_DAMAGED && sink->keep_going && transfer->stream) {
        if (lane->row)
            lane->row->state = ROW_DAMAGED;
        progress_error(transfer->settings->progress, err);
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
