/* The public calls: they put the parts together, and keep the caller's position. */
#include <hpcload.h>

#include "load/api/options.h"
#include "load/api/ranks.h"
#include "load/api/status.h"
#include "load/dataset/data_hash.h"
#include "load/dataset/sample_loader.h"
#include "load/dataset/sampling.h"
#include "load/dataset/saved_state.h"
#include "load/image/codec/foreign.h"
#include "load/image/codec/jpeg.h"
#include "load/ring/cuda/driver.h"
#include "load/ring/ring.h"
#include "os/placement.h"
#include "os/platform.h"
#include "os/thread.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_DEPTH 4
#define DEFAULT_PREFETCH_BYTES (UINT64_C(2) << 30)
#define OVERLAP_DEPTH 2 /* one batch is filled while another is copied or used */

/* How long closing waits for the device. A stream that takes longer may never end, as after a
 * collective that another rank has missed, and then the process must still be able to exit. */
#define CLOSE_TIMEOUT_MS 3000

/* How far the default number of workers may grow where the file system is slow. */
#define WAITING_THREADS_A_CPU 16
#define MAX_WAITING_THREADS 64

struct hpcload {
    struct dataset dataset;
    struct sample_loader one_by_one;
    struct gpu *gpu;
    struct gpu_facts device;
    struct ring ring;
    bool ring_is_short; /* see struct stats_conditions */
    bool wait_for_copy;
    uint64_t opened_ns;

    struct sampling sampling;
    struct sample_order order;
    struct order_position at; /* after the batches that were delivered */
    bool begun;               /* hpcload_next has been used since `at` was last put somewhere */
    bool resumed;             /* `at` is a state's, and not yet begun */

    struct hpcload_info info;
    struct hpcload_field fields[HPCLOAD_MAX_FIELDS];
    const struct hpcload_field *field_list[HPCLOAD_MAX_FIELDS];
};

static int refuse_null(void)
{
    status_refuse(HPCLOAD_ERROR_USAGE, "an argument that is needed is NULL");
    return HPCLOAD_ERROR_USAGE;
}

/* 0 if the ring can be used from this process. */
static int check_process(const struct ring *ring)
{
    if (ring->process == getpid())
        return 0;
    return status_refuse(HPCLOAD_ERROR_FORKED,
                         "this loader was opened before a fork, and its threads "
                         "stayed in the parent: open it in the process that uses it");
}

static int check_loader(const struct hpcload *loader)
{
    return loader ? check_process(&loader->ring) : refuse_null();
}

static int check_own_order(const struct hpcload *loader)
{
    if (!loader)
        return refuse_null();
    return loader->ring.fed ? status_refuse(HPCLOAD_ERROR_USAGE,
                                            "a loader that is `fed` has no epochs and no state")
                            : 0;
}

static int check_movable(const struct hpcload *loader)
{
    int status = check_own_order(loader);
    return status ? status : check_loader(loader);
}

static int check_batch(const struct hpcload_batch *batch)
{
    return batch ? check_process(batch->ring) : refuse_null();
}

const char *hpcload_version(void)
{
    return PACKAGE_VERSION;
}

int hpcload_give_pixels(struct hpcload_image_request *request, const struct hpcload_pixels *pixels)
{
    if (!request || !pixels)
        return refuse_null();
    struct error err;
    return foreign_take_pixels(request, pixels, &err) ? status_fail(&err) : 0;
}

/* ---- Opening ---- */

static int make_order(struct hpcload *loader, const struct hpcload_options *options,
                      struct error *err)
{
    loader->order = (struct sample_order){
        .seed = options->seed,
        .tail = options->exact       ? ORDER_EXACT
                : options->drop_last ? ORDER_DROP
                                     : ORDER_WRAP,
        .batch_size = options->batch_size,
        .rank = options->rank,
        .world_size = options->world_size,
    };
    if (sampling_open(&loader->sampling, &loader->dataset, options, &loader->order, err))
        return err->code;
    if (!options->drop_last || order_steps_left(&loader->order, loader->at))
        return 0;
    return error_set(err, ERR_USAGE,
                     "drop_last leaves nothing: %" PRIu64
                     " samples do not fill one step of %d x %zu",
                     loader->order.count, options->world_size, options->batch_size);
}

