/* The ring's workers: each takes a few samples at a time from the newest slot. */
#include "load/ring/ring.h"

#include "os/platform.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

/* A range is about this much work: enough that 64 workers rarely meet at the lock, and little
 * enough that they all finish a batch together. */
#define RANGE_NS 250000
#define MAX_SUBSTITUTES 100
#define REVIEW_NS 40000000 /* of each worker's time, between looks at their number */

struct sample_range {
    struct slot *slot;
    size_t first, count;
    struct bad_samples substituted, failed;
};

static bool plan_from_order(struct ring *ring, struct slot *slot)
{
    struct order_step step = order_step(&ring->order, ring->cursor);
    if (!step.samples) {
        ring->cursor = (struct order_position){.epoch = ring->cursor.epoch + 1};
        step = order_step(&ring->order, ring->cursor);
    }
    if (!step.samples)
        return false; /* there are fewer samples than ranks, and none is for this one */

    slot->at = ring->cursor;
    slot->samples = step.samples;
    ring->cursor = step.next;
    return true;
}

static bool plan_from_queue(struct ring *ring, struct slot *slot)
{
    if (!ring->first_fed)
        return false;
    free(slot->fed);
    slot->fed = ring->first_fed;
    slot->samples = slot->fed->count;
    ring->first_fed = slot->fed->next;
    return true;
}

static bool plan_slot(struct ring *ring)
{
    struct slot *slot = ring_slot(ring, ring->planned);
    if (ring->planned == ring->reclaimed + ring->depth ||
        !(ring->fed ? plan_from_queue : plan_from_order)(ring, slot))
        return false;

    ring->planned++;
    slot->order = ring->order;
    slot->stale = false;
    slot->claimed = slot->finished = 0;
    slot->substituted.count = slot->failed.count = 0;
    return true;
}

static bool take_range(struct ring *ring, struct sample_range *range)
{
    struct slot *slot = ring_slot(ring, ring->planned - 1);
    if (!ring->planned || slot->claimed == slot->samples) {
        if (!plan_slot(ring))
            return false;
        slot = ring_slot(ring, ring->planned - 1);
    }

    size_t by_time = ring->sample_ns ? RANGE_NS / ring->sample_ns : 1;
    range->slot = slot;
    range->first = slot->claimed;
    range->count = MIN_OF(MAX_OF(by_time, 1), slot->samples - slot->claimed);
    range->substituted.count = range->failed.count = 0;
    slot->claimed += range->count;

    /* Each worker wakes the next, so that only as many wake as there is work for. */
    if (slot->claimed < slot->samples || ring->planned < ring->reclaimed + ring->depth)
        pthread_cond_signal(&ring->for_workers);
    return true;
}

/* Keeps the error of the earliest place, so that it does not depend on which thread came first. */
static void add_bad_samples(struct bad_samples *all, uint64_t count, size_t place,
                            const struct error *err)
{
    if (count && (!all->count || place < all->place)) {
        all->place = place;
        all->error = *err;
    }
    all->count += count;
}

/* Running out of memory or descriptors says nothing about the sample, nor does a changed source. */
static bool is_samples_fault(const struct error *err)
{
    return err->code != ERR_NOMEM && err->code != ERR_CONFLICT && err->sys != ENOMEM &&
           err->sys != EMFILE && err->sys != ENFILE;
}

static int fill(const struct ring *ring, struct workspace *space, const struct slot *slot,
                uint64_t i, struct sample_target *target, struct error *err)
{
    uint64_t repeat = slot->fed ? slot->fed->earlier + target->place + 1
                                : order_repeat(&slot->order, slot->at, target->place);
    target->sample = dataset_sample(ring->dataset, i);
    target->repeat = repeat ? repeat : dataset_repeat(ring->dataset, i);
    target->key = order_key(slot->order.seed, slot->at.epoch, target->sample);
    return dataset_fill(ring->dataset, space, target, err);
}

static bool substitute(const struct ring *ring, struct workspace *space, const struct slot *slot,
                       struct sample_target *target, struct error *err)
{
    uint64_t key = target->key;
    for (unsigned attempt = 0; attempt < MAX_SUBSTITUTES; attempt++) {
        struct error other;
        if (!fill(ring, space, slot, order_substitute(&slot->order, key, attempt), target, &other))
            return true;
        if (!is_samples_fault(&other)) {
            *err = other;
            return false;
        }
    }
    error_hint(err, "%d other samples were tried in its place, and all are bad", MAX_SUBSTITUTES);
    return false;
}

