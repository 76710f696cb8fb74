/* What only the stand-in can show: that the tests have teeth, and what a failing driver leads to.
 */
#include "device.h"

#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

static struct buf expected; /* an epoch of crop_options on the host */

static int enter_test(void **state)
{
    int rc = scratch_enter(state);
    write_crop_data();
    expected = take_epoch(crop_options("cpu", 1));
    return rc;
}

static int leave_test(void **state)
{
    buf_free(&expected);
    return scratch_leave(state);
}

static bool is_start_of_epoch(struct buf got, size_t at_least)
{
    bool right =
        got.len >= at_least && got.len <= expected.len && !memcmp(got.data, expected.data, got.len);
    buf_free(&got);
    return right;
}

static void assert_clean(void)
{
    struct standin_report report = standin->report();
    assert_string_equal(report.first_fault, "");
    assert_int_equal(report.live, 0);
}

/* ---- Four callers. Each returns whether all was as it should be. ---- */

/* Queues a whole epoch's work before the device does any of it. */
static bool run_ahead(int prefetch)
{
    struct trainer trainer = trainer_start(0);
    struct hpcload *loader = open_loader(crop_options("cuda", prefetch));
    while (trainer_borrow(&trainer, loader) > 0)
        continue;
    bool right = hpcload_get_info(loader)->device_kernel && stats_of(loader).copy_seconds > 0;
    hpcload_close(loader);
    return is_start_of_epoch(trainer_finish(&trainer), expected.len) && right;
}

/* Looks at each batch at once, and leaves while the next is on its way. */
static bool look_at_once(int prefetch)
{
    struct hpcload *loader = open_loader(crop_options("cuda", prefetch));
    struct buf got = take_batches(loader, 4);
    assert_int_equal(hpcload_wait(loader, 10000), 1);
    hpcload_close(loader);
    return is_start_of_epoch(got, expected.len / 2);
}

static int refuse_second(void *context, const struct hpcload_sample *sample, void *out,
                         size_t bytes)
{
    (void)context;
    memset(out, 7, bytes);
    return sample->index > 0;
}

/* Closes while its work on a batch is queued. The next batch is bad, so no copy waits for that. */
static bool close_early(int prefetch)
{
    const struct hpcload_field_options field[] = {
        FIELD(.decode = refuse_second, .dtype = HPCLOAD_UINT8)};
    struct trainer trainer = trainer_start(0);
    struct hpcload *loader =
        open_loader(OPTIONS(.path = "data", FIELDS(field), .device = "cuda", .prefetch = prefetch));
    assert_int_equal(trainer_borrow(&trainer, loader), 1);
    hpcload_close(loader);

    struct buf log = trainer_finish(&trainer);
    bool right = log.data[0] == 7;
    buf_free(&log);
    return right;
}

/* Fills its buffers on one stream, and reads them on another that has not waited for it. */
static bool read_elsewhere(int prefetch)
{
    struct trainer trainer = trainer_start(0), other = trainer_start(0);
    struct hpcload_options options = crop_options("cuda", prefetch);
    options.wait_for_copy = true;
    struct hpcload *loader = open_loader(options);
    while (trainer_fill(&trainer, loader) > 0 && hpcload_steps_left(loader) > 6)
        continue;

    CUstream filler = trainer.stream;
    trainer.stream = other.stream;
    other.stream = filler;
    struct buf log = trainer_finish(&trainer), unused = trainer_finish(&other);
    buf_free(&unused);
    hpcload_close(loader);
    return is_start_of_epoch(log, expected.len / 4);
}

static bool all_is_well(uint64_t seed, const void *drop_site)
{
    int prefetch = 1 + (int)(seed % 3);
    standin->start(&(struct standin_plan){.seed = seed < 3 ? 0 : seed, .drop_site = drop_site});
    return run_ahead(prefetch) && look_at_once(prefetch) && close_early(prefetch) &&
           read_elsewhere(prefetch) && !standin->report().faults;
}

#define SEEDS 24

static void the_ring_passes_in_every_order(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        assert_true(all_is_well(seed, NULL));
        assert_clean();
    }
}

/* The thread sanitizer would rightly report the races that this test provokes. */
#ifndef __SANITIZE_THREAD__
static size_t count_orderings_in_source(void)
{
    struct buf count = {0};
    shell(&count,
          "cat '%s'/src/load/ring/cuda/*.c | grep -cE "
          "'(>|, )cu(Stream|Event)(Synchronize|WaitEvent|Record)'",
          getenv("HPC_SOURCE"));
    size_t result = strtoul(buf_text(&count), NULL, 10);
    buf_free(&count);
    return result;
}

