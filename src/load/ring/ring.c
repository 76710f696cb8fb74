#include "load/ring/ring.h"

#include "os/placement.h"
#include "os/platform.h"
#include "os/thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void batch_queue_push(struct batch_queue *queue, struct hpcload_batch *batch)
{
    batch->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = batch;
    queue->last = batch;
}

static struct hpcload_batch *batch_queue_pop(struct batch_queue *queue)
{
    struct hpcload_batch *batch = queue->first;
    queue->first = batch->next;
    return batch;
}

/* ---- Starting and stopping ---- */

static bool allocate(struct ring *ring)
{
    ring->slots = calloc(ring->depth, sizeof *ring->slots);
    ring->batches = calloc(ring->depth, sizeof *ring->batches);
    ring->team = calloc(ring->max_threads, sizeof *ring->team);
    if (!ring->gpu)
        ring->pool = pool_new(ring->dataset->layout.staged_bytes, ring->depth);
    if (!ring->slots || !ring->batches || !ring->team || (!ring->gpu && !ring->pool))
        return false;

    for (size_t i = 0; i < ring->depth; i++) {
        struct slot *slot = &ring->slots[i];
        if (!ring->gpu && !(slot->memory = pool_take(ring->pool)))
            return false;
        slot->block = ring->gpu ? gpu_slot(ring->gpu, i) : slot->memory->data;
        ring->batches[i].ring = ring;
        ring->batches[i].number = i;
        batch_queue_push(&ring->unused, &ring->batches[i]);
    }
    return true;
}

int ring_add_worker(struct ring *ring, struct error *err)
{
    int rc = thread_start(&ring->team[ring->workers], ring_run_worker, ring, err);
    ring->workers += !rc;
    return rc;
}

