/* The root of the index, to and from bytes. */
#include "archive/pack/pack_format.h"

#include "base/cursor.h"
#include "base/path.h"

#include <stdlib.h>
#include <string.h>

enum {
    HASH_BYTES = 8,
    PAGE_REF_LEAST_BYTES = 12
};

void pack_totals_add(struct pack_totals *totals, const struct member *member)
{
    totals->files += member->type == MEMBER_FILE;
    totals->folders += member->type == MEMBER_DIR;
    totals->symlinks += member->type == MEMBER_SYMLINK;
    totals->hardlinks += member->type == MEMBER_HARDLINK;
    totals->bytes += member->type == MEMBER_FILE ? member->size : 0;
}

static void put_fields(const struct pack_root *root, struct buf *out)
{
    buf_puts(out, PACK_SIGNATURE);
    buf_put_u32(out, root->version);
    buf_put_u64(out, 0); /* required features */
    buf_put_u64(out, 0); /* ignorable features */
    buf_put_u32(out, root->level);
    buf_put_u64(out, root->totals.files);
    buf_put_u64(out, root->totals.folders);
    buf_put_u64(out, root->totals.symlinks);
    buf_put_u64(out, root->totals.hardlinks);
    buf_put_u64(out, root->totals.bytes);
    buf_put_u64(out, root->identity.low);
    buf_put_u64(out, root->identity.high);
    buf_put_u64(out, root->seek_hash);
    buf_put_string(out, root->top);
    buf_put_varint(out, root->frame_count);
    buf_put(out, root->stored, (root->frame_count + 7) / 8);
    buf_put_varint(out, root->page_count);
    for (size_t i = 0; i < root->page_count; i++) {
        buf_put_varint(out, root->pages[i].members);
        buf_put_u64(out, root->pages[i].hash);
        buf_put_string(out, root->pages[i].first);
    }
}

void pack_root_encode(const struct pack_root *root, struct buf *out)
{
    struct buf fields = {0};
    put_fields(root, &fields);
    out->failed |= fields.failed;

    size_t start = out->len;
    buf_put_u32(out, PACK_MAGIC_ROOT);
    buf_put_u32(out, (uint32_t)(fields.len + HASH_BYTES));
    buf_put(out, fields.data, fields.len);
    if (!out->failed)
        buf_put_u64(out, hash64(out->data + start, out->len - start));
    buf_free(&fields);
}

static int malformed(struct error *err)
{
    return error_set(err, ERR_DAMAGED, "the root of its index is malformed");
}

static int decode_page_refs(struct cursor *in, struct pack_root *root, struct error *err)
{
    root->page_count = cursor_count(in, PAGE_REF_LEAST_BYTES);
    root->pages = calloc(root->page_count + 1, sizeof *root->pages);
    if (!root->pages)
        return error_set(err, ERR_NOMEM, "loading the index");

    uint64_t members = 0;
    for (size_t i = 0; i < root->page_count; i++) {
        struct pack_page_ref *page = &root->pages[i];
        uint64_t count = cursor_varint(in);
        page->members = count;
        page->hash = cursor_u64(in);
        page->first = cursor_string(in);
        if (!count || count > PACK_PAGE_MEMBERS ||
            (i && path_compare(page[-1].first, page->first) >= 0))
            return malformed(err);
        members += count;
    }

    const struct pack_totals *totals = &root->totals;
    uint64_t counts[] = {totals->files, totals->folders, totals->symlinks, totals->hardlinks};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        if (counts[i] > members)
            return malformed(err);
        members -= counts[i];
    }
    return in->failed || members ? malformed(err) : 0;
}

static int decode_fields(struct cursor *in, struct pack_root *root, struct error *err)
{
    root->level = cursor_u32(in);
    root->totals.files = cursor_u64(in);
    root->totals.folders = cursor_u64(in);
    root->totals.symlinks = cursor_u64(in);
    root->totals.hardlinks = cursor_u64(in);
    root->totals.bytes = cursor_u64(in);
    root->identity.low = cursor_u64(in);
    root->identity.high = cursor_u64(in);
    root->seek_hash = cursor_u64(in);
    root->top = cursor_string(in);
    uint64_t frame_count = cursor_varint(in);
    if (frame_count > UINT32_MAX ||
        (*root->top && (path_fault(root->top) || strchr(root->top, '/'))))
        return malformed(err);
    root->frame_count = frame_count;
    root->stored = cursor_bytes(in, (frame_count + 7) / 8);
    /* Whatever follows the pages belongs to ignorable features. */
    return decode_page_refs(in, root, err);
}

int pack_root_decode(const uint8_t *frame, size_t bytes, struct pack_root *out, struct error *err)
{
    *out = (struct pack_root){0};
    if (bytes < HASH_BYTES)
        return malformed(err);
    struct cursor in = cursor_over(frame, bytes - HASH_BYTES);
    struct cursor end = cursor_over(frame + in.left, HASH_BYTES);

    /* The checksum goes first, so that a flipped bit is never taken for a newer version. */
    out->hash = cursor_u64(&end);
    if (out->hash != hash64(frame, in.left))
        return error_set(err, ERR_DAMAGED, "the root of its index fails its checksum");

    uint32_t magic = cursor_u32(&in), payload_bytes = cursor_u32(&in);
    const uint8_t *signature = cursor_bytes(&in, PACK_SIGNATURE_BYTES);
    out->version = cursor_u32(&in);
    if (in.failed || magic != PACK_MAGIC_ROOT || !out->version ||
        payload_bytes != bytes - PACK_SKIPPABLE_HEADER_BYTES ||
        memcmp(signature, PACK_SIGNATURE, PACK_SIGNATURE_BYTES))
        return malformed(err);
    if (out->version > PACK_VERSION)
        return error_set(err, ERR_TOO_NEW, "it has format %u, and this release reads up to %d",
                         out->version, PACK_VERSION);

    uint64_t unknown = cursor_u64(&in) & ~(uint64_t)PACK_REQUIRED_KNOWN;
    if (unknown)
        return error_set(err, ERR_TOO_NEW, "it needs features (0x%llx) that this release lacks",
                         (unsigned long long)unknown);
    cursor_u64(&in); /* ignorable features */
    return decode_fields(&in, out, err);
}
