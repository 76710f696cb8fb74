#include "stage/source/transfer.h"

#include "base/thread.h"
#include "pack/tar_header.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    BATCH_BYTES = 1 << 20,
    /* A batch that is nearly full may take one more piece, with its longest possible header. One
     * further piece of room is for loading pieces that have no place of their own. */
    ROOM_BYTES = BATCH_BYTES + 2 * MEMBER_PIECE_BYTES + 4 * PATH_MAX_BYTES,
    /* Creating a file takes about as long as moving this much. */
    FILE_COST_BYTES = 16 << 10,
    /* A folder and a file at each end, and a large file of its lane. */
    THREAD_DESCRIPTORS = 5,
    SPARE_DESCRIPTORS = 24,
};

/* A file of several pieces, which several threads may have in hand. */
struct large_file {
    struct large_file *next, **link;
    struct item *item;
    void *file; /* the sink's */
    _Atomic uint64_t pieces_left;
    atomic_bool damaged;
    uint64_t hashes[]; /* of its pieces, if they are needed */
};

struct load {
    struct piece piece;
    struct large_file *large;
};

struct lane {
    pthread_mutex_t lock; /* guards all of it */
    struct item **next, **end;
    void *reader; /* for files whose pieces must be read in order */
    bool ended;

    struct item *item; /* being cut into pieces */
    uint64_t offset;
    struct large_file *large;
    struct item *replaced; /* to retract before `item` is taken */
};

struct transfer {
    const struct context *context;
    struct sink *sink;
    struct catalog *catalog;
    struct stream *stream;
    struct roster *roster; /* of a stream */
    bool second_pass, cut, hashing;
    size_t members_seen;

    struct lane *lanes;
    size_t lane_count;
    struct error_latch failure;

    pthread_mutex_t lock; /* guards the next three */
    pthread_cond_t idle;
    size_t batches_in_hand;
    struct large_file *large_files;
};

struct worker {
    struct transfer *transfer;
    void *reader, *sink_state;

    /* Its batch. */
    struct load *loads;
    size_t count, cap;
    uint8_t *room;
    size_t bytes; /* of the room that are taken */
    uint64_t number;
};

static int out_of_memory(const struct transfer *transfer, struct error *err)
{
    return error_set(err, ERR_NOMEM, "reading %s", transfer->context->name);
}

static int begin_large(struct worker *worker, struct lane *lane, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct sink *sink = transfer->sink;
    uint64_t pieces = member_piece_count(lane->item->member.size);
    struct large_file *large =
        calloc(1, sizeof *large + transfer->hashing * pieces * sizeof(uint64_t));
    if (!large)
        return out_of_memory(transfer, err);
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

static int end_large(struct worker *worker, struct large_file *large, bool whole, struct error *err)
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

static int read_from_catalog(struct transfer *transfer, void **reader, struct load *load,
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

/* Taking a batch. All of this runs under the lane's lock. */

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

static bool is_read_in_lane(const struct transfer *transfer, const struct load *load)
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
    int rc = read_from_catalog(transfer, &lane->reader, load, err);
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
    if (sink->tar_layout || is_read_in_lane(worker->transfer, load)) {
        piece->room = worker->room + worker->bytes;
        worker->bytes += sink->tar_layout ? tar_padded(piece->bytes) : piece->bytes;
    }
}

static int take_piece(struct worker *worker, struct lane *lane, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct load *loads = array_grow(worker->loads, &worker->cap, worker->count + 1, sizeof *loads);
    if (!loads)
        return out_of_memory(transfer, err);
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
    if (is_read_in_lane(transfer, load) && (rc = read_in_lane(transfer, lane, load, err)))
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

/* Leaves the batch empty only if the lane has ended. */
static int take_batch(struct worker *worker, struct lane *lane, struct error *err)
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

/* Delivering a batch. */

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
    return rc ? rc : end_large(worker, large, !large->damaged, err);
}

static int deliver(struct worker *worker, struct load *load, struct error *err)
{
    struct transfer *transfer = worker->transfer;
    struct piece *piece = &load->piece;
    if (piece->item->member.type != MEMBER_FILE)
        return put(worker, piece, err);

    if (!piece->room)
        piece->room = worker->room + worker->bytes;
    int rc = is_read_in_lane(transfer, load)
                 ? 0
                 : read_from_catalog(transfer, &worker->reader, load, err);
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

static int deliver_batch(struct worker *worker, struct error *err)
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

static void worker_release(struct worker *worker)
{
    const struct sink_methods *methods = worker->transfer->sink->methods;
    catalog_reader_free(worker->transfer->catalog, worker->reader);
    if (methods->worker_free)
        methods->worker_free(worker->sink_state);
    free(worker->loads);
    free(worker->room);
}

/* Each thread empties its own lane, then helps with the others. */
static void work(void *state, size_t number)
{
    struct transfer *transfer = state;
    struct worker worker = {transfer, .room = malloc(ROOM_BYTES)};
    struct error err;
    int rc = worker.room ? 0 : out_of_memory(transfer, &err);
    for (size_t emptied = 0;
         !rc && emptied < transfer->lane_count && !error_latch_tripped(&transfer->failure);) {
        rc = take_batch(&worker, &transfer->lanes[(number + emptied) % transfer->lane_count], &err);
        if (!rc && worker.count)
            rc = deliver_batch(&worker, &err);
        else
            emptied++;
    }
    if (rc) {
        error_latch_trip(&transfer->failure, &err);
        if (transfer->sink->methods->abort)
            transfer->sink->methods->abort(transfer->sink);
    }
    worker_release(&worker);
}

static uint64_t cost_of(const struct item *item)
{
    return FILE_COST_BYTES + item->member.size;
}

static uint64_t total_cost(struct item **items, size_t count)
{
    uint64_t cost = 0;
    for (size_t i = 0; i < count; i++)
        cost += cost_of(items[i]);
    return cost;
}

static size_t team_size(const struct transfer *transfer, uint64_t cost)
{
    int source_threads =
        transfer->catalog ? transfer->catalog->threads : transfer->context->options->jobs;
    uint64_t threads =
        transfer->sink->one_thread ? 1 : MAX_OF(source_threads, transfer->sink->threads);
    if (!transfer->stream)
        threads = MIN_OF(threads, cost / BATCH_BYTES + 1);
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit) && limit.rlim_cur != RLIM_INFINITY)
        threads = MIN_OF(threads, (MAX_OF(limit.rlim_cur, SPARE_DESCRIPTORS) - SPARE_DESCRIPTORS) /
                                      THREAD_DESCRIPTORS);
    return MAX_OF(threads, 1);
}

