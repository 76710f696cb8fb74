/* What one process sees of the frame cache and the node's cache. node_cache.bats has several. */
#include "fixture.h"

#include "os/node/shared_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define FILES 200
#define TOKENS 60000
#define NO_SCRATCH "/dev/null"

static const struct hpcload_field_options texts[] = {FIELD(.suffix = "txt")};
static const struct hpcload_field_options tokens[] = {
    FIELD(.file = "tokens.bin", .dtype = HPCLOAD_UINT16, .window = 300)};

#define SHUFFLED(...) OPTIONS(.batch_size = 8, .shuffle = true, .threads = 4, __VA_ARGS__)

static void set_scratch(const char *dir)
{
    assert_int_equal(setenv("HPCSTAGE_SCRATCH", dir, 1), 0);
}

static void write_tokens(uint16_t first)
{
    static uint16_t numbers[TOKENS];
    for (int i = 0; i < TOKENS; i++)
        numbers[i] = (uint16_t)(first + i / 7);
    write_bytes("data/tokens.bin", numbers, sizeof numbers);
}

static int enter_test(void **state)
{
    if (scratch_enter(state))
        return -1;
    for (int i = 0; i < FILES; i++) {
        struct buf text = {0};
        for (int line = 0; line < 40 * (i % 9); line++)
            buf_printf(&text, "file %d, line %d\n", i, line);
        write_bytes(path_of("data/%03d.txt", i), buf_text(&text), text.len);
        buf_free(&text);
    }
    write_tokens(0);
    write_pack("data", "3.tar.zst", 3);
    write_pack("data", "0.tar.zst", 0);
    set_scratch(".");
    return 0;
}

