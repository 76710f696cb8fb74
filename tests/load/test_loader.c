/* The public calls on the host: epochs, ranks, states, loans, options and statistics. */
#include "fixture.h"

#include "base/hash.h"
#include "load/ring/stats.h"
#include "os/cpu.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAMPLES 23

static const struct hpcload_image_options crops = {
    .size = sizeof crops,
    .transform = HPCLOAD_RANDOM_RESIZED_CROP,
    .width = 6,
    .height = 6,
    .flip = true,
};

#define TRAINING(...) \
    OPTIONS(.path = "data", .image = &crops, .shuffle = true, .return_index = true, __VA_ARGS__)

static int enter_test(void **state)
{
    static const char *const variables[] = {
        "RANK",          "WORLD_SIZE",         "LOCAL_WORLD_SIZE",
        "SLURM_STEP_ID", "SLURM_CPUS_ON_NODE", "SLURM_STEP_TASKS_PER_NODE"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    int rc = scratch_enter(state);
    write_classes("data", SAMPLES);
    return rc;
}

static void skip_batches(struct hpcload *loader, size_t steps)
{
    struct buf batches = take_batches(loader, steps);
    buf_free(&batches);
}

static struct buf epoch_alone(uint64_t epoch)
{
    struct hpcload *loader = open_loader(TRAINING(.batch_size = 4));
    assert_works(hpcload_set_epoch(loader, epoch));
    struct buf batches = take_batches(loader, SIZE_MAX);
    hpcload_close(loader);
    return batches;
}

static void batches_depend_on_the_seed_and_not_on_threads(void **state)
{
    (void)state;
    for (int threads = 1; threads <= 64; threads *= 4)
        for (int prefetch = 1; prefetch <= 9; prefetch += 4)
            assert_same(
                take_epoch(TRAINING(.batch_size = 4, .threads = threads, .prefetch = prefetch)),
                epoch_alone(0));
    assert_different(take_epoch(TRAINING(.batch_size = 4, .seed = 1)), epoch_alone(0));
}

static void augmentation_follows_the_sample_and_changes_with_the_epoch(void **state)
{
    (void)state;
    const size_t image_bytes = 3 * 6 * 6;
    struct hpcload *all = open_loader(OPTIONS(.path = "data", .image = &crops, .batch_size = 5));
    struct hpcload *one = open_loader(TRAINING(.indices = (uint64_t[]){17}, .index_count = 1));
    struct buf images = take_field(all, "image", SIZE_MAX);
    assert_holds(take_field(one, "image", SIZE_MAX), images.data + 17 * image_bytes, image_bytes);
    assert_holds(take_field(one, "index", SIZE_MAX), (int64_t[]){17}, 8);
    assert_different(take_field(all, "image", SIZE_MAX), images);
    hpcload_close(all);
    hpcload_close(one);
}

static void epochs_advance_by_themselves_and_after_a_break(void **state)
{
    (void)state;
    struct hpcload *loader = open_loader(TRAINING(.batch_size = 4));
    assert_int_equal(hpcload_get_info(loader)->steps, 6);
    assert_works(hpcload_begin_epoch(loader));
    assert_same(take_batches(loader, SIZE_MAX), epoch_alone(0));
    assert_works(hpcload_begin_epoch(loader));
    assert_same(take_batches(loader, SIZE_MAX), epoch_alone(1));

    /* A loop that is left early, and one that takes every batch but never sees the end. */
    for (size_t steps = 2; steps <= 6; steps += 4) {
        uint64_t epoch = hpcload_epoch(loader);
        skip_batches(loader, steps);
        assert_int_equal(hpcload_steps_left(loader), 6 - steps);
        assert_works(hpcload_begin_epoch(loader));
        assert_works(hpcload_begin_epoch(loader));
        assert_same(take_batches(loader, SIZE_MAX), epoch_alone(epoch + 1));
    }
    for (int i = 0; i < 2; i++) {
        assert_works(hpcload_set_epoch(loader, 1));
        assert_same(take_batches(loader, SIZE_MAX), epoch_alone(1));
    }
    hpcload_close(loader);
}

static void count_indices(struct hpcload *loader, size_t steps, unsigned seen[SAMPLES])
{
    struct buf indices = take_field(loader, "index", steps);
    for (size_t i = 0; i < indices.len / sizeof(int64_t); i++)
        seen[((int64_t *)indices.data)[i]]++;
    buf_free(&indices);
}

static void assert_each_once(const unsigned seen[SAMPLES])
{
    for (size_t i = 0; i < SAMPLES; i++)
        assert_int_equal(seen[i], 1);
}

static void exact_shows_each_sample_once_even_to_too_many_ranks(void **state)
{
    (void)state;
    for (int world = 2; world <= 26; world += 8) {
        unsigned seen[SAMPLES] = {0};
        for (int rank = 0; rank < world; rank++) {
            struct hpcload *loader = open_loader(
                TRAINING(.batch_size = 2, .exact = true, .rank = rank, .world_size = world));
            skip_batches(loader, SIZE_MAX);
            count_indices(loader, SIZE_MAX, seen);
            hpcload_close(loader);
        }
        assert_each_once(seen);
    }
}

static void a_state_resumes_after_the_delivered_batches(void **state)
{
    (void)state;
    write_pack("data", "data.tar.zst", 3);
    for (size_t steps = 0; steps <= 7; steps++) {
        struct hpcload *first = open_loader(TRAINING(.batch_size = 4, .seed = 5, .prefetch = 8));
        uint8_t saved[HPCLOAD_STATE_MAX_BYTES];
        assert_works(hpcload_set_epoch(first, 3));
        skip_batches(first, steps);
        assert_int_equal(hpcload_wait(first, 10000), 1);
        int bytes = hpcload_get_state(first, saved);

        struct hpcload_options options = TRAINING(.batch_size = 4);
        options.path = "data.tar.zst";
        struct hpcload *second = open_loader(options);
        assert_works(hpcload_set_state(second, saved, bytes));
        assert_works(hpcload_set_epoch(second, hpcload_epoch(first)));
        assert_works(hpcload_begin_epoch(second));
        assert_int_equal(hpcload_steps_left(second), steps == 7 ? 6 : 6 - steps);
        if (steps == 6) {
            skip_batches(first, 1);
            skip_batches(second, 1);
        }
        for (int epoch = 0; epoch < 2; epoch++)
            assert_same(take_batches(second, SIZE_MAX), take_batches(first, SIZE_MAX));
        hpcload_close(first);
        hpcload_close(second);
    }
}

static void a_state_resumes_on_another_number_of_ranks(void **state)
{
    (void)state;
    unsigned seen[SAMPLES] = {0};
    uint8_t saved[2][HPCLOAD_STATE_MAX_BYTES];
    int bytes = 0;
    for (int rank = 0; rank < 2; rank++) {
        struct hpcload *loader =
            open_loader(TRAINING(.batch_size = 2, .rank = rank, .world_size = 2));
        count_indices(loader, 2, seen);
        bytes = hpcload_get_state(loader, saved[rank]);
        hpcload_close(loader);
    }
    assert_memory_equal(saved[0], saved[1], bytes);

    for (int rank = 0; rank < 3; rank++) {
        struct hpcload *loader =
            open_loader(TRAINING(.batch_size = 4, .rank = rank, .world_size = 3));
        assert_works(hpcload_set_state(loader, saved[0], bytes));
        count_indices(loader, SIZE_MAX, seen);
        hpcload_close(loader);
    }
    assert_each_once(seen);
}

static void assert_state_refused(struct hpcload_options options, const struct buf *saved,
                                 const char *why)
{
    struct hpcload *loader = open_loader(options);
    assert_int_equal(hpcload_set_state(loader, saved->data, saved->len), HPCLOAD_ERROR_DATA);
    assert_contains(hpcload_last_error(), why);
    hpcload_close(loader);
}

static void a_state_from_other_data_is_refused(void **state)
{
    (void)state;
    struct buf saved = {0};
    struct hpcload *loader = open_loader(TRAINING());
    saved.len = hpcload_get_state(loader, buf_reserve(&saved, HPCLOAD_STATE_MAX_BYTES));
    hpcload_close(loader);

    uint64_t reversed[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++)
        reversed[i] = SAMPLES - 1 - i;
    assert_state_refused(TRAINING(.indices = reversed, .index_count = SAMPLES), &saved,
                         "another subset");
    assert_state_refused(TRAINING(.indices = reversed, .index_count = 5), &saved,
                         "it has 23 samples, and this loader has 5");
    assert_state_refused(OPTIONS(.path = "data"), &saved, "saved with shuffling on");

    shell(NULL, "cp -r data renamed && mv renamed/c2/020.png renamed/c2/021.png");
    assert_state_refused(OPTIONS(.path = "renamed", .shuffle = true), &saved, "other data");
    write_image("data/c0/000.png", 99);
    assert_state_refused(TRAINING(), &saved, "other data");
    buf_free(&saved);
}

/* Every later release must read these bytes, and go on with the same samples. */
static void a_state_of_format_1_still_resumes_and_a_later_one_asks_for_an_upgrade(void **state)
{
    (void)state;
    static const char saved[] = "HPCL\1\0\1\0"                     /* format 1, order 1 */
                                "\1"                               /* shuffled */
                                "\x64\xfe\x91\x47\xb0\x85\x6a\x24" /* data hash */
                                "\12\0\0\0\0\0\0\0"                /* of 10 samples */
                                "\0\0\0\0\0\0\0\0"                 /* seed 0 */
                                "\0\0\0\0\0\0\0\0"                 /* epoch 0 */
                                "\6\0\0\0\0\0\0\0"                 /* 6 done */
                                "\x74\xb1\x61\x5b\x0b\x1b\xbd\xab";
    for (int i = 0; i < 10; i++)
        write_text(path_of("texts/%s/%d.txt", i < 4 ? "low" : "high", i), path_of("sample %d", i));
    const struct hpcload_field_options field[] = {FIELD(.suffix = "txt")};
    struct hpcload *loader = open_loader(
        OPTIONS(.path = "texts", FIELDS(field), .shuffle = true, .seed = 77, .return_index = true));
    assert_works(hpcload_set_state(loader, saved, sizeof saved - 1));
    assert_holds(take_field(loader, "index", SIZE_MAX), (int64_t[]){2, 8, 0, 6}, 32);

    struct buf later = {0};
    buf_puts(&later, "HPCL\3");
    buf_put_zeros(&later, 200);
    buf_put_u64(&later, hash64(later.data, later.len));
    assert_int_equal(hpcload_set_state(loader, later.data, later.len), HPCLOAD_ERROR_TOO_NEW);
    assert_contains(hpcload_last_error(), "upgrade hpcstage");
    buf_free(&later);
    hpcload_close(loader);
}

static void assert_ranks(bool slurm_ranks, int rank, int world_size)
{
    struct hpcload *loader;
    assert_works(hpcload_open(&OPTIONS(.path = "data", .device = "cpu", .slurm_ranks = slurm_ranks),
                              &loader));
    assert_int_equal(hpcload_get_info(loader)->rank, rank);
    assert_int_equal(hpcload_get_info(loader)->world_size, world_size);
    hpcload_close(loader);
}

static void ranks_come_from_torchrun_and_from_slurm_only_on_request(void **state)
{
    (void)state;
    setenv("SLURM_PROCID", "2", 1);
    setenv("SLURM_STEP_NUM_TASKS", "3", 1);
    assert_ranks(true, 0, 1);
    setenv("SLURM_STEP_ID", "0", 1);
    assert_ranks(true, 2, 3);
    assert_ranks(false, 0, 1);

    struct hpcload *loader;
    setenv("WORLD_SIZE", "4", 1);
    assert_int_equal(hpcload_open(&OPTIONS(.path = "data"), &loader), HPCLOAD_ERROR_USAGE);
    assert_contains(hpcload_last_error(), "RANK is not set");
    setenv("RANK", "one", 1);
    assert_int_equal(hpcload_open(&OPTIONS(.path = "data"), &loader), HPCLOAD_ERROR_USAGE);
    setenv("RANK", "1", 1);
    assert_ranks(true, 1, 4);
}

static int threads_with(int local_ranks)
{
    struct hpcload *loader = open_loader(OPTIONS(.path = "data", .local_ranks = local_ranks));
    int threads = hpcload_get_info(loader)->threads;
    hpcload_close(loader);
    return threads;
}

static void ranks_that_share_cpus_divide_the_threads(void **state)
{
    (void)state;
    int alone = threads_with(0), shared = threads_with(cpu_count());
    assert_int_equal(alone, cpu_count());
    assert_int_equal(shared, 1);
    setenv("LOCAL_WORLD_SIZE", path_of("%d", cpu_count()), 1);
    assert_int_equal(threads_with(0), shared);
    assert_int_equal(threads_with(1), alone);

    /* Slurm's tasks, which may share the step's CPUs or be bound to their own. */
    unsetenv("LOCAL_WORLD_SIZE");
    setenv("SLURM_STEP_ID", "0", 1);
    setenv("SLURM_STEP_TASKS_PER_NODE", path_of("%d(x2),1", alone), 1);
    setenv("SLURM_CPUS_ON_NODE", path_of("%d", alone), 1);
    assert_int_equal(threads_with(0), 1);
    setenv("SLURM_CPUS_ON_NODE", path_of("%d", alone * alone), 1);
    assert_int_equal(threads_with(0), alone);
}

#ifdef PLATFORM_LINUX
static atomic_bool slow_files;
static atomic_int opening, most_opening, images_fail_with;

/* Takes the place of libc's, as a file system whose every open takes 5 ms, or one that is failing.
 */
int openat(int dir_fd, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    unsigned mode = flags & O_CREAT ? va_arg(arguments, unsigned) : 0;
    va_end(arguments);

    if (images_fail_with && text_ends_with(path, ".jpg")) {
        errno = images_fail_with;
        return -1;
    }
    if (slow_files) {
        int now = ++opening, most = most_opening;
        while (now > most && !atomic_compare_exchange_weak(&most_opening, &most, now))
            continue;
        platform_sleep_ms(5);
        opening--;
    }
    return (int)syscall(SYS_openat, dir_fd, path, flags, mode);
}

static int most_opens_at_once(int threads, int epochs)
{
    struct hpcload *loader =
        open_loader(TRAINING(.batch_size = 4, .threads = threads, .local_ranks = cpu_count()));
    most_opening = 0;
    slow_files = true;
    for (int epoch = 1; epoch < epochs; epoch++)
        skip_batches(loader, SIZE_MAX);
    struct buf last = take_batches(loader, SIZE_MAX);
    assert_int_equal(stats_of(loader).bottleneck, HPCLOAD_STAGE_READ);
    hpcload_close(loader);
    slow_files = false;

    assert_same(last, epoch_alone(epochs - 1));
    return most_opening;
}

static void more_workers_join_on_a_slow_file_system_unless_their_number_is_set(void **state)
{
    (void)state;
    assert_in_range(most_opens_at_once(0, 12), 4, 16);
    assert_int_equal(most_opens_at_once(1, 3), 1);
}

/* Such a run would save states that no later one accepts. */
static void a_passing_fault_at_open_does_not_change_the_data_hash(void **state)
{
    (void)state;
    images_fail_with = ESTALE;
    assert_refused(TRAINING(.substitute = true), HPCLOAD_ERROR_IO, ".jpg: cannot open it");
    images_fail_with = EACCES;
    hpcload_close(open_loader(TRAINING(.substitute = true)));
    images_fail_with = 0;
}
#endif

static void next_into_gives_what_next_lends(void **state)
{
    (void)state;
    struct hpcload *loader = open_loader(TRAINING(.batch_size = 4));
    uint8_t images[4 * 3 * 6 * 6];
    int64_t labels[4], indices[4];
    void *buffers[] = {images, labels, indices};
    size_t samples;
    assert_int_equal(hpcload_next_into(loader, NULL, buffers, 2, &samples), HPCLOAD_ERROR_USAGE);

    struct buf all = {0};
    while (hpcload_next_into(loader, NULL, buffers, 3, &samples) > 0) {
        buf_put(&all, images, samples * sizeof images / 4);
        buf_put(&all, labels, samples * sizeof *labels);
        buf_put(&all, indices, samples * sizeof *indices);
    }
    assert_same(all, epoch_alone(0));
    assert_int_equal(hpcload_next_into(loader, NULL, (void *[]){NULL, NULL, NULL}, 3, &samples), 1);
    hpcload_close(loader);
}

static void kept_batches_outlive_the_ring_and_the_loader(void **state)
{
    (void)state;
    struct hpcload *loader = open_loader(TRAINING(.batch_size = 4, .prefetch = 2));
    struct hpcload_memory *memory[6];
    struct hpcload_field fields[6][3];
    for (size_t step = 0; step < 6; step++) {
        struct hpcload_batch *batch;
        assert_int_equal(hpcload_next(loader, NULL, &batch), 1);
        for (size_t i = 0; i < 3; i++) {
            fields[step][i] = *hpcload_batch_field(batch, i);
            assert_int_equal((uintptr_t)fields[step][i].data % 256, 0);
        }
        assert_works(hpcload_keep(batch, &memory[step]));
    }
    skip_batches(loader, SIZE_MAX);
    skip_batches(loader, SIZE_MAX);
    hpcload_close(loader);

    struct buf all = {0};
    for (size_t step = 0; step < 6; step++) {
        for (size_t i = 0; i < 3; i++)
            buf_put(&all, fields[step][i].data, fields[step][i].bytes);
        hpcload_memory_free(memory[step]);
    }
    assert_same(all, epoch_alone(0));
}

static void too_many_loans_are_an_error_and_not_a_hang(void **state)
{
    (void)state;
    struct hpcload *loader = open_loader(TRAINING(.prefetch = 2));
    struct hpcload_batch *first, *second, *third;
    assert_int_equal(hpcload_next(loader, NULL, &first), 1);
    assert_int_equal(hpcload_next(loader, NULL, &second), 1);
    assert_int_equal(hpcload_next(loader, NULL, &third), HPCLOAD_ERROR_USAGE);
    assert_contains(hpcload_last_error(), "on loan");
    assert_works(hpcload_release(second, NULL));
    assert_int_equal(hpcload_release(second, NULL), HPCLOAD_ERROR_USAGE);
    assert_int_equal(hpcload_next(loader, NULL, &third), 1);
    assert_int_equal(hpcload_steps_left(loader), SAMPLES - 3);
    hpcload_close(loader);
}

static void a_failed_batch_is_tried_again_once_the_position_moves(void **state)
{
    (void)state;
    shell(NULL, "mv data/c0/003.jpg good.jpg && : >data/c0/003.jpg");
    struct hpcload *loader = open_loader(OPTIONS(.path = "data", .batch_size = 2));
    struct hpcload_batch *batch;
    assert_true(hpcload_next(loader, NULL, &batch) < 0);
    shell(NULL, "mv good.jpg data/c0/003.jpg");
    assert_true(hpcload_next(loader, NULL, &batch) < 0);
    assert_works(hpcload_set_epoch(loader, 0));
    assert_same(take_batches(loader, SIZE_MAX),
                take_epoch(OPTIONS(.path = "data", .batch_size = 2)));
    hpcload_close(loader);
}

static int wait_for_gate(void *gate, const struct hpcload_sample *sample, void *out, size_t bytes)
{
    (void)sample;
    while (!*(atomic_bool *)gate)
        platform_sleep_ms(1);
    memset(out, 0, bytes);
    return 0;
}

static void a_wait_times_out_and_is_counted(void **state)
{
    (void)state;
    static atomic_bool gate;
    const struct hpcload_field_options field[] = {
        FIELD(.decode = wait_for_gate, .context = &gate, .dtype = HPCLOAD_UINT8)};
    struct hpcload *loader = open_loader(OPTIONS(.path = "data", FIELDS(field), .batch_size = 10));
    assert_int_equal(hpcload_wait(loader, 0), 0);
    assert_int_equal(hpcload_wait(loader, 50), 0);
    assert_works(hpcload_set_epoch(loader, 4)); /* must not wait for the stuck workers */
    gate = true;
    assert_int_equal(hpcload_wait(loader, 10000), 1);
    skip_batches(loader, SIZE_MAX);

    struct hpcload_stats stats = stats_of(loader);
    assert_true(stats.wait_seconds > 0.04 && stats.wait_seconds <= stats.elapsed_seconds);
    assert_true(stats.batches == 3 && stats.samples == SAMPLES && stats.bytes_read > 0);
    assert_true(stats.read_seconds > 0 && stats.decode_seconds > 0);
    assert_string_equal(stats.huffman_loop, "hpcload");
    hpcload_close(loader);
}

static void assert_blames(struct stats_counters counters, enum hpcload_stage stage,
                          const char *advice)
{
    struct hpcload_stats stats;
    stats_report(&counters, &(struct stats_conditions){.elapsed_ns = 1000, .on_gpu = true}, &stats);
    assert_int_equal(stats.bottleneck, stage);
    assert_contains(stats.advice, advice);
    assert_int_equal(!*stats.advice, !*advice);
}

static void the_statistics_name_the_cause_of_waiting(void **state)
{
    (void)state;
    assert_blames((struct stats_counters){.starved_ns = 10, .decode_ns = 1900}, HPCLOAD_STAGE_NONE,
                  "");
    assert_blames((struct stats_counters){.starved_ns = 500, .read_ns = 1500, .decode_ns = 400},
                  HPCLOAD_STAGE_READ, "local disk");
    assert_blames((struct stats_counters){.starved_ns = 500, .read_ns = 400, .decode_ns = 1500},
                  HPCLOAD_STAGE_DECODE, "more CPUs");
    assert_blames((struct stats_counters){.blocked_ns = 800, .copy_ns = 900}, HPCLOAD_STAGE_COPY,
                  "narrower type");
    /* The GPU's own work held the ring up, and that is as it should be. */
    assert_blames((struct stats_counters){.blocked_ns = 900, .copy_ns = 100}, HPCLOAD_STAGE_NONE,
                  "");
}

static void options_of_a_later_release_work_unless_they_are_used(void **state)
{
    (void)state;
    struct {
        struct hpcload_field_options known;
        uint64_t unknown;
    } fields[2] = {{FIELD(.name = "a", .suffix = "png")}, {FIELD(.name = "b", .suffix = "png")}};
    struct {
        struct hpcload_options known;
        uint64_t unknown;
    } later = {
        OPTIONS(.path = "data", .device = "cpu", .fields = &fields[0].known, .field_count = 2)};
    later.known.size = sizeof later;
    fields[0].known.size = fields[1].known.size = sizeof *fields;

    struct hpcload *loader;
    assert_works(hpcload_open(&later.known, &loader));
    assert_string_equal(hpcload_get_info(loader)->fields[1]->name, "b");
    struct hpcload_stats older = {.size = offsetof(struct hpcload_stats, samples), .samples = 77};
    assert_works(hpcload_get_stats(loader, &older));
    assert_int_equal(older.samples, 77);
    hpcload_close(loader);

    later.unknown = 1;
    assert_int_equal(hpcload_open(&later.known, &loader), HPCLOAD_ERROR_TOO_NEW);
    assert_refused((struct hpcload_options){.path = "data"}, HPCLOAD_ERROR_USAGE,
                   "set it to sizeof(struct hpcload_options)");
}

static void options_that_make_no_sense_are_refused(void **state)
{
    (void)state;
    const struct hpcload_field_options twins[] = {FIELD(.name = "label")};
    const struct hpcload_field_options huge[] = {
        FIELD(.decode = wait_for_gate, .dtype = HPCLOAD_INT64, .ndim = 2, .shape = {INT64_MAX, 4})};
    const struct {
        struct hpcload_options options;
        const char *message;
    } cases[] = {
        {TRAINING(.rank = 2, .world_size = 2), "rank 2 lies outside"},
        {TRAINING(.exact = true, .drop_last = true), "contradict"},
        {TRAINING(.drop_last = true, .batch_size = 12, .world_size = 2),
         "drop_last leaves nothing"},
        {TRAINING(.indices = (uint64_t[]){SAMPLES}, .index_count = 1), "there are only 23"},
        {TRAINING(.indices = (uint64_t[]){0}), "subset"},
        {TRAINING(.threads = -1), "`threads`"},
        {TRAINING(.threads = 1025), "`threads` must be 0 to 1024"},
        {TRAINING(.prefetch = 1025), "`prefetch` must be 0 to 1024"},
        {TRAINING(.fields = twins, .field_count = 33), "at most 32"},
        {TRAINING(.batch_size = SIZE_MAX), "`batch_size`"},
        {TRAINING(.device = "gpu"), "is not auto, cpu, cuda"},
        {TRAINING(.device = "cuda:x"), "is not auto, cpu, cuda"},
        {TRAINING(.field_count = 1), "`fields`"},
        {TRAINING(FIELDS(twins)), "two fields are called 'label'"},
        {OPTIONS(.path = "data", .image = IMAGES(.std = {1, 1, 1}, .dtype = HPCLOAD_UINT8)),
         "cannot be normalised"},
        {OPTIONS(.path = "data", .image = IMAGES(.dtype = HPCLOAD_INT32)), "float32"},
        {OPTIONS(.path = "data", .image = IMAGES(.channels = 2)), "channels"},
        {OPTIONS(.path = "data", .image = IMAGES(.width = -1)), "negative"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i].options, HPCLOAD_ERROR_USAGE, cases[i].message);
    assert_refused(OPTIONS(.path = "data", FIELDS(huge)), HPCLOAD_ERROR_DATA, "2 GiB");

    struct hpcload_batch *batch;
    assert_int_equal(hpcload_open(NULL, NULL), HPCLOAD_ERROR_USAGE);
    assert_int_equal(hpcload_next(NULL, NULL, &batch), HPCLOAD_ERROR_USAGE);
    assert_int_equal(hpcload_release(NULL, NULL), HPCLOAD_ERROR_USAGE);
    hpcload_close(NULL);
    hpcload_memory_free(NULL);
}

static void a_forked_child_cannot_use_its_parents_loader(void **state)
{
    (void)state;
    struct hpcload *loader = open_loader(TRAINING(.batch_size = 4));
    pid_t child = fork();
    if (child == 0) {
        struct hpcload_batch *batch;
        bool told = hpcload_next(loader, NULL, &batch) == HPCLOAD_ERROR_FORKED &&
                    hpcload_set_epoch(loader, 1) == HPCLOAD_ERROR_FORKED;
        hpcload_close(loader);
        _exit(!told);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_same(take_batches(loader, SIZE_MAX), epoch_alone(0));
    hpcload_close(loader);
}

#define loader_test(test) cmocka_unit_test_setup_teardown(test, enter_test, scratch_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        loader_test(batches_depend_on_the_seed_and_not_on_threads),
        loader_test(augmentation_follows_the_sample_and_changes_with_the_epoch),
        loader_test(epochs_advance_by_themselves_and_after_a_break),
        loader_test(exact_shows_each_sample_once_even_to_too_many_ranks),
        loader_test(a_state_resumes_after_the_delivered_batches),
        loader_test(a_state_resumes_on_another_number_of_ranks),
        loader_test(a_state_from_other_data_is_refused),
        loader_test(a_state_of_format_1_still_resumes_and_a_later_one_asks_for_an_upgrade),
        loader_test(ranks_come_from_torchrun_and_from_slurm_only_on_request),
        loader_test(ranks_that_share_cpus_divide_the_threads),
#ifdef PLATFORM_LINUX
        loader_test(more_workers_join_on_a_slow_file_system_unless_their_number_is_set),
        loader_test(a_passing_fault_at_open_does_not_change_the_data_hash),
#endif
        loader_test(next_into_gives_what_next_lends),
        loader_test(kept_batches_outlive_the_ring_and_the_loader),
        loader_test(too_many_loans_are_an_error_and_not_a_hang),
        loader_test(a_failed_batch_is_tried_again_once_the_position_moves),
        loader_test(a_wait_times_out_and_is_counted),
        loader_test(the_statistics_name_the_cause_of_waiting),
        loader_test(options_of_a_later_release_work_unless_they_are_used),
        loader_test(options_that_make_no_sense_are_refused),
        loader_test(a_forked_child_cannot_use_its_parents_loader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
