/* The pipeline from the data set to the caller: a circle of `depth` slots, each a batch in host
 * memory, under one lock.
 *
 * A worker takes a short range of samples from the newest slot, or plans the next slot if that has
 * none left, and fills the range without the lock. A sample's place and random key follow from the
 * order alone, so a batch is the same whoever fills it. Slots leave in the order in which they were
 * planned. On the host, a slot hands its memory to a batch and takes another block. With a GPU, a
 * copier thread sends each slot to a free batch's device memory (see cuda/gpu.h). A seek marks the
 * planned slots stale, and they are dropped as their workers finish.
 *
 * The ring runs ahead from epoch to epoch. It never says where an epoch ends: the caller follows
 * the same order, and asks only for batches that exist. A ring that is `fed` plans its slots from
 * a queue of the caller's batches instead, and takes only the seed from the order. */
#pragma once

#include "load/dataset/dataset.h"
#include "load/dataset/order.h"
#include "load/ring/cuda/gpu.h"
#include "load/ring/pool.h"
#include "load/ring/stats.h"

#include <pthread.h>

/* The bad samples of one batch. */
struct bad_samples {
    uint64_t count;
    size_t place; /* of `error` in the batch */
    struct error error;
};

struct hpcload_batch {
    struct ring *ring;
    struct hpcload_batch *next;    /* in the queue that it is on */
    size_t number;                 /* of its block on the GPU */
    struct hpcload_memory *memory; /* on the host */
    bool lent;
    size_t samples;
    struct bad_samples substituted;
    struct hpcload_field fields[HPCLOAD_MAX_FIELDS];
};

struct batch_queue {
    struct hpcload_batch *first, *last;
};

/* The samples of a batch that the caller has chosen. */
struct fed_batch {
    struct fed_batch *next;
    uint64_t earlier; /* samples that were fed before it, since the last seek */
    size_t count;
    uint64_t samples[];
};

struct slot {
    struct hpcload_memory *memory; /* on the host */
    void *block;
    struct sample_order order;
    struct order_position at;
    struct fed_batch *fed; /* its own, or NULL */
    bool stale;            /* planned before a seek, so to be thrown away */
    size_t samples, claimed, finished;
    struct bad_samples substituted, failed;
};

struct ring {
    /* Set by the owner before ring_init, in a zeroed ring. ring_start needs a placed layout. */
    const struct dataset *dataset;
    struct gpu *gpu; /* prepared for `depth`, or NULL */
    size_t depth;
    int first_threads; /* workers to start with; lowered if fewer can start */
    int max_threads;   /* more join, up to this, while workers mostly wait for their reads */
    bool substitute;
    bool fed; /* its workers start with the first batch */
    /* `counters` may be set too, to count on from an earlier ring. */

    struct pool *pool;
    pid_t process;
    uint64_t fed_samples; /* since the last seek; this and the next are the caller's thread's */
    uint64_t fed_left;    /* batches that ring_next has yet to answer for */

    pthread_mutex_t lock; /* guards the rest, slots and batches, but not the samples in them */
    pthread_cond_t for_workers, for_copier, for_caller;
    pthread_t *team, copier;
    int workers;
    bool has_copier;
    uint64_t busy_ns, stalled_ns; /* the workers', since their number was last reviewed */
    bool caller_waits;
    struct slot *slots;
    /* Slots by running number: reclaimed <= taken <= planned <= reclaimed + depth. Those below
     * `taken` have left for the caller or the GPU, and those below `reclaimed` are empty again. */
    uint64_t planned, taken, reclaimed;
    struct sample_order order;
    struct order_position cursor;           /* of the next slot to plan */
    struct fed_batch *first_fed, *last_fed; /* yet to be planned */
    struct hpcload_batch *batches;
    struct batch_queue unused, ready;
    size_t lent;
    uint64_t sample_ns; /* how long a sample has been taking */
    bool stopping;
    struct error broken; /* the device's failure, which is final */
    struct stats_counters counters;
};

void ring_init(struct ring *ring);
int ring_start(struct ring *ring, const struct sample_order *order, struct order_position at,
               struct error *err);
/* Both may follow a ring_start that has failed, or none. The first never waits for the device; the
 * second does all the rest. */
void ring_stop_workers(struct ring *ring);
void ring_stop(struct ring *ring);

/* Makes every later ring_next fail so. */
void ring_fail(struct ring *ring, const struct error *err);

/* Throws away what was prepared or fed, and goes on from `at`. It does not wait. */
void ring_seek(struct ring *ring, const struct sample_order *order, struct order_position at);

/* Queues a copy of a batch of the subset's samples. It does not wait. */
int ring_feed(struct ring *ring, const uint64_t *samples, size_t count, struct error *err);

/* Whether ring_next would now return at once. A negative timeout never passes. */
bool ring_wait(struct ring *ring, long timeout_ms);
int ring_next(struct ring *ring, void *stream, struct hpcload_batch **out, struct error *err);
/* With `keep`, on the host, the batch's memory goes there instead of back to the pool. */
int ring_release(struct hpcload_batch *batch, void *stream, struct hpcload_memory **keep,
                 struct error *err);

/* Counts time that the caller has spent on copying a batch into its own buffers. */
void ring_count_copy_out(struct ring *ring, uint64_t copy_ns);
void ring_read_counters(struct ring *ring, struct stats_counters *out);

/* ---- Between ring.c and its threads. All but the threads themselves need the lock. ---- */

int ring_add_worker(struct ring *ring, struct error *err);
void *ring_run_worker(void *ring);
void *ring_run_copier(void *ring);

static inline struct slot *ring_slot(const struct ring *ring, uint64_t number)
{
    return &ring->slots[number % ring->depth];
}

/* The next slot to leave, if it is filled; else NULL. */
struct slot *ring_filled_slot(const struct ring *ring);
/* Skips stale slots, and wakes whoever can now go on. */
void ring_advance(struct ring *ring);
/* Makes the filled slot's contents, now at `block`, an unused batch's. */
struct hpcload_batch *ring_take_slot(struct ring *ring, void *block);
void ring_break(struct ring *ring, const struct error *err);

void batch_queue_push(struct batch_queue *queue, struct hpcload_batch *batch);
