/* The stand-in's entry points. */
#include "standin.h"
#include "standin_device.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define X(name, parameters) CUresult name parameters;
DRIVER_FUNCTIONS(X)
#undef X

enum {
    DEVICES = 2,
    MAX_CONTEXT_DEPTH = 8,
    INVALID_VALUE = 1,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_PTX = 218,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    CAPTURE_UNSUPPORTED = 900,
    UNKNOWN = 999,
};

struct CUctx_st {
    int retains;
    CUstream default_stream;
};

struct CUevent_st {
    int device;
    unsigned flags;
    struct mark mark;
};

struct CUmod_st {
    const char *ptx;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all that is not thread-local */
static pthread_cond_t unstuck = PTHREAD_COND_INITIALIZER;
static struct standin_plan plan;
static struct standin_report report;
static struct CUctx_st contexts[DEVICES];
static uint64_t random_state;
static pid_t process;

static _Thread_local CUcontext context_stack[MAX_CONTEXT_DEPTH];
static _Thread_local int context_depth;
static _Thread_local CUstreamCaptureMode capture_mode;

static void start(const struct standin_plan *new_plan)
{
    pthread_mutex_lock(&lock);
    plan = *new_plan;
    random_state = plan.seed;
    report = (struct standin_report){.live = report.live};
    pthread_mutex_unlock(&lock);
}

static struct standin_report get_report(void)
{
    pthread_mutex_lock(&lock);
    struct standin_report copy = report;
    pthread_mutex_unlock(&lock);
    return copy;
}

static void stick(void *stream)
{
    pthread_mutex_lock(&lock);
    stuck_stream = stream;
    pthread_cond_broadcast(&unstuck);
    pthread_mutex_unlock(&lock);
}

static void sleep_until(struct mark mark)
{
    while (!mark_reach(mark))
        pthread_cond_wait(&unstuck, &lock);
}

const struct standin_control standin_control = {start, get_report, stick};

/* ---- What every call goes through ---- */

enum trait {
    NEEDS_CONTEXT = 1,
    UNSAFE_IN_CAPTURE = 2,
    ORDERS = 4,    /* a wait or a record */
    CLEANS_UP = 8, /* does its job even when it reports an injected failure */
};

struct call {
    CUresult result;
    bool runs, from_library;
};

static void fault(const char *what)
{
    if (!report.faults++)
        snprintf(report.first_fault, sizeof report.first_fault, "%s", what);
}

static uint64_t next_random(void)
{
    random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return random_state >> 33;
}

static void note_site(const void *address, const char *function)
{
    for (size_t i = 0; i < report.site_count; i++)
        if (report.sites[i].address == address)
            return;
    if (report.site_count == STANDIN_MAX_SITES)
        abort();
    report.sites[report.site_count++] = (struct standin_site){address, function};
}

static CUresult inject(const char *function)
{
    report.calls++;
    bool due = plan.fail_call && (plan.fail_for_good ? report.calls >= plan.fail_call
                                                     : report.calls == plan.fail_call);
    if (!due && !(plan.fail_function && !strcmp(plan.fail_function, function)))
        return 0;
    report.injected++;
    return plan.fail_result ? plan.fail_result : UNKNOWN;
}

static struct call begin(const char *function, const void *site, unsigned traits)
{
    Dl_info caller;
    struct call call = {
        .from_library = dladdr(site, &caller) && strstr(caller.dli_fname, "libhpcload"),
    };
    pthread_mutex_lock(&lock);

    /* The seed also sets the pace, from one piece of work in two calls to one in nine. */
    while (plan.seed && next_random() % (2 + plan.seed % 8) == 0)
        device_run_any(next_random());

    if (process != getpid())
        call.result = DRIVER_NOT_INITIALIZED;
    else if (traits & NEEDS_CONTEXT && !context_depth)
        call.result = INVALID_CONTEXT;
    else if (traits & UNSAFE_IN_CAPTURE && call.from_library && plan.capturing &&
             capture_mode != DRIVER_CAPTURE_RELAXED) {
        fault("a call broke another thread's graph capture");
        call.result = CAPTURE_UNSUPPORTED;
    }
    if (call.result || !call.from_library) {
        call.runs = !call.result;
        return call;
    }

