/* What must hold on any GPU. These run on the stand-in, and packaging/gpu-check runs them on a
 * real device. The reference is always the same loader on the host. */
#include "device.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void reseed(uint64_t seed)
{
    if (standin)
        standin->start(&(struct standin_plan){.seed = seed});
}

static int enter_test(void **state)
{
    reseed(1);
    int rc = scratch_enter(state);
    write_crop_data();
    return rc;
}

static void assert_clean(void)
{
    if (!standin)
        return;
    struct standin_report report = standin->report();
    assert_string_equal(report.first_fault, "");
    assert_int_equal(report.live, 0);
}

static struct buf on_host(struct hpcload_options options)
{
    options.device = "cpu";
    return take_epoch(options);
}

static void check_stream_order(int (*take)(struct trainer *, struct hpcload *))
{
    for (uint64_t seed = 0; seed < 48; seed++) {
        reseed(seed % 4 ? seed : 0);
        struct trainer trainer = trainer_start(0);
        struct hpcload_options options = crop_options("cuda", 1 + (int)(seed % 3));
        struct hpcload *loader = open_loader(options);
        int status;
        while ((status = take(&trainer, loader)) > 0)
            continue;
        assert_works(status);
        hpcload_close(loader);
        assert_same(trainer_finish(&trainer), on_host(options));
        assert_clean();
    }
}

static void lent_batches_are_whole_when_the_callers_stream_reads_them(void **state)
{
    (void)state;
    check_stream_order(trainer_borrow);
}

static void next_into_fills_device_buffers_in_stream_order(void **state)
{
    (void)state;
    check_stream_order(trainer_fill);
}

static void check_kernel(struct hpcload_image_options *images, size_t batch_size)
{
    struct hpcload_options options =
        OPTIONS(.path = "data", .image = images, .device = "cuda", .batch_size = batch_size);
    struct hpcload *loader = open_loader(options);
    const struct hpcload_info *info = hpcload_get_info(loader);
    assert_string_equal(info->device_note, "");
    assert_true(info->device_kernel);
    assert_same(take_batches(loader, SIZE_MAX), on_host(options));
    hpcload_close(loader);
}

static void the_kernel_gives_the_hosts_bits_for_every_type_and_layout(void **state)
{
    (void)state;
    for (enum hpcload_dtype type = HPCLOAD_FLOAT16; type <= HPCLOAD_FLOAT32; type++)
        for (enum hpcload_layout layout = HPCLOAD_NCHW; layout <= HPCLOAD_NHWC; layout++)
            for (int channels = 1; channels <= 3; channels += 2)
                check_kernel(IMAGES(.dtype = type, .layout = layout, .channels = channels,
                                    .mean = {0.1f, 0.5f, 0.9f}, .std = {0.2f, 0.3f, 0.7f}),
                             19);

    /* More values in an image than the grid has threads. */
    shell(NULL, "rm -r data");
    write_classes("data", 3);
    check_kernel(
        IMAGES(.transform = HPCLOAD_RESIZE, .width = 301, .height = 303, .dtype = HPCLOAD_FLOAT16),
        2);
    assert_clean();
}

static void fields_of_several_kinds_share_a_batch(void **state)
{
    (void)state;
    for (int i = 0; i < 7; i++) {
        write_image(path_of("pairs/%d.a.png", i), i);
        write_image(path_of("pairs/%d.b.jpg", i), i);
        write_text(path_of("pairs/%d.txt", i), &"abcdefg"[i]);
    }
    const struct hpcload_field_options fields[] = {
        FIELD(.suffix = "a.png", .image = IMAGES(.std = {1, 2, 3}, .dtype = HPCLOAD_BFLOAT16)),
        FIELD(.suffix = "txt"),
        FIELD(.suffix = "b.jpg", .image = IMAGES(.std = {3, 2, 1}, .layout = HPCLOAD_NHWC)),
        FIELD(.suffix = "b.jpg", .name = "bytes"),
    };
    struct hpcload_options options = OPTIONS(.path = "pairs", FIELDS(fields), .batch_size = 3,
                                             .return_index = true, .device = "cuda");
    assert_same(take_epoch(options), on_host(options));
    assert_clean();
}

