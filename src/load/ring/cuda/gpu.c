#include "load/ring/cuda/gpu.h"

#include "base/text.h"
#include "load/ring/cuda/kernel.h"
#include "os/placement.h"
#include "os/thread.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CURRENT_DEVICE UINT64_MAX

struct staging_slot {
    void *pinned;
    CUevent started, copied; /* `started` only times the copy */
};

struct block {
    CUdeviceptr memory;
    CUevent ready, released;
};

struct gpu {
    const struct driver *cu;
    CUdevice device;
    CUcontext context; /* the primary one, which the CUDA runtime and PyTorch use too */
    CUstream stream;
    struct kernel kernel;
    const struct layout *layout;
    size_t depth;
    struct staging_slot *slots;
    struct block *blocks;
};

/* Every thread is only a guest in the context, and leaves as it came. While it is in, its capture
 * mode is relaxed, or its calls would break a graph that some other thread is capturing. */
struct context_switch {
    const struct driver *cu;
    CUresult result;
    CUstreamCaptureMode mode;
    bool pushed, relaxed;
};

static struct context_switch enter(const struct gpu *gpu)
{
    struct context_switch in = {gpu->cu, .mode = DRIVER_CAPTURE_RELAXED};
    in.pushed = !DRIVER_CALL(&in, cuCtxPushCurrent_v2, gpu->context);
    in.relaxed = !DRIVER_CALL(&in, cuThreadExchangeStreamCaptureMode, &in.mode);
    return in;
}

/* Reports the first call to have failed since `enter`. */
static int leave(struct context_switch *in, const char *action, struct error *err)
{
    CUcontext popped;
    if (in->relaxed)
        in->cu->cuThreadExchangeStreamCaptureMode(&in->mode);
    if (in->pushed)
        in->cu->cuCtxPopCurrent_v2(&popped);
    return driver_check(in->cu, in->result, action, err);
}

static void put_note(struct gpu_facts *facts, const struct error *why)
{
    snprintf(facts->note, sizeof facts->note, "%s%s%s", why->message, *why->hint ? "; " : "",
             why->hint);
}

/* ---- Choosing a device ---- */

static int count_devices(const struct driver **cu, int *count, struct error *err)
{
    if (driver_get(cu, err) ||
        driver_check(*cu, (*cu)->cuDeviceGetCount(count), "counting the GPUs", err))
        return ERR_DEVICE;
    return *count ? 0 : error_set(err, ERR_DEVICE, "the NVIDIA driver sees no GPU");
}

static int choose_device(struct gpu *gpu, uint64_t wanted, int count, struct gpu_facts *facts,
                         struct error *err)
{
    if (wanted != CURRENT_DEVICE && wanted >= (uint64_t)count)
        return error_set(err, ERR_DEVICE,
                         "there is no cuda:%" PRIu64 ": this process sees %d GPU%s", wanted, count,
                         count == 1 ? "" : "s");

    struct driver_calls calls = {gpu->cu};
    facts->ordinal = wanted == CURRENT_DEVICE ? 0 : (int)wanted;
    CUdevice current;
    if (wanted == CURRENT_DEVICE && !gpu->cu->cuCtxGetDevice(&current))
        for (int i = 0; i < count; i++)
            if (!DRIVER_CALL(&calls, cuDeviceGet, &gpu->device, i) && gpu->device == current)
                facts->ordinal = i;

    DRIVER_CALL(&calls, cuDeviceGet, &gpu->device, facts->ordinal);
    DRIVER_CALL(&calls, cuDeviceGetName, facts->name, sizeof facts->name, gpu->device);
    DRIVER_CALL(&calls, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device);
    return driver_check(gpu->cu, calls.result, "opening the GPU", err);
}

int gpu_open(const char *device, struct gpu **out, struct gpu_facts *facts, struct error *err)
{
    *out = NULL;
    *facts = (struct gpu_facts){.ordinal = -1, .name = "host"};
    if (!strcmp(device, "cpu"))
        return 0;

    bool optional = !strcmp(device, "auto");
    uint64_t wanted = CURRENT_DEVICE;
    if (!optional && strcmp(device, "cuda") &&
        !(text_starts_with(device, "cuda:") && text_parse_number(device + 5, &wanted)))
        return error_set(err, ERR_USAGE, "the device '%s' is not auto, cpu, cuda or cuda:N",
                         device);

    const struct driver *cu;
    int count;
    if (count_devices(&cu, &count, err)) {
        put_note(facts, err);
        return optional ? 0 : error_prefix(err, "cannot use the device '%s'", device);
    }

    struct gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return error_set(err, ERR_NOMEM, "opening the GPU");
    gpu->cu = cu;
    if (choose_device(gpu, wanted, count, facts, err)) {
        free(gpu);
        return err->code;
    }
    *out = gpu;
    return 0;
}