static void work_on(const struct ring *ring, struct workspace *space, struct sample_range *range)
{
    const struct slot *slot = range->slot;
    struct sample_target target = {.layout = &ring->dataset->layout, .block = slot->block};
    struct error err;

    for (size_t i = 0; i < range->count && !range->failed.count; i++) {
        target.place = range->first + i;
        uint64_t sample = slot->fed ? slot->fed->samples[target.place]
                                    : order_sample(&slot->order, slot->at, target.place);
        if (!fill(ring, space, slot, sample, &target, &err))
            continue;
        bool replaced = ring->substitute && is_samples_fault(&err) &&
                        substitute(ring, space, slot, &target, &err);
        add_bad_samples(replaced ? &range->substituted : &range->failed, 1, target.place, &err);
    }

    /* A source that has changed is the cause of whatever else went wrong. */
    if (file_reader_check(&space->reader, &err)) {
        range->failed.count = 0;
        add_bad_samples(&range->failed, 1, range->first, &err);
    }
}

static void report(struct ring *ring, struct file_reader *reader, const struct sample_range *range,
                   uint64_t busy_ns)
{
    struct stats_counters *counters = &ring->counters;
    counters->read_ns += reader->read_ns;
    counters->decode_ns += busy_ns - reader->read_ns;
    counters->bytes_read += reader->bytes_read;
    counters->cache_hits += reader->cache.hits;
    counters->cache_misses += reader->cache.misses;
    reader->read_ns = reader->bytes_read = reader->cache.hits = reader->cache.misses = 0;

    uint64_t sample_ns = busy_ns / range->count;
    ring->sample_ns = ring->sample_ns ? (3 * ring->sample_ns + sample_ns) / 4 : sample_ns;

    struct slot *slot = range->slot;
    const struct bad_samples *substituted = &range->substituted, *failed = &range->failed;
    add_bad_samples(&slot->substituted, substituted->count, substituted->place,
                    &substituted->error);
    add_bad_samples(&slot->failed, failed->count, failed->place, &failed->error);
    slot->finished += range->count;
    if (slot->finished == slot->samples)
        ring_advance(ring);
}

static uint64_t thread_cpu_ns(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

/* Workers that sleep in their reads leave CPUs idle. While the caller goes hungry for that reason,
 * add as many as would keep the first number awake. */
static void add_workers_if_stalled(struct ring *ring, uint64_t busy_ns, uint64_t stalled_ns)
{
    ring->busy_ns += busy_ns;
    ring->stalled_ns += stalled_ns;
    if (ring->busy_ns < (uint64_t)REVIEW_NS * ring->workers)
        return;

    uint64_t awake_ns = MAX_OF(ring->busy_ns - ring->stalled_ns, 1);
    uint64_t wanted = ring->first_threads * ring->busy_ns / awake_ns;
    int limit = MIN_OF(2 * ring->workers, ring->max_threads);
    ring->busy_ns = ring->stalled_ns = 0;

    struct error ignored;
    while (ring->caller_waits && !ring->stopping && (uint64_t)ring->workers < wanted &&
           ring->workers < limit)
        if (ring_add_worker(ring, &ignored))
            limit = ring->max_threads = ring->workers;
}

void *ring_run_worker(void *context)
{
    struct ring *ring = context;
    struct workspace space = workspace_over(&ring->dataset->store);
    struct sample_range range = {0};

    pthread_mutex_lock(&ring->lock);
    while (!ring->stopping) {
        if (!take_range(ring, &range)) {
            pthread_cond_wait(&ring->for_workers, &ring->lock);
            continue;
        }
        pthread_mutex_unlock(&ring->lock);
        uint64_t cpu_start_ns = thread_cpu_ns();
        uint64_t start_ns = platform_now_ns();
        work_on(ring, &space, &range);
        uint64_t busy_ns = platform_now_ns() - start_ns;
        uint64_t cpu_ns = thread_cpu_ns() - cpu_start_ns;
        uint64_t stalled_ns = MIN_OF(space.reader.read_ns, busy_ns - MIN_OF(cpu_ns, busy_ns));

        pthread_mutex_lock(&ring->lock);
        report(ring, &space.reader, &range, busy_ns);
        add_workers_if_stalled(ring, busy_ns, stalled_ns);
    }
    pthread_mutex_unlock(&ring->lock);
    workspace_free(&space);
    return NULL;
}
