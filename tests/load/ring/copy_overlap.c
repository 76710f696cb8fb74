/* How fast the loader moves batches to a GPU, beside a bare loop of pinned copies, and how much of
 * that hides behind the caller's own work. Samples are left as they are in the pinned slots, so
 * that reading and decoding cost next to nothing.
 *
 *     copy_overlap [MEGABYTES_A_BATCH]    copy_overlap --probe (names the GPU, or exits 77) */
#include "load/ring/cuda/driver.h"
#include "os/placement.h"
#include "os/platform.h"

#include <hpcload.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BATCH_SIZE 4
#define STEPS 200
#define ROUNDS 5
#define EXIT_SKIPPED 77

struct bench {
    const struct driver *cu;
    struct hpcload *loader;
    CUstream stream;
    void *pinned;
    CUdeviceptr memory; /* two batches long */
    size_t bytes;       /* of a batch */
    int work;           /* device copies that stand for one training step */
};

static void must(const struct bench *bench, CUresult result)
{
    struct error err;
    if (driver_check(bench->cu, result, "copy_overlap", &err)) {
        fprintf(stderr, "%s\n", err.message);
        exit(1);
    }
}

static void must_load(int status)
{
    if (status < 0) {
        fprintf(stderr, "copy_overlap: %s\n", hpcload_last_error());
        exit(1);
    }
}

static int leave_as_is(void *context, const struct hpcload_sample *sample, void *out, size_t bytes)
{
    (void)context, (void)sample, (void)out, (void)bytes;
    return 0;
}

/* Each sample is the same empty file. */
static int open_loader(struct bench *bench, const char *empty_file)
{
    const char *files[BATCH_SIZE * STEPS];
    for (size_t i = 0; i < BATCH_SIZE * STEPS; i++)
        files[i] = empty_file;
    const struct hpcload_field_options field = {
        .size = sizeof field,
        .files = files,
        .file_count = BATCH_SIZE * STEPS,
        .decode = leave_as_is,
        .dtype = HPCLOAD_UINT8,
        .ndim = 1,
        .shape = {(int64_t)(bench->bytes / BATCH_SIZE)},
    };
    const struct hpcload_options options = {
        .size = sizeof options,
        .fields = &field,
        .field_count = 1,
        .batch_size = BATCH_SIZE,
        .world_size = 1,
        .device = "cuda:0",
        .threads = 2,
    };
    return hpcload_open(&options, &bench->loader);
}

static void copy_bare(const struct bench *bench)
{
    must(bench, bench->cu->cuMemcpyHtoDAsync_v2(bench->memory, bench->pinned, bench->bytes,
                                                bench->stream));
}

static void work_alone(const struct bench *bench)
{
    for (int i = 0; i < bench->work; i++)
        must(bench, bench->cu->cuMemcpyDtoDAsync_v2(bench->memory, bench->memory + bench->bytes,
                                                    bench->bytes, bench->stream));
}

static void load_and_work(const struct bench *bench)
{
    struct hpcload_batch *batch;
    int status;
    while (!(status = hpcload_next(bench->loader, bench->stream, &batch)))
        continue;
    must_load(status);
    work_alone(bench);
    must_load(hpcload_release(batch, bench->stream));
}

static double time_steps(const struct bench *bench, void (*step)(const struct bench *), int steps)
{
    uint64_t start_ns = platform_now_ns();
    for (int i = 0; i < steps; i++)
        step(bench);
    must(bench, bench->cu->cuStreamSynchronize(bench->stream));
    return (double)(platform_now_ns() - start_ns) / 1e6 / steps;
}

