#include "standin_device.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define POISON 0xa5

static struct region *regions;
static CUstream streams;
CUstream stuck_stream;

static void *must(void *memory)
{
    if (!memory || memory == MAP_FAILED)
        abort();
    return memory;
}

/* ---- The kernel ---- */

static struct {
    unsigned x, y;
} blockIdx, threadIdx, blockDim, gridDim;

#define KERNEL static
#include "load/ring/cuda/normalize.cu"

static void run_kernel(const struct work *work)
{
    const struct kernel_call *k = &work->kernel;
    gridDim.x = k->grid_x;
    gridDim.y = k->grid_y;
    blockDim.x = k->block_x;
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
            for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
                hpcload_normalize(work->from, work->to, k->table, k->images, k->values, k->run,
                                  k->channels, k->wide, k->stride, k->width);
    if (k->wrong)
        ((uint8_t *)work->to)[k->values] ^= 1;
}

/* ---- Streams ---- */

CUstream stream_new(int device)
{
    CUstream stream = must(calloc(1, sizeof *stream));
    stream->device = device;
    stream->next = streams;
    return streams = stream;
}

bool stream_exists(CUstream stream)
{
    for (CUstream known = streams; known; known = known->next)
        if (known == stream)
            return !stream->destroyed;
    return false;
}

void stream_add(CUstream stream, struct work work)
{
    struct work *added = must(malloc(sizeof work));
    *added = work;
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    stream->queued++;
}

struct mark stream_end(CUstream stream)
{
    return (struct mark){stream, stream->queued};
}

static bool is_reached(struct mark mark)
{
    return !mark.stream || mark.stream->done >= mark.count;
}

static void run_first(CUstream stream)
{
    struct work *work = stream->first;
    if (work->kernel.table)
        run_kernel(work);
    else if (work->bytes)
        memmove(work->to, work->from, work->bytes);
    if (work->owns_from)
        free((void *)work->from);
    stream->first = work->next;
    stream->done++;
    free(work);
}

static bool can_run(CUstream stream)
{
    return stream != stuck_stream && stream->first && is_reached(stream->first->after);
}

bool mark_reach(struct mark mark)
{
    while (!is_reached(mark)) {
        CUstream needed = mark.stream;
        for (; !can_run(needed); needed = needed->first->after.stream)
            if (needed == stuck_stream)
                return false;
        run_first(needed);
    }
    return true;
}

void device_run_any(uint64_t random)
{
    uint64_t count = 0;
    for (CUstream stream = streams; stream; stream = stream->next)
        count += can_run(stream);
    uint64_t chosen = count ? random % count : 0;
    for (CUstream stream = streams; stream; stream = stream->next)
        if (can_run(stream) && chosen-- == 0) {
            run_first(stream);
            return;
        }
}

/* ---- Memory ---- */

struct region *region_new(size_t bytes, int device)
{
    struct region *region = must(malloc(sizeof *region));
    uint8_t *data = memset(must(malloc(bytes)), POISON, bytes);
    void *address =
        device < 0 ? data : must(mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    *region = (struct region){regions, (uintptr_t)address, data, bytes, device};
    return regions = region;
}

struct region *region_find(uintptr_t address, size_t bytes)
{
    for (struct region *region = regions; region; region = region->next) {
        uintptr_t offset = address - region->address;
        if (offset < region->bytes && bytes <= region->bytes - offset)
            return region;
    }
    return NULL;
}

static bool holds(const struct region *region, const void *data)
{
    return (uintptr_t)data - (uintptr_t)region->data < region->bytes;
}

static bool is_used_by(const struct region *region, CUstream stream)
{
    for (const struct work *work = stream->first; work; work = work->next)
        if (holds(region, work->to) || holds(region, work->from) ||
            holds(region, work->kernel.table))
            return true;
    return false;
}

bool region_free(struct region *region)
{
    bool idle = true;
    for (CUstream stream = streams; stream; stream = stream->next)
        if (is_used_by(region, stream)) {
            idle = false;
            mark_reach(stream_end(stream));
        }

    struct region **link = &regions;
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    if (region->device >= 0)
        munmap((void *)region->address, region->bytes); // NOLINT(performance-no-int-to-ptr)
    free(region->data);
    free(region);
    return idle;
}
