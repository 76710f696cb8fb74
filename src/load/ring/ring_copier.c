/* The ring's copier: sends filled slots to the GPU, and frees them when their copies are done.
 * Its steps start and end with the lock, and let go of it around the driver's calls. */
#include "load/ring/ring.h"

static bool can_send(const struct ring *ring)
{
    const struct slot *slot = ring_filled_slot(ring);
    return slot && !slot->stale && !slot->failed.count && ring->unused.first;
}

static int send_slot(struct ring *ring, struct error *err)
{
    size_t number = ring->taken % ring->depth;
    struct hpcload_batch *batch =
        ring_take_slot(ring, gpu_block(ring->gpu, ring->unused.first->number));

    pthread_mutex_unlock(&ring->lock);
    int rc = gpu_send(ring->gpu, number, batch->number, batch->samples, err);
    pthread_mutex_lock(&ring->lock);
    if (rc)
        return rc;

    /* Only now that `ready` is recorded may the caller learn of the batch. */
    batch_queue_push(ring->slots[number].stale ? &ring->unused : &ring->ready, batch);
    pthread_cond_signal(&ring->for_caller);
    return 0;
}

static int reclaim_slot(struct ring *ring, struct error *err)
{
    size_t number = ring->reclaimed % ring->depth;
    uint64_t copy_ns;

    pthread_mutex_unlock(&ring->lock);
    int rc = gpu_await_slot(ring->gpu, number, &copy_ns, err);
    pthread_mutex_lock(&ring->lock);
    if (rc)
        return rc;

    ring->counters.copy_ns += copy_ns;
    ring->reclaimed++;
    pthread_cond_signal(&ring->for_workers);
    ring_advance(ring);
    return 0;
}

void *ring_run_copier(void *context)
{
    struct ring *ring = context;
    struct error err;
    int rc = 0;

    /* Sending comes first, so that the next copy is queued before the last one ends. */
    pthread_mutex_lock(&ring->lock);
    while (!rc && !ring->stopping && !ring->broken.code) {
        if (can_send(ring))
            rc = send_slot(ring, &err);
        else if (ring->reclaimed < ring->taken)
            rc = reclaim_slot(ring, &err);
        else
            pthread_cond_wait(&ring->for_copier, &ring->lock);
    }
    if (rc)
        ring_break(ring, &err);
    pthread_mutex_unlock(&ring->lock);
    return NULL;
}