/* What the ring has sent ahead while it stood idle is used up first, and not timed. */
static double step_ms(const struct bench *bench, void (*step)(const struct bench *))
{
    time_steps(bench, step, 4 * hpcload_get_info(bench->loader)->prefetch);
    return time_steps(bench, step, STEPS);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The medians of alternating rounds of `peer` and of the loader. */
static void compare(const struct bench *bench, void (*peer)(const struct bench *), double *peer_ms,
                    double *loader_ms)
{
    double times[2][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        times[0][round] = step_ms(bench, peer);
        times[1][round] = step_ms(bench, load_and_work);
    }
    qsort(times[0], ROUNDS, sizeof(double), compare_doubles);
    qsort(times[1], ROUNDS, sizeof(double), compare_doubles);
    *peer_ms = times[0][ROUNDS / 2];
    *loader_ms = times[1][ROUNDS / 2];
}

static void measure(struct bench *bench)
{
    double bare_ms, loader_ms, work_ms, both_ms, megabytes = (double)bench->bytes / 1e6;
    compare(bench, copy_bare, &bare_ms, &loader_ms);
    printf("batches of %.0f MB, medians of %d rounds of %d steps\n", megabytes, ROUNDS, STEPS);
    printf("bare pinned copies  %6.1f GB/s\n", megabytes / bare_ms);
    printf("the loader          %6.1f GB/s, %.0f%% of that\n", megabytes / loader_ms,
           100 * bare_ms / loader_ms);

    /* As much work in a step as a copy takes, so that no overlap would double the time. */
    bench->work = 1;
    bench->work += (int)(bare_ms / step_ms(bench, work_alone));
    compare(bench, work_alone, &work_ms, &both_ms);
    printf("a step's work alone %6.2f ms\n", work_ms);
    printf("with loading        %6.2f ms, which hides %.0f%% of the copy\n", both_ms,
           100 * (work_ms + bare_ms - both_ms) / bare_ms);
}

static void run(struct bench *bench)
{
    struct error err;
    CUdevice device;
    CUcontext context;
    if (driver_get(&bench->cu, &err))
        exit(1);
    const struct driver *cu = bench->cu;
    must(bench, cu->cuDeviceGet(&device, 0));
    must(bench, cu->cuDevicePrimaryCtxRetain(&context, device));
    must(bench, cu->cuCtxPushCurrent_v2(context));

    /* The bare loop gets the near memory too. */
    char bus_id[64];
    must(bench, cu->cuDeviceGetPCIBusId(bus_id, sizeof bus_id, device));
    placement_move_near(bus_id);
    must(bench, cu->cuStreamCreate(&bench->stream, DRIVER_STREAM_NON_BLOCKING));
    must(bench, cu->cuMemHostAlloc(&bench->pinned, bench->bytes, DRIVER_HOST_PORTABLE));
    must(bench, cu->cuMemAlloc_v2(&bench->memory, 2 * bench->bytes));
    measure(bench);
}

int main(int argc, char **argv)
{
    bool probe = argc > 1 && !strcmp(argv[1], "--probe");
    /* By default, 256 images of 3 x 224 x 224 bytes. */
    double megabytes = probe ? 0.001 : argc > 1 ? strtod(argv[1], NULL) : 38.5;
    struct bench bench = {.bytes = (size_t)(megabytes * 1e6)};
    char empty_file[4096];
    const char *folder = getenv("TMPDIR");
    snprintf(empty_file, sizeof empty_file, "%s/copy_overlap.XXXXXX", folder ? folder : "/tmp");
    if (!bench.bytes || close(mkstemp(empty_file))) {
        fputs("usage: copy_overlap [--probe | MEGABYTES], with a writable $TMPDIR\n", stderr);
        return 2;
    }

    int status = open_loader(&bench, empty_file);
    if (status || probe)
        puts(status ? hpcload_last_error() : hpcload_get_info(bench.loader)->device_name);
    else
        run(&bench);
    hpcload_close(bench.loader);
    unlink(empty_file);

    /* Only the lack of a GPU is a reason to skip; a GPU that fails is not. */
    struct error err;
    return !status ? 0 : driver_get(&bench.cu, &err) ? EXIT_SKIPPED : 1;
}
