/* gzip as a byte stream. libarchive's own reader is slower, and never checks the CRC. */
#include "source/serial/codecs/gzip_private.h"

#include <libdeflate.h>
#include <zlib.h>

struct gzip_bytes {
    struct byte_stream base;
    struct lookahead *ahead;
    struct gzip_cursor at;
    uint64_t decoded_bytes;
    bool in_member;
    struct gzip_trailer expected; /* by what the member has given so far */

    struct inflater inflater;
    size_t filled_bytes; /* of the window, which holds only the current member */
    uint8_t window[INFLATE_HISTORY_BYTES + BYTE_STREAM_BUFFER_BYTES];
};

static int begin_member(struct gzip_bytes *self, struct error *err)
{
    int rc = byte_stream_find_next(self->at.in, "\x1F", &self->in_member, err);
    self->expected = (struct gzip_trailer){0};
    self->filled_bytes = 0;
    inflater_restart(&self->inflater, false);
    return rc || !self->in_member ? rc : gzip_skip_header(&self->at, err);
}

static int end_member(struct gzip_bytes *self, struct error *err)
{
    struct gzip_trailer found;
    int rc = gzip_read_trailer(&self->at, &found, err);
    self->in_member = false;
    if (!rc && (found.crc != self->expected.crc || found.bytes != self->expected.bytes))
        return archive_damaged(err, self->base.name, "its gzip data fails the CRC check");
    return rc;
}

/* Makes sure of room for half a buffer, by dropping what is no longer history. */
static void slide_window(struct gzip_bytes *self)
{
    if (self->filled_bytes > sizeof self->window - BYTE_STREAM_BUFFER_BYTES / 2) {
        memcpy(self->window, self->window + self->filled_bytes - INFLATE_HISTORY_BYTES,
               INFLATE_HISTORY_BYTES);
        self->filled_bytes = INFLATE_HISTORY_BYTES;
    }
}

static int take_run(struct gzip_bytes *self, const struct decoded_run **run, const uint8_t **data,
                    struct error *err)
{
    struct lookahead_place place = {
        .decoded_bytes = self->decoded_bytes,
        .decoded_end = self->window + self->filled_bytes,
        .history_bytes = MIN_OF(self->filled_bytes, INFLATE_HISTORY_BYTES),
    };
    int rc = gzip_name_block(&self->at, &place.bit, &(bool){0}, err);
    if (rc || (rc = lookahead_take(self->ahead, &place, run, data, err)) || !*run)
        return rc;

    size_t bytes = (*run)->bytes;
    size_t kept_bytes = (*run)->ends_stream ? 0 : MIN_OF(bytes, INFLATE_HISTORY_BYTES);
    memcpy(self->window + self->filled_bytes, *data + bytes - kept_bytes, kept_bytes);
    self->filled_bytes += kept_bytes;
    self->expected.crc = self->expected.crc ? (uint32_t)crc32_combine(self->expected.crc,
                                                                      (*run)->crc, (z_off_t)bytes)
                                            : (*run)->crc;
    gzip_seek(&self->at, (*run)->end_bit);
    return 0;
}

static int inflate_some(struct gzip_bytes *self, const uint8_t **data, size_t *bytes,
                        bool *ends_member, struct error *err)
{
    struct inflation io = {.out = self->window, self->filled_bytes, sizeof self->window};
    enum inflate_result result;
    int rc = gzip_inflate(&self->at, &self->inflater, &io, &result, err);
    if (rc)
        return rc;
    *data = self->window + self->filled_bytes;
    *bytes = io.at - self->filled_bytes;
    if (result == INFLATE_CORRUPT)
        return archive_damaged(err, self->base.name, "its gzip data is corrupt");
    if (result == INFLATE_NEEDS_INPUT && !*bytes)
        return archive_damaged(err, self->base.name, "its gzip data is cut short");
    *ends_member = result == INFLATE_END;
    self->filled_bytes = io.at;
    self->expected.crc = libdeflate_crc32(self->expected.crc, *data, *bytes);
    return 0;
}

static int lend(struct byte_stream *in, const uint8_t **data, size_t *bytes, struct error *err)
{
    struct gzip_bytes *self = (struct gzip_bytes *)in;
    int rc = 0;
    for (*bytes = 0; !rc && !*bytes;) {
        if (!self->in_member && ((rc = begin_member(self, err)) || !self->in_member))
            break;
        slide_window(self);
        const struct decoded_run *run = NULL;
        bool ends_member = false;
        if (!self->inflater.in_block && (rc = take_run(self, &run, data, err)))
            break;
        if (run) {
            *bytes = run->bytes;
            ends_member = run->ends_stream;
        } else {
            rc = inflate_some(self, data, bytes, &ends_member, err);
        }
        self->decoded_bytes += *bytes;
        self->expected.bytes += (uint32_t)*bytes;
        if (ends_member)
            rc = end_member(self, err);
    }
    return rc;
}

static void release(struct byte_stream *in)
{
    lookahead_close(((struct gzip_bytes *)in)->ahead);
}

int decode_gzip(struct byte_stream **in, struct error *err)
{
    static const struct byte_stream_methods methods = {.release = release, .lend = lend};
    int rc = byte_stream_stack(&methods, sizeof(struct gzip_bytes), in, err);
    if (rc)
        return rc;
    struct gzip_bytes *self = (struct gzip_bytes *)*in;
    return lookahead_open(&gzip_lookahead, self->base.below, &self->ahead, &self->at.in, err);
}