/* The nameless files that this process may write, each in its parts, and their size. */
static size_t count_kept_files(uint64_t *bytes)
{
    size_t count = *bytes = 0;
    struct stat st, here;
    assert_int_equal(stat(".", &here), 0);
    for (int fd = 3; fd < 256; fd++)
        if (!fstat(fd, &st) && S_ISREG(st.st_mode) && !st.st_nlink &&
            (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR && st.st_dev == here.st_dev) {
            assert_int_equal(st.st_mode & 077, 0);
            *bytes += (uint64_t)st.st_size;
            count++;
        }
    return count / SHARED_FILE_PARTS;
}

static struct hpcload *open_like_the_folder(struct hpcload_options options)
{
    struct hpcload *loader = open_loader(options);
    options.path = "data";
    assert_same(take_batches(loader, SIZE_MAX), take_epoch(options));
    return loader;
}

static struct hpcload_stats read_texts(const char *path, uint64_t cache_bytes)
{
    struct hpcload *loader =
        open_like_the_folder(SHUFFLED(.path = path, FIELDS(texts), .cache_bytes = cache_bytes));
    struct hpcload_stats stats = stats_of(loader);
    hpcload_close(loader);
    return stats;
}

static void without_scratch_the_frame_cache_is_bounded(void **state)
{
    (void)state;
    set_scratch(NO_SCRATCH);
    struct hpcload_stats roomy = read_texts("3.tar.zst", 0);
    assert_true(roomy.cache_misses > 0 && roomy.cache_hits > 0);
    for (uint64_t cache_bytes = 1; cache_bytes <= 100000; cache_bytes *= 300)
        assert_true(read_texts("3.tar.zst", cache_bytes).cache_misses > roomy.cache_misses);
    struct hpcload_stats direct = read_texts("0.tar.zst", 1);
    assert_int_equal(direct.cache_hits + direct.cache_misses, 0);
}

static void only_what_is_compressed_large_and_used_is_kept_and_only_once(void **state)
{
    (void)state;
    uint64_t bytes = 0;
    struct hpcload *loaders[] = {
        open_like_the_folder(SHUFFLED(.path = "3.tar.zst", FIELDS(tokens))),
        open_like_the_folder(SHUFFLED(.path = "0.tar.zst", FIELDS(tokens), .cache_bytes = 1)),
        NULL,
    };
    assert_int_equal(count_kept_files(&bytes), 0);
    hpcload_close(loaders[0]);

    loaders[0] =
        open_like_the_folder(SHUFFLED(.path = "3.tar.zst", FIELDS(tokens), .cache_bytes = 1));
    loaders[2] = open_like_the_folder(
        SHUFFLED(.path = "./3.tar.zst", FIELDS(tokens), .cache_bytes = 1, .seed = 5));
    for (size_t i = 0; i < COUNT_OF(loaders); i++) {
        assert_int_equal(count_kept_files(&bytes), 1);
        assert_in_range(bytes, 2 * TOKENS, 2 * TOKENS + 32000);
        hpcload_close(loaders[i]);
    }
    assert_int_equal(count_kept_files(&bytes), 0);
}

static void flip_middle_byte(const char *path)
{
    struct stat st;
    uint8_t byte = 0;
    int fd = open(path, O_RDWR);
    assert_true(fd >= 0 && !fstat(fd, &st) && pread(fd, &byte, 1, st.st_size / 2) == 1);
    byte ^= 1;
    assert_int_equal(pwrite(fd, &byte, 1, st.st_size / 2), 1);
    assert_int_equal(futimens(fd, (struct timespec[]){{1, 0}, {1, 0}}), 0);
    close(fd);
}

static void damage_costs_the_same_samples_with_and_without_scratch(void **state)
{
    (void)state;
    flip_middle_byte("3.tar.zst");
    struct hpcload_options options =
        SHUFFLED(.path = "3.tar.zst", FIELDS(texts), .substitute = true);
    struct buf expected = take_epoch(options);
    options.cache_bytes = 1;
    struct hpcload *loader = open_loader(options);
    assert_same(take_batches(loader, SIZE_MAX), expected);
    assert_true(stats_of(loader).substituted > 0);
    hpcload_close(loader);

    options.substitute = false;
    assert_epoch_fails(open_loader(options), HPCLOAD_ERROR_DATA, "3.tar.zst is damaged");
}

/* Every window is right or refused. Returns how many were refused. */
static size_t load_windows(struct hpcload *loader, uint16_t first)
{
    size_t refused = 0;
    for (int i = 0; i < TOKENS / 300; i++) {
        int64_t window[300];
        int status = hpcload_load_sample(loader, i, 0, (void *[]){window}, 1);
        refused += status != 0;
        for (int k = 0; !status && k < 300; k++)
            assert_int_equal(window[k], first + (300 * i + k) / 7);
    }
    return refused;
}

static void stored_tokens_are_checked_again_after_a_write_to_their_pack(void **state)
{
    (void)state;
    shell(NULL, "rm data/*.txt");
    write_pack("data", "0.tar.zst", 0);
    struct hpcload *loader = open_loader(OPTIONS(.path = "0.tar.zst", FIELDS(tokens), .fed = true));
    assert_int_equal(load_windows(loader, 0), 0);
    flip_middle_byte("0.tar.zst");

    /* The first read after the write must fail already, wherever in that frame the byte lies. */
    int64_t window[300];
    assert_int_equal(hpcload_load_sample(loader, TOKENS / 600, 0, (void *[]){window}, 1),
                     HPCLOAD_ERROR_DATA);
    assert_contains(hpcload_last_error(), "fails its checksum");
    assert_in_range(load_windows(loader, 0), 1, 20);
    hpcload_close(loader);
}

#define ALL_WINDOWS OPTIONS(.path = "3.tar.zst", FIELDS(tokens), .cache_bytes = 1, .fed = true)

static void a_new_pack_of_the_old_name_has_a_file_of_its_own(void **state)
{
    (void)state;
    uint64_t bytes;
    struct hpcload *old = open_loader(ALL_WINDOWS);
    write_tokens(1);
    write_pack("data", "new.tar.zst", 3);
    shell(NULL, "mv new.tar.zst 3.tar.zst");
    struct hpcload *new = open_loader(ALL_WINDOWS);
    assert_int_equal(load_windows(new, 1), 0);
    assert_int_equal(load_windows(old, 0), 0);
    assert_int_equal(count_kept_files(&bytes), 2);
    hpcload_close(old);
    hpcload_close(new);
}

static void a_forked_child_fills_its_parents_file(void **state)
{
    (void)state;
    struct hpcload_options options =
        OPTIONS(.path = "3.tar.zst", FIELDS(texts), .cache_bytes = 1, .fed = true);
    uint64_t some[FILES / 3];
    for (size_t i = 0; i < COUNT_OF(some); i++)
        some[i] = i;
    options.indices = some; /* too few to be filled ahead */
    options.index_count = COUNT_OF(some);
    struct hpcload *loader = open_loader(options);

    /* A sanitizer's malloc stays locked in the child if a thread that was starting was inside. */
    shell(NULL, "while grep -qs '^State:.[RD]' /proc/%d/task/*/status; do sleep 0.01; done",
          getpid());
    pid_t child = fork();
    if (!child) {
        int failures = 0;
        for (size_t i = 0; i < COUNT_OF(some); i++)
            failures += hpcload_load_sample(loader, i, 0, (void *[2]){0}, 2) != 0;
        _exit(failures);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);

    options.fed = false;
    struct hpcload *second = open_like_the_folder(options);
    assert_true(stats_of(second).cache_hits > 0);
    assert_int_equal(stats_of(second).cache_misses, 0);
    hpcload_close(second);
    hpcload_close(loader);
}

#define cache_test(test) cmocka_unit_test_setup_teardown(test, enter_test, scratch_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cache_test(without_scratch_the_frame_cache_is_bounded),
        cache_test(only_what_is_compressed_large_and_used_is_kept_and_only_once),
        cache_test(damage_costs_the_same_samples_with_and_without_scratch),
        cache_test(stored_tokens_are_checked_again_after_a_write_to_their_pack),
        cache_test(a_new_pack_of_the_old_name_has_a_file_of_its_own),
        cache_test(a_forked_child_fills_its_parents_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
