#include "source/serial/ahead/lookahead.h"

#include "os/thread.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* What a segment should decode to: enough to dwarf the search for its start, and little enough
     * to be still in the cache when the reader comes. */
    TARGET_BYTES = 2 << 20,
    SLOTS_A_THREAD = 2,
    THREAD_BYTES = 64 << 20, /* two segments, their share of a pipe's ring, and a decoder */
};

enum slot_state {
    SLOT_QUEUED,
    SLOT_DECODING,
    SLOT_DECODED, /* and unresolved */
    SLOT_LINKED,
    SLOT_RESOLVING,
    SLOT_READY,
};

struct slot {
    struct segment segment; /* a worker's alone while it is decoding */
    enum slot_state state;
    uint64_t readable_end;
    size_t next_run; /* the reader's */
};

struct lookahead_worker {
    struct lookahead *ahead;
    pthread_t thread;
    struct byte_stream *in;
    void *state;
};

struct lookahead {
    const struct lookahead_codec *codec;
    struct shared_input input;
    struct byte_stream *reader_in;

    /* The reader's. */
    struct lookahead_worker *workers;
    size_t worker_count, most_workers;
    size_t target_bytes, segment_bytes;
    uint64_t next_start;
    uint64_t measured_offset, measured_bytes; /* where the ratio was last taken */

    pthread_mutex_t lock; /* guards the rest, and each slot's state */
    pthread_cond_t has_work, has_result;
    struct slot *slots; /* a ring */
    size_t slot_count;
    uint64_t oldest, newest_end;
    const struct lookahead_place *waiting_at; /* while the reader looks for a run */
    bool closing;
};

static struct slot *slot_at(const struct lookahead *ahead, uint64_t number)
{
    return &ahead->slots[number % ahead->slot_count];
}

/* ---- Workers. All but `work` are called with the lock held. ---- */

static void link_slot(struct lookahead *ahead, struct slot *slot, const uint8_t *history_end,
                      size_t history_bytes)
{
    slot->segment.before.bytes = 0;
    segment_history_append(&slot->segment.before, history_end - history_bytes, history_bytes);
    ahead->codec->link(&slot->segment);
    slot->state = SLOT_LINKED;
    pthread_cond_signal(&ahead->has_work);
}

/* Passes the reader's last bytes, and each segment's, on to the next, as far as their runs meet. */
static void link_onwards(struct lookahead *ahead)
{
    const struct lookahead_place *place = ahead->waiting_at;
    const struct segment *last = NULL;
    for (uint64_t number = ahead->oldest; number < ahead->newest_end; number++) {
        struct slot *slot = slot_at(ahead, number);
        if (slot->state <= SLOT_DECODING || !slot->segment.run_count)
            continue;
        uint64_t start_bit = slot->segment.runs[0].start_bit;
        if (slot->state == SLOT_DECODED && place && place->bit == start_bit)
            link_slot(ahead, slot, place->decoded_end, place->history_bytes);
        else if (slot->state == SLOT_DECODED && last && last->has_after &&
                 last->runs[last->run_count - 1].end_bit == start_bit)
            link_slot(ahead, slot, last->after.data + SEGMENT_HISTORY_BYTES, last->after.bytes);
        last = &slot->segment;
    }
}

static void resolve_slot(struct lookahead *ahead, struct slot *slot)
{
    slot->state = SLOT_RESOLVING;
    pthread_mutex_unlock(&ahead->lock);
    ahead->codec->resolve(&slot->segment);
    pthread_mutex_lock(&ahead->lock);
    slot->state = SLOT_READY;
}

static void decode_slot(struct lookahead_worker *worker, struct slot *slot)
{
    struct lookahead *ahead = worker->ahead;
    slot->state = SLOT_DECODING;
    pthread_mutex_unlock(&ahead->lock);
    shared_view_show(worker->in, slot->segment.start, slot->readable_end);
    ahead->codec->decode(worker->state, &slot->segment, worker->in);
    pthread_mutex_lock(&ahead->lock);
    slot->state = slot->segment.unresolved ? SLOT_DECODED : SLOT_READY;
    link_onwards(ahead);
}

static struct slot *oldest_work(const struct lookahead *ahead)
{
    for (uint64_t number = ahead->oldest; number < ahead->newest_end; number++) {
        struct slot *slot = slot_at(ahead, number);
        if (slot->state == SLOT_QUEUED || slot->state == SLOT_LINKED)
            return slot;
    }
    return NULL;
}