static void removing_any_one_wait_or_record_is_noticed(void **state)
{
    (void)state;
    assert_true(all_is_well(0, NULL));
    const struct standin_report whole = standin->report();
    assert_int_equal(whole.site_count, count_orderings_in_source());

    for (size_t i = 0; i < whole.site_count; i++) {
        uint64_t seed = 0;
        while (seed < SEEDS && all_is_well(seed, whole.sites[i].address))
            seed++;
        if (seed == SEEDS)
            fail_msg("nothing noticed the loss of call %zu, to %s", i, whole.sites[i].function);
    }
}
#endif

static void the_host_cannot_read_a_device_pointer(void **state)
{
    (void)state;
    standin->start(&(struct standin_plan){0});
    struct hpcload *loader = open_loader(crop_options("cuda", 1));
    struct hpcload_batch *batch;
    assert_int_equal(hpcload_next(loader, NULL, &batch), 1);

    int fd = open("copy", O_WRONLY | O_CREAT, 0600);
    assert_int_equal(write(fd, hpcload_batch_field(batch, 0)->data, 1), -1);
    assert_int_equal(errno, EFAULT);
    close(fd);
    hpcload_close(loader);
}

/* Whatever was delivered must be right, and a failure must be reported as the device's. */
static void run_with_failure(int (*take)(struct trainer *, struct hpcload *))
{
    struct trainer trainer = trainer_start(0);
    struct hpcload_options options = crop_options("cuda", 2);
    struct hpcload *loader;
    int status = hpcload_open(&options, &loader), steps = 0;
    while (loader && steps < 3 && (status = take(&trainer, loader)) > 0)
        steps++;
    size_t delivered = steps * expected.len / 8;

    if (steps < 3) {
        assert_int_equal(status, HPCLOAD_ERROR_DEVICE);
        assert_contains(hpcload_last_error(), "(CUDA error 999)");
    }
    /* The caller's own work must end before a close that cannot wait for it. */
    struct buf log = trainer_finish(&trainer);
    hpcload_close(loader);
    assert_true(is_start_of_epoch(log, delivered));
}

static void every_driver_call_may_fail_without_a_wrong_batch_a_hang_or_a_leak(void **state)
{
    (void)state;
    for (int way = 0; way < 4; way++)
        for (unsigned n = 1;; n++) {
            standin->start(
                &(struct standin_plan){.seed = n, .fail_call = n, .fail_for_good = way & 1});
            run_with_failure(way & 2 ? trainer_fill : trainer_borrow);
            assert_clean();
            if (!standin->report().injected) {
                assert_true(n > 100);
                break;
            }
        }
}

static void check_fallback(struct standin_plan plan, const char *reason)
{
    standin->start(&plan);
    struct hpcload *loader = open_loader(crop_options("cuda", 2));
    const struct hpcload_info *info = hpcload_get_info(loader);
    assert_int_equal(info->device, 0);
    assert_false(info->device_kernel);
    assert_contains(info->device_note, reason);
    assert_holds(take_batches(loader, SIZE_MAX), expected.data, expected.len);
    hpcload_close(loader);
    assert_clean();
}

static void the_cpu_normalises_where_the_kernel_is_wrong_or_cannot_load(void **state)
{
    (void)state;
    check_fallback((struct standin_plan){.wrong_kernel = true}, "disagrees with the CPU");
    check_fallback((struct standin_plan){.fail_function = "cuModuleLoadData", .fail_result = 221},
                   "CUDA error 221");
    check_fallback((struct standin_plan){.fail_function = "cuLaunchKernel"},
                   "the CPU normalises instead");
}

static void images_cross_the_bus_as_bytes_and_nothing_is_allocated_after_open(void **state)
{
    (void)state;
    standin->start(&(struct standin_plan){0});
    struct hpcload *loader =
        open_loader(OPTIONS(.path = "data", .batch_size = 32, .device = "cuda", .prefetch = 1,
                            .image = IMAGES(.dtype = HPCLOAD_FLOAT32)));
    struct hpcload_batch *batch;
    assert_int_equal(hpcload_next(loader, NULL, &batch), 1);
    struct standin_report report = standin->report();
    size_t pixel_bytes = 32 * 3 * IMAGE_WIDTH * IMAGE_HEIGHT;
    assert_in_range(report.pinned_bytes_sent, pixel_bytes, pixel_bytes + 1024);
    assert_int_equal(hpcload_batch_field(batch, 0)->bytes, 4 * pixel_bytes);

    assert_works(hpcload_release(batch, NULL));
    assert_works(hpcload_begin_epoch(loader));
    struct buf rest = take_batches(loader, SIZE_MAX);
    buf_free(&rest);
    assert_int_equal(standin->report().late_allocations, 0);
    hpcload_close(loader);
}