/* ---- Allocating and freeing ---- */

/* A kernel that cannot be trusted is no failure: the workers can normalise instead. */
static void try_kernel(struct gpu *gpu, struct layout *layout, struct gpu_facts *facts)
{
    bool wanted = false;
    for (const struct column *c = layout->columns; c < layout->columns + layout->count; c++) {
        wanted |= c->normalizer && !c->needs_host;
        if (c->needs_host)
            snprintf(facts->note, sizeof facts->note,
                     "the field '%s' may have 16-bit grey, which the CPU normalises", c->name);
    }
    if (!wanted)
        return;

    struct error why;
    gpu->kernel = (struct kernel){.driver = gpu->cu, .stream = gpu->stream};
    if (kernel_load(&gpu->kernel, layout, &why)) {
        kernel_unload(&gpu->kernel);
        error_hint(&why, "the CPU normalises instead");
        put_note(facts, &why);
        return;
    }
    facts->kernel = true;
    for (struct column *c = layout->columns; c < layout->columns + layout->count; c++)
        c->on_device = c->normalizer && !c->needs_host;
}

static void allocate_pair(const struct gpu *gpu, struct context_switch *in,
                          struct staging_slot *slot, struct block *block)
{
    const unsigned timed = DRIVER_EVENT_BLOCKING_SYNC; /* a waiting thread sleeps, not spins */
    const unsigned untimed = timed | DRIVER_EVENT_DISABLE_TIMING;

    /* Not write-combined: resizing and flipping read what they wrote. */
    DRIVER_CALL(in, cuMemHostAlloc, &slot->pinned, gpu->layout->staged_bytes, DRIVER_HOST_PORTABLE);
    DRIVER_CALL(in, cuMemAlloc_v2, &block->memory, gpu->layout->total_bytes);
    DRIVER_CALL(in, cuEventCreate, &slot->started, timed);
    DRIVER_CALL(in, cuEventCreate, &slot->copied, timed);
    DRIVER_CALL(in, cuEventCreate, &block->ready, untimed);
    DRIVER_CALL(in, cuEventCreate, &block->released, untimed);
}

struct preparation {
    struct gpu *gpu;
    struct layout *layout;
    struct gpu_facts *facts;
    struct error *err;
    int rc;
};

/* Runs on a thread of its own, which may be moved to the GPU's NUMA node: pinned memory lands on
 * the node of the thread that allocates it, and copies from the far node are slower. */
static void *prepare_nearby(void *context)
{
    struct preparation *job = context;
    struct gpu *gpu = job->gpu;

    char bus_id[64];
    if (!gpu->cu->cuDeviceGetPCIBusId(bus_id, sizeof bus_id, gpu->device))
        placement_move_near(bus_id);

    struct context_switch in = enter(gpu);
    DRIVER_CALL(&in, cuStreamCreate, &gpu->stream, DRIVER_STREAM_NON_BLOCKING);
    if (!in.result) {
        try_kernel(gpu, job->layout, job->facts);
        job->rc = layout_place(job->layout, job->err);
    }
    for (size_t i = 0; !job->rc && i < gpu->depth; i++)
        allocate_pair(gpu, &in, &gpu->slots[i], &gpu->blocks[i]);
    if (leave(&in, "allocating pinned and device memory", job->err))
        job->rc = ERR_DEVICE;
    return NULL;
}

int gpu_prepare(struct gpu *gpu, struct layout *layout, size_t depth, struct gpu_facts *facts,
                struct error *err)
{
    gpu->layout = layout;
    gpu->slots = calloc(depth, sizeof *gpu->slots);
    gpu->blocks = calloc(depth, sizeof *gpu->blocks);
    if (!gpu->slots || !gpu->blocks)
        return error_set(err, ERR_NOMEM, "allocating the ring");
    gpu->depth = depth;

    struct preparation job = {gpu, layout, facts, err, 0};
    pthread_t thread;
    if (thread_start(&thread, prepare_nearby, &job, err))
        return err->code;
    pthread_join(thread, NULL);
    return job.rc;
}

static void free_pair(const struct driver *cu, struct staging_slot *slot, struct block *block)
{
    if (block->released)
        cu->cuEventSynchronize(block->released); /* the caller may still be reading the block */

    CUevent events[] = {slot->started, slot->copied, block->ready, block->released};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            cu->cuEventDestroy_v2(events[i]);
    if (slot->pinned)
        cu->cuMemFreeHost(slot->pinned);
    if (block->memory)
        cu->cuMemFree_v2(block->memory);
}

