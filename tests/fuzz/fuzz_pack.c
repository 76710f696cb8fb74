/* Packs: the seek table, the root, the pages and the frames. */
#include "fuzz.h"

#include "archive/pack/pack_format.h"
#include "archive/pack/pack_writer.h"
#include "base/cursor.h"
#include "base/path.h"
#include "os/io.h"

#include <fcntl.h>
#include <string.h>

enum {
    HASH_BYTES = 8,
    SEEK_HASH_AT = 96, /* in the root's frame */
    STREAM_BYTES = 700,
};

static int append(void *file, uint64_t offset, const void *data, size_t bytes, struct error *err)
{
    (void)offset, (void)err;
    buf_put(file, data, bytes);
    return 0;
}

static void seed_pack(int level)
{
    static const uint8_t stream[STREAM_BYTES] = "some text, some text, some text";
    uint64_t hash = member_hash(stream + 5, 600);
    const struct member *members[] = {
        &(struct member){"top", .mode = 0755, .type = MEMBER_DIR},
        &(struct member){"top/a", NULL, 600, 5, hash, 1700000000, 0644},
        &(struct member){"top/b", "top/a", 600, 5, hash, .type = MEMBER_HARDLINK},
        &(struct member){"top/c", "a", .type = MEMBER_SYMLINK},
    };
    struct buf file = {0};
    struct error err;
    struct pack_writer *writer;
    struct pack_encoder *encoder = pack_encoder_new();
    fuzz_assert(encoder && !pack_writer_new(append, &file, level, 1, &writer, &err));
    for (size_t n = 0; n < 2; n++)
        fuzz_assert(!pack_writer_put_frame(writer, encoder, n, stream + n * STREAM_BYTES / 2,
                                           STREAM_BYTES / 2, &err));
    fuzz_assert(!pack_writer_finish(writer, &(struct pack_index){members, COUNT_OF(members)},
                                    &(struct pack_info){0}, &err));
    fuzz_seed(file.data, file.len);
    pack_writer_free(writer);
    pack_encoder_free(encoder);
    buf_free(&file);
}

void fuzz_start(void)
{
    /* A count, and records as a page has them once it is decompressed. */
    static const char records[] = "\3"
                                  "\0\1a\0\0\7\2\5\2"
                                  "\1\2/b\0\3\7\1\5\0\1a\0"
                                  "\0\1c\0\2\7\0\2..\0";
    fuzz_seed(records, sizeof records - 1);
    seed_pack(0);
    seed_pack(1);
}

static void check_page(const struct pack_page *page, uint64_t tar_bytes)
{
    for (size_t i = 0; i < page->count; i++) {
        const struct member *member = &page->members[i];
        fuzz_assert(!path_fault(member->path) && member->type <= MEMBER_HARDLINK);
        fuzz_assert(!i || path_compare(member[-1].path, member->path) < 0);
        fuzz_assert(member->size <= tar_bytes && member->position <= tar_bytes - member->size);
    }
}

/* Mutations would hardly get through a page's compression, so this puts it round the input. */
static void read_as_records(const uint8_t *data, size_t bytes)
{
    if (bytes < 2)
        return;
    struct buf payload = {0}, frame = {0};
    buf_put_varint(&payload, data[0]);
    buf_put_zeros(&payload, (size_t)data[0] * HASH_BYTES);
    frame_put_stored(&payload, data + 1, bytes - 1);
    buf_put_u32(&frame, PACK_MAGIC_PAGE);
    buf_put_u32(&frame, (uint32_t)payload.len);
    buf_put(&frame, payload.data, payload.len);

    struct pack_page page = {0};
    struct error err;
    if (!pack_page_decode(frame.data, frame.len, 1 << 30, &page, &err))
        check_page(&page, 1 << 30);
    pack_page_free(&page);
    buf_free(&payload);
    buf_free(&frame);
}

static size_t u32_at(const uint8_t *at)
{
    struct cursor in = cursor_over(at, sizeof(uint32_t));
    return cursor_u32(&in);
}

static void set_hash(uint8_t *at, const uint8_t *data, size_t bytes)
{
    uint64_t hash = hash64(data, bytes);
    for (int i = 0; i < HASH_BYTES; i++)
        at[i] = (uint8_t)(hash >> 8 * i);
}