static void several_loaders_and_devices_share_a_process(void **state)
{
    (void)state;
    int count;
    assert_int_equal(cu->cuDeviceGetCount(&count), 0);
    struct trainer trainers[4];
    struct hpcload *loaders[4];
    struct hpcload_options options[4];

    for (int i = 0; i < 4; i++) {
        trainers[i] = trainer_start(i % count);
        options[i] = crop_options(path_of("cuda:%d", i % count), 2);
        options[i].seed = i;
        loaders[i] = open_loader(options[i]);
        assert_int_equal(hpcload_get_info(loaders[i])->device, i % count);
    }
    for (int step = 0; step < 8; step++)
        for (int i = 0; i < 4; i++)
            assert_int_equal(trainer_borrow(&trainers[i], loaders[i]), 1);
    for (int i = 0; i < 4; i++) {
        hpcload_close(loaders[i]);
        assert_same(trainer_finish(&trainers[i]), on_host(options[i]));
    }
    assert_refused(crop_options(path_of("cuda:%d", count), 1), HPCLOAD_ERROR_DEVICE,
                   "this process sees");
    assert_clean();
}

static void cuda_means_the_current_device_and_leaves_the_thread_as_it_was(void **state)
{
    (void)state;
    int count;
    CUdevice current;
    CUcontext popped;
    assert_int_equal(cu->cuDeviceGetCount(&count), 0);
    struct trainer trainer = trainer_start(count - 1);
    assert_int_equal(cu->cuCtxPushCurrent_v2(trainer.context), 0);
    struct hpcload *loader = open_loader(crop_options("cuda", 2));
    assert_int_equal(cu->cuCtxPopCurrent_v2(&popped), 0);
    assert_int_equal(hpcload_get_info(loader)->device, count - 1);

    assert_int_equal(trainer_borrow(&trainer, loader), 1);
    hpcload_close(loader);
    assert_int_not_equal(cu->cuCtxGetDevice(&current), 0);
    CUstreamCaptureMode mode = 0;
    assert_int_equal(cu->cuThreadExchangeStreamCaptureMode(&mode), 0);
    assert_int_equal(mode, 0);

    struct buf log = trainer_finish(&trainer);
    buf_free(&log);
    assert_clean();
}

static void seeking_drops_what_was_on_its_way_to_the_device(void **state)
{
    (void)state;
    uint64_t random = 5;
    struct hpcload *host = open_loader(crop_options("cpu", 3));
    struct hpcload *device = open_loader(crop_options("auto", 3));
    assert_int_equal(hpcload_get_info(device)->device, 0);

    for (int i = 0; i < 200; i++) {
        uint64_t epoch = random_below(&random, 3);
        size_t steps = random_below(&random, 10);
        assert_works(hpcload_set_epoch(host, epoch));
        assert_works(hpcload_set_epoch(device, epoch));
        if (steps)
            assert_same(take_batches(device, steps), take_batches(host, steps));
    }
    hpcload_close(host);
    hpcload_close(device);
    assert_clean();
}

static void batches_before_a_bad_sample_still_arrive(void **state)
{
    (void)state;
    write_text("data/c1/010.png", "not an image");
    for (int i = 0; i < 20; i++) {
        struct hpcload_options options = crop_options("cuda", 4);
        options.shuffle = false;
        struct hpcload *loader = open_loader(options);
        struct hpcload_batch *batch;
        for (int step = 0; step < 3; step++) {
            assert_int_equal(hpcload_next(loader, NULL, &batch), 1);
            assert_works(hpcload_release(batch, NULL));
        }
        assert_int_equal(hpcload_steps_left(loader), 5);
        assert_epoch_fails(loader, HPCLOAD_ERROR_UNSUPPORTED, "data/c1/010.png");
    }
    assert_clean();
}

static void *release_batch(void *batch)
{
    return hpcload_release(batch, NULL) ? batch : NULL;
}

static void loans_may_be_held_and_released_by_another_thread(void **state)
{
    (void)state;
    struct hpcload *loader = open_loader(crop_options("cuda", 3));
    struct hpcload_batch *held, *batch;
    struct hpcload_memory *memory;
    assert_int_equal(hpcload_next(loader, NULL, &held), 1);
    assert_int_equal(hpcload_keep(held, &memory), HPCLOAD_ERROR_USAGE);

    pthread_t threads[7];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *failed = NULL;
        assert_int_equal(hpcload_next(loader, NULL, &batch), 1);
        assert_true(i == 0 || !pthread_join(threads[i - 1], &failed));
        assert_null(failed);
        assert_int_equal(pthread_create(&threads[i], NULL, release_batch, batch), 0);
    }
    assert_int_equal(pthread_join(threads[6], NULL), 0);

    struct hpcload *host = open_loader(crop_options("cpu", 1));
    struct buf first = take_field(host, "image", 1), kept = {0};
    buf_put_zeros(&kept, first.len);
    assert_works(hpcload_batch_to_host(held, 0, NULL, kept.data));
    assert_same(kept, first);
    hpcload_close(host);
    hpcload_close(loader);
    assert_clean();
}