void ring_init(struct ring *ring)
{
    ring->process = getpid();
    ring->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ring->for_workers = ring->for_copier = ring->for_caller =
        (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

static int start_workers(struct ring *ring, struct error *err)
{
    pthread_mutex_lock(&ring->lock);
    while (ring->workers < ring->first_threads && !ring_add_worker(ring, err))
        continue;
    bool started = ring->workers > 0;
    if (started)
        ring->first_threads = ring->workers;
    pthread_mutex_unlock(&ring->lock);
    return started ? 0 : err->code;
}

int ring_start(struct ring *ring, const struct sample_order *order, struct order_position at,
               struct error *err)
{
    ring->order = *order;
    ring->cursor = at;
    if (!allocate(ring))
        return error_set(err, ERR_NOMEM, "allocating %zu batches of %zu bytes", ring->depth,
                         ring->dataset->layout.staged_bytes);
    if (ring->gpu && thread_start(&ring->copier, ring_run_copier, ring, err))
        return err->code;
    ring->has_copier = ring->gpu != NULL;
    return ring->fed ? 0 : start_workers(ring, err);
}

static void drop_fed(struct ring *ring)
{
    for (struct fed_batch *batch; (batch = ring->first_fed); free(batch))
        ring->first_fed = batch->next;
    ring->fed_samples = ring->fed_left = 0;
}

void ring_stop_workers(struct ring *ring)
{
    if (!ring->process || ring->stopping)
        return;
    pthread_mutex_lock(&ring->lock);
    ring->stopping = true;
    pthread_cond_broadcast(&ring->for_workers);
    pthread_cond_broadcast(&ring->for_copier);
    pthread_mutex_unlock(&ring->lock);
    for (int i = 0; i < ring->workers; i++)
        pthread_join(ring->team[i], NULL);
}

void ring_stop(struct ring *ring)
{
    if (!ring->process)
        return;
    ring_stop_workers(ring);
    if (ring->has_copier)
        pthread_join(ring->copier, NULL);

    for (size_t i = 0; ring->slots && ring->batches && i < ring->depth; i++) {
        pool_give(ring->slots[i].memory);
        pool_give(ring->batches[i].memory);
        free(ring->slots[i].fed);
    }
    drop_fed(ring);
    pool_close(ring->pool);
    free(ring->slots);
    free(ring->batches);
    free(ring->team);
    pthread_cond_destroy(&ring->for_workers);
    pthread_cond_destroy(&ring->for_copier);
    pthread_cond_destroy(&ring->for_caller);
    pthread_mutex_destroy(&ring->lock);
}

/* ---- Moving slots along ---- */

struct slot *ring_filled_slot(const struct ring *ring)
{
    struct slot *slot = ring_slot(ring, ring->taken);
    return ring->taken < ring->planned && slot->finished == slot->samples ? slot : NULL;
}

void ring_advance(struct ring *ring)
{
    /* Slots are reclaimed in order, so a stale one waits for the copies before it. */
    const struct slot *slot;
    while ((slot = ring_filled_slot(ring)) && slot->stale && ring->reclaimed == ring->taken) {
        ring->reclaimed = ++ring->taken;
        pthread_cond_signal(&ring->for_workers);
    }
    if (slot) {
        pthread_cond_signal(&ring->for_copier);
        if (!ring->gpu || slot->failed.count)
            pthread_cond_signal(&ring->for_caller);
    }
}

struct hpcload_batch *ring_take_slot(struct ring *ring, void *block)
{
    const struct slot *slot = ring_slot(ring, ring->taken++);
    struct hpcload_batch *batch = batch_queue_pop(&ring->unused);
    batch->samples = slot->samples;
    batch->substituted.count = slot->substituted.count;
    if (slot->substituted.count)
        batch->substituted = slot->substituted;
    layout_describe(&ring->dataset->layout, block, slot->samples, batch->fields);
    return batch;
}

void ring_break(struct ring *ring, const struct error *err)
{
    if (!ring->broken.code)
        ring->broken = *err;
    pthread_cond_signal(&ring->for_caller);
}

void ring_fail(struct ring *ring, const struct error *err)
{
    pthread_mutex_lock(&ring->lock);
    ring_break(ring, err);
    pthread_mutex_unlock(&ring->lock);
}

void ring_seek(struct ring *ring, const struct sample_order *order, struct order_position at)
{
    pthread_mutex_lock(&ring->lock);
    for (uint64_t i = ring->reclaimed; i < ring->planned; i++) {
        struct slot *slot = ring_slot(ring, i);
        slot->stale = true;
        slot->samples = slot->claimed;
    }
    /* The one copy stream keeps a block's next copy behind the one that nobody will see. */
    while (ring->ready.first)
        batch_queue_push(&ring->unused, batch_queue_pop(&ring->ready));

    drop_fed(ring);
    ring->order = *order;
    ring->cursor = at;
    ring_advance(ring);
    pthread_cond_signal(&ring->for_workers);
    pthread_mutex_unlock(&ring->lock);
}

/* ---- The caller's side ---- */

struct late_start {
    struct ring *ring;
    struct error *err;
};

static int start_workers_late(void *context)
{
    const struct late_start *start = context;
    return start_workers(start->ring, start->err);
}

int ring_feed(struct ring *ring, const uint64_t *samples, size_t count, struct error *err)
{
    pthread_mutex_lock(&ring->lock);
    bool can_work = ring->workers || ring->broken.code;
    pthread_mutex_unlock(&ring->lock);
    if (!can_work && placement_run_unpinned(start_workers_late, &(struct late_start){ring, err}))
        return err->code;

    struct fed_batch *batch = malloc(sizeof *batch + count * sizeof *samples);
    if (!batch)
        return error_set(err, ERR_NOMEM, "feeding a batch");
    *batch = (struct fed_batch){.earlier = ring->fed_samples, .count = count};
    memcpy(batch->samples, samples, count * sizeof *samples);
    ring->fed_samples += count;
    ring->fed_left++;

    pthread_mutex_lock(&ring->lock);
    *(ring->first_fed ? &ring->last_fed->next : &ring->first_fed) = batch;
    ring->last_fed = batch;
    pthread_cond_signal(&ring->for_workers);
    pthread_mutex_unlock(&ring->lock);
    return 0;
}

static bool has_answer(const struct ring *ring)
{
    if (ring->broken.code || ring->lent == ring->depth || ring->ready.first)
        return true;
    const struct slot *slot = ring_filled_slot(ring);
    if (!slot || slot->stale)
        return false;
    /* The copier may be busy with a good batch that comes before the failed one. */
    return !ring->gpu || (slot->failed.count && ring->reclaimed == ring->taken);
}

/* Sleeps until something changes, and counts the time against its cause. */
static void wait_once(struct ring *ring, long timeout_ms)
{
    uint64_t start_ns = platform_now_ns();
    bool all_sent = ring->taken == ring->reclaimed + ring->depth;
    bool behind_copies = ring->gpu && (all_sent || ring_filled_slot(ring));

    ring->caller_waits = true;
    if (timeout_ms < 0)
        pthread_cond_wait(&ring->for_caller, &ring->lock);
    else
        thread_wait_ms(&ring->for_caller, &ring->lock, timeout_ms);
    ring->caller_waits = false;

    uint64_t *account = behind_copies ? &ring->counters.blocked_ns : &ring->counters.starved_ns;
    *account += platform_now_ns() - start_ns;
}

static bool wait_locked(struct ring *ring, long timeout_ms)
{
    uint64_t deadline_ms = platform_now_ms() + timeout_ms;
    while (!has_answer(ring)) {
        uint64_t now_ms = platform_now_ms();
        if (timeout_ms >= 0 && now_ms >= deadline_ms)
            return false;
        wait_once(ring, timeout_ms < 0 ? -1 : (long)(deadline_ms - now_ms));
    }
    return true;
}

bool ring_wait(struct ring *ring, long timeout_ms)
{
    pthread_mutex_lock(&ring->lock);
    bool answered = wait_locked(ring, timeout_ms);
    pthread_mutex_unlock(&ring->lock);
    return answered;
}

/* On the host, the slot's memory itself is the batch. */
static struct hpcload_batch *hand_over(struct ring *ring, struct slot *slot)
{
    struct hpcload_memory *fresh = pool_take(ring->pool);
    if (!fresh)
        return NULL;
    struct hpcload_batch *batch = ring_take_slot(ring, slot->block);
    batch->memory = slot->memory;
    slot->memory = fresh;
    slot->block = fresh->data;
    ring->reclaimed++;
    pthread_cond_signal(&ring->for_workers);
    ring_advance(ring);
    return batch;
}

static void count_loan(struct ring *ring, struct hpcload_batch *batch)
{
    struct stats_counters *counters = &ring->counters;
    batch->lent = true;
    ring->lent++;
    counters->batches++;
    counters->samples += batch->samples;
    counters->substituted += batch->substituted.count;
    if (batch->substituted.count)
        snprintf(counters->last_substituted, sizeof counters->last_substituted, "%s",
                 batch->substituted.error.message);
}

static int take_answer(struct ring *ring, struct hpcload_batch **out, struct error *err)
{
    struct slot *slot = ring_slot(ring, ring->taken);
    if (ring->broken.code) {
        *err = ring->broken;
        return ERR_DEVICE;
    }
    if (ring->lent == ring->depth)
        return error_set(err, ERR_USAGE,
                         "all %zu batches are on loan: release one, or raise `prefetch`",
                         ring->depth);
    if (!ring->ready.first && slot->failed.count) {
        *err = slot->failed.error;
        if (ring->fed) {
            /* The caller has no position to move, so this batch makes way for the next. */
            slot->stale = true;
            ring->fed_left--;
            ring_advance(ring);
        }
        return err->code;
    }

    *out = ring->gpu ? batch_queue_pop(&ring->ready) : hand_over(ring, slot);
    if (!*out)
        return error_set(err, ERR_NOMEM, "allocating a batch");
    count_loan(ring, *out);
    ring->fed_left -= ring->fed;
    return 0;
}

int ring_next(struct ring *ring, void *stream, struct hpcload_batch **out, struct error *err)
{
    struct hpcload_batch *batch = NULL;
    pthread_mutex_lock(&ring->lock);
    wait_locked(ring, -1);
    int rc = take_answer(ring, &batch, err);
    pthread_mutex_unlock(&ring->lock);

    if (batch && ring->gpu && (rc = gpu_lend(ring->gpu, batch->number, stream, err)))
        ring_fail(ring, err);
    *out = rc ? NULL : batch;
    return rc;
}

int ring_release(struct hpcload_batch *batch, void *stream, struct hpcload_memory **keep,
                 struct error *err)
{
    struct ring *ring = batch->ring;
    if (!batch->lent)
        return error_set(err, ERR_USAGE, "this batch was released already");

    /* `released` must be recorded before the copier can find the batch unused. */
    int rc = ring->gpu ? gpu_take_back(ring->gpu, batch->number, stream, err) : 0;
    if (keep)
        *keep = batch->memory;
    else
        pool_give(batch->memory);

    pthread_mutex_lock(&ring->lock);
    batch->memory = NULL;
    batch->lent = false;
    ring->lent--;
    if (rc)
        ring_break(ring, err);
    else
        batch_queue_push(&ring->unused, batch);
    pthread_cond_signal(&ring->for_copier);
    pthread_mutex_unlock(&ring->lock);
    return rc;
}

void ring_count_copy_out(struct ring *ring, uint64_t copy_ns)
{
    pthread_mutex_lock(&ring->lock);
    ring->counters.copy_ns += copy_ns;
    ring->counters.blocked_ns += copy_ns;
    pthread_mutex_unlock(&ring->lock);
}

void ring_read_counters(struct ring *ring, struct stats_counters *out)
{
    pthread_mutex_lock(&ring->lock);
    *out = ring->counters;
    out->workers = ring->workers;
    pthread_mutex_unlock(&ring->lock);
}
