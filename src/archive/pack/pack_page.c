/* One page of the index, to and from bytes. */
#include "archive/pack/pack_format.h"

#include "archive/tar/tar_header.h"
#include "base/cursor.h"
#include "base/path.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum {
    PAGE_LEVEL = 3,
    HASH_BYTES = 8
};

/* Each record is written as its difference from the one before. */
struct previous {
    const char *path;
    size_t path_len;
    uint64_t mtime_s, content_end;
};

static bool has_content(int type)
{
    return type == MEMBER_FILE || type == MEMBER_HARDLINK;
}

static bool has_target(int type)
{
    return type == MEMBER_SYMLINK || type == MEMBER_HARDLINK;
}

static void put_record(struct buf *out, const struct member *member, struct previous *previous)
{
    size_t shared = 0;
    while (previous->path[shared] && previous->path[shared] == member->path[shared])
        shared++;
    buf_put_varint(out, shared);
    buf_put_string(out, member->path + shared);
    previous->path = member->path;

    buf_put_u8(out, member->type);
    buf_put_varint(out, member->mode);
    buf_put_svarint(out, (int64_t)((uint64_t)member->mtime_s - previous->mtime_s));
    previous->mtime_s = (uint64_t)member->mtime_s;
    if (has_content(member->type)) {
        buf_put_varint(out, member->size);
        buf_put_svarint(out, (int64_t)(member->position - previous->content_end));
        previous->content_end = member->position + tar_padded(member->size);
    }
    if (has_target(member->type))
        buf_put_string(out, member->target);
}

int pack_page_encode(const struct member *const *members, size_t count, struct buf *out,
                     struct error *err)
{
    struct buf records = {0}, payload = {0};
    struct previous previous = {.path = ""};

    /* Hashes stay outside the zstd frame, where they would only spoil its statistics. */
    buf_put_varint(&payload, count);
    for (size_t i = 0; i < count; i++) {
        buf_put_u64(&payload, members[i]->hash);
        put_record(&records, members[i], &previous);
    }

    size_t bound = ZSTD_compressBound(records.len);
    uint8_t *room = records.failed ? NULL : buf_reserve(&payload, bound);
    size_t bytes = room ? ZSTD_compress(room, bound, records.data, records.len, PAGE_LEVEL) : 0;
    bool made = room && !ZSTD_isError(bytes);
    if (made) {
        buf_put_u32(out, PACK_MAGIC_PAGE);
        buf_put_u32(out, (uint32_t)(payload.len + bytes));
        buf_put(out, payload.data, payload.len + bytes);
    }
    buf_free(&records);
    buf_free(&payload);
    return made && !out->failed ? 0 : error_set(err, ERR_NOMEM, "writing the index");
}

static int malformed(struct error *err)
{
    return error_set(err, ERR_DAMAGED, "a page of its index is malformed");
}

static int decode_path(struct cursor *in, struct previous *previous, struct arena *strings,
                       struct error *err)
{
    uint64_t shared = cursor_varint(in);
    const char *rest = cursor_string(in);
    size_t rest_len = strlen(rest);
    if (in->failed || shared > previous->path_len || shared + rest_len >= PATH_MAX_BYTES ||
        path_compare(previous->path + shared, rest) >= 0)
        return malformed(err);

    char *path = arena_alloc(strings, shared + rest_len + 1);
    if (!path)
        return error_set(err, ERR_NOMEM, "loading the index");
    memcpy(path, previous->path, shared);
    memcpy(path + shared, rest, rest_len + 1);
    previous->path = path;
    previous->path_len = shared + rest_len;

    const char *fault = path_fault(path);
    return fault ? error_set(err, ERR_DAMAGED, "the name %s %s", path, fault) : 0;
}

static int decode_record(struct cursor *in, struct previous *previous, uint64_t tar_bytes,
                         struct arena *strings, struct member *member, struct error *err)
{
    int rc = decode_path(in, previous, strings, err);
    if (rc)
        return rc;
    *member = (struct member){.path = previous->path, .type = cursor_u8(in)};
    uint64_t mode = cursor_varint(in);
    member->mode = (uint16_t)mode;
    previous->mtime_s += (uint64_t)cursor_svarint(in);
    member->mtime_s = (int64_t)previous->mtime_s;

    if (has_content(member->type)) {
        member->size = cursor_varint(in);
        member->position = previous->content_end + (uint64_t)cursor_svarint(in);
        if (member->size > tar_bytes || member->position > tar_bytes - member->size)
            return malformed(err);
        previous->content_end = member->position + tar_padded(member->size);
    }
    if (has_target(member->type)) {
        member->target = arena_strdup(strings, cursor_string(in));
        if (!member->target)
            return error_set(err, ERR_NOMEM, "loading the index");
        if (!*member->target || (member->type == MEMBER_HARDLINK && path_fault(member->target)))
            return malformed(err);
    }
    return in->failed || member->type > MEMBER_HARDLINK || mode > 07777 ? malformed(err) : 0;
}

static int decode_records(struct cursor *records, struct cursor *hashes, uint64_t tar_bytes,
                          struct pack_page *page, struct error *err)
{
    struct previous previous = {.path = ""};
    size_t path_bytes = 0;
    for (size_t i = 0; i < page->count; i++) {
        int rc =
            decode_record(records, &previous, tar_bytes, &page->strings, &page->members[i], err);
        if (rc)
            return rc;
        page->members[i].hash = cursor_u64(hashes);
        path_bytes += previous.path_len;
        if (path_bytes > PACK_FRAME_LIMIT_BYTES)
            return malformed(err);
    }
    return records->left ? malformed(err) : 0;
}

int pack_page_decode(const uint8_t *frame, size_t bytes, uint64_t tar_bytes, struct pack_page *page,
                     struct error *err)
{
    pack_page_free(page);
    struct cursor in = cursor_over(frame, bytes);
    uint32_t magic = cursor_u32(&in), payload_bytes = cursor_u32(&in);
    if (magic != PACK_MAGIC_PAGE || payload_bytes != in.left)
        return malformed(err);
    size_t count = cursor_count(&in, HASH_BYTES);
    struct cursor hashes = cursor_over(cursor_bytes(&in, count * HASH_BYTES), count * HASH_BYTES);
    if (in.failed || !count || count > PACK_PAGE_MEMBERS)
        return malformed(err);
    unsigned long long record_bytes = ZSTD_getFrameContentSize(in.at, in.left);
    if (!record_bytes || record_bytes > PACK_FRAME_LIMIT_BYTES)
        return malformed(err);

    uint8_t *plain = malloc(record_bytes);
    ZSTD_DCtx *zstd = ZSTD_createDCtx();
    page->members = malloc(count * sizeof *page->members);
    page->count = count;
    struct cursor records = cursor_over(plain, record_bytes);
    int rc;
    if (!plain || !zstd || !page->members)
        rc = error_set(err, ERR_NOMEM, "loading the index");
    else if (ZSTD_decompressDCtx(zstd, plain, record_bytes, in.at, in.left) != record_bytes)
        rc = malformed(err);
    else
        rc = decode_records(&records, &hashes, tar_bytes, page, err);
    ZSTD_freeDCtx(zstd);
    free(plain);
    if (rc)
        pack_page_free(page);
    return rc;
}

void pack_page_free(struct pack_page *page)
{
    free(page->members);
    arena_free(&page->strings);
    *page = (struct pack_page){0};
}
