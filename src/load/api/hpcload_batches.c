/* The public calls that hand batches over, and say how fast they came. */
#include "load/api/handle.h"
#include "load/image/codec/jpeg.h"
#include "os/platform.h"

#include <string.h>

int hpcload_next(struct hpcload *loader, void *stream, struct hpcload_batch **batch)
{
    if (batch)
        *batch = NULL;
    int status = batch ? handle_check(loader) : handle_refuse_null();
    if (status)
        return status;

    struct error err;
    if (loader->ring.fed && !loader->ring.fed_left)
        return 0;
    if (loader->ring.fed)
        return ring_next(&loader->ring, stream, batch, &err) ? status_fail(&err) : 1;

    struct order_step step = order_step(&loader->order, loader->at);
    loader->resumed = false;
    loader->begun = step.samples > 0;
    if (!step.samples) {
        loader->at = (struct order_position){.epoch = loader->at.epoch + 1};
        return 0;
    }

    if (ring_next(&loader->ring, stream, batch, &err))
        return status_fail(&err);
    loader->at = step.next;
    return 1;
}

int hpcload_wait(struct hpcload *loader, int timeout_ms)
{
    int status = handle_check(loader);
    if (status)
        return status;
    return !hpcload_steps_left(loader) || ring_wait(&loader->ring, MAX_OF(timeout_ms, 0));
}

int hpcload_release(struct hpcload_batch *batch, void *stream)
{
    struct error err;
    int status = handle_check_batch(batch);
    if (status)
        return status;
    return ring_release(batch, stream, NULL, &err) ? status_fail(&err) : 0;
}

static int copy_fields(struct hpcload *loader, const struct hpcload_batch *batch, void *stream,
                       void *const *buffers, struct error *err)
{
    struct ring *ring = &loader->ring;
    uint64_t start_ns = platform_now_ns();
    for (size_t i = 0; i < ring->dataset->layout.count; i++) {
        const struct hpcload_field *field = &batch->fields[i];
        if (!buffers[i] || !field->bytes)
            continue;
        if (!ring->gpu)
            memcpy(buffers[i], field->data, field->bytes);
        else if (gpu_copy(ring->gpu, buffers[i], field->data, field->bytes, stream, err))
            return err->code;
    }
    if (ring->gpu && !loader->wait_for_copy)
        return 0;
    if (ring->gpu && gpu_await_stream(ring->gpu, stream, err))
        return err->code;
    ring_count_copy_out(ring, platform_now_ns() - start_ns);
    return 0;
}

int hpcload_next_into(struct hpcload *loader, void *stream, void *const *buffers,
                      size_t buffer_count, size_t *samples)
{
    if (!loader || !buffers || !samples)
        return handle_refuse_null();
    *samples = 0;
    if (buffer_count != loader->info.field_count)
        return status_refuse(HPCLOAD_ERROR_USAGE,
                             "hpcload_next_into needs one buffer for each field");

    struct order_position before = loader->at;
    struct hpcload_batch *batch;
    int status = hpcload_next(loader, stream, &batch);
    if (!batch)
        return status;

    struct error err, ignored;
    size_t count = batch->samples;
    int rc = copy_fields(loader, batch, stream, buffers, &err);
    if (ring_release(batch, stream, NULL, rc ? &ignored : &err) || rc) {
        /* The batch did not arrive, so it must not count as delivered. */
        loader->at = before;
        ring_seek(&loader->ring, &loader->order, before);
        return status_fail(&err);
    }
    *samples = count;
    return 1;
}

size_t hpcload_batch_samples(const struct hpcload_batch *batch)
{
    return batch ? batch->samples : 0;
}

const struct hpcload_field *hpcload_batch_field(const struct hpcload_batch *batch, size_t index)
{
    return batch && index < batch->ring->dataset->layout.count ? &batch->fields[index] : NULL;
}

const struct hpcload_field *hpcload_batch_find(const struct hpcload_batch *batch, const char *name)
{
    const struct hpcload_field *field;
    for (size_t i = 0; name && (field = hpcload_batch_field(batch, i)); i++)
        if (!strcmp(field->name, name))
            return field;
    return NULL;
}

int hpcload_batch_to_host(const struct hpcload_batch *batch, size_t index, void *stream, void *out)
{
    int status = out ? handle_check_batch(batch) : handle_refuse_null();
    if (status)
        return status;
    const struct hpcload_field *field = hpcload_batch_field(batch, index);
    if (!field || !batch->lent)
        return status_refuse(HPCLOAD_ERROR_USAGE,
                             "there is no such field, or the batch was released");

    struct error err;
    struct gpu *gpu = batch->ring->gpu;
    if (gpu)
        return gpu_copy_to_host(gpu, out, field->data, field->bytes, stream, &err)
                   ? status_fail(&err)
                   : 0;
    memcpy(out, field->data, field->bytes);
    return 0;
}

int hpcload_keep(struct hpcload_batch *batch, struct hpcload_memory **out)
{
    int status = out ? handle_check_batch(batch) : handle_refuse_null();
    if (status)
        return status;
    if (batch->ring->gpu)
        return status_refuse(HPCLOAD_ERROR_USAGE,
                             "a batch on a GPU cannot be kept: use hpcload_next_into");
    struct error err;
    return ring_release(batch, NULL, out, &err) ? status_fail(&err) : 0;
}

void hpcload_memory_free(struct hpcload_memory *memory)
{
    pool_give(memory);
}

int hpcload_get_stats(const struct hpcload *loader, struct hpcload_stats *stats)
{
    int status = stats ? handle_check(loader) : handle_refuse_null();
    if (status)
        return status;
    size_t size = stats->size;
    if (size < sizeof size)
        return status_refuse(HPCLOAD_ERROR_USAGE, "set `size` to sizeof(struct hpcload_stats)");

    struct stats_conditions run = {
        .elapsed_ns = platform_now_ns() - loader->opened_ns,
        .on_gpu = loader->gpu != NULL,
        .ring_is_short = loader->ring_is_short,
        .uses_scratch = node_cache_is_used(loader->dataset.store.node_cache),
    };
    node_cache_advise(loader->dataset.store.node_cache, run.lack_of_room, sizeof run.lack_of_room);

    struct stats_counters counters;
    struct hpcload_stats all;
    ring_read_counters((struct ring *)&loader->ring, &counters);
    stats_report(&counters, &run, &all);
    status_copy_escaped(all.last_substituted, sizeof all.last_substituted,
                        counters.last_substituted, "");
    status_copy_escaped(all.advice, sizeof all.advice, all.advice, "");
    all.huffman_loop = jpeg_trial_passed() ? "hpcload" : "libjpeg";
    all.size = size;
    memset(stats, 0, size);
    memcpy(stats, &all, MIN_OF(size, sizeof all));
    return 0;
}
