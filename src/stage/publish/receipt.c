/* The encoding, with the integers and strings of base/buf.h:
 *
 *     "hpcstage receipts\n", then the version as a u32
 *     for each receipt:
 *         u64, u64  the fingerprint
 *         string    the source's name
 *         u64, u64  the boot; the origin, which version 1 lacks
 *         varints   bytes and inodes taken; files, folders, links, bytes and macOS files
 *         string    the top name
 *         varint    the length of the manifest (manifest.c), which follows
 *         varint    the length of each shard's counts and top name, which follow; not in version 1
 *         varint    the includes that matched nothing, as bits; not in version 1
 *     u64  XXH3-64 of all that stands before it */
#include "stage/publish/receipt.h"

#include "os/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "hpcstage receipts\n"
#define MAGIC_BYTES (sizeof MAGIC - 1)
#define VERSION_NOW 2
#define CHECKSUM_BYTES 8
#define FILE_LIMIT_BYTES ((size_t)INT32_MAX)

void receipts_put_start(struct buf *out)
{
    buf_puts(out, MAGIC);
    buf_put_u32(out, VERSION_NOW);
}

void receipt_put_result(struct buf *out, const struct source_result *result)
{
    const uint64_t counts[] = {result->files, result->folders, result->links, result->bytes,
                               result->mac_files};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        buf_put_varint(out, counts[i]);
    buf_put_string(out, result->top);
}

static void put_bytes(struct buf *out, struct cursor bytes)
{
    buf_put_varint(out, bytes.left);
    if (bytes.left)
        buf_put(out, bytes.at, bytes.left);
}

void receipts_put(struct buf *out, const struct receipt *receipt)
{
    buf_put_u64(out, receipt->fingerprint.low);
    buf_put_u64(out, receipt->fingerprint.high);
    buf_put_string(out, receipt->name);
    buf_put_u64(out, receipt->boot);
    buf_put_u64(out, receipt->origin);
    buf_put_varint(out, receipt->size.bytes);
    buf_put_varint(out, receipt->size.inodes);
    receipt_put_result(out, &receipt->result);
    put_bytes(out, receipt->manifest);
    put_bytes(out, receipt->shards);
    buf_put_varint(out, receipt->result.unmatched);
}

void receipts_put_end(struct buf *out)
{
    if (!out->failed)
        buf_put_u64(out, hash64(out->data, out->len));
}

bool receipt_take_result(struct cursor *in, struct source_result *result)
{
    *result = (struct source_result){0};
    uint64_t *counts[] = {&result->files, &result->folders, &result->links, &result->bytes,
                          &result->mac_files};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        *counts[i] = cursor_varint(in);
    const char *top = cursor_string(in);
    if (in->failed || strlen(top) >= sizeof result->top || strchr(top, '/') ||
        (*top && path_fault(top)))
        return false;
    memcpy(result->top, top, strlen(top) + 1);
    return true;
}

static struct cursor take_bytes(struct cursor *in)
{
    size_t bytes = cursor_count(in, 1);
    return cursor_over(cursor_bytes(in, bytes), bytes);
}

static bool parse_receipt(struct cursor *in, uint32_t version, struct receipt *receipt)
{
    *receipt = (struct receipt){0};
    receipt->fingerprint.low = cursor_u64(in);
    receipt->fingerprint.high = cursor_u64(in);
    receipt->name = cursor_string(in);
    receipt->boot = cursor_u64(in);
    receipt->origin = version < VERSION_NOW ? 0 : cursor_u64(in);
    receipt->size.bytes = cursor_varint(in);
    receipt->size.inodes = cursor_varint(in);
    bool is_sound = receipt_take_result(in, &receipt->result);
    struct cursor manifest = take_bytes(in);
    if (version == VERSION_NOW) { /* an older manifest has another form, and vouches for nothing */
        receipt->manifest = manifest;
        receipt->shards = take_bytes(in);
        receipt->result.unmatched = cursor_varint(in);
    }
    return is_sound && !in->failed;
}

static int parse_receipts(struct cursor in, uint32_t version, const char *path,
                          struct receipts *out, struct error *err)
{
    for (size_t cap = 0; in.left && out->count < RECEIPTS_MAX; out->count++) {
        struct receipt *items = array_grow(out->items, &cap, out->count + 1, sizeof *items);
        if (!items)
            return error_set(err, ERR_NOMEM, "cannot read %s", path);
        out->items = items;
        if (!parse_receipt(&in, version, &items[out->count]))
            break;
    }
    return 0;
}

int receipts_parse(const void *data, size_t bytes, const char *path, struct receipts *out,
                   struct error *err)
{
    *out = (struct receipts){0};
    const uint8_t *start = data;
    if (bytes == 0 || start[0] == 0) /* what a power loss leaves */
        return 0;
    if (memcmp(start, MAGIC, MIN_OF(bytes, MAGIC_BYTES))) {
        (void)error_set(err, ERR_CONFLICT, "%s was not written by hpcstage", path);
        return error_hint(err, "hpcstage keeps its notes under that name: move the file away");
    }

    struct cursor in = cursor_over(data, bytes);
    (void)cursor_bytes(&in, MAGIC_BYTES);
    uint32_t version = cursor_u32(&in);
    if (in.failed || in.left < CHECKSUM_BYTES)
        return 0;
    struct cursor end = cursor_over(start + bytes - CHECKSUM_BYTES, CHECKSUM_BYTES);
    if (cursor_u64(&end) != hash64(data, bytes - CHECKSUM_BYTES))
        return 0;
    if (version > VERSION_NOW) {
        (void)error_set(err, ERR_TOO_NEW, "%s was written by a later hpcstage", path);
        return error_hint(err, "upgrade hpcstage, or remove that file");
    }
    return parse_receipts(cursor_over(in.at, in.left - CHECKSUM_BYTES), version, path, out, err);
}

int receipts_load(const char *path, struct receipts *out, struct error *err)
{
    struct buf file = {0};
    *out = (struct receipts){0};
    int rc = io_read_file(AT_FDCWD, path, FILE_LIMIT_BYTES, &file, err);
    if (!rc)
        rc = receipts_parse(file.data, file.len, path, out, err);
    else if (err->sys == ENOENT || err->sys == ESTALE)
        rc = 0;
    out->file = file;
    return rc;
}

void receipts_free(struct receipts *receipts)
{
    free(receipts->items);
    buf_free(&receipts->file);
    *receipts = (struct receipts){0};
}