static void a_graph_capture_elsewhere_is_not_broken(void **state)
{
    (void)state;
    standin->start(&(struct standin_plan){.capturing = true});
    assert_true(run_ahead(2));
    assert_clean();
}

static void without_a_gpu_auto_takes_the_host_and_cuda_says_why_not(void **state)
{
    (void)state;
    standin->start(
        &(struct standin_plan){.fail_function = "cuInit", .fail_result = DRIVER_NO_DEVICE});
    assert_refused(crop_options("cuda", 1), HPCLOAD_ERROR_DEVICE, "sees no GPU");
    struct hpcload *loader = open_loader(crop_options("auto", 1));
    assert_int_equal(hpcload_get_info(loader)->device, -1);
    assert_contains(hpcload_get_info(loader)->device_note, "sees no GPU");
    assert_holds(take_batches(loader, SIZE_MAX), expected.data, expected.len);
    hpcload_close(loader);

    standin->start(&(struct standin_plan){.fail_function = "cuMemHostAlloc",
                                          .fail_result = DRIVER_OUT_OF_MEMORY});
    assert_refused(crop_options("auto", 1), HPCLOAD_ERROR_DEVICE, "lower batch_size or prefetch");
    assert_clean();
}

static void closing_returns_behind_a_stuck_stream_and_frees_all_once_it_moves(void **state)
{
    (void)state;
    standin->start(&(struct standin_plan){0});
    struct trainer trainer = trainer_start(0);
    int trainers_own = standin->report().live;
    struct hpcload *loader = open_loader(crop_options("cuda", 2));
    standin->stick(trainer.stream);
    for (int i = 0; i < 3; i++)
        assert_int_equal(trainer_borrow(&trainer, loader), 1);
    hpcload_close(loader);
    assert_true(standin->report().live > trainers_own);

    standin->stick(NULL);
    for (int i = 0; i < 3000 && standin->report().live > trainers_own; i++)
        platform_sleep_ms(10);
    assert_true(is_start_of_epoch(trainer_finish(&trainer), 3 * expected.len / 8));
    assert_clean();
}

static void a_loader_moves_between_devices_in_mid_epoch(void **state)
{
    (void)state;
    static const char *const devices[] = {"cuda:1", "cuda:0", "cpu", "cuda:1"};
    static const int ordinals[] = {1, 0, -1, 1};
    standin->start(&(struct standin_plan){.seed = 5});
    struct hpcload *loader = open_loader(crop_options("cpu", 3));
    const struct hpcload_info *info = hpcload_get_info(loader);
    assert_int_equal(standin->report().calls, 0);

    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        assert_works(hpcload_set_device(loader, devices[i]));
        assert_int_equal(info->device, ordinals[i]);
        assert_int_equal(info->device_kernel, ordinals[i] >= 0);
        assert_int_equal(info->steps, 8);
        assert_holds(take_batches(loader, 2), expected.data + i * expected.len / 4,
                     expected.len / 4);
    }
    assert_int_equal(stats_of(loader).batches, 8);
    hpcload_close(loader);
    assert_clean();
}

static void a_move_that_fails_gives_no_batch_until_one_succeeds(void **state)
{
    (void)state;
    struct hpcload_batch *batch;
    standin->start(&(struct standin_plan){.fail_function = "cuMemHostAlloc"});
    struct hpcload *loader = open_loader(crop_options("cpu", 2));
    assert_int_equal(hpcload_set_device(loader, "cuda:2"), HPCLOAD_ERROR_DEVICE);
    assert_int_equal(hpcload_next(loader, NULL, &batch), 1);
    assert_int_equal(hpcload_set_device(loader, "cuda:0"), HPCLOAD_ERROR_USAGE);
    assert_works(hpcload_release(batch, NULL));

    assert_int_equal(hpcload_set_device(loader, "cuda:0"), HPCLOAD_ERROR_DEVICE);
    assert_works(hpcload_set_epoch(loader, 0));
    assert_int_equal(hpcload_next(loader, NULL, &batch), HPCLOAD_ERROR_DEVICE);
    standin->start(&(struct standin_plan){0});
    assert_works(hpcload_set_device(loader, "cuda:0"));
    assert_holds(take_batches(loader, SIZE_MAX), expected.data, expected.len);
    hpcload_close(loader);
    assert_clean();
}

