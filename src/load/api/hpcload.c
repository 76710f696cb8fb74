/* The public calls that open and close a loader. */
#include "load/api/handle.h"
#include "load/api/options.h"
#include "load/api/ranks.h"
#include "load/image/codec/foreign.h"
#include "load/ring/cuda/driver.h"
#include "os/placement.h"
#include "os/platform.h"
#include "os/thread.h"

#include <inttypes.h>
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

const char *hpcload_version(void)
{
    return PACKAGE_VERSION;
}

int hpcload_give_pixels(struct hpcload_image_request *request, const struct hpcload_pixels *pixels)
{
    if (!request || !pixels)
        return handle_refuse_null();
    struct error err;
    return foreign_take_pixels(request, pixels, &err) ? status_fail(&err) : 0;
}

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
        return handle_refuse_null();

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
    int status = device ? handle_check(loader) : handle_refuse_null();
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