/* Gives the lanes about the same work each. */
static void divide(struct transfer *transfer, struct item **items, size_t count, uint64_t cost)
{
    size_t at = 0;
    uint64_t given = 0;
    for (size_t i = 0; i < transfer->lane_count; i++) {
        struct lane *lane = &transfer->lanes[i];
        *lane = (struct lane){PTHREAD_MUTEX_INITIALIZER, .next = items + at};
        bool last = i + 1 == transfer->lane_count;
        while (at < count && (last || given < cost / transfer->lane_count * (i + 1)))
            given += cost_of(items[at++]);
        lane->end = items + at;
    }
}

static int run(struct transfer *transfer, struct item **items, size_t count, struct error *err)
{
    uint64_t cost = total_cost(items, count);
    size_t threads = team_size(transfer, cost);
    transfer->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    transfer->idle = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    transfer->hashing =
        transfer->sink->tar_layout || (transfer->catalog && transfer->catalog->methods->hashed);
    transfer->lane_count = transfer->stream || transfer->sink->tar_layout ? 1 : threads;
    if (!(transfer->lanes = malloc(transfer->lane_count * sizeof *transfer->lanes)))
        return out_of_memory(transfer, err);
    divide(transfer, items, count, cost);

    parallel_for(threads, work, transfer, (int)threads);

    struct worker sweeper = {transfer};
    int rc = 0;
    for (struct large_file *large = transfer->large_files, *next; large; large = next) {
        next = large->next;
        rc |= end_large(&sweeper, large, false, err);
    }
    worker_release(&sweeper);
    for (size_t i = 0; i < transfer->lane_count; i++)
        catalog_reader_free(transfer->catalog, transfer->lanes[i].reader);
    free(transfer->lanes);
    return error_latch_take(&transfer->failure, err) || rc ? err->code : 0;
}

int transfer_catalog(struct catalog *catalog, const struct roster *roster, struct sink *sink,
                     struct error *err)
{
    struct item **order;
    size_t count;
    int rc = catalog_reading_order(roster, sink->tar_layout, &order, &count, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < count; i++)
        if (order[i]->member.type == MEMBER_FILE)
            progress_expect(catalog->context->progress, 1, order[i]->member.size);
    rc = run(&(struct transfer){catalog->context, sink, catalog}, order, count, err);
    free(order);
    return rc;
}

int transfer_stream(struct stream *stream, struct roster *roster, struct sink *sink, bool *cut,
                    struct error *err)
{
    struct transfer transfer = {roster->context, sink, .stream = stream, .roster = roster};
    int rc = run(&transfer, (struct item *[]){NULL}, 0, err);
    *cut = transfer.cut;
    return rc;
}

int transfer_stand_ins(struct stream *stream, struct roster *roster, struct sink *sink,
                       struct error *err)
{
    struct transfer transfer = {roster->context, sink, .stream = stream, .roster = roster,
                                .second_pass = true};
    return run(&transfer, (struct item *[]){NULL}, 0, err);
}

int transfer_links(const struct roster *roster, struct sink *sink, struct error *err)
{
    struct item **links;
    size_t count, kept = 0;
    int rc = catalog_reading_order(roster, true, &links, &count, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < count; i++)
        if (links[i]->member.type == MEMBER_HARDLINK)
            links[kept++] = links[i];
    rc = run(&(struct transfer){roster->context, sink}, links, kept, err);
    free(links);
    return rc;
}
