/* The pack reader, on packs that the writer made and on ones that it never would. */
#include "../support/support.h"

#include "archive/pack/pack_format.h"
#include "archive/pack/pack_writer.h"
#include "archive/tar/tar_header.h"
#include "os/io.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static int write_to_buf(void *context, uint64_t offset, const void *data, size_t bytes,
                        struct error *err)
{
    (void)err;
    struct buf *file = context;
    assert_int_equal(offset, file->len);
    buf_put(file, data, bytes);
    return 0;
}

/* Writes "pack". It cuts `stream` every `frame_bytes`, and hands in the frames last to first. */
static void write_pack(const struct member *members, size_t count, const struct buf *stream,
                       size_t frame_bytes, int level)
{
    struct error err;
    struct buf file = {0};
    struct pack_writer *writer = NULL;
    struct pack_encoder *encoder = pack_encoder_new();
    const struct member **sorted = calloc(count + 1, sizeof *sorted);
    assert_true(encoder && sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = &members[i];

    size_t frames = (stream->len + frame_bytes - 1) / frame_bytes;
    assert_ok(pack_writer_new(write_to_buf, &file, level, frames + 1, &writer, &err));
    for (size_t n = frames; n--;)
        assert_ok(pack_writer_put_frame(writer, encoder, n, stream->data + n * frame_bytes,
                                        MIN_OF(frame_bytes, stream->len - n * frame_bytes), &err));
    assert_ok(pack_writer_finish(writer, &(struct pack_index){sorted, count},
                                 &(struct pack_info){0}, &err));
    write_bytes("pack", file.data, file.len);
    pack_writer_free(writer);
    pack_encoder_free(encoder);
    free(sorted);
    buf_free(&file);
}

/* As a part, which is opened for each read and so leaves no descriptor to close. */
static int pack_open(const char *path, struct pack **out, struct error *err)
{
    static struct input_part part;
    struct stat st;
    assert_int_equal(stat(path, &st), 0);
    part = (struct input_part){path, 0, (uint64_t)st.st_size};
    return pack_open_input(&(struct input){path, part.bytes, -1, &part, 1}, out, err);
}

static struct pack *open_pack(void)
{
    struct error err;
    struct pack *pack = NULL;
    assert_ok(pack_open("pack", &pack, &err));
    return pack;
}

static void members_are_read_across_blocks_and_frames(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 131072, 131073, 400000, 1 << 20, (2 << 20) + 5};
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g"};
    struct member members[COUNT_OF(sizes)];
    struct buf stream = {0};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        buf_put_zeros(&stream, TAR_BLOCK_BYTES + sizes[i]);
        assert_false(stream.failed);
        uint8_t *content = stream.data + stream.len - sizes[i];
        random_fill(&seed, content, i % 2 ? sizes[i] : sizes[i] / 3);
        members[i] = (struct member){names[i], NULL, sizes[i], stream.len - sizes[i],
                                     member_hash(content, sizes[i])};
    }

    static uint8_t content[4 << 20];
    struct pack_decoder *decoder = pack_decoder_new();
    for (int level = 0; level <= 1; level++) {
        struct error err;
        write_pack(members, COUNT_OF(members), &stream, 300001, level);
        struct input input;
        struct pack *pack = NULL;
        int fd = open("pack", O_RDONLY | O_CLOEXEC);
        assert_ok(input_from_fd(fd, "pack", &input, &err) || pack_open_input(&input, &pack, &err));
        assert_true(pack_info(pack)->stored_bytes > 0);
        assert_int_equal(pack_read_stored(pack, 0, content, stream.len, &err),
                         level ? ERR_USAGE : 0);
        for (size_t n = 0; n < pack_info(pack)->frame_count; n++)
            assert_ok(pack_frame_read(pack, decoder, n,
                                      n % 2 ? PACK_CHECK_FRAME : PACK_CHECK_NOTHING,
                                      content + pack_frame(pack, n).position, &err));
        assert_memory_equal(content, stream.data, stream.len);
        for (size_t i = 0; !level && i < COUNT_OF(members); i++) {
            assert_ok(pack_read_stored(pack, members[i].position, content, sizes[i], &err));
            assert_memory_equal(content, stream.data + members[i].position, sizes[i]);
        }
        io_close(&fd);
        pack_close(pack);
    }
    pack_decoder_free(decoder);
    buf_free(&stream);
}

