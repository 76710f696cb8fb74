/* The framing of RFC 1952, and an inflater fed from a byte stream. */
#include "source/serial/codecs/gzip_private.h"

#include "base/cursor.h"
#include "source/serial/inflate/block_finder.h"

#include <libdeflate.h>

enum {
    HAS_HEADER_CRC = 2,
    HAS_EXTRA = 4,
    HAS_NAME = 8,
    HAS_COMMENT = 16,
    RESERVED_FLAGS = 0xE0,
};

/* Shows exactly `bytes`, and consumes them. */
static int take(struct byte_stream *in, size_t bytes, struct cursor *out, uint32_t *crc,
                struct error *err)
{
    const uint8_t *data;
    size_t shown;
    int rc = byte_stream_peek(in, bytes, &data, &shown, err);
    if (rc)
        return rc;
    if (shown < bytes)
        return archive_damaged(err, in->name, "its gzip data is cut short");
    byte_stream_consume(in, bytes);
    *out = cursor_over(data, bytes);
    *crc = libdeflate_crc32(*crc, data, bytes);
    return 0;
}

static int skip_string(struct byte_stream *in, uint32_t *crc, struct error *err)
{
    struct cursor letter;
    int rc;
    while (!(rc = take(in, 1, &letter, crc, err)) && cursor_u8(&letter))
        continue;
    return rc;
}

int gzip_skip_header(struct gzip_cursor *at, struct error *err)
{
    struct byte_stream *in = at->in;
    struct cursor field;
    uint32_t crc = 0;
    int rc = take(in, 10, &field, &crc, err);
    if (rc)
        return rc;
    uint32_t start = cursor_u32(&field), flags = start >> 24;
    if ((start & 0xFFFFFF) != 0x088B1F || flags & RESERVED_FLAGS)
        return archive_damaged(err, in->name, "its gzip data is corrupt");
    if (flags & HAS_EXTRA && !(rc = take(in, 2, &field, &crc, err)))
        rc = take(in, cursor_u16(&field), &field, &crc, err);
    if (!rc && flags & HAS_NAME)
        rc = skip_string(in, &crc, err);
    if (!rc && flags & HAS_COMMENT)
        rc = skip_string(in, &crc, err);
    uint16_t expected = (uint16_t)crc;
    if (!rc && flags & HAS_HEADER_CRC && !(rc = take(in, 2, &field, &crc, err)) &&
        cursor_u16(&field) != expected)
        return archive_damaged(err, in->name, "its gzip data fails the CRC check");
    return rc;
}

int gzip_read_trailer(struct gzip_cursor *at, struct gzip_trailer *out, struct error *err)
{
    struct cursor field;
    int rc = take(at->in, 8 + (at->bit > 0), &field, &(uint32_t){0}, err);
    if (rc)
        return rc;
    (void)cursor_bytes(&field, at->bit > 0);
    at->bit = 0;
    out->crc = cursor_u32(&field);
    out->bytes = cursor_u32(&field);
    return 0;
}

int gzip_inflate(struct gzip_cursor *at, struct inflater *inflater, struct inflation *io,
                 enum inflate_result *result, struct error *err)
{
    do {
        /* Enough that a header is not taken for that of a short block. */
        int rc = byte_stream_peek(at->in, 4 * INFLATE_STEP_BYTES, &io->in.data, &io->in.bytes, err);
        if (rc)
            return rc;
        io->in.at = at->bit;
        *result = io->in.bytes ? inflater_run(inflater, io) : INFLATE_NEEDS_INPUT;
        byte_stream_consume(at->in, io->in.at / 8);
        at->bit = io->in.at % 8;
    } while (*result == INFLATE_NEEDS_INPUT && io->in.bytes >= 4 * INFLATE_STEP_BYTES);
    return 0;
}

int gzip_name_block(const struct gzip_cursor *at, uint64_t *bit, bool *findable, struct error *err)
{
    struct bit_reader in = {.at = at->bit};
    int rc = byte_stream_peek(at->in, 2, &in.data, &in.bytes, err);
    if (!rc)
        *bit = 8 * shared_view_tell(at->in) + block_finder_name(&in, findable);
    return rc;
}

void gzip_seek(struct gzip_cursor *at, uint64_t bit)
{
    shared_view_seek(at->in, bit / 8);
    at->bit = bit % 8;
}