/* Lowers *depth to what fits `prefetch_bytes`. A `prefetch` that is given has no default limit. */
static int limit_depth(const struct layout *layout, const struct hpcload_options *options,
                       size_t *depth, struct error *err)
{
    uint64_t sample_bytes = 0;
    for (size_t i = 0; i < layout->count; i++)
        sample_bytes += layout->columns[i].sample_bytes;
    uint64_t limit = options->prefetch_bytes ? options->prefetch_bytes : DEFAULT_PREFETCH_BYTES;
    uint64_t fitting = limit / MAX_OF(sample_bytes, 1) / layout->batch_size;

    if (!options->prefetch_bytes)
        fitting = options->prefetch ? *depth : MAX_OF(fitting, OVERLAP_DEPTH);
    if (!fitting)
        return error_set(err, ERR_USAGE,
                         "`prefetch_bytes` is %" PRIu64 ", less than one batch of %zu x %" PRIu64,
                         limit, layout->batch_size, sample_bytes);
    *depth = MIN_OF(*depth, fitting);
    return 0;
}

static int size_ring(struct hpcload *loader, const struct hpcload_options *options,
                     struct error *err)
{
    int threads = options->threads, max_threads = threads;
    if (!threads) {
        threads = ranks_cpu_share(options->local_ranks);
        max_threads = MAX_OF(threads, MIN_OF(threads * WAITING_THREADS_A_CPU, MAX_WAITING_THREADS));
    }

    /* Small batches need more slots, or most workers would find no sample to take. */
    size_t wanted = options->prefetch
                        ? (size_t)options->prefetch
                        : MAX_OF(DEFAULT_DEPTH, 2 * (size_t)threads / options->batch_size);
    size_t depth = wanted;
    if (limit_depth(&loader->dataset.layout, options, &depth, err))
        return err->code;
    loader->ring_is_short = depth < wanted && depth * options->batch_size < (size_t)threads;
    loader->ring = (struct ring){
        .depth = depth,
        .first_threads = threads,
        .max_threads = max_threads,
        .substitute = options->substitute,
        .fed = options->fed,
    };
    return 0;
}

static void describe(struct hpcload *loader)
{
    const struct dataset *dataset = &loader->dataset;
    bool fed = loader->ring.fed;
    layout_describe(&dataset->layout, NULL, dataset->layout.batch_size, loader->fields);
    for (size_t i = 0; i < dataset->layout.count; i++)
        loader->field_list[i] = &loader->fields[i];

    loader->info = (struct hpcload_info){
        .samples = dataset->count,
        .steps = fed ? 0 : order_steps_left(&loader->order, (struct order_position){0}),
        .batch_size = dataset->layout.batch_size,
        .fields = loader->field_list,
        .field_count = dataset->layout.count,
        .classes = dataset->samples.classes,
        .class_count = dataset->samples.class_count,
        .ignored_files = dataset->samples.ignored_files,
        .rank = (int)loader->order.rank,
        .world_size = (int)loader->order.world_size,
        .threads = loader->ring.first_threads,
        .prefetch = (int)loader->ring.depth,
        .device = loader->device.ordinal,
        .device_name = loader->device.name,
        .device_kernel = loader->device.kernel,
        .device_note = loader->device.note,
        .rank_samples = fed ? 0 : order_samples_left(&loader->order, (struct order_position){0}),
        .data_hash = dataset->data_hash,
    };
}