static void every_name_is_found_on_its_page(void **state)
{
    (void)state;
    enum {
        COUNT = 2 * PACK_PAGE_MEMBERS + 1
    };
    static struct member members[COUNT];
    static char names[COUNT][16];
    for (int i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof names[i], "top/%05d", 2 * i + 1);
        members[i] = (struct member){names[i], .mtime_s = i % 2 ? -i : i, .type = MEMBER_DIR};
    }
    write_pack(members, COUNT, &(struct buf){0}, 1, 1);
    struct pack *pack = open_pack();
    assert_int_equal(pack_info(pack)->page_count, 3);
    assert_string_equal(pack_info(pack)->top, "top");

    struct error err;
    struct pack_page page = {0};
    for (int edge = 0; edge < COUNT; edge += PACK_PAGE_MEMBERS) {
        for (int number = MAX_OF(2 * edge - 2, 0); number <= 2 * edge + 2; number++) {
            char path[16];
            const struct member *found = NULL;
            snprintf(path, sizeof path, "top/%05d", number);
            assert_ok(pack_find(pack, path, &page, &found, &err));
            assert_int_equal(found != NULL, number % 2);
            assert_true(!found || found->mtime_s == members[number / 2].mtime_s);
        }
    }
    pack_page_free(&page);
    pack_close(pack);
}

static void an_index_that_breaks_the_rules_is_refused(void **state)
{
    (void)state;
    static const struct member seconds[] = {
        {"b/../../c"},
        {"b//c"},
        {"a"},
        {"A"},
        {"b", .size = 2000},
        {"b", .position = UINT64_MAX, .size = 2},
        {"b", .mode = 010000},
        {"b", "", .type = MEMBER_SYMLINK},
        {"b", "../a", .type = MEMBER_HARDLINK},
        {"b", .type = MEMBER_OTHER},
    };
    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        struct error err;
        struct pack *pack = NULL;
        struct pack_page page = {0};
        write_pack((struct member[]){{"a"}, seconds[i]}, 2, &(struct buf){0}, 1, 1);
        int rc = pack_open("pack", &pack, &err);
        assert_int_equal(rc ? rc : pack_page_load(pack, 0, &page, &err), ERR_DAMAGED);
        assert_contains(err.message, "pack is damaged");
        pack_close(pack);
    }
}

static void a_frame_over_the_limit_is_refused(void **state)
{
    (void)state;
    struct buf stream = {0};
    buf_put_zeros(&stream, PACK_FRAME_LIMIT_BYTES + 1);
    for (size_t over = 0; over < 2; over++) {
        struct error err;
        struct pack *pack = NULL;
        write_pack(NULL, 0, &stream, PACK_FRAME_LIMIT_BYTES + over, 1);
        assert_int_equal(pack_open("pack", &pack, &err), over ? ERR_DAMAGED : 0);
        pack_close(pack);
    }
    buf_free(&stream);
}

/* Sets a byte of the root's payload, and opens the pack. */
static int open_with_root_byte(size_t offset, uint8_t value, bool rehash, struct error *err)
{
    struct buf file = {0};
    write_pack(&(struct member){"a"}, 1, &(struct buf){0}, 1, 1);
    assert_int_equal(io_read_file(AT_FDCWD, "pack", 1 << 20, &file, err), 0);
    uint8_t *root = memmem(file.data, file.len, "\x5A\x2A\x4D\x18", 4);
    assert_non_null(root);
    size_t hashed_bytes = root[4] | root[5] << 8;
    root[PACK_SKIPPABLE_HEADER_BYTES + offset] = value;
    uint64_t hash = hash64(root, hashed_bytes);
    for (int i = 0; rehash && i < 8; i++)
        root[hashed_bytes + i] = (uint8_t)(hash >> 8 * i);
    write_bytes("pack", file.data, file.len);
    buf_free(&file);

    struct pack *pack = NULL;
    int rc = pack_open("pack", &pack, err);
    pack_close(pack);
    return rc;
}

static void too_new_is_told_from_damaged(void **state)
{
    (void)state;
    enum {
        VERSION_AT = 8,
        REQUIRED_AT = 12,
        IGNORABLE_AT = 20
    };
    struct error err;
    assert_int_equal(open_with_root_byte(VERSION_AT, 2, true, &err), ERR_TOO_NEW);
    assert_contains(err.hint, "upgrade hpcstage");
    assert_int_equal(open_with_root_byte(REQUIRED_AT, 4, true, &err), ERR_TOO_NEW);
    assert_int_equal(open_with_root_byte(IGNORABLE_AT, 4, true, &err), 0);
    assert_int_equal(open_with_root_byte(VERSION_AT, 2, false, &err), ERR_DAMAGED);

    struct pack *pack = NULL;
    shell(NULL, "seq 1000 >other");
    assert_int_equal(pack_open("other", &pack, &err), ERR_UNSUPPORTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(members_are_read_across_blocks_and_frames),
        scratch_test(every_name_is_found_on_its_page),
        scratch_test(an_index_that_breaks_the_rules_is_refused),
        scratch_test(a_frame_over_the_limit_is_refused),
        scratch_test(too_new_is_told_from_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
