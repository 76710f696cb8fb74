/* The public calls that say what comes next: fed batches, epochs, seeds and saved states. */
#include "load/api/handle.h"
#include "load/dataset/data_hash.h"
#include "load/dataset/saved_state.h"

#include <string.h>

static int check_fed(const struct hpcload *loader)
{
    int status = handle_check(loader);
    if (status || loader->ring.fed)
        return status;
    return status_refuse(HPCLOAD_ERROR_USAGE,
                         "this loader follows its own order: open it with `fed` to feed it");
}

int hpcload_begin_pass(struct hpcload *loader, uint64_t seed)
{
    int status = check_fed(loader);
    if (!status) {
        loader->order.seed = seed;
        ring_seek(&loader->ring, &loader->order, loader->at);
    }
    return status;
}

int hpcload_feed(struct hpcload *loader, const uint64_t *indices, size_t count)
{
    int status = indices ? check_fed(loader) : handle_refuse_null();
    if (!status && (!count || count > loader->info.batch_size))
        status = status_refuse(HPCLOAD_ERROR_USAGE,
                               "a batch that is fed has from 1 to `batch_size` samples");
    for (size_t i = 0; !status && i < count; i++)
        status = handle_check_index(loader, indices[i]);
    if (status)
        return status;
    struct error err;
    return ring_feed(&loader->ring, indices, count, &err) ? status_fail(&err) : 0;
}

uint64_t hpcload_epoch(const struct hpcload *loader)
{
    return loader ? loader->at.epoch : 0;
}

uint64_t hpcload_steps_left(const struct hpcload *loader)
{
    if (!loader)
        return 0;
    return loader->ring.fed ? loader->ring.fed_left : order_steps_left(&loader->order, loader->at);
}

/* What the ring has prepared is kept if it is what comes next anyway. */
static void move_to(struct hpcload *loader, uint64_t seed, struct order_position at)
{
    struct order_position from = loader->at;
    bool stays = at.epoch == from.epoch && at.done == from.done && !loader->begun;
    bool rolls_over = at.epoch == from.epoch + 1 && !at.done && !hpcload_steps_left(loader);
    bool prepared = seed == loader->order.seed && (stays || rolls_over);

    loader->order.seed = seed;
    loader->at = at;
    loader->begun = loader->resumed = false;
    if (!prepared)
        ring_seek(&loader->ring, &loader->order, at);
}

int hpcload_set_epoch(struct hpcload *loader, uint64_t epoch)
{
    int status = handle_check_movable(loader);
    if (!status && !(loader->resumed && epoch == loader->at.epoch))
        move_to(loader, loader->order.seed, (struct order_position){.epoch = epoch});
    return status;
}

int hpcload_begin_epoch(struct hpcload *loader)
{
    int status = handle_check_movable(loader);
    return status || !loader->begun ? status : hpcload_set_epoch(loader, loader->at.epoch + 1);
}

uint64_t hpcload_seed(const struct hpcload *loader)
{
    return loader ? loader->order.seed : 0;
}

int hpcload_set_seed(struct hpcload *loader, uint64_t seed)
{
    int status = handle_check_movable(loader);
    if (!status && seed != loader->order.seed) {
        loader->order.seed = seed;
        ring_seek(&loader->ring, &loader->order, loader->at);
    }
    return status;
}

static struct saved_state current_state(const struct hpcload *loader)
{
    return (struct saved_state){
        .data_hash = loader->dataset.data_hash ^ loader->sampling.hash,
        .count = loader->order.count,
        .seed = loader->order.seed,
        .shuffle = loader->order.shuffle,
        .at = loader->at,
    };
}

int hpcload_get_state(const struct hpcload *loader, uint8_t state[HPCLOAD_STATE_MAX_BYTES])
{
    int status = state ? handle_check_own_order(loader) : handle_refuse_null();
    if (status)
        return status;
    struct saved_state current = current_state(loader);
    struct buf bytes = {0};
    saved_state_encode(&current, &bytes);

    int result = (int)bytes.len;
    if (bytes.failed)
        result = status_refuse(HPCLOAD_ERROR_MEMORY, "saving the state: out of memory");
    else
        memcpy(state, bytes.data, bytes.len);
    buf_free(&bytes);
    return result;
}

int hpcload_set_state(struct hpcload *loader, const void *state, size_t state_bytes)
{
    int status = state ? handle_check_movable(loader) : handle_refuse_null();
    if (status)
        return status;

    struct error err;
    struct saved_state saved, current = current_state(loader);
    if (saved_state_decode(state, state_bytes, &saved, &err) ||
        (saved.format != SAVED_STATE_FORMAT && !loader->order.sampling &&
         data_hash_compute(&loader->dataset, saved.format, &current.data_hash, &err)) ||
        saved_state_check_fits(&saved, &current, &err))
        return status_fail(&err);
    move_to(loader, saved.seed, saved.at);
    loader->resumed = true;
    return 0;
}
