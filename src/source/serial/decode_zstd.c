/* zstd as a flow, and a pack that cannot be read through its index. */
#include "source/serial/byte_stream.h"

#include "archive/pack/pack_format.h"
#include "base/cursor.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

struct zstd_flow {
    struct flow base;
    ZSTD_DCtx *zstd;
    bool in_frame;
    uint32_t magic; /* of the last frame begun */

    /* For a pack: the frame that is being handed on. */
    ZSTD_outBuffer frame;
    size_t handed_bytes;
};

/* Decodes a little. `*ended` is set where the input ends between two frames. */
static int step(struct zstd_flow *self, ZSTD_outBuffer *out, bool *ended, struct error *err)
{
    struct flow *flow = &self->base;
    const uint8_t *data;
    size_t bytes, before = out->pos;
    int rc = flow_peek(flow->below, self->in_frame ? 1 : sizeof self->magic, &data, &bytes, err);
    if (rc || (*ended = !bytes && !self->in_frame))
        return rc;
    if (!self->in_frame) {
        struct cursor start = cursor_over(data, bytes);
        self->magic = cursor_u32(&start);
    }

    ZSTD_inBuffer in = {data, bytes, 0};
    size_t result = ZSTD_decompressStream(self->zstd, out, &in);
    flow_consume(flow->below, in.pos);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return error_set(err, ERR_NOMEM, "reading %s", flow->name);
    if (ZSTD_isError(result))
        return archive_damaged(err, flow->name, "its zstd data is corrupt (%s)",
                               ZSTD_getErrorName(result));
    self->in_frame = result != 0;
    if (self->in_frame && !in.pos && out->pos == before)
        return archive_damaged(err, flow->name, "its zstd data is cut short");
    return 0;
}

static int pull_zstd(struct flow *flow, uint8_t *data, size_t bytes, size_t *got, struct error *err)
{
    ZSTD_outBuffer out = {data, bytes, 0};
    bool ended = false;
    int rc = 0;
    while (!rc && !ended && !out.pos)
        rc = step((struct zstd_flow *)flow, &out, &ended, err);
    *got = out.pos;
    return rc;
}

static int pull_pack(struct flow *flow, uint8_t *data, size_t bytes, size_t *got, struct error *err)
{
    struct zstd_flow *self = (struct zstd_flow *)flow;
    if (self->handed_bytes == self->frame.pos) {
        bool ended = false;
        self->handed_bytes = self->frame.pos = 0;
        while (!ended && (self->in_frame || !self->frame.pos)) {
            int rc = step(self, &self->frame, &ended, err);
            if (rc)
                return rc;
        }
        if (ended && self->magic != PACK_MAGIC_SEEK_TABLE)
            return archive_damaged(err, flow->name, "it is cut short");
    }
    *got = MIN_OF(bytes, self->frame.pos - self->handed_bytes);
    memcpy(data, (uint8_t *)self->frame.dst + self->handed_bytes, *got);
    self->handed_bytes += *got;
    return 0;
}

static void release(struct flow *flow)
{
    struct zstd_flow *self = (struct zstd_flow *)flow;
    ZSTD_freeDCtx(self->zstd);
    free(self->frame.dst);
}

static int stack(const struct flow_methods *methods, struct flow **flow, struct error *err)
{
    int rc = flow_stack(methods, sizeof(struct zstd_flow), flow, err);
    if (rc)
        return rc;
    ZSTD_DCtx *zstd = ((struct zstd_flow *)*flow)->zstd = ZSTD_createDCtx();
    if (!zstd)
        return error_set(err, ERR_NOMEM, "reading %s", (*flow)->name);
    /* Accept what `zstd --long=31` writes. */
    ZSTD_DCtx_setParameter(zstd, ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
    return 0;
}

int flow_decode_zstd(struct flow **flow, struct error *err)
{
    static const struct flow_methods methods = {pull_zstd, release};
    return stack(&methods, flow, err);
}

int flow_decode_pack(struct flow **flow, struct error *err)
{
    static const struct flow_methods methods = {pull_pack, release};
    int rc = stack(&methods, flow, err);
    if (rc)
        return rc;
    ZSTD_outBuffer *frame = &((struct zstd_flow *)*flow)->frame;
    *frame = (ZSTD_outBuffer){malloc(PACK_FRAME_LIMIT_BYTES), PACK_FRAME_LIMIT_BYTES, 0};
    return frame->dst ? 0 : error_set(err, ERR_NOMEM, "reading %s", (*flow)->name);
}