/* Starts a ring of the present one's size on the loader's device, at the loader's position. */
static int start_ring(struct hpcload *loader, struct error *err)
{
    struct ring *ring = &loader->ring;
    *ring = (struct ring){
        .dataset = &loader->dataset,
        .gpu = loader->gpu,
        .depth = ring->depth,
        .first_threads = ring->first_threads,
        .max_threads = ring->max_threads,
        .substitute = ring->substitute,
        .fed = ring->fed,
        .counters = ring->counters,
    };
    ring_init(ring);

    struct layout *layout = &loader->dataset.layout;
    for (size_t i = 0; i < layout->count; i++)
        layout->columns[i].on_device = false;
    int rc = loader->gpu ? gpu_prepare(loader->gpu, layout, ring->depth, &loader->device, err)
                         : layout_place(layout, err);
    if (rc || (rc = ring_start(ring, &loader->order, loader->at, err)))
        ring_fail(ring, err);
    describe(loader);
    return rc;
}

static int check_driver_usable(const char *device)
{
    if (!strcmp(device, "cpu") || !driver_lost_to_fork())
        return 0;
    return status_refuse(HPCLOAD_ERROR_FORKED,
                         "CUDA was in use before this process was forked, and cannot be used here: "
                         "start processes with spawn, or use the device 'cpu'");
}

struct opening {
    struct hpcload *loader;
    const struct hpcload_options *options;
};

static int start(void *context)
{
    const struct opening *opening = context;
    const struct hpcload_options *options = opening->options;
    struct hpcload *loader = opening->loader;
    struct error err;

    /* The device comes first, since listing the data may take long. */
    if (sampling_check_options(options, &err) ||
        gpu_open(options->device, &loader->gpu, &loader->device, &err) ||
        dataset_open(&loader->dataset, options, &err) ||
        sample_loader_init(&loader->one_by_one, &loader->dataset, &err) ||
        make_order(loader, options, &err) || size_ring(loader, options, &err) ||
        start_ring(loader, &err))
        return status_fail(&err);
    loader->wait_for_copy = options->wait_for_copy;
    loader->opened_ns = platform_now_ns();
    return 0;
}

int hpcload_open(const struct hpcload_options *options, struct hpcload **out)
{
    if (out)
        *out = NULL;
    if (!options || !out)
        return refuse_null();

    struct error err;
    struct loader_options *settled = malloc(sizeof *settled);
    struct hpcload *loader = calloc(1, sizeof *loader);
    int status = 0;
    if (!settled || !loader)
        status = status_refuse(HPCLOAD_ERROR_MEMORY, "opening a loader: out of memory");
    else if (options_read(options, settled, &err))
        status = status_fail(&err);
    else if (!(status = check_driver_usable(settled->all.device)))
        status = placement_run_unpinned(start, &(struct opening){loader, &settled->all});

    free(settled);
    if (status)
        hpcload_close(loader);
    else
        *out = loader;
    return status;
}

static int restart(void *loader)
{
    struct error err;
    return start_ring(loader, &err) ? status_fail(&err) : 0;
}

int hpcload_set_device(struct hpcload *loader, const char *device)
{
    int status = device ? check_loader(loader) : refuse_null();
    if (status || (status = check_driver_usable(device)))
        return status;
    if (loader->ring.lent)
        return status_refuse(HPCLOAD_ERROR_USAGE,
                             "release every batch before moving the loader to another device");

    struct error err;
    struct gpu *gpu;
    struct gpu_facts facts;
    if (gpu_open(device, &gpu, &facts, &err))
        return status_fail(&err);
    ring_stop(&loader->ring);
    gpu_close(loader->gpu);
    loader->gpu = gpu;
    loader->device = facts;
    return placement_run_unpinned(restart, loader);
}

static void free_loader(void *context)
{
    struct hpcload *loader = context;
    ring_stop(&loader->ring);
    gpu_close(loader->gpu);
    sampling_free(&loader->sampling);
    sample_loader_free(&loader->one_by_one);
    dataset_close(&loader->dataset);
    free(loader);
}

void hpcload_close(struct hpcload *loader)
{
    /* A forked child has neither the threads to join nor a driver to call. */
    if (!loader || (loader->ring.process && loader->ring.process != getpid()))
        return;
    ring_stop_workers(&loader->ring);
    if (loader->gpu)
        thread_run_with_timeout(free_loader, loader, CLOSE_TIMEOUT_MS);
    else
        free_loader(loader);
}