    if (traits & ORDERS)
        note_site(site, function);
    call.result = inject(function);
    call.runs = (!call.result || traits & CLEANS_UP) && site != plan.drop_site;
    return call;
}

/* The body of an entry point: `action` is an expression that gives its result. */
#define ENTRY(traits, action)                                                \
    struct call call = begin(__func__, __builtin_return_address(0), traits); \
    CUresult result = call.runs ? (action) : 0;                              \
    pthread_mutex_unlock(&lock);                                             \
    return call.result ? call.result : result

static int current_device(void)
{
    return (int)(context_stack[context_depth - 1] - contexts);
}

/* Handles differ from ordinals, so that taking one for the other shows. */
#define HANDLE_BASE 40

static CUcontext context_of(CUdevice device)
{
    return device >= HANDLE_BASE && device < HANDLE_BASE + DEVICES ? &contexts[device - HANDLE_BASE]
                                                                   : NULL;
}

/* NULL unless the stream belongs to the current device, where there is one. */
static CUstream resolve(CUstream stream)
{
    if (stream)
        return stream_exists(stream) && (!context_depth || stream->device == current_device())
                   ? stream
                   : NULL;
    if (!context_depth)
        return NULL;
    CUcontext context = context_stack[context_depth - 1];
    if (!context->default_stream)
        context->default_stream = stream_new(current_device());
    return context->default_stream;
}

static void *new_object(size_t bytes)
{
    void *object = calloc(1, bytes);
    if (!object)
        abort();
    report.live++;
    return object;
}

static CUresult free_object(void *object)
{
    free(object);
    report.live--;
    return 0;
}

/* ---- Devices and contexts ---- */

CUresult cuInit(unsigned flags)
{
    pthread_mutex_lock(&lock);
    process = process ? process : getpid();
    pthread_mutex_unlock(&lock);
    ENTRY(0, flags ? INVALID_VALUE : 0);
}

CUresult cuGetErrorString(CUresult result, const char **text)
{
    *text = result == DRIVER_OUT_OF_MEMORY ? "out of memory" : "the stand-in refused";
    return 0;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTRY(0, (*count = DEVICES, 0));
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTRY(0, context_of(*device = HANDLE_BASE + ordinal) ? 0 : INVALID_DEVICE);
}

static CUresult put_text(char *out, int bytes, CUdevice device, const char *text)
{
    snprintf(out, bytes, "%s", text);
    return context_of(device) ? 0 : INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int bytes, CUdevice device)
{
    ENTRY(0, put_text(name, bytes, device, "test stand-in, not a real GPU"));
}

CUresult cuDeviceGetPCIBusId(char *bus_id, int bytes, CUdevice device)
{
    ENTRY(0, put_text(bus_id, bytes, device, plan.bus_id ? plan.bus_id : "FFFF:FF:00.0"));
}

static CUresult retain(CUdevice device, int change)
{
    CUcontext context = context_of(device);
    if (!context || context->retains + change < 0)
        return INVALID_DEVICE;
    context->retains += change;
    report.live += change;
    return 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTRY(0, (*context = context_of(device), retain(device, 1)));
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    ENTRY(CLEANS_UP, retain(device, -1));
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTRY(NEEDS_CONTEXT, (*device = HANDLE_BASE + current_device(), 0));
}

static CUresult push(CUcontext context)
{
    if (!context || !context->retains || context_depth == MAX_CONTEXT_DEPTH)
        return INVALID_CONTEXT;
    context_stack[context_depth++] = context;
    return 0;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    ENTRY(0, push(context));
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    ENTRY(NEEDS_CONTEXT | CLEANS_UP, (*context = context_stack[--context_depth], 0));
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode wanted = *mode;
    ENTRY(0, (*mode = capture_mode, capture_mode = wanted, 0));
}

/* ---- Memory ---- */

static struct region *allocate(size_t bytes, int device)
{
    report.live++;
    report.late_allocations += report.pinned_bytes_sent > 0;
    return region_new(bytes, device);
}

static CUresult release(uintptr_t address, bool pinned)
{
    while (stuck_stream)
        pthread_cond_wait(&unstuck, &lock);

    struct region *region = region_find(address, 1);
    if (!region || region->address != address || (region->device < 0) != pinned) {
        fault("memory was freed twice, or in the wrong way");
        return INVALID_VALUE;
    }
    if (!region_free(region))
        fault("memory was freed while queued work still used it");
    report.live--;
    return 0;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    ENTRY(NEEDS_CONTEXT | UNSAFE_IN_CAPTURE,
          bytes ? (*address = allocate(bytes, current_device())->address, 0) : INVALID_VALUE);
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTRY(UNSAFE_IN_CAPTURE | CLEANS_UP, release(address, false));
}

static CUresult pin(void **data, size_t bytes, unsigned flags)
{
    cpu_set_t cpus;
    report.pinning_cpus = sched_getaffinity(0, sizeof cpus, &cpus) ? 0 : CPU_COUNT(&cpus);
    if (flags != DRIVER_HOST_PORTABLE)
        fault("pinned memory must be portable, and not write-combined");
    *data = allocate(bytes, -1)->data;
    return 0;
}

CUresult cuMemHostAlloc(void **data, size_t bytes, unsigned flags)
{
    ENTRY(NEEDS_CONTEXT | UNSAFE_IN_CAPTURE, pin(data, bytes, flags));
}

CUresult cuMemFreeHost(void *data)
{
    ENTRY(UNSAFE_IN_CAPTURE | CLEANS_UP, release((uintptr_t)data, true));
}

/* Where the current device really keeps this range, or NULL. */
static void *on_device(CUdeviceptr address, size_t bytes)
{
    const struct region *region = region_find(address, bytes);
    return region && region->device == current_device() ? region->data + (address - region->address)
                                                        : NULL;
}

static CUresult queue(CUstream stream, struct work work)
{
    if (!(stream = resolve(stream)))
        return INVALID_HANDLE;
    if (!work.to || !work.from)
        return ILLEGAL_ADDRESS;
    stream_add(stream, work);
    return 0;
}

/* As in CUDA, memory that is not pinned is read at once. */
static CUresult send_to_device(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    struct work work = {.to = on_device(to, bytes), .from = from, .bytes = bytes};
    if (region_find((uintptr_t)from, bytes)) {
        report.pinned_bytes_sent += bytes;
        return queue(stream, work);
    }
    void *copy = malloc(bytes);
    work.from = copy ? memcpy(copy, from, bytes) : NULL;
    work.owns_from = true;
    CUresult result = queue(stream, work);
    if (result)
        free(copy);
    return result;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    ENTRY(NEEDS_CONTEXT, send_to_device(to, from, bytes, stream));
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTRY(NEEDS_CONTEXT,
          queue(stream, (struct work){.to = to,
                                      .from = on_device(from, bytes),
                                      .bytes = bytes,
                                      .to_pageable = !region_find((uintptr_t)to, bytes)}));
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTRY(NEEDS_CONTEXT, queue(stream, (struct work){.to = on_device(to, bytes),
                                                     .from = on_device(from, bytes),
                                                     .bytes = bytes}));
}

/* ---- Streams and events ---- */

static CUresult create_stream(CUstream *stream, unsigned flags)
{
    if (flags != DRIVER_STREAM_NON_BLOCKING)
        fault("a stream would take turns with the default stream");
    *stream = stream_new(current_device());
    report.live++;
    return 0;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTRY(NEEDS_CONTEXT, create_stream(stream, flags));
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ENTRY(CLEANS_UP,
          stream_exists(stream) ? (stream->destroyed = true, report.live--, 0) : INVALID_HANDLE);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    struct call call =
        begin(__func__, __builtin_return_address(0), UNSAFE_IN_CAPTURE | ORDERS | CLEANS_UP);
    stream = stream && stream_exists(stream) ? stream : resolve(stream);
    if (stream && call.runs)
        sleep_until(stream_end(stream));

    /* After a dropped wait the host goes on and frees the memory, so that copy must never land. */
    for (struct work *work = stream ? stream->first : NULL; work; work = work->next)
        if (work->to_pageable)
            work->bytes = 0;
    pthread_mutex_unlock(&lock);
    return stream ? call.result : INVALID_HANDLE;
}

static CUresult wait_for(CUstream stream, CUevent event)
{
    if (!(stream = resolve(stream)))
        return INVALID_HANDLE;
    stream_add(stream, (struct work){.after = event->mark});
    return 0;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    ENTRY(NEEDS_CONTEXT | ORDERS, flags ? INVALID_VALUE : wait_for(stream, event));
}

static CUresult create_event(CUevent *event, unsigned flags)
{
    *event = new_object(sizeof **event);
    **event = (struct CUevent_st){.device = current_device(), .flags = flags};
    return 0;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTRY(NEEDS_CONTEXT, create_event(event, flags));
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ENTRY(CLEANS_UP, free_object(event));
}

static CUresult record(CUevent event, CUstream stream)
{
    if (!(stream = resolve(stream)) || stream->device != event->device)
        return INVALID_HANDLE;
    event->mark = stream_end(stream);
    return 0;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTRY(NEEDS_CONTEXT | ORDERS, record(event, stream));
}

static CUresult await(CUevent event)
{
    if (!(event->flags & DRIVER_EVENT_BLOCKING_SYNC))
        fault("a wait would spin on a CPU");
    sleep_until(event->mark);
    return 0;
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTRY(UNSAFE_IN_CAPTURE | ORDERS | CLEANS_UP, await(event));
}

/* A millisecond for each piece of work in between. Unlike CUDA it does not mind events that are not
 * reached, so that a missing wait has to show in the data. */
static CUresult measure(float *elapsed_ms, CUevent start_event, CUevent end_event)
{
    struct mark from = start_event->mark, to = end_event->mark;
    *elapsed_ms = from.stream && from.stream == to.stream ? (float)(to.count - from.count) : 0;
    return (start_event->flags | end_event->flags) & DRIVER_EVENT_DISABLE_TIMING ? INVALID_HANDLE
                                                                                 : 0;
}

CUresult cuEventElapsedTime(float *elapsed_ms, CUevent start_event, CUevent end_event)
{
    ENTRY(UNSAFE_IN_CAPTURE, measure(elapsed_ms, start_event, end_event));
}

/* ---- The kernel ---- */

static CUresult load_module(CUmodule *module, const char *ptx)
{
    if (!strstr(ptx, "\n.target sm_60\n"))
        return INVALID_PTX;
    *module = new_object(sizeof **module);
    (*module)->ptx = ptx;
    return 0;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTRY(NEEDS_CONTEXT | UNSAFE_IN_CAPTURE, load_module(module, image));
}

CUresult cuModuleUnload(CUmodule module)
{
    ENTRY(UNSAFE_IN_CAPTURE | CLEANS_UP, free_object(module));
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    char entry[128];
    snprintf(entry, sizeof entry, ".visible .entry %s(", name);
    ENTRY(NEEDS_CONTEXT,
          strstr(module->ptx, entry) ? (*function = (CUfunction)module, 0) : NOT_FOUND);
}

static CUresult launch(struct kernel_call k, CUstream stream, void **arguments)
{
    unsigned *numbers[] = {&k.images, &k.values, &k.run, &k.channels, &k.wide, &k.stride, &k.width};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        *numbers[i] = *(unsigned *)arguments[3 + i];

    size_t values = (size_t)k.images * k.values;
    k.table = on_device(*(CUdeviceptr *)arguments[2], (3 * 256 + 4096) * sizeof *k.table);
    k.wrong = plan.wrong_kernel;
    struct work work = {
        .from = on_device(*(CUdeviceptr *)arguments[0], (size_t)k.images * k.stride),
        .to = on_device(*(CUdeviceptr *)arguments[1], values * (k.wide ? 4 : 2)),
        .kernel = k,
    };
    report.launches++;
    return k.table ? queue(stream, work) : ILLEGAL_ADDRESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra)
{
    bool valid = function && grid_x && grid_y && grid_y <= 65535 && grid_z == 1 && block_x &&
                 block_x <= 1024 && block_y == 1 && block_z == 1 && !shared_bytes && !extra;
    struct kernel_call k = {.grid_x = grid_x, .grid_y = grid_y, .block_x = block_x};
    ENTRY(NEEDS_CONTEXT, valid ? launch(k, stream, arguments) : INVALID_VALUE);
}
