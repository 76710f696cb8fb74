/* A source that is cut at any length, or has any bit flipped, is refused or gives the right tree.
 */
#include "../support/support.h"

#include "os/io.h"
#include "source/contents.h"
#include "tree/walk.h"
#include "tree/writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *path, *text;
} files[] = {
    {"data/a.txt", "one two three one two three one two three"},
    {"data/empty", ""},
    {"data/sub/b.txt", "four"},
};

static const struct source_options plain = {.jobs = 1}, salvaging = {.jobs = 1, .salvage = true};

static void make_data(void)
{
    for (size_t i = 0; i < COUNT_OF(files); i++)
        write_text(files[i].path, files[i].text);
}

static void make_pack(int level)
{
    struct error err;
    struct source *source = NULL;
    make_data();
    assert_ok(source_open("data", &plain, NULL, &source, &err));
    assert_ok(source_write_pack(source, &(struct pack_target){".", "whole"}, level,
                                &(struct source_result){0}, &(struct pack_info){0}, &err));
    source_close(source);
}

static struct buf load_whole(void)
{
    struct error err;
    struct buf whole = {0};
    assert_ok(io_read_file(AT_FDCWD, "whole", 1 << 20, &whole, &err));
    return whole;
}

static void remove_out(void)
{
    struct error err;
    struct tree *tree = NULL;
    struct tree_writer *writer = NULL;
    assert_ok(tree_open(".", false, &tree, &err) || tree_writer_new(tree, &writer, &err) ||
              tree_remove_all(writer, "out", &err));
    tree_writer_free(writer);
    tree_close(tree);
}

/* Returns how many files there are, having checked that each is right. */
static size_t check_out(void)
{
    struct error err;
    struct tree_list list;
    size_t found = 0, known = 0;
    assert_ok(tree_walk("out", &(struct walk_options){.threads = 1}, &list, &err));
    for (size_t i = 0; i < list.count; i++)
        found += list.entries[i].type != ENTRY_DIR;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char path[64];
        snprintf(path, sizeof path, "out/%s", files[i].path);
        if (tree_list_find(&list, files[i].path)) {
            assert_file_holds(path, files[i].text);
            known++;
        }
    }
    tree_list_free(&list);
    assert_int_equal(found, known);
    return found;
}

/* Returns whether these bytes passed as a whole source. */
static bool accepts(const char *name, const struct buf *bytes, size_t len,
                    const struct source_options *options)
{
    struct error err;
    struct source *source = NULL;
    struct source_result result = {0};
    unlink(name);
    write_bytes(name, bytes->data, len);
    if (source_open(name, options, NULL, &source, &err)) {
        assert_contains(err.message, name);
        assert_true(err.code != ERR_TOO_NEW);
        return false;
    }
    assert_int_equal(mkdir("out", 0777), 0);
    int rc = source_extract(source, "out", "out", &result, &err);
    source_close(source);
    if (rc) {
        assert_contains(err.message, name);
    } else {
        if (strstr(name, ".zip")) /* which has no checksum over its modes */
            shell(NULL, "chmod -R u+rwX out");
        size_t found = check_out();
        assert_true(result.damaged || found == COUNT_OF(files));
    }
    remove_out();
    return !rc && !result.damaged;
}

/* `least` is the shortest cut that loses nothing; 0 for none. */
static void sweep_cuts(const char *name, const struct source_options *options, size_t step,
                       size_t least)
{
    struct buf whole = load_whole();
    assert_true(accepts(name, &whole, whole.len, options));
    for (size_t len = 0; len < whole.len; len += step)
        if (accepts(name, &whole, len, options))
            assert_true(least && len >= least);
    buf_free(&whole);
}

static void sweep_flips(const char *name, const struct source_options *options, size_t step_bits)
{
    struct buf whole = load_whole();
    for (size_t bit = 0; bit < 8 * whole.len; bit += step_bits) {
        whole.data[bit / 8] ^= 1u << bit % 8;
        accepts(name, &whole, whole.len, options);
        whole.data[bit / 8] ^= 1u << bit % 8;
    }
    buf_free(&whole);
}

static void a_pack_is_refused_or_right(void **state)
{
    (void)state;
    make_pack(3);
    sweep_cuts("data.tar.zst", &plain, 1, 0);
    sweep_flips("data.tar.zst", &plain, 3);
}

static void a_stored_pack_is_refused_or_right(void **state)
{
    (void)state;
    make_pack(0);
    sweep_cuts("data.tar.zst", &plain, 1, 0);
    sweep_flips("data.tar.zst", &plain, 83);
}

static void salvage_never_gives_a_wrong_file(void **state)
{
    (void)state;
    make_pack(3);
    sweep_cuts("data.tar.zst", &salvaging, 3, 0);
    sweep_flips("data.tar.zst", &salvaging, 9);
}

static void a_compressed_tar_is_refused_or_right(void **state)
{
    (void)state;
    static const char *const tools[] = {"gzip", "zstd", "xz -0", "bzip2 -1", "lz4"};
    make_data();
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        shell(NULL, "tar -cf - data | %s >whole", tools[i]);
        sweep_cuts("data.tgz", &plain, 1, 0);
        sweep_flips("data.tgz", &plain, i ? 17 : 3);
    }
}

static void a_cut_tar_is_refused(void **state)
{
    (void)state;
    make_data();
    shell(NULL, "tar -b 1 --format=pax -cf whole data");
    struct buf whole = load_whole();
    sweep_cuts("data.tar", &plain, 64, whole.len - 512);

    /* The same cuts, inside a gzip stream that is whole. Between two members, each of which starts
     * with a pax header here, that is a whole tar of fewer files. */
    for (size_t len = 0; len <= whole.len; len += 512) {
        if (len && len < whole.len && memmem(whole.data + len, 100, "PaxHeaders", 10))
            continue;
        struct buf gzip = {0};
        shell(&gzip, "head -c %zu whole | gzip", len);
        assert_int_equal(accepts("data.tgz", &gzip, gzip.len, &plain), len >= whole.len - 1024);
        buf_free(&gzip);
    }
    buf_free(&whole);
}

static void a_zip_is_refused_or_right(void **state)
{
    (void)state;
    make_data();
    shell(NULL, "zip -qr whole.zip data && mv whole.zip whole");
    sweep_cuts("data.zip", &plain, 1, 0);
    sweep_flips("data.zip", &plain, 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_pack_is_refused_or_right),
        scratch_test(a_stored_pack_is_refused_or_right),
        scratch_test(salvage_never_gives_a_wrong_file),
        scratch_test(a_compressed_tar_is_refused_or_right),
        scratch_test(a_cut_tar_is_refused),
        scratch_test(a_zip_is_refused_or_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
