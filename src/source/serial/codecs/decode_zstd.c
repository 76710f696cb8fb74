/* zstd as a byte stream, and a pack that cannot be read through its index. Workers decode ahead
 * where there are many frames, as in a pack or from pzstd; zstd itself writes only one. */
#include "source/serial/ahead/lookahead.h"

#include "archive/pack/pack_format.h"
#include "base/cursor.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

#define FRAME_MAGIC "\x28\xB5\x2F\xFD"
#define WORKER_WINDOW_LOG 23 /* the most that a level up to 19 uses */

struct zstd_bytes {
    struct byte_stream base;
    struct lookahead *ahead;
    struct byte_stream *in;
    ZSTD_DCtx *zstd;
    bool is_pack, in_frame;
    uint32_t magic; /* of the last frame begun */
    ZSTD_outBuffer out;

    uint64_t decoded_bytes;
    /* Where the last frame with content began. */
    uint64_t frame_offset, frame_decoded_from;
};

/* Decodes a little. */
static int step(ZSTD_DCtx *zstd, struct byte_stream *in, ZSTD_outBuffer *out, bool *in_frame,
                struct error *err)
{
    const uint8_t *data;
    size_t bytes, before = out->pos;
    int rc = byte_stream_peek(in, 1, &data, &bytes, err);
    if (rc)
        return rc;
    ZSTD_inBuffer packed = {data, bytes, 0};
    size_t result = ZSTD_decompressStream(zstd, out, &packed);
    byte_stream_consume(in, packed.pos);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return error_set(err, ERR_NOMEM, "reading %s", in->name);
    if (ZSTD_isError(result))
        return archive_damaged(err, in->name, "its zstd data is corrupt (%s)",
                               ZSTD_getErrorName(result));
    *in_frame = result != 0;
    if (*in_frame && !packed.pos && out->pos == before)
        return archive_damaged(err, in->name, "its zstd data is cut short");
    return 0;
}

/* ---- Workers ---- */

/* Advances *offset to the next frame's magic in the segment, if there is one. */
static bool find_frame(const struct segment *segment, struct byte_stream *in, uint64_t *offset)
{
    struct error ignored;
    const uint8_t *data;
    for (size_t bytes; *offset < segment->end; *offset += bytes - 3) {
        shared_view_seek(in, *offset);
        if (byte_stream_peek(in, 4, &data, &bytes, &ignored) || bytes < 4)
            break;
        const uint8_t *found = memmem(data, bytes, FRAME_MAGIC, 4);
        if (found)
            return (*offset += (size_t)(found - data)) < segment->end;
    }
    return false;
}

static void decode_segment(void *state, struct segment *segment, struct byte_stream *in)
{
    ZSTD_DCtx **zstd = state;
    if (!*zstd && !(*zstd = ZSTD_createDCtx()))
        return;
    struct error ignored;
    ZSTD_outBuffer out = {0};
    /* Files that are zstd themselves lie unchanged in a frame, and look like frames. */
    uint64_t wasted_bytes = 0, limit_bytes = 2 * (segment->end - segment->start);
    for (uint64_t offset = segment->start;
         wasted_bytes < limit_bytes && find_frame(segment, in, &offset);) {
        ZSTD_DCtx_reset(*zstd, ZSTD_reset_session_only);
        ZSTD_DCtx_setParameter(*zstd, ZSTD_d_windowLogMax, WORKER_WINDOW_LOG);
        shared_view_seek(in, offset);
        size_t at = out.pos;
        int rc = 0;
        for (bool in_frame = true; !rc && in_frame;) {
            if (!segment_reserve(segment, out.pos + ZSTD_BLOCKSIZE_MAX))
                return;
            out = (ZSTD_outBuffer){segment->out, segment->out_bytes, out.pos};
            rc = step(*zstd, in, &out, &in_frame, &ignored);
        }
        uint64_t end = shared_view_tell(in);
        if (rc) {
            wasted_bytes += end - offset++;
            out.pos = at;
        } else if (segment_add(segment,
                               &(struct decoded_run){8 * offset, 8 * end, at, out.pos - at})) {
            offset = end;
        } else {
            return;
        }
    }
}