const struct hpcload_info *hpcload_get_info(const struct hpcload *loader)
{
    return loader ? &loader->info : NULL;
}

int hpcload_describe_sample(const struct hpcload *loader, uint64_t index, char *name,
                            size_t name_bytes, int64_t *label)
{
    if (!loader)
        return refuse_null();
    const struct dataset *dataset = &loader->dataset;
    if (index >= dataset->total)
        return status_refuse(HPCLOAD_ERROR_USAGE, "there is no sample with that index");
    if (name)
        snprintf(name, name_bytes, "%s",
                 field_sample_name(dataset->fields, &dataset->store, index).text);
    if (label)
        *label = samples_label(&dataset->samples, index);
    return 0;
}

int hpcload_describe_field(const struct hpcload *loader, size_t index,
                           struct hpcload_field_meaning *meaning)
{
    if (!loader || !meaning)
        return refuse_null();
    const struct dataset *dataset = &loader->dataset;
    if (meaning->size < sizeof *meaning || index >= dataset->layout.count)
        return status_refuse(HPCLOAD_ERROR_USAGE, "there is no such field, or `size` is not set");

    const struct column *column = &dataset->layout.columns[index];
    struct hpcload_field_meaning all = {
        .size = meaning->size,
        .kind = HPCLOAD_INTEGER,
        .layout = column->image_layout,
        .image = -1,
        .scale = {1, 1, 1},
    };
    for (const struct field *field = dataset->fields;
         field < dataset->fields + dataset->field_count; field++) {
        if (field->column != index)
            continue;
        all.kind = field->is_mask ? HPCLOAD_MASK : field->kind;
        all.image = field->image ? (int)field->image->column : -1;
    }
    const struct normalizer *normalizer = column->normalizer;
    for (size_t c = 0; normalizer && c < normalizer->channels; c++) {
        double full = normalizer->scales ? 255 : 1;
        all.scale[c] = full * normalizer->std[c];
        all.offset[c] = full * normalizer->mean[c];
    }
    memset(meaning, 0, all.size);
    *meaning = all;
    return 0;
}

static int check_index(const struct hpcload *loader, uint64_t index)
{
    if (index < loader->dataset.count)
        return 0;
    struct error err;
    error_record(&err, ERR_USAGE, 0, "there is no sample %" PRIu64 " among %" PRIu64, index,
                 loader->dataset.count);
    return status_fail(&err);
}

static int load_one(struct hpcload *loader, struct sample_choice choice, void *const *buffers,
                    size_t buffer_count)
{
    if (buffer_count != loader->one_by_one.layout.count)
        return status_refuse(HPCLOAD_ERROR_USAGE, "a sample needs one buffer for each field");
    struct error err;
    return sample_loader_load(&loader->one_by_one, choice, buffers, &err) ? status_fail(&err) : 0;
}

int hpcload_load_sample(struct hpcload *loader, uint64_t index, uint64_t seed, void *const *buffers,
                        size_t buffer_count)
{
    int status = loader && buffers ? check_index(loader, index) : refuse_null();
    return status ? status
                  : load_one(loader, (struct sample_choice){index, seed}, buffers, buffer_count);
}

int hpcload_peek_sample(struct hpcload *loader, uint64_t ahead, void *const *buffers,
                        size_t buffer_count)
{
    int status = buffers ? check_own_order(loader) : refuse_null();
    if (status)
        return status;
    const struct sample_order *order = &loader->order;
    struct order_position at = loader->at;
    if (!order_steps_left(order, at))
        at = (struct order_position){.epoch = at.epoch + 1};
    if (ahead >= order_samples_left(order, at))
        return 0;

    struct order_step step;
    for (; ahead >= (step = order_step(order, at)).samples; at = step.next)
        ahead -= step.samples;
    struct sample_choice choice = {order_sample(order, at, ahead), order->seed, at.epoch,
                                   order_repeat(order, at, ahead)};
    status = load_one(loader, choice, buffers, buffer_count);
    return status ? status : 1;
}

