#include "load/ring/cuda/kernel.h"

#include "base/buf.h"

#include <stdlib.h>
#include <string.h>

#define TABLE_BYTES (sizeof((struct normalizer *)0)->tables)
#define BLOCK_THREADS 256
#define MAX_GRID_X 1024
#define MAX_GRID_Y 16 /* few, so that a thread's division serves several images */

/* Enough for both of the kernel's block indices to matter, and for a ragged last block. */
#define CHECK_IMAGES (MAX_GRID_Y + 1)
#define CHECK_WIDTH 37
#define CHECK_HEIGHT 7
#define CHECK_PIXELS (CHECK_WIDTH * CHECK_HEIGHT)
#define CHECK_MAX_VALUES (CHECK_IMAGES * CHECK_PIXELS * 3)

_Static_assert(sizeof(struct erasures) == 129 * sizeof(uint32_t), "as the kernel has it");

static const char ptx[] =
#include "src/load/ring/cuda/normalize.ptx.h"
    ;

struct kernel_args {
    CUdeviceptr in, out;
    unsigned images, pixels, stride, width;
};

static int launch(const struct kernel *kernel, const struct layout *layout, size_t index,
                  struct kernel_args job, struct error *err)
{
    const struct column *column = &layout->columns[index];
    CUdeviceptr table = kernel->tables + index * TABLE_BYTES;
    unsigned channels = column->normalizer->channels;
    unsigned values = job.pixels * channels;
    unsigned run = column->image_layout == HPCLOAD_NCHW ? job.pixels : 1;
    unsigned wide = column->type == HPCLOAD_FLOAT32;
    void *arguments[] = {&job.in, &job.out,  &table, &job.images, &values,
                         &run,    &channels, &wide,  &job.stride, &job.width};

    unsigned grid_x = MIN_OF((values + BLOCK_THREADS - 1) / BLOCK_THREADS, MAX_GRID_X);
    unsigned grid_y = MIN_OF(job.images, MAX_GRID_Y);
    CUresult result =
        kernel->driver->cuLaunchKernel(kernel->function, grid_x, grid_y, 1, BLOCK_THREADS, 1, 1, 0,
                                       kernel->stream, arguments, NULL);
    return driver_check(kernel->driver, result, "launching the normalising kernel", err);
}

int kernel_run(const struct kernel *kernel, const struct layout *layout, CUdeviceptr block,
               size_t samples, struct error *err)
{
    for (size_t i = 0; i < layout->count; i++) {
        const struct column *column = &layout->columns[i];
        if (!column->on_device)
            continue;
        struct kernel_args job = {
            .in = block + column->staged_offset,
            .out = block + column->offset,
            .images = samples,
            .pixels = column_values(column) / column->normalizer->channels,
            .stride = column->staged_bytes,
            .width =
                column->erases ? column->shape[column->image_layout == HPCLOAD_NCHW ? 2 : 1] : 0,
        };
        if (launch(kernel, layout, i, job, err))
            return err->code;
    }
    return 0;
}

/* The self-check's memory. The device has a block of the same shape. */
struct check_memory {
    uint32_t out[CHECK_MAX_VALUES], expected[CHECK_MAX_VALUES];
    struct {
        uint8_t bytes[CHECK_PIXELS * 3];
        struct erasures erasures;
    } in[CHECK_IMAGES];
};

static int queue_trial(const struct kernel *kernel, const struct layout *layout, size_t index,
                       struct check_memory *host, CUdeviceptr device, struct error *err)
{
    struct driver_calls calls = {kernel->driver};
    struct kernel_args job = {
        .in = device + offsetof(struct check_memory, in),
        .out = device + offsetof(struct check_memory, out),
        .images = CHECK_IMAGES,
        .pixels = CHECK_PIXELS,
        .stride = sizeof *host->in,
        .width = CHECK_WIDTH,
    };

