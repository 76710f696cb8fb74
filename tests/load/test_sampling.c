/* Other orders than each sample once: fed batches, weights and repeats; and single samples. */
#include "fixture.h"

#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAMPLES 23
#define IMAGE_BYTES ((size_t)3 * 6 * 6)

static const struct hpcload_image_options crops = {
    .size = sizeof crops,
    .transform = HPCLOAD_RANDOM_RESIZED_CROP,
    .width = 6,
    .height = 6,
    .flip = true,
};

#define CROPS(...) OPTIONS(.path = "data", .image = &crops, .return_index = true, __VA_ARGS__)
#define WEIGHTS(array) .weights = (array), .weight_count = COUNT_OF(array)
#define feed(loader, ...) \
    hpcload_feed(loader, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

static const double rising[SAMPLES] = {0, 1, 2, 3, 4, 0, 0, 10};

static int enter_test(void **state)
{
    int rc = scratch_enter(state);
    write_classes("data", SAMPLES);
    return rc;
}

static struct buf epoch_field(struct hpcload_options options, const char *name)
{
    struct hpcload *loader = open_loader(options);
    struct buf all = take_field(loader, name, SIZE_MAX);
    hpcload_close(loader);
    return all;
}

static void assert_images_all_differ(struct buf images)
{
    for (size_t a = 0; a < images.len; a += IMAGE_BYTES)
        for (size_t b = 0; b < a; b += IMAGE_BYTES)
            assert_memory_not_equal(images.data + a, images.data + b, IMAGE_BYTES);
    buf_free(&images);
}

/* ---- Feeding ---- */

static struct buf take_pass(struct hpcload *loader, uint64_t seed, const char *name)
{
    assert_works(hpcload_begin_pass(loader, seed));
    assert_works(feed(loader, 5, 5, 22, 0));
    assert_works(feed(loader, 5));
    for (uint64_t i = 6; i < 18; i += 2)
        assert_works(feed(loader, i + 1, i));
    return take_field(loader, name, SIZE_MAX);
}

static void fed_batches_come_as_they_were_fed(void **state)
{
    (void)state;
    struct hpcload *loader = open_loader(CROPS(.batch_size = 4, .fed = true, .prefetch = 2));
    struct hpcload_batch *batch;
    assert_int_equal(hpcload_wait(loader, 60000), 1);
    assert_int_equal(hpcload_next(loader, NULL, &batch), 0);

    const int64_t fed[] = {5, 5, 22, 0, 5, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14, 17, 16};
    assert_holds(take_pass(loader, 1, "index"), fed, sizeof fed);
    assert_images_all_differ(take_pass(loader, 1, "image"));

    assert_works(feed(loader, 1, 2, 3));
    assert_works(feed(loader, 4));
    assert_int_equal(hpcload_steps_left(loader), 2);
    assert_holds(take_field(loader, "index", 1), (int64_t[]){1, 2, 3}, 24);
    assert_int_equal(hpcload_steps_left(loader), 1);
    hpcload_close(loader);
}

static void a_pass_follows_its_seed_whatever_the_threads_or_what_was_dropped(void **state)
{
    (void)state;
    struct hpcload *model = open_loader(CROPS(.batch_size = 4, .fed = true, .threads = 1));
    for (int threads = 1; threads <= 16; threads *= 4) {
        struct hpcload *loader = open_loader(
            CROPS(.batch_size = 8, .fed = true, .threads = threads, .prefetch = 1 + threads / 4));
        for (size_t taken = 0; taken < 12; taken++) {
            for (uint64_t i = 0; i < 12; i++)
                assert_works(feed(loader, i, i + 1, i + 2));
            struct buf dropped = take_batches(loader, taken);
            buf_free(&dropped);
            assert_same(take_pass(loader, taken, NULL), take_pass(model, taken, NULL));
        }
        hpcload_close(loader);
    }
    assert_different(take_pass(model, 1, NULL), take_pass(model, 2, NULL));
    hpcload_close(model);
}

static void a_bad_sample_fails_its_own_fed_batch_alone(void **state)
{
    (void)state;
    write_text("data/c0/000.png", "not an image");
    struct hpcload *loader = open_loader(CROPS(.batch_size = 2, .fed = true));
    assert_works(feed(loader, 1, 0));
    assert_works(feed(loader, 2, 3));
    struct hpcload_batch *batch;
    assert_int_equal(hpcload_next(loader, NULL, &batch), HPCLOAD_ERROR_UNSUPPORTED);
    assert_non_null(strstr(hpcload_last_error(), "c0/000.png"));
    assert_holds(take_field(loader, "index", SIZE_MAX), (int64_t[]){2, 3}, 16);
    hpcload_close(loader);
}

static void feeding_is_checked(void **state)
{
    (void)state;
    struct hpcload *loader = open_loader(
        CROPS(.batch_size = 2, .fed = true, .indices = (uint64_t[]){9, 4}, .index_count = 2));
    uint8_t saved[HPCLOAD_STATE_MAX_BYTES];
    assert_int_equal(feed(loader, 0, 2), HPCLOAD_ERROR_USAGE);
    assert_int_equal(feed(loader, 0, 1, 0), HPCLOAD_ERROR_USAGE);
    assert_int_equal(hpcload_feed(loader, (uint64_t[]){0}, 0), HPCLOAD_ERROR_USAGE);
    assert_int_equal(hpcload_set_epoch(loader, 1), HPCLOAD_ERROR_USAGE);
    assert_int_equal(hpcload_get_state(loader, saved), HPCLOAD_ERROR_USAGE);
    assert_works(feed(loader, 1, 0));
    assert_holds(take_field(loader, "index", SIZE_MAX), (int64_t[]){4, 9}, 16);
    hpcload_close(loader);

    loader = open_loader(CROPS());
    assert_int_equal(feed(loader, 0), HPCLOAD_ERROR_USAGE);
    hpcload_close(loader);
    assert_refused(CROPS(.fed = true, .shuffle = true), HPCLOAD_ERROR_USAGE, "no order");
}

/* ---- Weights and repeats ---- */

/* Within five standard deviations of `expected`, and exactly for 0. */
static void assert_frequencies(struct buf drawn, const double *expected, size_t kinds)
{
    size_t counts[SAMPLES] = {0};
    for (size_t i = 0; i < drawn.len / 8; i++)
        counts[((const int64_t *)drawn.data)[i]]++;
    for (size_t i = 0; i < kinds; i++)
        assert_true(fabs((double)counts[i] - expected[i]) <= 5 * sqrt(expected[i]));
    buf_free(&drawn);
}

static void samples_are_drawn_as_often_as_their_weights_say(void **state)
{
    (void)state;
    double expected[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++)
        expected[i] = rising[i] * 200;
    assert_frequencies(
        epoch_field(CROPS(WEIGHTS(rising), .epoch_samples = 4000, .batch_size = 64), "index"),
        expected, SAMPLES);

    /* Eight samples of one class, and one of the next. */
    assert_frequencies(
        epoch_field(CROPS(.balanced = true, .epoch_samples = 2000, .batch_size = 64,
                          .indices = (uint64_t[]){0, 1, 2, 3, 4, 5, 6, 7, 8}, .index_count = 9),
                    "label"),
        (double[]){1000, 1000, 0}, 3);
}

static void a_substitute_is_never_a_sample_of_weight_0(void **state)
{
    (void)state;
    write_text("data/c0/000.png", "not an image");
    double weights[SAMPLES] = {[0] = 9, [3] = 1}, expected[SAMPLES] = {[3] = SAMPLES};
    assert_frequencies(epoch_field(CROPS(WEIGHTS(weights), .substitute = true), "index"), expected,
                       SAMPLES);
}

static void repeats_follow_each_other_and_are_augmented_anew(void **state)
{
    (void)state;
    struct buf once = epoch_field(CROPS(.shuffle = true), "index");
    int64_t expected[3 * SAMPLES];
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        expected[i] = ((const int64_t *)once.data)[i / 3];
    buf_free(&once);
    assert_holds(epoch_field(CROPS(.shuffle = true, .repeats = 3), "index"), expected,
                 SAMPLES * sizeof *expected);
    assert_images_all_differ(epoch_field(CROPS(.shuffle = true, .repeats = 3), "image"));

    for (size_t i = 0; i < COUNT_OF(expected); i++)
        expected[i] = (int64_t)i / 3;
    assert_holds(epoch_field(CROPS(.repeats = 3, .exact = true), "index"), expected,
                 sizeof expected);
    assert_same(take_epoch(CROPS(.shuffle = true, .repeats = 1)),
                take_epoch(CROPS(.shuffle = true)));
}

/* One rank takes six samples, and three ranks go on from its state. */
static void check_ranks_resume(struct hpcload_options options)
{
    options.batch_size = 2;
    struct buf whole = epoch_field(options, "image");
    struct hpcload *loader = open_loader(options);
    assert_holds(take_field(loader, "image", 3), whole.data, 6 * IMAGE_BYTES);
    uint8_t saved[HPCLOAD_STATE_MAX_BYTES];
    int saved_bytes = hpcload_get_state(loader, saved);
    hpcload_close(loader);

    options.batch_size = 4;
    options.world_size = 3;
    for (options.rank = 0; options.rank < 3; options.rank++) {
        loader = open_loader(options);
        assert_int_equal(hpcload_get_info(loader)->rank_samples, 10);
        assert_works(hpcload_set_state(loader, saved, saved_bytes));
        struct buf expected = {0};
        for (size_t i = 6 + options.rank; i < 30; i += 3)
            buf_put(&expected, whole.data + i * IMAGE_BYTES, IMAGE_BYTES);
        assert_same(take_field(loader, "image", SIZE_MAX), expected);
        hpcload_close(loader);
    }
    buf_free(&whole);

    loader = open_loader(CROPS(.shuffle = true, .epoch_samples = 30, .repeats = 5));
    assert_int_equal(hpcload_set_state(loader, saved, saved_bytes), HPCLOAD_ERROR_DATA);
    assert_non_null(strstr(hpcload_last_error(), "`weights` or `repeats`"));
    hpcload_close(loader);
}

static void ranks_share_a_drawn_epoch_and_resume_it(void **state)
{
    (void)state;
    check_ranks_resume(CROPS(WEIGHTS(rising), .epoch_samples = 30));
    check_ranks_resume(CROPS(WEIGHTS(rising), .epoch_samples = 30, .repeats = 5));
    check_ranks_resume(CROPS(.shuffle = true, .epoch_samples = 30, .repeats = 4));
    check_ranks_resume(CROPS(.shuffle = true, .epoch_samples = 30));
}

static void weights_that_make_no_sense_are_refused(void **state)
{
    (void)state;
    const double by_class[] = {1, 2, 3}, none[SAMPLES] = {0}, negative[SAMPLES] = {1, -1},
                 undefined[SAMPLES] = {1, 1, NAN};
    assert_refused(CROPS(WEIGHTS(by_class)), HPCLOAD_ERROR_USAGE, "3 `weights` for 23 samples");
    assert_refused(CROPS(WEIGHTS(none)), HPCLOAD_ERROR_USAGE, "are 0");
    assert_refused(CROPS(WEIGHTS(negative)), HPCLOAD_ERROR_USAGE, "weight 1 is -1");
    assert_refused(CROPS(WEIGHTS(undefined)), HPCLOAD_ERROR_USAGE, "weight 2 is");
    assert_refused(CROPS(WEIGHTS(rising), .exact = true), HPCLOAD_ERROR_USAGE, "`exact`");
    assert_refused(CROPS(.epoch_samples = 3), HPCLOAD_ERROR_USAGE, "`shuffle`");
    assert_refused(CROPS(.repeats = UINT64_MAX), HPCLOAD_ERROR_USAGE, "2^62");
    assert_refused(OPTIONS(.path = "data/c0", .balanced = true), HPCLOAD_ERROR_USAGE, "no labels");
}

/* ---- Single samples ---- */

static void peeking_shows_what_comes_and_moves_nothing(void **state)
{
    (void)state;
    struct hpcload *loader = open_loader(CROPS(.shuffle = true, .repeats = 2, .batch_size = 3,
                                               .rank = 1, .world_size = 2, .drop_last = true));
    for (size_t taken = 0; taken < 3; taken++) {
        struct buf passed = take_batches(loader, taken), peeked = {0};
        uint8_t image[IMAGE_BYTES];
        for (uint64_t i = 0; hpcload_peek_sample(loader, i, (void *[]){image, NULL, NULL}, 3) > 0;
             i++)
            buf_put(&peeked, image, sizeof image);
        assert_same(take_field(loader, "image", SIZE_MAX), peeked);
        buf_free(&passed);
    }
    hpcload_close(loader);
}

static bool loads_every_sample(struct hpcload *loader, const struct buf *images)
{
    int64_t labels[SAMPLES];
    bool right = !hpcload_get_labels(loader, labels, SAMPLES);
    for (uint64_t i = 0; right && i < SAMPLES; i++) {
        uint8_t image[IMAGE_BYTES];
        int64_t label, index;
        right = !hpcload_load_sample(loader, i, 7, (void *[]){image, &label, &index}, 3) &&
                !memcmp(image, images->data + i * IMAGE_BYTES, IMAGE_BYTES) &&
                index == (int64_t)i && label == labels[i] && label == index / 8;
    }
    return right;
}

#ifdef __SANITIZE_ADDRESS__
/* Unlike glibc's, this sanitizer's malloc stays locked in a child if a thread was inside it. */
static void await_idle_workers(const struct hpcload *loader)
{
    struct hpcload_stats stats = {.size = sizeof stats};
    for (double before = -1; stats.decode_seconds != before; usleep(200000)) {
        before = stats.decode_seconds;
        assert_works(hpcload_get_stats(loader, &stats));
    }
}
#endif

/* With no scratch, the parent's workers are busy in a frame cache that is too small, and so often
 * hold its lock. */
static void single_samples_load_in_a_forked_child_too(void **state)
{
    (void)state;
    assert_int_equal(setenv("HPCSTAGE_SCRATCH", "/dev/null", 1), 0);
    write_pack("data", "data.tar.zst", 3);
    struct buf images = epoch_field(CROPS(.seed = 7), "image");
    struct hpcload_options options =
        CROPS(.shuffle = true, .batch_size = 100, .threads = 4, .cache_bytes = 4096);
    options.path = "data.tar.zst";
    struct hpcload *loader = open_loader(options);
    assert_true(loads_every_sample(loader, &images));

    for (uint64_t epoch = 0; epoch < 10; epoch++) {
        assert_works(hpcload_set_epoch(loader, 100 * epoch));
        assert_int_equal(hpcload_wait(loader, 60000), 1);
#ifdef __SANITIZE_ADDRESS__
        await_idle_workers(loader);
#endif
        pid_t child = fork();
        if (!child) {
            alarm(60);
            _exit(!loads_every_sample(loader, &images));
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    assert_int_equal(hpcload_load_sample(loader, SAMPLES, 0, (void *[3]){0}, 3),
                     HPCLOAD_ERROR_USAGE);
    hpcload_close(loader);
    buf_free(&images);
}

#define sampling_test(test) cmocka_unit_test_setup_teardown(test, enter_test, scratch_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        sampling_test(fed_batches_come_as_they_were_fed),
        sampling_test(a_pass_follows_its_seed_whatever_the_threads_or_what_was_dropped),
        sampling_test(a_bad_sample_fails_its_own_fed_batch_alone),
        sampling_test(feeding_is_checked),
        sampling_test(samples_are_drawn_as_often_as_their_weights_say),
        sampling_test(a_substitute_is_never_a_sample_of_weight_0),
        sampling_test(repeats_follow_each_other_and_are_augmented_anew),
        sampling_test(ranks_share_a_drawn_epoch_and_resume_it),
        sampling_test(weights_that_make_no_sense_are_refused),
        sampling_test(peeking_shows_what_comes_and_moves_nothing),
        sampling_test(single_samples_load_in_a_forked_child_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
