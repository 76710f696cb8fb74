#include "fixture.h"

#include "archive/pack/pack_writer.h"
#include "archive/tar/tar_header.h"
#include "base/path.h"
#include "image/encode.h"
#include "os/io.h"
#include "tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define FRAME_BYTES 4096
#define NPY_HEADER_BYTES 128

const char *path_of(const char *format, ...)
{
    static char paths[64][256];
    static size_t used;
    char *path = paths[used++ % COUNT_OF(paths)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof *paths, format, arguments);
    va_end(arguments);
    return path;
}

void write_image(const char *path, uint64_t seed)
{
    const struct png_recipe png = {IMAGE_WIDTH, IMAGE_HEIGHT, .colour = 2, .depth = 8};
    const struct jpeg_recipe jpeg = {IMAGE_WIDTH, IMAGE_HEIGHT, 3, 1, 1};
    struct buf file =
        text_ends_with(path, "png") ? encode_png(&png, seed, NULL) : encode_jpeg(&jpeg, seed);
    write_bytes(path, file.data, file.len);
    buf_free(&file);
}

void write_classes(const char *root, size_t count)
{
    for (size_t i = 0; i < count; i++)
        write_image(path_of("%s/c%zu/%03zu.%s", root, i % 3, i, i % 2 ? "jpg" : "png"), i + 1);
}

void write_npy(const char *path, const char *type, const char *shape, const void *data,
               size_t bytes)
{
    struct buf file = {0};
    buf_put(&file, "\x93NUMPY\x01\x00", 8);
    buf_put_u16(&file, NPY_HEADER_BYTES - 10);
    buf_printf(&file, "%-*s\n", NPY_HEADER_BYTES - 11,
               path_of("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", type, shape));
    buf_put(&file, data, bytes);
    write_bytes(path, file.data, file.len);
    buf_free(&file);
}

static int put_pack_bytes(void *fd, uint64_t offset, const void *data, size_t bytes,
                          struct error *err)
{
    (void)err;
    assert_int_equal(io_pwrite(*(int *)fd, data, bytes, offset), 0);
    return 0;
}

static void put_member(struct member *member, struct buf *tar)
{
    struct error err;
    size_t header_bytes = tar_header_bytes(member);
    size_t start = tar->len;
    buf_put_zeros(tar, header_bytes);
    tar_header_write(member, tar->data + start);
    if (member->type != MEMBER_FILE)
        return;
    member->position = tar->len;
    assert_ok(io_read_file(AT_FDCWD, member->path, SIZE_MAX, tar, &err));
    member->hash = member_hash(tar->data + member->position, member->size);
    buf_put_zeros(tar, tar_padded(member->size) - member->size);
}

static void put_pack(const char *path, int level, const struct buf *tar,
                     const struct pack_index *index)
{
    struct error err;
    struct pack_writer *writer;
    struct pack_info info;
    struct pack_encoder *encoder = pack_encoder_new();
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_true(fd >= 0);

    assert_ok(pack_writer_new(put_pack_bytes, &fd, level, 1, &writer, &err));
    for (size_t at = 0; at < tar->len; at += FRAME_BYTES)
        assert_ok(pack_writer_put_frame(writer, encoder, at / FRAME_BYTES, tar->data + at,
                                        MIN_OF(tar->len - at, FRAME_BYTES), &err));
    assert_ok(pack_writer_finish(writer, index, &info, &err));
    pack_writer_free(writer);
    pack_encoder_free(encoder);
    close(fd);
}

void write_pack(const char *folder, const char *path, int level)
{
    static const uint8_t types[] = {
        [ENTRY_FILE] = MEMBER_FILE, [ENTRY_DIR] = MEMBER_DIR, [ENTRY_SYMLINK] = MEMBER_SYMLINK};
    struct error err;
    struct tree_list tree;
    assert_ok(tree_walk(folder, &(struct walk_options){0}, &tree, &err));

    struct member *members = calloc(tree.count, sizeof *members);
    const struct member **list = calloc(tree.count, sizeof *list);
    struct buf tar = {0};
    assert_true(members && list);
    for (size_t i = 0; i < tree.count; i++) {
        const struct tree_entry *entry = &tree.entries[i];
        members[i] = (struct member){
            .path = arena_strdup(&tree.strings, path_of("%s/%s", folder, entry->path)),
            .target = entry->target,
            .size = entry->size,
            .mode = entry->mode,
            .type = types[entry->type],
        };
        put_member(&members[i], &tar);
        list[i] = &members[i];
    }
    put_pack(path, level, &tar, &(struct pack_index){.members = list, .count = tree.count});
    buf_free(&tar);
    free(list);
    free(members);
    tree_list_free(&tree);
}