/* Failures are passed over: there is nobody to tell, and the rest should still be freed. */
void gpu_close(struct gpu *gpu)
{
    if (!gpu)
        return;

    struct error ignored;
    struct context_switch in = enter(gpu);
    if (gpu->stream)
        gpu->cu->cuStreamSynchronize(gpu->stream);
    for (size_t i = 0; i < gpu->depth; i++)
        free_pair(gpu->cu, &gpu->slots[i], &gpu->blocks[i]);
    kernel_unload(&gpu->kernel);
    if (gpu->stream)
        gpu->cu->cuStreamDestroy_v2(gpu->stream);
    leave(&in, "closing the GPU", &ignored);

    gpu->cu->cuDevicePrimaryCtxRelease_v2(gpu->device);
    free(gpu->slots);
    free(gpu->blocks);
    free(gpu);
}

/* ---- The ring ---- */

void *gpu_slot(const struct gpu *gpu, size_t slot)
{
    return gpu->slots[slot].pinned;
}

void *gpu_block(const struct gpu *gpu, size_t block)
{
    return (void *)(uintptr_t)gpu->blocks[block].memory; // NOLINT(performance-no-int-to-ptr)
}

int gpu_send(struct gpu *gpu, size_t slot, size_t block, size_t samples, struct error *err)
{
    const struct staging_slot *from = &gpu->slots[slot];
    const struct block *to = &gpu->blocks[block];
    struct context_switch in = enter(gpu);
    DRIVER_CALL(&in, cuStreamWaitEvent, gpu->stream, to->released, 0);
    DRIVER_CALL(&in, cuEventRecord, from->started, gpu->stream);
    DRIVER_CALL(&in, cuMemcpyHtoDAsync_v2, to->memory, from->pinned, gpu->layout->staged_bytes,
                gpu->stream);
    DRIVER_CALL(&in, cuEventRecord, from->copied, gpu->stream);
    int rc = in.result ? 0 : kernel_run(&gpu->kernel, gpu->layout, to->memory, samples, err);
    if (!rc)
        DRIVER_CALL(&in, cuEventRecord, to->ready, gpu->stream);
    return leave(&in, "copying a batch to the GPU", err) ? ERR_DEVICE : rc;
}

int gpu_await_slot(struct gpu *gpu, size_t slot, uint64_t *copy_ns, struct error *err)
{
    const struct staging_slot *sent = &gpu->slots[slot];
    float elapsed_ms = 0;

    struct context_switch in = enter(gpu);
    DRIVER_CALL(&in, cuEventSynchronize, sent->copied);
    DRIVER_CALL(&in, cuEventElapsedTime, &elapsed_ms, sent->started, sent->copied);
    *copy_ns = elapsed_ms > 0 ? (uint64_t)(elapsed_ms * 1e6) : 0;
    return leave(&in, "waiting for a copy to the GPU", err);
}

int gpu_lend(struct gpu *gpu, size_t block, void *stream, struct error *err)
{
    struct context_switch in = enter(gpu);
    DRIVER_CALL(&in, cuStreamWaitEvent, stream, gpu->blocks[block].ready, 0);
    return leave(&in, "making the caller's stream wait for a batch", err);
}

int gpu_take_back(struct gpu *gpu, size_t block, void *stream, struct error *err)
{
    struct context_switch in = enter(gpu);
    DRIVER_CALL(&in, cuEventRecord, gpu->blocks[block].released, stream);
    return leave(&in, "releasing a batch on the caller's stream", err);
}

int gpu_copy(struct gpu *gpu, void *to, const void *from, size_t bytes, void *stream,
             struct error *err)
{
    struct context_switch in = enter(gpu);
    DRIVER_CALL(&in, cuMemcpyDtoDAsync_v2, (uintptr_t)to, (uintptr_t)from, bytes, stream);
    return leave(&in, "copying a batch into the caller's device memory", err);
}

int gpu_await_stream(struct gpu *gpu, void *stream, struct error *err)
{
    struct context_switch in = enter(gpu);
    DRIVER_CALL(&in, cuStreamSynchronize, stream);
    return leave(&in, "waiting for a batch in the caller's device memory", err);
}

int gpu_copy_to_host(struct gpu *gpu, void *to, const void *from, size_t bytes, void *stream,
                     struct error *err)
{
    struct context_switch in = enter(gpu);
    DRIVER_CALL(&in, cuMemcpyDtoHAsync_v2, to, (uintptr_t)from, bytes, stream);
    DRIVER_CALL(&in, cuStreamSynchronize, stream);
    return leave(&in, "copying a batch to the host", err);
}
