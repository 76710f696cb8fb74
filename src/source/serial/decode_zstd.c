/* zstd as a byte stream, and a pack that cannot be read through its index. */
#include "source/serial/byte_stream.h"

#include "archive/pack/pack_format.h"
#include "base/cursor.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

struct zstd_bytes {
    struct byte_stream base;
    ZSTD_DCtx *zstd;
    bool in_frame;
    uint32_t magic; /* of the last frame begun */

    /* For a pack: the frame that is being handed on. */
    ZSTD_outBuffer frame;
    size_t handed_bytes;
};

/* Decodes a little. `*ended` is set where the input ends between two frames. */
static int step(struct zstd_bytes *self, ZSTD_outBuffer *out, bool *ended, struct error *err)
{
    struct byte_stream *in = &self->base;
    const uint8_t *data;
    size_t bytes, before = out->pos;
    int rc =
        byte_stream_peek(in->below, self->in_frame ? 1 : sizeof self->magic, &data, &bytes, err);
    if (rc || (*ended = !bytes && !self->in_frame))
        return rc;
    if (!self->in_frame) {
        struct cursor start = cursor_over(data, bytes);
        self->magic = cursor_u32(&start);
    }

    ZSTD_inBuffer packed = {data, bytes, 0};
    size_t result = ZSTD_decompressStream(self->zstd, out, &packed);
    byte_stream_consume(in->below, packed.pos);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return error_set(err, ERR_NOMEM, "reading %s", in->name);
    if (ZSTD_isError(result))
        return archive_damaged(err, in->name, "its zstd data is corrupt (%s)",
                               ZSTD_getErrorName(result));
    self->in_frame = result != 0;
    if (self->in_frame && !packed.pos && out->pos == before)
        return archive_damaged(err, in->name, "its zstd data is cut short");
    return 0;
}

static int pull_zstd(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                     struct error *err)
{
    ZSTD_outBuffer out = {data, bytes, 0};
    bool ended = false;
    int rc = 0;
    while (!rc && !ended && !out.pos)
        rc = step((struct zstd_bytes *)in, &out, &ended, err);
    *got = out.pos;
    return rc;
}

static int pull_pack(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                     struct error *err)
{
    struct zstd_bytes *self = (struct zstd_bytes *)in;
    if (self->handed_bytes == self->frame.pos) {
        bool ended = false;
        self->handed_bytes = self->frame.pos = 0;
        while (!ended && (self->in_frame || !self->frame.pos)) {
            int rc = step(self, &self->frame, &ended, err);
            if (rc)
                return rc;
        }
        if (ended && self->magic != PACK_MAGIC_SEEK_TABLE)
            return archive_damaged(err, in->name, "it is cut short");
    }
    *got = MIN_OF(bytes, self->frame.pos - self->handed_bytes);
    memcpy(data, (uint8_t *)self->frame.dst + self->handed_bytes, *got);
    self->handed_bytes += *got;
    return 0;
}

static void release(struct byte_stream *in)
{
    struct zstd_bytes *self = (struct zstd_bytes *)in;
    ZSTD_freeDCtx(self->zstd);
    free(self->frame.dst);
}

static int stack(const struct byte_stream_methods *methods, struct byte_stream **in,
                 struct error *err)
{
    int rc = byte_stream_stack(methods, sizeof(struct zstd_bytes), in, err);
    if (rc)
        return rc;
    ZSTD_DCtx *zstd = ((struct zstd_bytes *)*in)->zstd = ZSTD_createDCtx();
    if (!zstd)
        return error_set(err, ERR_NOMEM, "reading %s", (*in)->name);
    /* Accept what `zstd --long=31` writes. */
    ZSTD_DCtx_setParameter(zstd, ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
    return 0;
}

int decode_zstd(struct byte_stream **in, struct error *err)
{
    static const struct byte_stream_methods methods = {pull_zstd, release};
    return stack(&methods, in, err);
}

int decode_pack(struct byte_stream **in, struct error *err)
{
    static const struct byte_stream_methods methods = {pull_pack, release};
    int rc = stack(&methods, in, err);
    if (rc)
        return rc;
    ZSTD_outBuffer *frame = &((struct zstd_bytes *)*in)->frame;
    *frame = (ZSTD_outBuffer){malloc(PACK_FRAME_LIMIT_BYTES), PACK_FRAME_LIMIT_BYTES, 0};
    return frame->dst ? 0 : error_set(err, ERR_NOMEM, "reading %s", (*in)->name);
}