static void *work(void *context)
{
    struct lookahead_worker *worker = context;
    struct lookahead *ahead = worker->ahead;
    pthread_mutex_lock(&ahead->lock);
    while (!ahead->closing) {
        struct slot *slot = oldest_work(ahead);
        if (!slot) {
            pthread_cond_wait(&ahead->has_work, &ahead->lock);
            continue;
        }
        if (slot->state == SLOT_QUEUED)
            decode_slot(worker, slot);
        else
            resolve_slot(ahead, slot);
        /* A slot that has just been linked is resolved here, where it is in the cache. */
        if (slot->state == SLOT_LINKED)
            resolve_slot(ahead, slot);
        pthread_cond_signal(&ahead->has_result);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

/* ---- Handing out segments ---- */

static void release_worker(struct lookahead_worker *worker)
{
    if (worker->state && worker->ahead->codec->release)
        worker->ahead->codec->release(worker->state);
    free(worker->state);
    byte_stream_close(worker->in);
}

static void add_worker(struct lookahead *ahead)
{
    struct error ignored;
    struct lookahead_worker *worker = &ahead->workers[ahead->worker_count];
    *worker = (struct lookahead_worker){ahead, .state = calloc(1, ahead->codec->worker_bytes)};
    if (worker->state && !shared_view_open(&ahead->input, false, &worker->in, &ignored) &&
        !thread_start(&worker->thread, work, worker, &ignored)) {
        ahead->worker_count++;
    } else {
        release_worker(worker);
        ahead->most_workers = ahead->worker_count;
    }
}

static bool make_slots(struct lookahead *ahead)
{
    ahead->most_workers = MIN_OF(ahead->most_workers, byte_stream_memory_budget() / THREAD_BYTES);
    if (!ahead->most_workers)
        return false;
    ahead->slot_count = SLOTS_A_THREAD * ahead->most_workers;
    ahead->input.ring_bytes = (ahead->slot_count + 1) * ahead->target_bytes / 2 * 3;
    ahead->slots = calloc(ahead->slot_count, sizeof *ahead->slots);
    ahead->workers = calloc(ahead->most_workers, sizeof *ahead->workers);
    if (!ahead->slots || !ahead->workers)
        ahead->most_workers = 0;
    return ahead->most_workers;
}

/* Segments shrink at once where the data compresses better, and grow back by steps. */
static void measure_ratio(struct lookahead *ahead, const struct lookahead_place *place)
{
    uint64_t decoded_bytes = place->decoded_bytes - ahead->measured_bytes;
    if (ahead->segment_bytes && decoded_bytes < ahead->target_bytes / 2)
        return;
    uint64_t read_bytes = place->bit / 8 - ahead->measured_offset;
    double ratio = (double)read_bytes / (double)decoded_bytes;
    size_t bytes = (size_t)(MIN_OF(ratio, 1) * (double)ahead->target_bytes);
    if (ahead->segment_bytes)
        bytes = MIN_OF(bytes, 2 * ahead->segment_bytes);
    ahead->segment_bytes = MAX_OF(bytes, ahead->target_bytes / 64 + 1);
    ahead->measured_offset = place->bit / 8;
    ahead->measured_bytes = place->decoded_bytes;
}

/* Fills the free slots. It is called without the lock, because a pipe may keep it waiting. */
static int queue_segments(struct lookahead *ahead, const struct lookahead_place *place,
                          struct error *err)
{
    struct shared_input *input = &ahead->input;
    size_t bytes = MAX_OF(ahead->segment_bytes, place->block_bytes);
    /* The last block runs on past the end: by up to 1 MB in bzip2, less in the usual deflate. */
    size_t reach_bytes = MAX_OF(ahead->target_bytes / 2, place->block_bytes / 4 * 5);
    while (ahead->most_workers && ahead->newest_end - ahead->oldest < ahead->slot_count) {
        uint64_t start = MAX_OF(ahead->next_start, MAX_OF(place->bit / 8, input->start));
        uint64_t keep = MIN_OF(start, ahead->reader_in->offset);
        if (ahead->oldest < ahead->newest_end)
            keep = MIN_OF(keep, slot_at(ahead, ahead->oldest)->segment.start);
        bool fits;
        int rc = shared_input_extend(input, keep, start + bytes + reach_bytes, &fits, err);
        if (rc || !fits || start >= input->end)
            return rc;
        if (ahead->worker_count < ahead->most_workers)
            add_worker(ahead);
        if (!ahead->worker_count)
            break;

        struct slot *slot = slot_at(ahead, ahead->newest_end);
        slot->segment.start = start;
        slot->segment.end = ahead->next_start = start + bytes;
        slot->segment.run_count = slot->next_run = 0;
        slot->segment.unresolved = slot->segment.has_after = false;
        slot->readable_end = MIN_OF(input->end, start + bytes + SEGMENT_LIMIT_BYTES);
        slot->state = SLOT_QUEUED;
        pthread_mutex_lock(&ahead->lock);
        ahead->newest_end++;
        pthread_cond_signal(&ahead->has_work);
        pthread_mutex_unlock(&ahead->lock);
    }
    return 0;
}

/* ---- The reader. The first three are called with the lock held. ---- */

/* Frees the slots that the reader has passed. Returns the one that it is in, if there is one. */
static struct slot *reach_slot(struct lookahead *ahead, uint64_t bit)
{
    for (; ahead->oldest < ahead->newest_end; ahead->oldest++) {
        struct slot *slot = slot_at(ahead, ahead->oldest);
        const struct segment *segment = &slot->segment;
        if (bit / 8 < segment->start)
            break;
        bool passed = bit / 8 >= segment->end;
        while (slot->state == SLOT_DECODING || slot->state == SLOT_RESOLVING ||
               (slot->state == SLOT_QUEUED && !passed))
            pthread_cond_wait(&ahead->has_result, &ahead->lock);
        while (slot->next_run < segment->run_count && segment->runs[slot->next_run].start_bit < bit)
            slot->next_run++;
        if (!passed || slot->next_run < segment->run_count)
            return slot;
    }
    return NULL;
}

/* A false start that fell into step with the true blocks has spoilt what was linked to it. */
static void break_links(struct lookahead *ahead)
{
    for (uint64_t number = ahead->oldest; number < ahead->newest_end; number++)
        if (slot_at(ahead, number)->state > SLOT_DECODING)
            slot_at(ahead, number)->segment.has_after = false;
}

static const struct decoded_run *find_run(struct lookahead *ahead,
                                          const struct lookahead_place *place, const uint8_t **data)
{
    struct slot *slot = reach_slot(ahead, place->bit);
    if (!slot || slot->next_run == slot->segment.run_count)
        return NULL;
    const struct decoded_run *run = &slot->segment.runs[slot->next_run];
    if (run->start_bit != place->bit)
        return NULL;
    if (slot->state == SLOT_DECODED)
        link_onwards(ahead);
    if (!slot->next_run && slot->state == SLOT_LINKED)
        resolve_slot(ahead, slot);

    slot->next_run++;
    *data = slot->segment.out + run->at;
    size_t bytes = run->history_bytes;
    if (!bytes || (bytes <= place->history_bytes &&
                   !memcmp(*data - bytes, place->decoded_end - bytes, bytes)))
        return run;
    break_links(ahead);
    return NULL;
}

int lookahead_take(struct lookahead *ahead, const struct lookahead_place *place,
                   const struct decoded_run **run, const uint8_t **data, struct error *err)
{
    *run = NULL;
    if (!ahead->most_workers || place->decoded_bytes <= ahead->target_bytes / 8 ||
        (!ahead->slot_count && !make_slots(ahead)))
        return 0;
    measure_ratio(ahead, place);
    pthread_mutex_lock(&ahead->lock);
    /* The slot just finished is refilled before any wait for the next. */
    const struct slot *slot = slot_at(ahead, ahead->oldest);
    if (ahead->oldest < ahead->newest_end && slot->state == SLOT_READY &&
        slot->next_run == slot->segment.run_count && place->bit / 8 >= slot->segment.end)
        ahead->oldest++;
    pthread_mutex_unlock(&ahead->lock);

    int rc = queue_segments(ahead, place, err);
    if (rc)
        return rc;
    pthread_mutex_lock(&ahead->lock);
    ahead->waiting_at = place;
    *run = find_run(ahead, place, data);
    ahead->waiting_at = NULL;
    pthread_mutex_unlock(&ahead->lock);
    return 0;
}

int lookahead_open(const struct lookahead_codec *codec, struct byte_stream *below,
                   struct lookahead **out, struct byte_stream **reader_in, struct error *err)
{
    const struct source_options *options = below->settings->options;
    struct lookahead *ahead = *out = malloc(sizeof *ahead);
    if (!ahead)
        return error_set(err, ERR_NOMEM, "reading %s", below->name);
    *ahead = (struct lookahead){
        .codec = codec,
        .input = shared_input_over(below),
        .most_workers = options->jobs > 1 ? (size_t)options->jobs : 0,
        .target_bytes = below->segment_bytes ? below->segment_bytes : TARGET_BYTES,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .has_result = PTHREAD_COND_INITIALIZER,
    };
    ahead->measured_offset = ahead->input.start;
    int rc = shared_view_open(&ahead->input, true, &ahead->reader_in, err);
    *reader_in = ahead->reader_in;
    return rc;
}

void lookahead_close(struct lookahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->closing = true;
    pthread_cond_broadcast(&ahead->has_work);
    pthread_mutex_unlock(&ahead->lock);
    for (size_t i = 0; i < ahead->worker_count; i++) {
        pthread_join(ahead->workers[i].thread, NULL);
        release_worker(&ahead->workers[i]);
    }
    for (size_t i = 0; ahead->slots && i < ahead->slot_count; i++) {
        free(ahead->slots[i].segment.out);
        free(ahead->slots[i].segment.runs);
    }
    byte_stream_close(ahead->reader_in);
    free(ahead->input.ring);
    free(ahead->workers);
    free(ahead->slots);
    free(ahead);
}
