/* Fails each allocation of a loader's life in turn. It needs glibc. */
#include "fixture.h"

#include "tensor/encode_tensor.h"

#include <errno.h>
#include <stdatomic.h>

void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *old, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void *data);

static atomic_long live;      /* allocations that are not freed */
static atomic_long countdown; /* the allocation that takes it from 1 to 0 fails */

static bool starves(void)
{
    if (countdown <= 0 || countdown-- != 1)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *data)
{
    live += data != NULL;
    return data;
}

void *malloc(size_t bytes)
{
    return starves() ? NULL : counted(__libc_malloc(bytes));
}

void *calloc(size_t count, size_t bytes)
{
    return starves() ? NULL : counted(__libc_calloc(count, bytes));
}

void *realloc(void *old, size_t bytes)
{
    if (!old)
        return malloc(bytes);
    return starves() ? NULL : __libc_realloc(old, bytes);
}

int posix_memalign(void **out, size_t alignment, size_t bytes)
{
    *out = starves() ? NULL : counted(__libc_memalign(alignment, bytes));
    return *out ? 0 : ENOMEM;
}

void free(void *data)
{
    live -= data != NULL;
    __libc_free(data);
}

/* Returns the status that ended the epoch. What came before it must be `right`. */
static int run_epoch(const struct hpcload_options *options, const struct buf *right)
{
    struct hpcload *loader;
    struct hpcload_batch *batch;
    size_t at = 0;
    int status = hpcload_open(options, &loader);

    while (loader && (status = hpcload_next(loader, NULL, &batch)) > 0) {
        const struct hpcload_field *field;
        for (size_t i = 0; (field = hpcload_batch_field(batch, i)); i++) {
            assert_true(at + field->bytes <= right->len);
            assert_memory_equal(field->data, right->data + at, field->bytes);
            at += field->bytes;
        }
        assert_works(hpcload_release(batch, NULL));
    }
    assert_true(status || at == right->len);
    hpcload_close(loader);
    return status;
}

/* With substitution on, since a lack of memory must never pass for a bad sample. */
static void sweep(struct hpcload_options options)
{
    options.device = "cpu";
    options.world_size = options.threads = 1;
    options.batch_size = 2;
    options.substitute = true;
    struct buf right = take_epoch(options);

    long failures = 0, live_before = live;
    for (long n = 1, left = 0; left <= 0; n++) {
        countdown = n;
        int status = run_epoch(&options, &right);
        left = atomic_exchange(&countdown, 0);
        if (status && !strstr(hpcload_last_error(), "memory") &&
            !strstr(hpcload_last_error(), "thread"))
            fail_msg("allocation %ld: %s", n, hpcload_last_error());
        if (live > live_before)
            fail_msg("allocation %ld: %ld blocks have leaked", n, live - live_before);
        failures += status != 0;
    }
    assert_true(failures > 10);
    buf_free(&right);
}

static void a_lack_of_memory_is_an_error_and_never_a_wrong_batch_or_a_leak(void **state)
{
    (void)state;
    write_classes("data", 6);
    write_npy("x.npy", ">i2", "3,", "abcdef", 6);
    shell(NULL, "ln -s 000.png data/c0/link.png && mkdir shards && tar -cf shards/a.tar data");
    write_pack("data", "shards/b.tar.zst", 3);

    const struct hpcload_image_options *crops =
        IMAGES(.transform = HPCLOAD_RANDOM_RESIZED_CROP, .width = 5, .height = 5, .std = {1, 1, 1});
    const struct hpcload_field_options bytes[] = {FIELD(.kind = HPCLOAD_BYTES)},
                                       tokens[] = {FIELD(.window = 1)};
    sweep(OPTIONS(.path = "data", .image = crops, .indices = (uint64_t[]){0, 2, 3},
                  .index_count = 3));
    sweep(OPTIONS(.path = "shards"));
    sweep(OPTIONS(.path = "shards/b.tar.zst", .cache_bytes = 1, .indices = (uint64_t[]){1, 4},
                  .index_count = 2));
    sweep(OPTIONS(.path = "data", FIELDS(bytes)));
    sweep(OPTIONS(.path = "x.npy", FIELDS(tokens)));

    struct buf tensor = make_pt_view((struct zip_writer){0}, (struct view){0, {3, 2}, {1, 3}});
    for (int i = 0; i < 3; i++) {
        write_bytes(path_of("groups/%d.a.pt", i), tensor.data, tensor.len);
        write_npy(path_of("groups/%d.b.npy", i), "|u1", "2,", "ab", 2);
        write_text(path_of("groups/%d.cls", i), "7");
    }
    buf_free(&tensor);
    write_pack("groups", "groups.tar.zst", 0);
    const struct hpcload_field_options named[] = {
        FIELD(.files = (const char *[]){"0.a.pt", "2.a.pt"}, .file_count = 2),
        FIELD(.file = "1.b.npy")};
    sweep(OPTIONS(.path = "groups"));
    sweep(OPTIONS(.path = "groups", FIELDS(named)));
    sweep(OPTIONS(.path = "groups.tar.zst", FIELDS(named)));

    write_npy("y.npy", "|u1", "3, 20, 20", (uint8_t[1200]){1}, 1200);
    shell(NULL, "zip -qry data.zip data && zip -q a.npz x.npy y.npy && tar -cf npz.tar a.npz");
    struct test_column words = make_column("z"), counts = make_column("i");
    const struct hpcload_field_options origins[] = {
        FIELD(.name = "a", .arrow = &words.stream, .kind = HPCLOAD_BYTES),
        FIELD(.name = "b", .arrow = &counts.stream),
        FIELD(.name = "c", .array = ARRAY("abc", HPCLOAD_UINT8, 1, {3})),
        FIELD(.name = "d", .file = "a.npz", .member = "y", .kind = HPCLOAD_IMAGE),
        FIELD(.name = "e", .files = (const char *[]){"a.npz", "a.npz", "a.npz"}, .file_count = 3,
              .member = "x")};
    sweep(OPTIONS(.path = "data.zip"));
    sweep(OPTIONS(FIELDS(origins)));
    sweep(OPTIONS(.path = "npz.tar", FIELDS(origins)));
    assert_true(!words.unreleased && !counts.unreleased);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_lack_of_memory_is_an_error_and_never_a_wrong_batch_or_a_leak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
