#include "sync/endpoint/agent/wire.h"

#include "base/cursor.h"
#include "base/hash.h"
#include "os/io.h"
#include "os/queue.h"

#include <stdlib.h>
#include <zstd.h>

#define COMPRESS_FROM_BYTES 256
#define BULK_BYTES 65536 /* smaller frames say nothing about the link */
#define SAMPLE_BYTES 8192
#define SAMPLES 4

static const int LEVELS[] = {1, 2, 3, 5, 7, 9};
#define FIRST_RUNG 2

struct compressors {
    struct queue *idle; /* of ZSTD_CCtx */
    int cpus;
    atomic_int rung;        /* in LEVELS */
    atomic_int compressing; /* bulk frames that have or await a compressor */
    atomic_int writing;     /* bulk frames that have or await a wire */
};

static void free_compressor(void *compressor)
{
    ZSTD_freeCCtx(compressor);
}

void wire_compressors_free(struct compressors *compressors)
{
    if (compressors && compressors->idle)
        queue_free(compressors->idle, free_compressor);
    free(compressors);
}

int wire_compressors_new(int cpus, struct compressors **out, struct error *err)
{
    struct compressors *compressors = calloc(1, sizeof *compressors);
    if (!compressors)
        goto fail;
    compressors->cpus = cpus;
    compressors->rung = FIRST_RUNG;
    compressors->idle = queue_new(cpus);
    if (!compressors->idle)
        goto fail;
    for (int i = 0; i < cpus; i++) {
        ZSTD_CCtx *compressor = ZSTD_createCCtx();
        if (!compressor)
            goto fail;
        queue_push(compressors->idle, compressor);
    }
    *out = compressors;
    return 0;
fail:
    wire_compressors_free(compressors);
    return error_set(err, ERR_NOMEM, "cannot set up compression");
}

/* Frames that queue for the link leave time to compress harder. A link that waits for busy
 * compressors asks for less. */
static void adapt_level(struct compressors *compressors)
{
    int rung = compressors->rung;
    if (compressors->writing >= 2 && rung + 1 < (int)COUNT_OF(LEVELS))
        compressors->rung = rung + 1;
    else if (compressors->writing == 0 && compressors->compressing >= compressors->cpus && rung > 0)
        compressors->rung = rung - 1;
}

static bool looks_compressible(ZSTD_CCtx *compressor, const struct buf *message)
{
    uint8_t scratch[SAMPLE_BYTES - SAMPLE_BYTES / 32];
    for (size_t i = 0; i < SAMPLES; i++) {
        const uint8_t *sample = message->data + (message->len - SAMPLE_BYTES) / (SAMPLES - 1) * i;
        if (!ZSTD_isError(
                ZSTD_compressCCtx(compressor, scratch, sizeof scratch, sample, SAMPLE_BYTES, 1)))
            return true;
    }
    return false;
}

/* Appends the compressed message, unless that would save next to nothing. */
static bool compress_into(struct compressors *compressors, const struct buf *message,
                          struct buf *out)
{
    size_t space = message->len - message->len / 64 - 1;
    uint8_t *at = buf_reserve(out, space);
    if (!at)
        return false;
    bool bulk = message->len >= BULK_BYTES;
    compressors->compressing += bulk;
    ZSTD_CCtx *compressor = queue_pop(compressors->idle);
    /* Samples can miss what is there, and the lowest level passes over noise at little cost. */
    bool worth_effort = !bulk || looks_compressible(compressor, message);
    int rung = worth_effort ? atomic_load(&compressors->rung) : 0;
    size_t bytes =
        ZSTD_compressCCtx(compressor, at, space, message->data, message->len, LEVELS[rung]);
    if (bulk && worth_effort)
        adapt_level(compressors);
    queue_push(compressors->idle, compressor);
    compressors->compressing -= bulk;
    if (ZSTD_isError(bytes))
        return false;
    out->len += bytes;
    return true;
}

static void put_header(struct buf *out, enum frame_type type, uint32_t id, size_t stored_bytes,
                       const struct buf *message)
{
    buf_put_u8(out, type);
    buf_put_u32(out, id);
    buf_put_u32(out, stored_bytes);
    buf_put_u32(out, message->len);
    buf_put_u64(out, hash64(message->data, message->len));
}