static void seal_pages(uint8_t *file, const uint8_t *entries, size_t count, size_t root_at,
                       size_t root_bytes)
{
    struct pack_root root;
    struct error err;
    if (pack_root_decode(file + root_at, root_bytes, &root, &err))
        count = 0;
    for (size_t i = 0, offset = 0; i < count; i++) {
        size_t bytes = u32_at(entries + i * PACK_SEEK_ENTRY_BYTES);
        size_t page = i - PACK_LEAD_FRAMES - root.frame_count;
        /* A page's hash stands before its first path and that path's length. */
        if (page < root.page_count && offset + bytes <= root_at)
            set_hash(file + ((const uint8_t *)root.pages[page].first - file) - 1 - HASH_BYTES,
                     file + offset, bytes);
        offset += bytes;
    }
    free(root.pages);
}

/* Makes the index's hashes fit whatever the mutation has left. */
static void seal(uint8_t *file, size_t bytes)
{
    if (bytes < PACK_SEEK_FOOTER_BYTES)
        return;
    size_t end = bytes - PACK_SEEK_FOOTER_BYTES, count = u32_at(file + end);
    if (!count || count * PACK_SEEK_ENTRY_BYTES + PACK_SKIPPABLE_HEADER_BYTES > end)
        return;
    const uint8_t *entries = file + end - count * PACK_SEEK_ENTRY_BYTES;
    size_t root_end = (size_t)(entries - file) - PACK_SKIPPABLE_HEADER_BYTES;
    size_t root_bytes = u32_at(file + end - PACK_SEEK_ENTRY_BYTES);
    if (root_bytes > root_end || root_bytes < SEEK_HASH_AT + 2 * HASH_BYTES)
        return;

    uint8_t *root = file + root_end - root_bytes;
    set_hash(root + SEEK_HASH_AT, entries, (count - 1) * PACK_SEEK_ENTRY_BYTES);
    set_hash(file + root_end - HASH_BYTES, root, root_bytes - HASH_BYTES);
    seal_pages(file, entries, count, root_end - root_bytes, root_bytes);
    set_hash(file + root_end - HASH_BYTES, root, root_bytes - HASH_BYTES);
}

static void read_members(const struct pack *pack, const struct pack_page *page)
{
    struct pack_page other = {0};
    struct error err;
    for (size_t i = 0; i < page->count; i++) {
        const struct member *member = &page->members[i], *found;
        fuzz_assert(!pack_find(pack, member->path, &other, &found, &err) && found);
        uint8_t *content = member->size < PACK_FRAME_LIMIT_BYTES ? malloc(member->size + 1) : NULL;
        int rc =
            content ? pack_read_stored(pack, member->position, content, member->size, &err) : 0;
        fuzz_assert(!rc || rc == ERR_USAGE);
        free(content);
    }
    pack_page_free(&other);
}

static void read_pack(const struct pack *pack)
{
    const struct pack_info *info = pack_info(pack);
    struct pack_decoder *decoder = pack_decoder_new();
    struct pack_page page = {0};
    struct error err;
    for (size_t n = 0; n < info->page_count; n++) {
        if (pack_page_load(pack, n, &page, &err))
            continue;
        check_page(&page, info->tar_bytes);
        read_members(pack, &page);
    }
    for (size_t n = 0; n < info->frame_count; n++) {
        uint8_t *content = malloc(pack_frame(pack, n).bytes);
        int rc = pack_frame_read(pack, decoder, n, PACK_CHECK_FRAME, content, &err);
        fuzz_assert(!rc || rc == ERR_DAMAGED);
        free(content);
    }
    pack_page_free(&page);
    pack_decoder_free(decoder);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    read_as_records(data, bytes);

    struct buf file = {0};
    struct pack *pack = NULL;
    struct error err;
    buf_put(&file, data, bytes);
    seal(file.data, file.len);
    fuzz_write("pack", file.data, file.len);
    struct input input = {"pack", bytes, open("pack", O_RDONLY | O_CLOEXEC)};
    if (!pack_open_input(&input, &pack, &err))
        read_pack(pack);
    pack_close(pack);
    io_close(&input.fd);
    buf_free(&file);
}