static void release_worker(void *state)
{
    ZSTD_freeDCtx(*(ZSTD_DCtx **)state);
}

/* ---- The reader ---- */

/* The last frame is the best guess at the next. If that was too large, workers would fail at it. */
static int take_frame(struct zstd_bytes *self, const struct decoded_run **run, const uint8_t **data,
                      struct error *err)
{
    uint64_t offset = shared_view_tell(self->in);
    struct lookahead_place place = {8 * offset, self->decoded_bytes,
                                    .block_bytes = (size_t)(offset - self->frame_offset)};
    bool fits = MAX_OF(self->decoded_bytes - self->frame_decoded_from,
                       offset - self->frame_offset) < SEGMENT_LIMIT_BYTES - ZSTD_BLOCKSIZE_MAX;
    self->frame_offset = offset;
    self->frame_decoded_from = self->decoded_bytes;
    return fits ? lookahead_take(self->ahead, &place, run, data, err) : 0;
}

/* Sets `in_frame`, unless a worker had the frame or the input has ended. */
static int begin_frame(struct zstd_bytes *self, const uint8_t **data, size_t *bytes, bool *ended,
                       struct error *err)
{
    struct cursor start = {0};
    int rc = byte_stream_peek(self->in, sizeof self->magic, &start.at, &start.left, err);
    if (rc)
        return rc;
    if ((*ended = !start.left))
        return self->is_pack && self->magic != PACK_MAGIC_SEEK_TABLE
                   ? archive_damaged(err, self->base.name, "it is cut short")
                   : 0;

    const struct decoded_run *run = NULL;
    self->magic = cursor_u32(&start);
    if (self->magic == ZSTD_MAGICNUMBER && (rc = take_frame(self, &run, data, err)))
        return rc;
    self->in_frame = !run;
    if (run) {
        *bytes = run->bytes;
        shared_view_seek(self->in, run->end_bit / 8);
    }
    return 0;
}

static int lend(struct byte_stream *in, const uint8_t **data, size_t *bytes, struct error *err)
{
    struct zstd_bytes *self = (struct zstd_bytes *)in;
    bool ended = false;
    int rc = 0;
    self->out.pos = *bytes = 0;
    while (!rc && !ended && (!*bytes || (self->is_pack && self->in_frame))) {
        if (self->in_frame) {
            rc = step(self->zstd, self->in, &self->out, &self->in_frame, err);
            *data = self->out.dst;
            *bytes = self->out.pos;
        } else {
            rc = begin_frame(self, data, bytes, &ended, err);
        }
    }
    self->decoded_bytes += *bytes;
    return rc;
}

static void release(struct byte_stream *in)
{
    struct zstd_bytes *self = (struct zstd_bytes *)in;
    lookahead_close(self->ahead);
    ZSTD_freeDCtx(self->zstd);
    free(self->out.dst);
}

static int stack(bool is_pack, struct byte_stream **in, struct error *err)
{
    static const struct byte_stream_methods methods = {.release = release, .lend = lend};
    static const struct lookahead_codec codec = {sizeof(ZSTD_DCtx *), release_worker,
                                                 decode_segment};
    int rc = byte_stream_stack(&methods, sizeof(struct zstd_bytes), in, err);
    if (rc)
        return rc;
    struct zstd_bytes *self = (struct zstd_bytes *)*in;
    self->is_pack = is_pack;
    self->out.size = is_pack ? PACK_FRAME_LIMIT_BYTES : BYTE_STREAM_BUFFER_BYTES;
    if (!(self->zstd = ZSTD_createDCtx()) || !(self->out.dst = malloc(self->out.size)))
        return error_set(err, ERR_NOMEM, "reading %s", (*in)->name);
    /* Accept what `zstd --long=31` writes. */
    ZSTD_DCtx_setParameter(self->zstd, ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
    return lookahead_open(&codec, self->base.below, &self->ahead, &self->in, err);
}

int decode_zstd(struct byte_stream **in, struct error *err)
{
    return stack(false, in, err);
}

int decode_pack(struct byte_stream **in, struct error *err)
{
    return stack(true, in, err);
}