int hpcload_get_labels(const struct hpcload *loader, int64_t *labels, size_t count)
{
    if (!loader || !labels)
        return refuse_null();
    if (count != loader->dataset.count)
        return status_refuse(HPCLOAD_ERROR_USAGE,
                             "hpcload_get_labels needs room for one label for each sample");
    struct error err;
    return sample_loader_labels(&loader->dataset, labels, &err) ? status_fail(&err) : 0;
}

/* ---- Batches ---- */

int hpcload_next(struct hpcload *loader, void *stream, struct hpcload_batch **batch)
{
    if (batch)
        *batch = NULL;
    int status = batch ? check_loader(loader) : refuse_null();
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
    int status = check_loader(loader);
    if (status)
        return status;
    return !hpcload_steps_left(loader) || ring_wait(&loader->ring, MAX_OF(timeout_ms, 0));
}

int hpcload_release(struct hpcload_batch *batch, void *stream)
{
    struct error err;
    int status = check_batch(batch);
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
        return refuse_null();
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
    int status = out ? check_batch(batch) : refuse_null();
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
    int status = out ? check_batch(batch) : refuse_null();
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

/* ---- Feeding ---- */

static int check_fed(const struct hpcload *loader)
{
    int status = check_loader(loader);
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
    int status = indices ? check_fed(loader) : refuse_null();
    if (!status && (!count || count > loader->info.batch_size))
        status = status_refuse(HPCLOAD_ERROR_USAGE,
                               "a batch that is fed has from 1 to `batch_size` samples");
    for (size_t i = 0; !status && i < count; i++)
        status = check_index(loader, indices[i]);
    if (status)
        return status;
    struct error err;
    return ring_feed(&loader->ring, indices, count, &err) ? status_fail(&err) : 0;
}

/* ---- Position ---- */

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
    int status = check_movable(loader);
    if (!status && !(loader->resumed && epoch == loader->at.epoch))
        move_to(loader, loader->order.seed, (struct order_position){.epoch = epoch});
    return status;
}

int hpcload_begin_epoch(struct hpcload *loader)
{
    int status = check_movable(loader);
    return status || !loader->begun ? status : hpcload_set_epoch(loader, loader->at.epoch + 1);
}

uint64_t hpcload_seed(const struct hpcload *loader)
{
    return loader ? loader->order.seed : 0;
}

int hpcload_set_seed(struct hpcload *loader, uint64_t seed)
{
    int status = check_movable(loader);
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
    int status = state ? check_own_order(loader) : refuse_null();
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
    int status = state ? check_movable(loader) : refuse_null();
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

/* ---- Statistics ---- */

int hpcload_get_stats(const struct hpcload *loader, struct hpcload_stats *stats)
{
    int status = stats ? check_loader(loader) : refuse_null();
    if (status)
        return status;
    size_t size = stats->size;
    if (size < sizeof size)
        return status_refuse(HPCLOAD_ERROR_USAGE, "set `size` to sizeof(struct hpcload_stats)");

    const struct dataset *dataset = &loader->dataset;
    struct stats_conditions run = {
        .elapsed_ns = platform_now_ns() - loader->opened_ns,
        .on_gpu = loader->gpu != NULL,
        .ring_is_short = loader->ring_is_short,
        .cache_overflowed = frame_cache_overflowed(dataset->store.cache),
    };
    for (size_t i = 0; i < dataset->field_count; i++)
        run.has_arrays |= dataset->fields[i].arrays != NULL;

    struct stats_counters counters;
    struct hpcload_stats all;
    ring_read_counters((struct ring *)&loader->ring, &counters);
    stats_report(&counters, &run, &all);
    status_copy_escaped(all.last_substituted, sizeof all.last_substituted,
                        counters.last_substituted, "");
    all.huffman_loop = jpeg_trial_passed() ? "hpcload" : "libjpeg";
    all.size = size;
    memset(stats, 0, size);
    memcpy(stats, &all, MIN_OF(size, sizeof all));
    return 0;
}
