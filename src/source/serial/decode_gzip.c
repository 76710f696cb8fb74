/* gzip as a byte stream. libarchive's own reader is slower, and never checks the CRC. */
#include "source/serial/byte_stream.h"

#include "source/serial/inflater.h"

struct gzip_bytes {
    struct byte_stream base;
    struct inflater *inflater;
    bool between_members;
};

/* Zeros may pad the end, as on tape. */
static int find_member(struct byte_stream *below, bool *found, struct error *err)
{
    const uint8_t *data;
    size_t bytes, zeros;
    do {
        int rc = byte_stream_peek(below, BYTE_STREAM_JUNK_LIMIT_BYTES, &data, &bytes, err);
        if (rc)
            return rc;
        for (zeros = 0; zeros < bytes && !data[zeros];)
            zeros++;
        byte_stream_consume(below, zeros);
    } while (zeros);

    *found = bytes && data[0] == 0x1F;
    if (*found || !bytes)
        return 0;
    byte_stream_consume(below, bytes);
    return byte_stream_judge_junk(below, bytes, err);
}

static int pull(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got, struct error *err)
{
    struct gzip_bytes *self = (struct gzip_bytes *)in;
    struct inflation io = {.out = data, .out_bytes = bytes};
    while (io.out == data) {
        bool more = true;
        int rc = self->between_members ? find_member(in->below, &more, err) : 0;
        if (rc || !more)
            return rc;
        if (self->between_members)
            inflater_restart(self->inflater);
        if ((rc = byte_stream_peek(in->below, 1, &io.in, &io.in_bytes, err)))
            return rc;

        size_t offered = io.in_bytes;
        enum inflate_result result = inflater_run(self->inflater, &io);
        byte_stream_consume(in->below, offered - io.in_bytes);
        self->between_members = result == INFLATE_END;
        if (result == INFLATE_BAD_CRC)
            return archive_damaged(err, in->name, "its gzip data fails the CRC check");
        if (result == INFLATE_CORRUPT)
            return archive_damaged(err, in->name, "its gzip data is corrupt");
        if (result == INFLATE_MORE && io.out == data && io.in_bytes == offered)
            return archive_damaged(err, in->name, "its gzip data is cut short");
    }
    *got = bytes - io.out_bytes;
    return 0;
}

static void release(struct byte_stream *in)
{
    inflater_free(((struct gzip_bytes *)in)->inflater);
}

int decode_gzip(struct byte_stream **in, struct error *err)
{
    static const struct byte_stream_methods methods = {pull, release};
    int rc = byte_stream_stack(&methods, sizeof(struct gzip_bytes), in, err);
    if (!rc && !(((struct gzip_bytes *)*in)->inflater = inflater_new(true)))
        rc = error_set(err, ERR_NOMEM, "reading %s", (*in)->name);
    return rc;
}
