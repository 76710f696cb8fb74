#include "device.h"

#include <dlfcn.h>
#include <stdio.h>

#define LOG_BYTES (32 << 10)
#define BALLAST_BYTES (256 << 20)

const struct driver *cu;
const struct standin_control *standin;

static int load_driver(void)
{
    struct error err;
    if (!driver_get(&cu, &err))
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return -1;
}

/* Once it is loaded, the library's own dlopen finds it by its soname. */
int use_standin(void **state)
{
    (void)state;
    const char *build = getenv("HPC_BUILD");
    void *library =
        dlopen(path_of("%s/tests/load/.libs/libcuda.so.1", build ? build : "."), RTLD_NOW);
    standin = library ? dlsym(library, "standin_control") : NULL;
    if (standin)
        return load_driver();
    fprintf(stderr, "%s\n", dlerror());
    return -1;
}

int use_any_driver(void **state)
{
    if (!getenv("HPC_SYSTEM_DRIVER"))
        return use_standin(state);
    if (load_driver())
        return -1;
    standin = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "standin_control");
    if (standin)
        return 0;

    /* Kept to the end: a real context takes up to a second to make, and the tests would make 150.
     */
    CUdevice device;
    CUcontext context;
    return cu->cuDeviceGet(&device, 0) || cu->cuDevicePrimaryCtxRetain(&context, device);
}

static void enter(const struct trainer *trainer)
{
    assert_int_equal(cu->cuCtxPushCurrent_v2(trainer->context), 0);
}

static void leave(const struct trainer *trainer)
{
    CUcontext popped;
    assert_int_equal(cu->cuCtxPopCurrent_v2(&popped), 0);
    assert_ptr_equal(popped, trainer->context);
}

struct trainer trainer_start(int ordinal)
{
    struct trainer trainer = {0};
    assert_int_equal(cu->cuDeviceGet(&trainer.device, ordinal), 0);
    assert_int_equal(cu->cuDevicePrimaryCtxRetain(&trainer.context, trainer.device), 0);
    enter(&trainer);
    assert_int_equal(cu->cuStreamCreate(&trainer.stream, DRIVER_STREAM_NON_BLOCKING), 0);
    assert_int_equal(cu->cuMemAlloc_v2(&trainer.log, LOG_BYTES), 0);
    if (!standin)
        assert_int_equal(cu->cuMemAlloc_v2(&trainer.ballast, BALLAST_BYTES), 0);
    leave(&trainer);
    return trainer;
}

struct buf trainer_finish(struct trainer *trainer)
{
    struct buf log = {0};
    buf_put_zeros(&log, trainer->log_len + 1);
    log.len--;

    enter(trainer);
    assert_int_equal(cu->cuMemcpyDtoHAsync_v2(log.data, trainer->log, log.len, trainer->stream), 0);
    assert_int_equal(cu->cuStreamSynchronize(trainer->stream), 0);
    assert_int_equal(cu->cuStreamDestroy_v2(trainer->stream), 0);
    assert_int_equal(cu->cuMemFree_v2(trainer->log), 0);
    if (trainer->ballast)
        assert_int_equal(cu->cuMemFree_v2(trainer->ballast), 0);
    leave(trainer);
    assert_int_equal(cu->cuDevicePrimaryCtxRelease_v2(trainer->device), 0);
    return log;
}

/* A real stream is kept busy, so that it lags behind the host as the stand-in's do. */
static void lag(const struct trainer *trainer)
{
    const size_t half = BALLAST_BYTES / 2;
    enter(trainer);
    for (int i = 0; trainer->ballast && i < 8; i++)
        assert_int_equal(cu->cuMemcpyDtoDAsync_v2(trainer->ballast, trainer->ballast + half, half,
                                                  trainer->stream),
                         0);
    leave(trainer);
}

int trainer_borrow(struct trainer *trainer, struct hpcload *loader)
{
    struct hpcload_batch *batch;
    int status = hpcload_next(loader, trainer->stream, &batch);
    if (status <= 0)
        return status;

    lag(trainer);
    enter(trainer);
    const struct hpcload_field *field;
    for (size_t i = 0; (field = hpcload_batch_field(batch, i)); i++) {
        assert_true(trainer->log_len + field->bytes <= LOG_BYTES);
        assert_int_equal(cu->cuMemcpyDtoDAsync_v2(trainer->log + trainer->log_len,
                                                  (uintptr_t)field->data, field->bytes,
                                                  trainer->stream),
                         0);
        trainer->log_len += field->bytes;
    }
    leave(trainer);
    status = hpcload_release(batch, trainer->stream);
    return status ? status : 1;
}

int trainer_fill(struct trainer *trainer, struct hpcload *loader)
{
    const struct hpcload_info *info = hpcload_get_info(loader);
    void *buffers[HPCLOAD_MAX_FIELDS];
    size_t end = trainer->log_len, samples;
    for (size_t i = 0; i < info->field_count; i++) {
        buffers[i] = (void *)(uintptr_t)(trainer->log + end); // NOLINT(performance-no-int-to-ptr)
        end += info->fields[i]->bytes;
    }
    assert_true(end <= LOG_BYTES);

    lag(trainer);
    int status = hpcload_next_into(loader, trainer->stream, buffers, info->field_count, &samples);
    if (status > 0) {
        assert_int_equal(samples, info->batch_size);
        trainer->log_len = end;
    }
    return status;
}

void write_crop_data(void)
{
    write_classes("data", 32);
}

struct hpcload_options crop_options(const char *device, int prefetch)
{
    static const struct hpcload_image_options crops = {
        .size = sizeof crops,
        .transform = HPCLOAD_RANDOM_RESIZED_CROP,
        .width = 7,
        .height = 5,
        .flip = true,
        .mean = {0.485f, 0.456f, 0.406f},
        .std = {0.229f, 0.224f, 0.225f},
    };
    return OPTIONS(.path = "data", .image = &crops, .batch_size = 4, .shuffle = true,
                   .world_size = 1, .device = device, .threads = 2, .prefetch = prefetch);
}