static int refuse_all(void *context, const struct hpcload_sample *sample, void *out, size_t bytes)
{
    (void)context, (void)sample, (void)out, (void)bytes;
    return 1;
}

static int prefetch_of(size_t batch_size, int prefetch, uint64_t prefetch_bytes)
{
    /* A sample is a megabyte and its label. The host's blocks stay untouched, since none is good.
     */
    const struct hpcload_field_options field[] = {
        FIELD(.decode = refuse_all, .dtype = HPCLOAD_UINT8, .ndim = 1, .shape = {(1 << 20) - 8})};
    struct hpcload *loader =
        open_loader(OPTIONS(.path = "data", FIELDS(field), .threads = 8, .batch_size = batch_size,
                            .prefetch = prefetch, .prefetch_bytes = prefetch_bytes));
    int depth = hpcload_get_info(loader)->prefetch;
    hpcload_close(loader);
    return depth;
}

static void the_ring_is_limited_in_bytes(void **state)
{
    (void)state;
    assert_int_equal(prefetch_of(1, 0, 0), 16);
    assert_int_equal(prefetch_of(1, 0, 5 << 20), 5);
    assert_int_equal(prefetch_of(2, 9, 3 << 20), 1);
    assert_int_equal(prefetch_of(600, 0, 0), 3);
    assert_int_equal(prefetch_of(1100, 0, 0), 2);
    assert_int_equal(prefetch_of(600, 4, 0), 4);

    struct hpcload_options options = crop_options("cuda", 0);
    options.prefetch_bytes = expected.len / 8 - 1;
    assert_refused(options, HPCLOAD_ERROR_USAGE, "less than one batch");
    options.prefetch_bytes++;
    assert_holds(take_epoch(options), expected.data, expected.len);
}

#ifdef PLATFORM_LINUX
static int cpus_while_pinning(const char *cpu_list)
{
    /* The id climbs out of /sys/bus/pci/devices to the test's folder. */
    write_text("near/local_cpulist", cpu_list);
    standin->start(&(struct standin_plan){.bus_id = "../../../../proc/self/cwd/NEAR"});
    hpcload_close(open_loader(crop_options("cuda", 1)));
    return standin->report().pinning_cpus;
}

static void memory_is_pinned_from_the_cpus_near_the_gpu(void **state)
{
    (void)state;
    cpu_set_t before, after;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    if (CPU_COUNT(&before) < 2 || !path_exists("/sys/bus/pci/devices"))
        skip();
    int first = 0;
    while (!CPU_ISSET(first, &before))
        first++;

    assert_int_equal(cpus_while_pinning(path_of("1022,0-%d,1023\n", first)), 1);
    assert_int_equal(cpus_while_pinning("1020-1023\n"), CPU_COUNT(&before));
    assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
    assert_true(CPU_EQUAL(&before, &after));
}
#endif

#define driver_test(test) cmocka_unit_test_setup_teardown(test, enter_test, leave_test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        driver_test(the_ring_passes_in_every_order),
#ifndef __SANITIZE_THREAD__
        driver_test(removing_any_one_wait_or_record_is_noticed),
#endif
        driver_test(the_host_cannot_read_a_device_pointer),
        driver_test(every_driver_call_may_fail_without_a_wrong_batch_a_hang_or_a_leak),
        driver_test(the_cpu_normalises_where_the_kernel_is_wrong_or_cannot_load),
        driver_test(images_cross_the_bus_as_bytes_and_nothing_is_allocated_after_open),
        driver_test(a_graph_capture_elsewhere_is_not_broken),
        driver_test(without_a_gpu_auto_takes_the_host_and_cuda_says_why_not),
        driver_test(closing_returns_behind_a_stuck_stream_and_frees_all_once_it_moves),
        driver_test(a_loader_moves_between_devices_in_mid_epoch),
        driver_test(a_move_that_fails_gives_no_batch_until_one_succeeds),
        driver_test(the_ring_is_limited_in_bytes),
#ifdef PLATFORM_LINUX
        driver_test(memory_is_pinned_from_the_cpus_near_the_gpu),
#endif
    };
    return cmocka_run_group_tests(tests, use_standin, NULL);
}