static bool child_is_told_about_the_fork(struct hpcload *inherited)
{
    struct hpcload_batch *batch;
    struct hpcload *loader;
    struct hpcload_options options = crop_options("cuda", 1);
    bool told = hpcload_next(inherited, NULL, &batch) == HPCLOAD_ERROR_FORKED &&
                hpcload_open(&options, &loader) == HPCLOAD_ERROR_FORKED &&
                strstr(hpcload_last_error(), "spawn");
    hpcload_close(inherited);
    return told;
}

static void a_forked_child_gets_an_error_and_the_parent_goes_on(void **state)
{
    (void)state;
    struct hpcload_options options = crop_options("cuda", 2);
    struct hpcload *loader = open_loader(options);
    pid_t child = fork();
    if (child == 0)
        _exit(!child_is_told_about_the_fork(loader));

    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_same(take_batches(loader, SIZE_MAX), on_host(options));
    hpcload_close(loader);
    assert_clean();
}

/* A pass that is dropped midway, then one with a bad batch in it, and a single sample. */
static struct buf run_fed(const char *device)
{
    struct hpcload_image_options floats = *IMAGES(.dtype = HPCLOAD_FLOAT32);
    struct hpcload *loader = open_loader(OPTIONS(.path = "data", .image = &floats, .fed = true,
                                                 .device = device, .batch_size = 3, .prefetch = 2));
    uint64_t bad = hpcload_get_info(loader)->samples - 1;
    struct buf all = {0};
    for (uint64_t pass = 0; pass < 2; pass++) {
        assert_works(hpcload_begin_pass(loader, pass));
        for (uint64_t i = 0; i < 6; i++)
            assert_works(hpcload_feed(loader, (uint64_t[]){i == 2 ? bad : i, pass, 7}, 1 + i % 3));
        buf_free(&all);
        all = take_batches(loader, 2);
    }
    struct hpcload_batch *batch;
    assert_int_equal(hpcload_next(loader, NULL, &batch), HPCLOAD_ERROR_UNSUPPORTED);
    assert_int_equal(hpcload_steps_left(loader), 3);
    struct buf rest = take_batches(loader, SIZE_MAX);
    buf_put(&all, rest.data, rest.len);
    buf_free(&rest);

    float image[3 * IMAGE_WIDTH * IMAGE_HEIGHT];
    assert_works(hpcload_load_sample(loader, 4, 0, (void *[]){image, NULL}, 2));
    buf_put(&all, image, sizeof image);
    hpcload_close(loader);
    return all;
}

static void fed_batches_and_single_samples_are_the_hosts(void **state)
{
    (void)state;
    write_text("data/c2/last.png", "not an image");
    for (uint64_t seed = 0; seed < 8; seed++) {
        reseed(seed);
        assert_same(run_fed("cuda"), run_fed("cpu"));
        assert_clean();
    }
}

#define gpu_test(test) cmocka_unit_test_setup_teardown(test, enter_test, scratch_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        gpu_test(lent_batches_are_whole_when_the_callers_stream_reads_them),
        gpu_test(next_into_fills_device_buffers_in_stream_order),
        gpu_test(the_kernel_gives_the_hosts_bits_for_every_type_and_layout),
        gpu_test(fields_of_several_kinds_share_a_batch),
        gpu_test(several_loaders_and_devices_share_a_process),
        gpu_test(cuda_means_the_current_device_and_leaves_the_thread_as_it_was),
        gpu_test(seeking_drops_what_was_on_its_way_to_the_device),
        gpu_test(batches_before_a_bad_sample_still_arrive),
        gpu_test(fed_batches_and_single_samples_are_the_hosts),
        gpu_test(loans_may_be_held_and_released_by_another_thread),
        gpu_test(a_forked_child_gets_an_error_and_the_parent_goes_on),
    };
    return cmocka_run_group_tests(tests, use_any_driver, NULL);
}