    DRIVER_CALL(&calls, cuMemcpyHtoDAsync_v2, kernel->tables + index * TABLE_BYTES,
                &layout->columns[index].normalizer->tables, TABLE_BYTES, kernel->stream);
    DRIVER_CALL(&calls, cuMemcpyHtoDAsync_v2, job.in, host->in, sizeof host->in, kernel->stream);
    if (!calls.result && launch(kernel, layout, index, job, err))
        return err->code;
    DRIVER_CALL(&calls, cuMemcpyDtoHAsync_v2, host->out, job.out, sizeof host->out, kernel->stream);
    return driver_check(calls.cu, calls.result, "checking the normalising kernel", err);
}

static int check_column(const struct kernel *kernel, const struct layout *layout, size_t index,
                        struct check_memory *host, CUdeviceptr device, struct error *err)
{
    const struct column *column = &layout->columns[index];

    /* What was queued uses `host`, so wait for it even after a failure. */
    int rc = queue_trial(kernel, layout, index, host, device, err);
    CUresult result = kernel->driver->cuStreamSynchronize(kernel->stream);
    if (rc || driver_check(kernel->driver, result, "running the normalising kernel", err))
        return err->code;

    struct image_shape shape = {CHECK_WIDTH, CHECK_HEIGHT, column->normalizer->channels};
    size_t image_bytes = dtype_bytes(column->type) * CHECK_PIXELS * shape.channels;
    for (size_t i = 0; i < CHECK_IMAGES; i++) {
        void *expected = (uint8_t *)host->expected + i * image_bytes;
        normalize_images(column->normalizer, column->image_layout, host->in[i].bytes, expected, 1,
                         (size_t)CHECK_PIXELS);
        normalize_erase(column->normalizer, &host->in[i].erasures, column->image_layout, shape,
                        expected);
    }
    if (memcmp(host->out, host->expected, CHECK_IMAGES * image_bytes))
        return error_set(err, ERR_DEVICE, "the normalising kernel disagrees with the CPU");
    return 0;
}

static int check_columns(const struct kernel *kernel, const struct layout *layout,
                         struct error *err)
{
    struct check_memory *host = calloc(1, sizeof *host);
    if (!host)
        return error_set(err, ERR_NOMEM, "checking the normalising kernel");
    for (uint32_t image = 0; image < CHECK_IMAGES; image++) {
        for (size_t i = 0; i < sizeof host->in->bytes; i++)
            host->in[image].bytes[i] = (uint8_t)(i * 7 + i / 256 + image);
        host->in[image].erasures = (struct erasures){
            image % 3, {{image, 1, 9, 4, .bits = {1, 2, 3}}, {5, 2, 20, 5, .seed = image}}};
    }

    CUdeviceptr device = 0;
    int rc = driver_check(kernel->driver, kernel->driver->cuMemAlloc_v2(&device, sizeof *host),
                          "checking the normalising kernel", err);
    for (size_t i = 0; !rc && i < layout->count; i++)
        if (layout->columns[i].normalizer)
            rc = check_column(kernel, layout, i, host, device, err);

    if (device)
        kernel->driver->cuMemFree_v2(device);
    free(host);
    return rc;
}

int kernel_load(struct kernel *kernel, const struct layout *layout, struct error *err)
{
    struct driver_calls calls = {kernel->driver};
    DRIVER_CALL(&calls, cuModuleLoadData, &kernel->module, ptx);
    DRIVER_CALL(&calls, cuModuleGetFunction, &kernel->function, kernel->module,
                "hpcload_normalize");
    DRIVER_CALL(&calls, cuMemAlloc_v2, &kernel->tables, layout->count * TABLE_BYTES);
    if (driver_check(calls.cu, calls.result, "loading the normalising kernel", err))
        return err->code;
    return check_columns(kernel, layout, err);
}

void kernel_unload(struct kernel *kernel)
{
    if (kernel->tables)
        kernel->driver->cuMemFree_v2(kernel->tables);
    if (kernel->module)
        kernel->driver->cuModuleUnload(kernel->module);
    kernel->tables = 0;
    kernel->module = NULL;
}