static int try_open(struct hpcload_options options, struct hpcload **out)
{
    if (!options.device)
        options.device = "cpu";
    if (!options.world_size)
        options.world_size = 1;
    return hpcload_open(&options, out);
}

static void release_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    struct test_column *column = (struct test_column *)stream;
    column->next = 0;
    *out = (struct ArrowSchema){.format = column->format, .release = release_schema};
    return 0;
}

static void release_chunk(struct ArrowArray *chunk)
{
    ((struct test_column *)chunk->private_data)->unreleased--;
    chunk->release = NULL;
}

static int get_chunk(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    static const int32_t numbers[] = {0, 1, 3, 6};
    static const void *buffers[] = {NULL, numbers, "abcdef"};
    struct test_column *column = (struct test_column *)stream;
    int number = column->next++;
    if (number == 1 && column->fails)
        return EIO;
    *out = (struct ArrowArray){.length = number + 1,
                               .offset = number,
                               .n_buffers = *column->format == 'z' ? 3 : 2,
                               .buffers = buffers,
                               .release = number < 2 ? release_chunk : NULL,
                               .private_data = column};
    column->unreleased += number < 2;
    return 0;
}

static const char *get_error(struct ArrowArrayStream *stream)
{
    (void)stream;
    return "the disk has gone";
}

static void release_stream(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

struct test_column make_column(const char *format)
{
    return (struct test_column){{get_schema, get_chunk, get_error, release_stream}, format};
}

struct hpcload *open_loader(struct hpcload_options options)
{
    struct hpcload *loader;
    assert_works(try_open(options, &loader));
    return loader;
}

void assert_refused(struct hpcload_options options, int status, const char *message_part)
{
    struct hpcload *loader;
    int got = try_open(options, &loader);
    assert_null(loader);
    assert_contains(hpcload_last_error(), message_part);
    assert_int_equal(got, status);
}

struct hpcload_stats stats_of(const struct hpcload *loader)
{
    struct hpcload_stats stats = {.size = sizeof stats};
    assert_works(hpcload_get_stats(loader, &stats));
    return stats;
}

struct buf take_field(struct hpcload *loader, const char *name, size_t steps)
{
    struct buf all = {0};
    for (; steps; steps--) {
        struct hpcload_batch *batch;
        int status = hpcload_next(loader, NULL, &batch);
        assert_works(status);
        if (!status)
            break;

        const struct hpcload_field *field;
        assert_true(!name || hpcload_batch_find(batch, name));
        for (size_t i = 0; (field = hpcload_batch_field(batch, i)); i++) {
            if (name && strcmp(field->name, name))
                continue;
            assert_works(
                hpcload_batch_to_host(batch, i, NULL, buf_reserve(&all, field->bytes + 1)));
            all.len += field->bytes;
        }
        assert_works(hpcload_release(batch, NULL));
    }
    return all;
}

struct buf take_batches(struct hpcload *loader, size_t steps)
{
    return take_field(loader, NULL, steps);
}

struct buf take_epoch(struct hpcload_options options)
{
    struct hpcload *loader = open_loader(options);
    struct buf all = take_batches(loader, SIZE_MAX);
    hpcload_close(loader);
    return all;
}

void assert_holds(struct buf got, const void *expected, size_t bytes)
{
    assert_true(bytes > 0);
    assert_int_equal(got.len, bytes);
    assert_int_equal(memcmp(got.data, expected, bytes), 0);
    buf_free(&got);
}

void assert_same(struct buf a, struct buf b)
{
    assert_holds(a, b.data, b.len);
    buf_free(&b);
}

void assert_different(struct buf a, struct buf b)
{
    assert_int_equal(a.len, b.len);
    assert_true(a.len && memcmp(a.data, b.data, a.len));
    buf_free(&a);
    buf_free(&b);
}

void assert_epoch_fails(struct hpcload *loader, int status, const char *message_part)
{
    struct hpcload_batch *batch;
    int got;
    while ((got = hpcload_next(loader, NULL, &batch)) > 0)
        assert_works(hpcload_release(batch, NULL));
    assert_true(got < 0);
    assert_contains(hpcload_last_error(), message_part);
    assert_int_equal(got, status);
    hpcload_close(loader);
}