void wire_put_frame(struct buf *out, enum frame_type type, uint32_t id, const struct buf *message)
{
    put_header(out, type, id, message->len, message);
    buf_put(out, message->data, message->len);
    out->failed |= message->failed;
}

static int write_frame(struct wire *wire, struct buf *header, const struct buf *body,
                       struct error *err)
{
    bool bulk = body->len >= BULK_BYTES / 4;
    if (!bulk)
        buf_put(header, body->data, body->len); /* one write makes one packet */
    if (header->failed)
        return error_set(err, ERR_NOMEM, "cannot send a message");
    wire->compressors->writing += bulk;
    pthread_mutex_lock(&wire->write_lock);
    bool lost = meter_write(wire->meter, wire->write_fd, header) ||
                (bulk && meter_write(wire->meter, wire->write_fd, body));
    pthread_mutex_unlock(&wire->write_lock);
    wire->compressors->writing -= bulk;
    return lost ? error_set(err, ERR_REMOTE, "the connection was lost") : 0;
}

int wire_send(struct wire *wire, enum frame_type type, uint32_t id, const struct buf *message,
              struct error *err)
{
    if (message->failed)
        return error_set(err, ERR_NOMEM, "cannot send a message");
    if (message->len > UINT32_MAX)
        return error_set(err, ERR_REFUSED, "a message is too long to send");
    struct buf header = {0}, packed = {0};
    const struct buf *body = &packed;
    if (message->len < COMPRESS_FROM_BYTES || !compress_into(wire->compressors, message, &packed)) {
        buf_free(&packed);
        body = message;
    }
    put_header(&header, type, id, body->len, message);
    int rc = write_frame(wire, &header, body, err);
    buf_free(&header);
    buf_free(&packed);
    return rc;
}

static int read_metered(struct wire *wire, uint8_t *data, size_t total, struct error *err)
{
    for (size_t at = 0, bytes; at < total; at += bytes) {
        bytes = meter_slice(wire->meter, total - at);
        if (io_read(wire->read_fd, data + at, bytes) != (ssize_t)bytes)
            return error_set(err, ERR_REMOTE, "the connection was lost");
        meter_received(wire->meter, bytes);
    }
    return 0;
}

int wire_read_header(struct wire *wire, struct frame *frame, struct error *err)
{
    *frame = (struct frame){0};
    uint8_t header[FRAME_HEADER_BYTES];
    if (read_metered(wire, header, sizeof header, err))
        return err->code;
    struct cursor in = cursor_over(header, sizeof header);
    frame->type = cursor_u8(&in);
    frame->id = cursor_u32(&in);
    frame->stored_bytes = cursor_u32(&in);
    frame->plain_bytes = cursor_u32(&in);
    frame->checksum = cursor_u64(&in);
    if (frame->type < FRAME_OPEN || frame->type > FRAME_JOBS ||
        frame->stored_bytes > frame->plain_bytes)
        return error_set(err, ERR_DAMAGED, "a message has a malformed header");
    return 0;
}

int wire_read_body(struct wire *wire, struct frame *frame, size_t limit_bytes, struct error *err)
{
    if (frame->plain_bytes > limit_bytes)
        return error_set(err, ERR_DAMAGED, "a message of %u bytes is over its limit of %zu",
                         (unsigned)frame->plain_bytes, limit_bytes);
    uint8_t *at = buf_reserve(&frame->body, (size_t)frame->stored_bytes + 1);
    if (!at)
        return error_set(err, ERR_NOMEM, "cannot receive a message");
    frame->body.len = frame->stored_bytes;
    return read_metered(wire, at, frame->stored_bytes, err);
}

int wire_unpack_frame(struct frame *frame, struct error *err)
{
    if (frame->stored_bytes < frame->plain_bytes) {
        struct buf plain = {0};
        uint8_t *at = buf_reserve(&plain, frame->plain_bytes);
        if (!at)
            return error_set(err, ERR_NOMEM, "cannot receive a message");
        size_t bytes = ZSTD_decompress(at, frame->plain_bytes, frame->body.data, frame->body.len);
        plain.len = ZSTD_isError(bytes) ? 0 : bytes;
        buf_free(&frame->body);
        frame->body = plain;
    }
    if (frame->body.len != frame->plain_bytes ||
        hash64(frame->body.data, frame->body.len) != frame->checksum)
        return error_set(err, ERR_DAMAGED, "a message was damaged on the way");
    return 0;
}
